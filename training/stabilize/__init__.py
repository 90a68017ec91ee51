"""Training the cascade."""
