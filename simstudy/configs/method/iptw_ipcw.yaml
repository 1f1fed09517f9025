description: Mean of the known outcomes, with treatment and censoring weights
_target_: simstudy.methods.average.direct.IptwIpcw
