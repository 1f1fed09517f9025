description: Causal survival forest, for effects on RMST or on survival at a horizon
_target_: simstudy.methods.learners.forest.causal.CausalSurvivalForest
