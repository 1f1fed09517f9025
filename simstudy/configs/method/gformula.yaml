description: G-formula with an outcome model for each arm
_target_: simstudy.methods.average.direct.GFormula
