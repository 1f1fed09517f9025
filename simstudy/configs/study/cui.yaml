description: Individual effects on RMST in the four settings of Cui et al. (2023)
target: individual
replications: 250

scenario: {name: cui, n: [500, 1000, 2000, 5000]}
methods: [csf, rsf, cox]

blocks:
  # Few controls in setting 3 are followed to its horizon of 15, so most small cohorts are refused.
  # The refusals are counted, and the next block has a horizon that the follow-up supports.
  - scenario: {setting: [1, 2, 3, 4]}
  - scenario: {setting: 3}
    horizon: 12
  - scenario: {setting: [1, 2, 4], correlation: 0.5, n: 2000}
  - scenario: {setting: 3, correlation: 0.5, n: 2000}
    horizon: 12
