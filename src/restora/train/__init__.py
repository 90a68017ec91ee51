"""The training loop and model export."""
