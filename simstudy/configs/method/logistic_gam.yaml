description: Additive logistic model, for a propensity score
_target_: simstudy.methods.classifiers.gam.LogisticGam
