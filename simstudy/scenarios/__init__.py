"""Cohorts and their truth: from formulas, a function, files, or models fitted to a cohort."""
