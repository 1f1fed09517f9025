description: Super Learner of probit BART, a logistic GAM and boosting, for a propensity score
_target_: simstudy.methods.classifiers.super_learner.SuperLearner
