"""Survival learners and the estimators built on them."""
