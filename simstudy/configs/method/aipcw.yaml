description: Augmented censoring weights, for a trial
_target_: simstudy.methods.average.direct.Aipcw
