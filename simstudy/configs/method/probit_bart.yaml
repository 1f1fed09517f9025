description: Probit BART
_target_: simstudy.methods.bart.probit.ProbitBart
