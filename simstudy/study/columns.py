"""The columns of the three tables that do not come from a scenario's settings."""

from simstudy.metrics.individual import SCORES

#: The key under which a fit's row holds the scores of added metrics, by their fingerprints.
METRICS = "_metrics"
#: After the scenario's settings, in every table.
CELL = ("estimand", "horizon", "quantile")
#: What every fit records: its cost, and its cohort.
_ALWAYS = ("cpu_seconds", "treated_share", "censored_share", "extreme_propensity_share")
#: What each fit records, by target. A method's diagnostics follow them.
VALUES = {
    "individual": (*SCORES, "estimate", "unreached", *_ALWAYS),
    "average": ("estimate", "se", "lower", "upper", "truth", *_ALWAYS),
}
SUBCLASS_METRICS = ("bias", "relative_bias", "rmse", "regret", "coverage", "width")

RESERVED = {
    METRICS,
    *("scenario_id", "scenario", "method", *CELL),
    *("replication", "status", "message", "warning", "seconds"),
    *("subclass", "metric", "value", "mcse", "n_ok", "n_failed"),
    *(name for names in VALUES.values() for name in names),
    *(name + suffix for name in SUBCLASS_METRICS for suffix in ("", "_mcse")),
}
#: A method may return a p-value, and so no metric can take that name either.
METRIC_RESERVED = {*RESERVED, "p_value"}


def message_column(metric: str) -> str:
    """The column that says why an added metric has no value for a fit."""
    return f"{metric}_message"
