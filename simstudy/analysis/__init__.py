"""A user's own cohort: reading it, checking it, and the case-study analysis."""
