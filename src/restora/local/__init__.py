"""The tasks in this process, with no service."""
