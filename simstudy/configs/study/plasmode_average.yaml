description: Which method to trust for the average effect on your cohort; needs scenario.cohort=FILE
target: average
replications: 200
bootstrap: 0
methods: [km, iptw_km, iptw_ipcw_km, iptw_bj, gformula, gformula_pooled, aiptw_aipcw]
scenario:
  name: plasmode
  generator: [parametric, forest, bart]
  arms: [separate, pooled]
