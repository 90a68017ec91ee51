"""The methods, on tensors."""
