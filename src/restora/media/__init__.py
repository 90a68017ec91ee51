"""Image and motion files, in and out."""
