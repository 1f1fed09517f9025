description: Augmented treatment and censoring weights; doubly robust
_target_: simstudy.methods.average.direct.AiptwAipcw
