"""Random forests: one body of tree code, and the estimators built on it."""
