description: Targeted estimator with penalised models and bounded weights; the default for a cohort
_target_: simstudy.methods.average.tmle.Tmle
