"""TSHEE: discrete-time hazards from a Super Learner, targeted at each arm's mean curve."""
