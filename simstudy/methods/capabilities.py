"""What a method can do, declared so that nothing has to ask for its type."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from typing import Any, TypeVar

from simstudy.errors import unknown

T = TypeVar("T")

#: The values of `Estimand.kind`; the median is a quantile.
ALL_ESTIMANDS = ("quantile", "rmst", "survival")
AT_HORIZON = ("rmst", "survival")


@dataclass(frozen=True)
class Capabilities:
    """What a method gives. Where one is None, only the method's result can tell.

    Attributes
    ----------
    individual : bool
        It gives each subject's effect, and not only the average.
    estimands : tuple of str
        The kinds of estimand that it serves, of "quantile", "rmst" and "survival".
    intervals : bool or None
        Each subject's effect has an interval; for any other method, the average has.
    arm_values : bool or None
        It gives each subject's estimand under either arm, besides their difference.
    new_subjects : bool
        It gives effects for subjects outside the cohort that it was fitted to.
    competing_events : bool
        It allows for events that preclude the one of interest.
    own_average : bool
        Its average effect is something other than the mean of its subjects' effects.
    bounded : bool
        It bounds its weights and keeps its average in range, so an analysis need not check them.
    """

    individual: bool = False
    estimands: tuple[str, ...] = ALL_ESTIMANDS
    intervals: bool | None = None
    arm_values: bool | None = False
    new_subjects: bool = False
    competing_events: bool = False
    own_average: bool = True
    bounded: bool = False


def declares(*, estimands: Iterable[str] | None = None, **flags: bool) -> Callable[[T], T]:
    """Decorate a method's class or function with capabilities. Subclasses inherit them.

    Parameters
    ----------
    estimands : list of str, optional
        The kinds of estimand that it serves. It is refused for any other before any work.
    **flags : bool
        Other attributes of `Capabilities`, except `individual`, which follows from its form.
    """
    changes: dict[str, Any] = dict(flags)
    valid = [item.name for item in fields(Capabilities) if item.name != "individual"]
    for name in flags.keys() - valid:
        raise unknown("capability", name, valid)
    if estimands is not None:
        changes["estimands"] = (estimands,) if isinstance(estimands, str) else tuple(estimands)
        for kind in set(changes["estimands"]) - set(ALL_ESTIMANDS):
            raise unknown("kind of estimand", kind, ALL_ESTIMANDS)

    def decorate(method: T) -> T:
        setattr(method, "_declared", declared(method) | changes)  # noqa: B010
        return method

    return decorate


def declared(method: object) -> dict[str, Any]:
    """What `declares` has said of a method's class or function."""
    return getattr(method, "_declared", {})
