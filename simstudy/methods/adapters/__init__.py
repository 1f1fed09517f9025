"""Models of other libraries as methods."""
