description: Gradient-boosted Cox model, from scikit-survival
_target_: simstudy.methods.adapters.sksurv.ScikitSurvival
model: GradientBoostingSurvivalAnalysis
