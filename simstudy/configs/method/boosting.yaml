description: Gradient-boosted trees, for a propensity score
_target_: simstudy.methods.classifiers.boosting.Boosting
