"""Training the focus network."""
