"""The sizes beyond which input is refused. Each lies well above real use."""

MAX_SUBJECTS = 10_000_000
#: Subjects times covariates, in one simulated cohort.
MAX_COHORT_VALUES = 500_000_000
#: Covariates, definitions and random draws of one scenario, each.
MAX_VARIABLES = 2_000
MAX_FORMULA_LENGTH = 20_000
MAX_CONFIG_BYTES = 1_000_000
#: Values in one config file, after YAML aliases are expanded.
MAX_CONFIG_VALUES = 50_000
MAX_SCENARIOS = 10_000
MAX_METHODS = 1_000
MAX_REPLICATIONS = 1_000_000
MAX_FITS = 100_000_000
MAX_JOBS = 1_024
