description: Voinot et al., four covariates and a treatment that delays the event by 10
target: average
estimand: rmst
horizon: 25

n: 2000
design: rct                 # rct (randomised) or obs (confounded)
dependent_censoring: false  # whether the censoring rate depends on covariates
censoring_effect: 0         # the treatment's log hazard ratio for censoring

model:
  covariates:
    x1: normal(1, 1)
    x2: normal(1, 1)
    x3: normal(-1, 1)
    x4: normal(1, 1)

  define:
    dropout: where(dependent_censoring, 0.7*x1 + 0.3*x2 - 0.25*x3 - 0.1*x4, 0)

  treatment:
    logit:
      by: design
      cases:
        rct: 0
        obs: -x1 - x2 - 2.5*x3 - x4

  outcome:
    family: exponential
    rate: 0.01 * exp(0.5*x1 + 0.5*x2 - 0.5*x3 + 0.5*x4)
    shift: 10 * z

  censoring:
    family: exponential
    rate: 0.03 * exp(dropout + censoring_effect * z)
