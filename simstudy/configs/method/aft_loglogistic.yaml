description: Linear accelerated failure time model with log-logistic times, from lifelines
_target_: simstudy.methods.adapters.lifelines.Lifelines
model: LogLogisticAFTFitter
