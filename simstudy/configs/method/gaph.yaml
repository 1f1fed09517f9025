description: Generalised additive proportional hazards model
_target_: simstudy.methods.gaph.Gaph
