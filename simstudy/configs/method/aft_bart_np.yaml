description: Accelerated failure time BART with Dirichlet-process mixture errors
_target_: simstudy.methods.learners.bart.aft.MixtureBart
