description: Hu, Ji & Li (2021), with Weibull times and ten covariates
estimand: median

n: 5000
heterogeneity: i            # i, ii, iii or iv
overlap: 1                  # psi: 1 is strong, 2.5 moderate, 5 weak
censoring: 0.2              # the share censored
dependent_censoring: false  # whether the censoring rate depends on covariates
hazards: ph                 # ph or nph
hidden: none                # covariates withheld from the methods, such as [x3, x5]
sd: 0.35                    # of x1 to x5; the paper's text has 1, its scripts 0.35
reading: survival           # survival, sampling or scripts; see docs/scenarios.md

model:
  covariates:
    x1: normal(0, sd)
    x2: normal(0, sd)
    x3: normal(0, sd)
    x4:
      by: heterogeneity
      cases:
        i: normal(0, sd)
        ii: normal(0, sd)
        iii: normal(0, sd)
        iv: normal(0.6*x2, 0.8*sd)  # correlation 0.6 with x2
    x5: normal(0, sd)
    x6: bernoulli(0.5)
    x7: bernoulli(0.5)
    x8: bernoulli(0.5)
    x9: bernoulli(0.5)
    x10: bernoulli(0.5)

  define:
    A1: -0.2 + 0.1*expit(x1) - 0.8*sin(x3) - 0.1*x5^2 - 0.3*x6 - 0.2*x7
    B1: 0.5 - 0.1*expit(x2) + 0.1*sin(x3) - 0.1*x4^2 + 0.2*x4 - 0.1*x5^2 - 0.3*x6
    A0: 0.2 - 0.5*x1 - 0.8*x3 - 1.8*x5 - 0.9*x6 - 0.1*x7
    B0: -0.1 + 0.1*x1^2 - 0.2*sin(x3) + 0.2*expit(x5) + 0.2*x6 - 0.3*x7
    C0: -0.2 + 0.5*sin(pi*x1*x3) + 0.2*expit(x5) + 0.2*x6 - 0.3*x7
    m:
      by: heterogeneity
      cases:
        i: where(z, A1, A0)
        ii: where(z, A1, B0)
        iii: where(z, B1, B0)
        iv: where(z, B1, C0)
    d: where(z, 2000, 1200)
    eta:
      by: hazards
      cases:
        ph: 2
        nph: where(z, exp(0.9 - 0.5*x1 + 0.5*x2), exp(0.7 - 1.8*x3 + 0.8*x7))
    # Without the floor this is negative for one subject in a thousand.
    dropout: max(0.001, 0.02 + 0.1*x1^2 + 0.1*sin(x3) + 0.2*expit(x5) + 0.02*x6 - 0.03*x7)

  treatment:
    logit: overlap * (-0.1*x1 - 0.9*x2 - 0.3*x3 - 0.1*x5 - 0.1*x6 - 0.2*x7 - 0.4*x9 + 0.5*x10)
    share: 0.5

  outcome:
    family: weibull
    shape: eta
    scale:
      by: reading
      cases:
        survival: d / 1000 * exp(-m)
        sampling: (d * exp(m))^(-1/eta)
        scripts: (d * exp(-m))^(1/eta)

  censoring:
    family: exponential
    rate: where(dependent_censoring, dropout, 1)
    share: censoring
