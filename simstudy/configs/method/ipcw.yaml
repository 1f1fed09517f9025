description: Mean of the known outcomes, with censoring weights
_target_: simstudy.methods.average.direct.Ipcw
