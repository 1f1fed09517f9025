"""Plain functions of estimates and truth."""
