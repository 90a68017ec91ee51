"""Backups of a whole service, as ZIP files."""
