"""The sizes beyond which input is refused. Each lies well above real use."""

MAX_SUBJECTS = 10_000_000
#: Subjects times covariates, definitions or random draws, in one simulated cohort.
MAX_COHORT_VALUES = 500_000_000
#: Covariates, definitions and random draws of one scenario, each.
MAX_VARIABLES = 2_000
MAX_FORMULA_LENGTH = 20_000
MAX_CONFIG_BYTES = 1_000_000
#: Values in one config, after YAML aliases are expanded and its `defaults` are included.
MAX_CONFIG_VALUES = 50_000
#: Characters in one config file, after YAML aliases are expanded.
MAX_CONFIG_TEXT = 10_000_000
#: Files in one config with its `defaults`, each counted as often as it is included.
MAX_CONFIG_INCLUDES = 200
MAX_SCENARIOS = 10_000
MAX_METHODS = 1_000
MAX_REPLICATIONS = 1_000_000
MAX_FITS = 100_000_000
MAX_JOBS = 1_024
