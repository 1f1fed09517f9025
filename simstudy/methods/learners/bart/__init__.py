"""Bayesian additive regression trees: one sampler, and the models that run on it."""
