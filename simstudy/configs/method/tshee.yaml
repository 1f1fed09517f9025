description: Targeted discrete-time hazards from a Super Learner (TSHEE)
_target_: simstudy.methods.learners.tshee.method.Tshee
