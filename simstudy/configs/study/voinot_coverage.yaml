description: Standard errors and intervals of the average-effect estimators, where positivity is good
target: average
replications: 1000
bootstrap: 200

# Each scenario has estimators that are consistent in it.
blocks:
  - scenario: &trial {name: voinot_linear, n: 500}
    methods: [km, ipcw, ipcw_km, bj, aipcw, iptw_km, aiptw_aipcw]
  - scenario: &confounded {name: variable_inclusion, n: 1000}
    methods: [iptw_ipcw, iptw_ipcw_km, iptw_bj, gformula, aiptw_aipcw, csf]

  - scenario: *trial
    estimand: survival
    methods: [km, aiptw_aipcw]
  - scenario: *confounded
    estimand: survival
    methods: [aiptw_aipcw]
