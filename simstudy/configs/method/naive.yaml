description: Difference of means among the uncensored; biased
_target_: simstudy.methods.average.direct.Naive
