description: Three scenarios of Hu, Ji & Li at n = 500 with all twelve methods, in about a minute
replications: 10
methods: [aft_lognormal, aft_weibull, cox, aft_bart_sp, aft_bart_np, aft_bart_np_ps,
          rsf, deepsurv, dr_dl, bj_dl, tshee, gaph]
scenario: {name: hu2021, n: 500}
blocks:
  - scenario: {heterogeneity: ii, hazards: ph, censoring: 0.2}
  - scenario: {heterogeneity: iii, hazards: nph, censoring: 0.2}
  - scenario: {heterogeneity: iv, hazards: nph, censoring: 0.6, overlap: 2.5}
