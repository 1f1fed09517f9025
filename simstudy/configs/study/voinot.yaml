description: Every average-effect estimator on the scenarios of Voinot et al.
target: average
replications: 100
bootstrap: 0  # voinot_coverage studies the bootstrap's intervals

methods:
  - naive
  - km
  - ipcw
  - ipcw_km
  - bj
  - aipcw
  - iptw_km
  - iptw_ipcw
  - iptw_ipcw_km
  - iptw_bj
  - gformula
  - gformula_pooled
  - aiptw_aipcw
  - csf

blocks:
  - scenario:
      name: voinot_linear
      n: [500, 1000, 2000, 4000, 8000]
      design: [rct, obs]
      dependent_censoring: [false, true]

  # In these two, the default logistic and Cox models are all wrong.
  - scenario: {name: interaction, n: 10000}
  - scenario: {name: nonlinear, n: [500, 1000, 2000, 4000, 8000]}

  - scenario: {name: nonlinear, n: 2000}
    methods:
      - method: gformula
        label: gformula_forest
        outcome: &survival_forest {learner: {method: rsf, nodesize: 15, mtry: sqrt}}
      - method: aiptw_aipcw
        label: aiptw_aipcw_forest
        treatment: {learner: probability_forest}
        censoring: *survival_forest
        outcome: *survival_forest
