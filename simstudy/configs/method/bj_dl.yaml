description: A neural network for each horizon, on the Buckley-James Brier loss
_target_: simstudy.methods.learners.networks.brier.BuckleyJamesNetworks
