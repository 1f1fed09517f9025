description: Logistic regression, for a propensity score
_target_: simstudy.methods.classifiers.logistic.Logistic
