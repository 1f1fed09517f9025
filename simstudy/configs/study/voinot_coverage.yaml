description: Standard errors and intervals of the average-effect estimators, where positivity is good
target: average
replications: 200
bootstrap: 50

# Each scenario has the estimators that are consistent in it.
blocks:
  - scenario: {name: voinot_linear, n: 500}
    methods: [km, ipcw, ipcw_km, bj, aipcw, iptw_km]
  - scenario: {name: variable_inclusion, n: 1000}
    methods: [iptw_ipcw, iptw_ipcw_km, iptw_bj, gformula, aiptw_aipcw]
