description: Bayesian Weibull accelerated failure time model in PyMC, with credible intervals
_target_: simstudy.methods.adapters.pymc.BayesWeibull
