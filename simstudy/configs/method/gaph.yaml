description: Generalised additive proportional hazards model
_target_: simstudy.methods.learners.gaph.Gaph
