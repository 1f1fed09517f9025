description: tmle beside aiptw_aipcw and csf, in every built-in scenario of an average effect
target: average
replications: 500

blocks:
  - scenario: &linear
      {name: voinot_linear, n: 2000, design: [rct, obs], dependent_censoring: [false, true]}
    methods: &regressions [tmle, aiptw_aipcw]
    replications: 1000  # the errors of aiptw_aipcw have heavy tails here
  - scenario: &nonlinear {name: nonlinear, n: 2000}
    methods: *regressions
  - scenario: &interaction {name: interaction, n: 2000, version: [2026, 2025]}
    methods: *regressions
  - scenario: &variables {name: variable_inclusion, n: 2000}
    methods: *regressions
  - scenario: &cui {name: cui, n: 2000, setting: [1, 2, 3, 4], correlation: [0, 0.5]}
    methods: *regressions

  # The forest is twenty times as slow, and is compared on the replications that it shares.
  - {scenario: *linear, methods: [csf], replications: 100}
  - {scenario: *nonlinear, methods: [csf], replications: 100}
  - {scenario: *interaction, methods: [csf], replications: 100}
  - {scenario: *variables, methods: [csf], replications: 100}
  - {scenario: *cui, methods: [csf], replications: 100}
