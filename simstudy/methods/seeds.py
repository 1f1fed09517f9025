from simstudy.config.seeds import Scope, current, seed_globals, seeded  # noqa: F401
