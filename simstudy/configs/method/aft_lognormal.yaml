description: Linear accelerated failure time model with lognormal times
_target_: simstudy.methods.learners.aft.Lognormal
