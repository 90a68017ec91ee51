"""Telling what is wrong with a photo or a clip, and which tasks would repair it."""
