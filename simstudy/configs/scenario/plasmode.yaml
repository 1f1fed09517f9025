description: Your cohort's covariates, with treatment, outcome and censoring from models fitted to it
# The horizon defaults to that of `simstudy analyze`.
estimand: rmst

# Name the file with cohort=. The options of `simstudy analyze` that settle an ambiguous table
# are settings too: covariates, exclude, factors, id, independent, treated, control, event_level,
# censored_level, missing, decimal, drop_invalid, sheet and encoding.
time: time
event: event
treatment: treatment
n: cohort  # the cohort's own size, or a number
generator: parametric  # parametric, forest or bart
arms: separate  # an outcome model for each arm, or one for both (pooled)

model:
  fitted:
    by: generator
    cases:
      parametric:
        treatment: logistic
        outcome: aft_weibull
        censoring: cox
      forest:
        treatment: {method: probability_forest, trees: 500, nodesize: 15}
        outcome: {method: rsf, nodesize: 15}
        censoring: {method: rsf, nodesize: 15, trees: 500}
      bart:
        treatment: {method: probit_bart, draws: 250}
        outcome: {method: aft_bart_np, burn_in: 500, draws: 500}
        censoring: {method: aft_bart_np, burn_in: 500, draws: 250}
