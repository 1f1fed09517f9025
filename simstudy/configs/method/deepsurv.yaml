description: DeepSurv, a Cox model whose log risk is a neural network
_target_: simstudy.methods.learners.networks.deepsurv.DeepSurv
