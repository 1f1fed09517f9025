description: Six two-valued covariates, each with its own role in treatment, event and censoring
target: average
estimand: rmst
horizon: 10

n: 2000

model:
  covariates:
    confounder: 2*bernoulli(0.5) - 1  # treatment, event and censoring
    shared: 2*bernoulli(0.5) - 1      # event and censoring
    instrument: 2*bernoulli(0.5) - 1  # treatment alone
    precision: 2*bernoulli(0.5) - 1   # event alone
    dropout: 2*bernoulli(0.5) - 1     # censoring alone
    noise: 2*bernoulli(0.5) - 1       # nothing

  treatment:
    logit: 0.5*confounder + instrument

  outcome:
    family: exponential
    rate: 0.1 * exp(0.4*confounder + 0.6*shared + 0.8*precision - 0.5*z)

  censoring:
    family: exponential
    rate: 0.05 * exp(0.2*confounder + 0.8*dropout + 0.8*shared*z)
