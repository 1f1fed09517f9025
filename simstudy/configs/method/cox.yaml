description: Cox proportional hazards model
_target_: simstudy.methods.learners.cox.Cox
