"""Regressions for a binary label, such as the propensity score."""
