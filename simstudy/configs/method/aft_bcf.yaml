description: Bayesian causal forest on log time; not from the paper
_target_: simstudy.methods.learners.bart.bcf.AftBcf
