"""Removing motion blur."""
