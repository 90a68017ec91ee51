"""Restora repairs what cameras get wrong."""

__version__ = "0.1.0"
