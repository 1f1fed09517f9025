description: Hu, Ji & Li (2021), all 64 scenarios
estimand: median
methods: [aft_lognormal, aft_weibull, cox, aft_bart_sp, aft_bart_np, aft_bart_np_ps,
          rsf, deepsurv, dr_dl, bj_dl, tshee, gaph]
scenario: hu2021

blocks:
  - description: main
    replications: 250
    scenario: &main
      {n: 5000, heterogeneity: [i, ii, iii, iv], hazards: [ph, nph], censoring: [0.2, 0.6]}
  - description: main
    replications: 1000
    scenario: {<<: *main, n: 500}

  # Under ph the paper reports only the coverage of these two blocks, which needs two methods.
  - description: overlap
    replications: 250
    scenario: &overlap {n: 5000, heterogeneity: iv, hazards: nph, censoring: 0.6, overlap: [2.5, 5]}
  - description: overlap
    replications: 1000
    scenario: {<<: *overlap, n: 500}
  - description: overlap
    replications: 250
    scenario: {<<: *overlap, hazards: ph}
    methods: &with_intervals [aft_bart_np, aft_bart_np_ps]
  - description: overlap
    replications: 1000
    scenario: {<<: *overlap, hazards: ph, n: 500}
    methods: *with_intervals

  - description: dependent censoring
    replications: 250
    scenario: &dependent
      {n: 5000, heterogeneity: iv, hazards: nph, censoring: 0.6, overlap: [1, 2.5, 5],
       dependent_censoring: true}
  - description: dependent censoring
    replications: 1000
    scenario: {<<: *dependent, n: 500}
  - description: dependent censoring
    replications: 250
    scenario: {<<: *dependent, hazards: ph}
    methods: *with_intervals
  - description: dependent censoring
    replications: 1000
    scenario: {<<: *dependent, hazards: ph, n: 500}
    methods: *with_intervals

  - description: hidden confounders
    replications: 250
    scenario:
      n: 5000
      heterogeneity: iii
      hazards: [ph, nph]
      censoring: [0.2, 0.6]
      hidden: [[x3], [x3, x5], [x3, x5, x6]]

  - description: methods that are not from the paper
    replications: 250
    scenario: *main
    methods: &ours [aft_bcf, stack]
  - description: methods that are not from the paper
    replications: 1000
    scenario: {<<: *main, n: 500}
    methods: *ours
  - description: methods that are not from the paper
    replications: 250
    scenario: {<<: *overlap, hazards: [ph, nph]}
    methods: *ours
  - description: methods that are not from the paper
    replications: 1000
    scenario: {<<: *overlap, hazards: [ph, nph], n: 500}
    methods: *ours
