description: AIPTW-AIPCW under the eight combinations of right and wrong nuisance models
target: average
replications: 100
bootstrap: 0

exhibits:
  right_models:
    all_right: [treatment, censoring, outcome]
    treatment_censoring_right: [treatment, censoring]
    treatment_outcome_right: [treatment, outcome]
    treatment_right: [treatment]
    censoring_outcome_right: [censoring, outcome]
    censoring_right: [censoring]
    outcome_right: [outcome]
    none_right: []

# A right model has the four squares and its own two products; a wrong one has only the squares.
blocks:
  - scenario: {name: interaction, version: 2026, n: 10000}
    methods:
      - method: aiptw_aipcw
        label: all_right
        treatment: &treatment {terms: [x1**2, x2**2, x3**2, x4**2, x1*x2, x1*x4]}
        censoring: &censoring {terms: [x1**2, x2**2, x3**2, x4**2, x1*x3, x2*x4]}
        outcome: &outcome {terms: [x1**2, x2**2, x3**2, x4**2, x1*x3, x3*x4]}
      - method: aiptw_aipcw
        label: treatment_censoring_right
        treatment: *treatment
        censoring: *censoring
        outcome: &squares {terms: [x1**2, x2**2, x3**2, x4**2]}
      - method: aiptw_aipcw
        label: treatment_outcome_right
        treatment: *treatment
        censoring: *squares
        outcome: *outcome
      - method: aiptw_aipcw
        label: treatment_right
        treatment: *treatment
        censoring: *squares
        outcome: *squares
      - method: aiptw_aipcw
        label: censoring_outcome_right
        treatment: *squares
        censoring: *censoring
        outcome: *outcome
      - method: aiptw_aipcw
        label: censoring_right
        treatment: *squares
        censoring: *censoring
        outcome: *squares
      - method: aiptw_aipcw
        label: outcome_right
        treatment: *squares
        censoring: *squares
        outcome: *outcome
      - method: aiptw_aipcw
        label: none_right
        treatment: *squares
        censoring: *squares
        outcome: *squares
      - {method: gformula, label: gformula_right, outcome: *outcome}
      - {method: gformula, label: gformula_wrong, outcome: *squares}
      - method: iptw_ipcw_km
        label: iptw_ipcw_km_right
        treatment: *treatment
        censoring: *censoring

  - scenario: {name: interaction, version: 2025, n: 8000}
    methods:
      - method: aiptw_aipcw
        label: all_right
        treatment: &treatment_2025 {terms: [x1**2, x2**2, x3**2, x4**2, x1*x2, x1*x4]}
        censoring: &censoring_2025 {terms: [x1**2, x2**2, x3**2, x4**2, x1*x3, x2*x4]}
        outcome: &outcome_2025 {terms: [x1**2, x2**2, x3**2, x4**2, x1*x2, x3*x4]}
      - method: aiptw_aipcw
        label: treatment_censoring_right
        treatment: *treatment_2025
        censoring: *censoring_2025
        outcome: &squares_2025 {terms: [x1**2, x2**2, x3**2, x4**2]}
      - method: aiptw_aipcw
        label: treatment_outcome_right
        treatment: *treatment_2025
        censoring: *squares_2025
        outcome: *outcome_2025
      - method: aiptw_aipcw
        label: treatment_right
        treatment: *treatment_2025
        censoring: *squares_2025
        outcome: *squares_2025
      - method: aiptw_aipcw
        label: censoring_outcome_right
        treatment: *squares_2025
        censoring: *censoring_2025
        outcome: *outcome_2025
      - method: aiptw_aipcw
        label: censoring_right
        treatment: *squares_2025
        censoring: *censoring_2025
        outcome: *squares_2025
      - method: aiptw_aipcw
        label: outcome_right
        treatment: *squares_2025
        censoring: *squares_2025
        outcome: *outcome_2025
      - method: aiptw_aipcw
        label: none_right
        treatment: *squares_2025
        censoring: *squares_2025
        outcome: *squares_2025
      - {method: gformula, label: gformula_right, outcome: *outcome_2025}
      - {method: gformula, label: gformula_wrong, outcome: *squares_2025}
      - method: iptw_ipcw_km
        label: iptw_ipcw_km_right
        treatment: *treatment_2025
        censoring: *censoring_2025

  # Positivity is weak above and good here. The default models are right; a wrong one lacks the
  # two covariates that are needed.
  - scenario: {name: variable_inclusion, n: 8000}
    methods:
      - method: aiptw_aipcw
        label: all_right
      - method: aiptw_aipcw
        label: treatment_censoring_right
        outcome: &lacking {covariates: [instrument, precision, dropout, noise]}
      - method: aiptw_aipcw
        label: treatment_outcome_right
        censoring: *lacking
      - method: aiptw_aipcw
        label: treatment_right
        censoring: *lacking
        outcome: *lacking
      - method: aiptw_aipcw
        label: censoring_outcome_right
        treatment: *lacking
      - method: aiptw_aipcw
        label: censoring_right
        treatment: *lacking
        outcome: *lacking
      - method: aiptw_aipcw
        label: outcome_right
        treatment: *lacking
        censoring: *lacking
      - method: aiptw_aipcw
        label: none_right
        treatment: *lacking
        censoring: *lacking
        outcome: *lacking
      - {method: gformula, label: gformula_right}
      - {method: gformula, label: gformula_wrong, outcome: *lacking}
      - {method: iptw_ipcw_km, label: iptw_ipcw_km_right}
