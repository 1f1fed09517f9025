description: Which covariates belong in which nuisance model, with saturated models
target: average
replications: 1000
bootstrap: 0
scenario: {name: variable_inclusion, n: [2000, 8000]}

exhibits:
  baselines:
    gformula_baseline: [gformula]
    iptw_ipcw_baseline: [iptw_ipcw]
    aiptw_aipcw_baseline: [aiptw_aipcw]

# A label names the estimator, the covariate added to the baseline pair, and the model it joins.
methods:
  - method: gformula
    label: gformula_baseline
    outcome: &baseline {learner: saturated, covariates: [confounder, shared]}
  - method: iptw_ipcw
    label: iptw_ipcw_baseline
    treatment: *baseline
    censoring: *baseline
  - method: aiptw_aipcw
    label: aiptw_aipcw_baseline
    treatment: *baseline
    censoring: *baseline
    outcome: *baseline

  - method: iptw_ipcw
    label: iptw_ipcw_instrument_in_treatment
    treatment: &instrument {learner: saturated, covariates: [confounder, shared, instrument]}
    censoring: *baseline
  - method: aiptw_aipcw
    label: aiptw_aipcw_instrument_in_treatment
    treatment: *instrument
    censoring: *baseline
    outcome: *baseline
  - method: iptw_ipcw
    label: iptw_ipcw_instrument_in_censoring
    treatment: *baseline
    censoring: *instrument
  - method: aiptw_aipcw
    label: aiptw_aipcw_instrument_in_censoring
    treatment: *baseline
    censoring: *instrument
    outcome: *baseline
  - method: gformula
    label: gformula_instrument_in_outcome
    outcome: *instrument
  - method: aiptw_aipcw
    label: aiptw_aipcw_instrument_in_outcome
    treatment: *baseline
    censoring: *baseline
    outcome: *instrument
  - method: aiptw_aipcw
    label: aiptw_aipcw_instrument_in_all
    treatment: *instrument
    censoring: *instrument
    outcome: *instrument

  - method: iptw_ipcw
    label: iptw_ipcw_precision_in_treatment
    treatment: &precision {learner: saturated, covariates: [confounder, shared, precision]}
    censoring: *baseline
  - method: aiptw_aipcw
    label: aiptw_aipcw_precision_in_treatment
    treatment: *precision
    censoring: *baseline
    outcome: *baseline
  - method: iptw_ipcw
    label: iptw_ipcw_precision_in_censoring
    treatment: *baseline
    censoring: *precision
  - method: aiptw_aipcw
    label: aiptw_aipcw_precision_in_censoring
    treatment: *baseline
    censoring: *precision
    outcome: *baseline
  - method: gformula
    label: gformula_precision_in_outcome
    outcome: *precision
  - method: aiptw_aipcw
    label: aiptw_aipcw_precision_in_outcome
    treatment: *baseline
    censoring: *baseline
    outcome: *precision
  - method: aiptw_aipcw
    label: aiptw_aipcw_precision_in_all
    treatment: *precision
    censoring: *precision
    outcome: *precision

  - method: iptw_ipcw
    label: iptw_ipcw_dropout_in_treatment
    treatment: &dropout {learner: saturated, covariates: [confounder, shared, dropout]}
    censoring: *baseline
  - method: aiptw_aipcw
    label: aiptw_aipcw_dropout_in_treatment
    treatment: *dropout
    censoring: *baseline
    outcome: *baseline
  - method: iptw_ipcw
    label: iptw_ipcw_dropout_in_censoring
    treatment: *baseline
    censoring: *dropout
  - method: aiptw_aipcw
    label: aiptw_aipcw_dropout_in_censoring
    treatment: *baseline
    censoring: *dropout
    outcome: *baseline
  - method: gformula
    label: gformula_dropout_in_outcome
    outcome: *dropout
  - method: aiptw_aipcw
    label: aiptw_aipcw_dropout_in_outcome
    treatment: *baseline
    censoring: *baseline
    outcome: *dropout
  - method: aiptw_aipcw
    label: aiptw_aipcw_dropout_in_all
    treatment: *dropout
    censoring: *dropout
    outcome: *dropout

  - method: iptw_ipcw
    label: iptw_ipcw_noise_in_treatment
    treatment: &noise {learner: saturated, covariates: [confounder, shared, noise]}
    censoring: *baseline
  - method: aiptw_aipcw
    label: aiptw_aipcw_noise_in_treatment
    treatment: *noise
    censoring: *baseline
    outcome: *baseline
  - method: iptw_ipcw
    label: iptw_ipcw_noise_in_censoring
    treatment: *baseline
    censoring: *noise
  - method: aiptw_aipcw
    label: aiptw_aipcw_noise_in_censoring
    treatment: *baseline
    censoring: *noise
    outcome: *baseline
  - method: gformula
    label: gformula_noise_in_outcome
    outcome: *noise
  - method: aiptw_aipcw
    label: aiptw_aipcw_noise_in_outcome
    treatment: *baseline
    censoring: *baseline
    outcome: *noise
  - method: aiptw_aipcw
    label: aiptw_aipcw_noise_in_all
    treatment: *noise
    censoring: *noise
    outcome: *noise

  - method: aiptw_aipcw
    label: aiptw_aipcw_all_six
    treatment: &six {learner: saturated, covariates: [confounder, shared, instrument, precision, dropout, noise]}
    censoring: *six
    outcome: *six

  # Negative controls: each leaves out a covariate that is needed.
  - method: aiptw_aipcw
    label: aiptw_aipcw_confounder_only
    treatment: &confounder {learner: saturated, covariates: [confounder]}
    censoring: *confounder
    outcome: *confounder
  - method: aiptw_aipcw
    label: aiptw_aipcw_shared_only
    treatment: &shared {learner: saturated, covariates: [shared]}
    censoring: *shared
    outcome: *shared
  - method: aiptw_aipcw
    label: aiptw_aipcw_shared_and_instrument
    treatment: &amplified {learner: saturated, covariates: [shared, instrument]}
    censoring: *amplified
    outcome: *amplified
