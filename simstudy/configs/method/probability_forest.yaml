description: Honest probability forest, a classifier for the propensity score
_target_: simstudy.methods.learners.forest.regression.ProbabilityForest
