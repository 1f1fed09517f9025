description: Which method to trust for individual effects on your cohort; needs scenario.cohort=FILE
replications: 20
methods: [aft_weibull, cox, gaph, rsf, csf, deepsurv, aft_bart_np, aft_bart_np_ps, aft_bcf, stack]
scenario:
  name: plasmode
  generator: [parametric, forest, bart]
  arms: [separate, pooled]
