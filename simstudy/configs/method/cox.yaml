description: Cox proportional hazards model
_target_: simstudy.methods.cox.Cox
