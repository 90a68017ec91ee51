"""What a picture's values mean. However a file says that, the picture carries it as an ICC profile."""
