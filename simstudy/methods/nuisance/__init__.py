"""Propensities, censoring curves and pseudo-outcomes, fitted once for all methods."""
