"""Undoing a spin, which blurs each ring about its centre by the same angle."""
