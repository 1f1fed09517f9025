description: AFT-BART-NP with the Super Learner's propensity score as a covariate
_target_: simstudy.methods.learners.with_propensity.WithPropensity
learner: aft_bart_np
propensity: super_learner
