description: Linear accelerated failure time model with Weibull times
_target_: simstudy.methods.learners.aft.Weibull
