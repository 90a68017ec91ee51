"""Deblurring a clip from its neighbouring frames and its tracked path."""
