"""Removing haze."""
