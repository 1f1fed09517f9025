description: Probit BART
_target_: simstudy.methods.learners.bart.probit.ProbitBart
