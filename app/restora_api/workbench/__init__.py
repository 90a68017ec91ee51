"""The routes that only the web page uses. They change with it, and are no part of the public API."""
