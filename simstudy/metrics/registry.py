"""Each metric's name and meaning, and the way from a name or a function to a `Metric`."""

import inspect
import json
from collections.abc import Callable, Iterable, Mapping
from itertools import chain
from typing import Any, Literal, NamedTuple

from simstudy.config import plugins
from simstudy.config.catalog import Catalog
from simstudy.errors import InputError, unknown
from simstudy.methods.identity import code_of_function
from simstudy.metrics import further
from simstudy.metrics.metric import INPUTS, Metric
from simstudy.streams import digest


class Description(NamedTuple):
    """What a metric is called in a table, which values are best, and what it means."""

    title: str
    #: None where no value is better than another, or we cannot know.
    direction: Literal["lower", "higher", "nearest"] | None
    sentence: str
    #: The best value, for the direction "nearest".
    aim: float | None = None
    #: Whether it is in the units of the effect.
    effect_units: bool = False
    #: Whether it is positive, so that ratios and geometric means of it make sense.
    scale: bool = False


def _size(title: str, sentence: str) -> Description:
    return Description(title, "lower", sentence, effect_units=True, scale=True)


DESCRIPTIONS = {
    "pehe": _size(
        "PEHE",
        "The root mean squared error of the estimated effects over the subjects, averaged over "
        "replications.",
    ),
    "pehe_sd": _size("SD of PEHE", "The standard deviation of PEHE over replications."),
    "bias": Description(
        "Bias", "nearest", "The mean of estimated minus true effect.", 0.0, effect_units=True
    ),
    "relative_bias": Description(
        "Relative bias",
        "nearest",
        "Bias over the mean true effect; it is unstable where that is near zero.",
        0.0,
    ),
    "rmse": _size("RMSE", "The root of the mean squared error over all replications."),
    "regret": Description(
        "Regret",
        "lower",
        "The mean of the true effect's size where the estimate has the wrong sign, and of zero "
        "elsewhere.",
        effect_units=True,
    ),
    "coverage": Description(
        "Coverage", "nearest", "The share of 95% intervals that hold the true effect.", 0.95
    ),
    "width": _size("Interval width", "The mean width of the 95% intervals."),
    "unreached": Description(
        "Unreached",
        "lower",
        "The share of subjects whose estimated quantile lies beyond the follow-up.",
    ),
    "estimate": Description("Mean estimate", None, "The mean of the estimates.", effect_units=True),
    "empirical_se": _size("Empirical SE", "The standard deviation of the estimates."),
    "model_se": _size("Model SE", "The mean of the method's own standard errors.")._replace(
        direction=None
    ),
    "cpu_seconds": Description(
        "CPU seconds", "lower", "The processor time of one fit.", scale=True
    ),
    "calibration_slope": Description(
        "Calibration slope", "nearest", "The slope of the true effect on the estimate.", 1.0
    ),
    "rank_correlation": Description(
        "Rank correlation", "higher", "Spearman's correlation of estimated and true effects."
    ),
    "policy_value": Description(
        "Policy value",
        "higher",
        "The mean gain from treating where the estimate is positive, over treating nobody.",
        effect_units=True,
    ),
    "relative_pehe": Description(
        "Relative PEHE", "lower", "PEHE over the standard deviation of the true effect.", scale=True
    ),
    "rejection_rate": Description(
        "Rejection rate",
        None,
        "How often the test rejects at 5%: the type I error under the null, or else the power.",
    ),
}
#: The standard metrics that a table shows, by target. The first ranks methods.
SHOWN = {
    "individual": ("pehe", "bias", "regret", "coverage", "width"),
    "average": ("rmse", "bias", "empirical_se", "model_se", "coverage", "width"),
}
#: The metrics that a study adds by name, by target.
FURTHER = {
    "individual": (
        *("calibration_slope", "rank_correlation", "relative_pehe"),
        *("policy_value", "rejection_rate"),
    ),
    "average": ("policy_value", "rejection_rate"),
}
#: Those that need no asking for.
STANDARD = tuple(name for name in DESCRIPTIONS if name not in FURTHER["individual"])
#: The metric that every run in which a method gives a p-value has.
OF_P_VALUES = "rejection_rate"
#: Raise this when a change alters the numbers of `further`, so that no column mixes the two.
_REVISION = 1


def describe(name: str) -> Description:
    """A metric's title, direction and meaning. A user's metric has only its name.

    Parameters
    ----------
    name : str
        As in the column `metric` of the summary.
    """
    return DESCRIPTIONS.get(name) or Description(name, None, f"The mean of {name} over fits.")


def headline(target: str) -> str:
    """The metric that ranks methods."""
    return SHOWN[target][0]


def monitored(target: str) -> str:
    """The column of a fit whose mean `target_mcse` refers to."""
    return "pehe" if target == "individual" else "estimate"


def build(catalog: Catalog, spec: Any) -> Metric:
    """A metric from a built-in name, "module.function" or a function.

    A mapping has one of those under `metric`, and may have a `label` and settings.
    """
    settings = dict(spec) if isinstance(spec, Mapping) else {"metric": spec}
    given, label = settings.pop("metric", None), settings.pop("label", None)
    function = _function(catalog, given)
    own = getattr(function, "__name__", None)
    name = own if label is None else label
    if not isinstance(name, str) or not name.isidentifier():
        raise InputError(
            f"the metric {label or given!r} needs a name of letters, digits and underscores; "
            "define it with def, or give it as {'metric': function, 'label': 'name'}"
        )
    built_in = getattr(function, "__module__", None) == further.__name__
    if name in DESCRIPTIONS and not (built_in and name == own):
        raise InputError(f"a metric cannot be called {name!r}: a built-in one is; rename it")
    inputs = _inputs(function, name, settings)
    try:
        json.dumps(settings)
    except (TypeError, ValueError):
        raise InputError(f"metric {name}: settings must be numbers, text or lists") from None
    code = None if built_in else code_of_function(function, catalog)
    source = str(own) if built_in else f"{getattr(function, '__module__', '')}.{own or name}"
    fingerprint = digest(name, code.fingerprint if code else [own, _REVISION], settings)
    return Metric(name, function, fingerprint, source, inputs, settings, code)


def build_all(catalog: Catalog, specs: Any, target: str) -> tuple[Metric, ...]:
    """The metrics to add to the standard ones: a list, one of them, or a mapping by label."""
    listed: Iterable[Any] = specs if isinstance(specs, list | tuple) else [specs]
    found: dict[str, Metric] = {}
    for spec in () if specs is None else chain.from_iterable(map(_by_label, listed)):
        if isinstance(spec, str) and spec in STANDARD:
            continue
        metric = build(catalog, spec)
        if not metric.code and metric.source not in FURTHER[target]:
            raise InputError(f"the metric {metric.source} needs target=individual")
        if found.setdefault(metric.name, metric).fingerprint != metric.fingerprint:
            raise InputError(f"two metrics are called {metric.name!r}; give one another label")
    return tuple(found.values())


def _by_label(spec: Any) -> list[Any]:
    """A mapping without the key `metric` holds several, each under its label."""
    if not isinstance(spec, Mapping) or "metric" in spec:
        return [spec]
    return [
        {**(item if isinstance(item, Mapping) else {"metric": item}), "label": label}
        for label, item in spec.items()
    ]


def _function(catalog: Catalog, given: Any) -> Callable[..., Any]:
    if isinstance(given, str):
        if given in FURTHER["individual"]:
            return getattr(further, given)
        if given in STANDARD:
            raise InputError(f"metrics: {given} is a standard metric, and takes no settings")
        if "." not in given:
            error = unknown("metric", given, FURTHER["individual"], "metrics")
            raise InputError(f"{error} (name your own as module.function)")
        given = plugins.load(catalog, given, "metrics")
    if not callable(given) or inspect.isclass(given):
        raise InputError(f"a metric must be a name or a function, not {given!r}")
    return given


def _inputs(function: Callable[..., Any], name: str, settings: dict[str, Any]) -> dict[str, bool]:
    """By name alone: by position, scikit-learn's (y_true, y_pred) would be swapped in silence."""
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:
        raise InputError(f"the metric {name} has no signature; wrap it in a def") from None
    inputs, free = {}, []
    for key, parameter in parameters.items():
        optional = parameter.default is not parameter.empty
        if parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            continue
        if parameter.kind is parameter.POSITIONAL_ONLY:
            raise InputError(f"the metric {name} must take {key!r} by name; wrap it in a def")
        if key in INPUTS:
            inputs[key] = optional
        elif optional or key in settings:
            free.append(key)
        else:
            error = unknown("argument", key, INPUTS, f"metric {name}")
            raise InputError(f"{error} (arguments go by name, and a setting needs a value)")
    for key in settings.keys() - set(free):
        raise unknown("setting", key, free, f"metric {name}")
    if not inputs:
        raise InputError(f"the metric {name} must take arguments, as in {name}(estimate, truth)")
    return inputs
