"""Formulas in, a cohort and its truth out."""
