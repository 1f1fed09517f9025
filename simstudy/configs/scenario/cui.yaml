description: The four settings of Cui et al. (2023), as grf generates them
estimand: rmst
horizon: {by: setting, cases: {1: 1.5, 2: 2, 3: 15, 4: 3}}

n: 2000
setting: 1      # 1, 2, 3 or 4
correlation: 0  # of neighbouring covariates on the normal scale; the correlated variant has 0.5

model:
  covariates:
    x1: pnorm(g1)
    x2: pnorm(g2)
    x3: pnorm(g3)
    x4: pnorm(g4)
    x5: pnorm(g5)
    x6: pnorm(g6)
    x7: pnorm(g7)
    x8: pnorm(g8)
    x9: pnorm(g9)
    x10: pnorm(g10)
    x11: pnorm(g11)
    x12: pnorm(g12)
    x13: pnorm(g13)
    x14: pnorm(g14)
    x15: pnorm(g15)

  define:
    spread: sqrt(1 - correlation^2)
    g1: normal(0, 1)
    g2: normal(correlation*g1, spread)
    g3: normal(correlation*g2, spread)
    g4: normal(correlation*g3, spread)
    g5: normal(correlation*g4, spread)
    g6: normal(correlation*g5, spread)
    g7: normal(correlation*g6, spread)
    g8: normal(correlation*g7, spread)
    g9: normal(correlation*g8, spread)
    g10: normal(correlation*g9, spread)
    g11: normal(correlation*g10, spread)
    g12: normal(correlation*g11, spread)
    g13: normal(correlation*g12, spread)
    g14: normal(correlation*g13, spread)
    g15: normal(correlation*g14, spread)
    low: x1 < 0.5
    hump: (1 + 20*x1*(1 - x1)^3) / 4

  treatment:
    probability:
      by: setting
      cases: {1: hump, 2: hump, 3: hump, 4: expit(x1) * expit(x2)}

  outcome:
    by: setting
    cases:
      1:
        family: lognormal
        meanlog: -1.85 - 0.8*low + 0.7*sqrt(x2) + 0.2*x3 + (0.7 - 0.4*low - 0.4*sqrt(x2))*z
        sdlog: 1
      2:
        family: weibull
        shape: 0.5
        scale: exp(-2 * (x1 + (x2 - 0.5)*z))
      3:
        family: poisson
        mean: x2^2 + x3 + 6 + 2*(sqrt(x1) - 0.3)*z
      4:
        family: poisson
        mean: x2 + x3 + max(0, x1 - 0.3)*z

  censoring:
    by: setting
    cases:
      1:
        family: weibull
        shape: 2
        scale: exp(-(-1.75 - 0.5*sqrt(x2) + 0.2*x3 + (1.15 + 0.5*low - 0.3*sqrt(x2))*z) / 2)
      2:
        family: uniform
        upper: 3
      3:
        family: poisson
        mean: 12 + log(1 + exp(x3))
      4:
        family: poisson
        mean: 1 + log(1 + exp(x3))
