"""Fusing a focus stack."""
