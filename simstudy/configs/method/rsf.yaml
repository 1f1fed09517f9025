description: Random survival forest with log-rank splits
_target_: simstudy.methods.learners.forest.survival.SurvivalForest
