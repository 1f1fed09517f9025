description: Accelerated failure time BART with normal errors
_target_: simstudy.methods.learners.bart.aft.NormalBart
