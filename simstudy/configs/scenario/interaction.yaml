description: Voinot et al., with squares and products in all three nuisance models
target: average
estimand: rmst
horizon: {by: version, cases: {2026: 1, 2025: 0.5}}

n: 10000
version: 2026  # 2026 or 2025; in 2025 no treated subject fails before the horizon

model:
  by: version
  cases:
    2026:
      covariates:
        x1: normal(0.1, 1)
        x2: normal(0.5, 1)
        x3: normal(0.7, 1)
        x4: normal(0.4, 1)
      treatment:
        logit: 0.05*x1^2 - 0.1*x2^2 + 0.5*x3^2 - 0.1*x4^2 - x1*x2 - x1*x4
      outcome:
        family: exponential
        rate: exp(0.2*x1^2 + 0.3*x2^2 + 0.1*x3^2 + 0.1*x4^2 + x1*x3 - x3*x4)
        shift: 0.3 * z
      censoring:
        family: exponential
        rate: exp(0.05*x1^2 - 0.01*x2^2 + 0.05*x3^2 - 0.01*x4^2 + x1*x3 - x2*x4)
    2025:
      covariates:
        x1: normal(0.5, 1)
        x2: normal(0.5, 1)
        x3: normal(0.7, 1)
        x4: normal(0.5, 1)
      treatment:
        logit: 0.05*x1^2 - 0.1*x2^2 + 0.5*x3^2 - 0.1*x4^2 - x1*x2 + x1*x4
      outcome:
        family: exponential
        rate: exp(0.2*x1^2 + 0.3*x2^2 + 0.1*x3^2 + 0.1*x4^2 + x1*x2 + x3*x4)
        shift: z
      censoring:
        family: exponential
        rate: exp(0.05*x1^2 + 0.05*x2^2 - 0.1*x3^2 + 0.1*x4^2 + x1*x3 - x2*x4)
