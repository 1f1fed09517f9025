description: Mean of Buckley-James imputed outcomes
_target_: simstudy.methods.average.direct.BuckleyJames
