description: Step-shaped effects and heavy-tailed errors, which no smooth or Weibull model fits
estimand: median

n: 2000
shape: steps    # steps or smooth
errors: normal  # normal, or t with three degrees of freedom

model:
  covariates:
    x1: uniform(0, 1)
    x2: uniform(0, 1)
    x3: uniform(0, 1)
    x4: normal(0, 1)
    x5: normal(0, 1)
    x6: bernoulli(0.4)
    x7: bernoulli(0.5)
    x8: normal(0, 1)

  define:
    baseline:
      by: shape
      cases:
        steps: 0.5*(x1 > 0.3) - 0.6*(x4 > 0.5)*(x2 > 0.4) - 0.4*x6*(x5 < 0) + 0.3*(x3 > 0.8)
        smooth: 0.6*x1 - 0.3*x4*x2 - 0.3*x6 + 0.2*sin(2*x5)
    benefit:
      by: shape
      cases:
        steps: 0.6*(x2 > 0.6) - 0.5*(x3 < 0.25)*x7 + 0.3*(x4 < -0.5)*(x1 < 0.7)
        smooth: 0.8*x2^2 - 0.3*x7 + 0.3*expit(3*x4)
    # A normal over this is t. Methods do not see it, and it moves no median. The truth of any other
    # estimand is conditional on it.
    chi: sqrt((normal(0, 1)^2 + normal(0, 1)^2 + normal(0, 1)^2) / 3)

  treatment:
    logit: 0.8*(x1 > 0.3) - 0.5*x4 + 0.5*x6
    share: 0.5

  outcome:
    family: lognormal
    meanlog: baseline + z*benefit
    sdlog: {by: errors, cases: {normal: 0.6, t: 0.5 / chi}}

  censoring:
    family: exponential
    rate: 1
    share: 0.3
