description: G-formula with one outcome model for both arms
_target_: simstudy.methods.average.direct.GFormula
outcome: {pooled: true}
