"""Stored tables to a page, with its tables and figures as files."""
