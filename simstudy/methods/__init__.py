"""Survival learners and the estimators built on them."""

# Before any plugin's class can be defined.
from simstudy.methods import guard  # noqa: F401
