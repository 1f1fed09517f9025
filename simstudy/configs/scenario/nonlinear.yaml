description: Voinot et al., with Poisson times that neither Cox nor logistic models fit
target: average
estimand: rmst
horizon: 2

n: 2000

model:
  covariates:
    x1: normal(1, 1)
    x2: normal(1, 1)
    x3: normal(1, 1)

  treatment:
    probability: expit(x1) * expit(x2)

  outcome:
    family: poisson
    mean: max(0, x2 + x3 + z * max(0, x1 - 0.3))

  censoring:
    family: poisson
    mean: 1 + log(1 + exp(x3))
