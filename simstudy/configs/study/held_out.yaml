description: stack against the twelve of Hu et al., on designs that played no part in its development
target: individual
replications: 20
methods: [aft_lognormal, aft_weibull, cox, aft_bart_sp, aft_bart_np, aft_bart_np_ps,
          rsf, deepsurv, dr_dl, bj_dl, tshee, gaph, aft_bcf, stack]

blocks:
  - scenario: {name: cui, n: [500, 2000], setting: [1, 2, 4]}
  - scenario: {name: cui, n: [500, 2000], setting: 3}
    horizon: 12
  - scenario: {name: stress, n: [500, 2000], shape: steps, errors: [normal, t]}
  - scenario: {name: stress, n: [500, 2000], shape: smooth, errors: t}
