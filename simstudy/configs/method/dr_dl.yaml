description: A neural network for each horizon, on the doubly robust Brier loss
_target_: simstudy.methods.learners.networks.brier.DoublyRobustNetworks
