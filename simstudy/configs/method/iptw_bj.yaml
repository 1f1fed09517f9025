description: Mean of Buckley-James imputed outcomes, with treatment weights
_target_: simstudy.methods.average.direct.IptwBuckleyJames
