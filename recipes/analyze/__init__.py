"""Calibrating the scores of analyze."""
