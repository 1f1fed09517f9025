"""Penalised regressions that always have a fit, and that no outlying covariate can dominate."""
