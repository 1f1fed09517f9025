"""The errors that are no bug, each shown as one line without a traceback."""

import warnings
from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A config, an option or a data set that cannot be used as given."""


class FitError(ValueError):
    """A method cannot be fitted to this cohort; the message names the cause."""


class FunctionError(FitError):
    """A user's function or script broke its contract; the message names it and the cause."""


class RunError(RuntimeError):
    """The machine, its disk or a cluster has let a run down."""


class Interrupted(KeyboardInterrupt):
    """A run was stopped on request; the message says how to go on."""


class DataWarning(UserWarning):
    """Something in the data was left out or changed, by one of the stated rules."""


def warn(notes: Iterable[str]) -> None:
    for note in notes:
        warnings.warn(note, DataWarning, stacklevel=3)


def unknown(kind: str, name: object, valid: Iterable[object], where: str = "") -> InputError:
    """The error for a name outside `valid`, with the nearest valid one if any is close.

    Parameters
    ----------
    kind : str
        What the name stands for, such as "covariate".
    name : object
        The name that was given.
    valid : iterable
        The names that would do.
    where : str, optional
        The setting or the place, with which the message opens.
    """
    names = {str(option).lower(): str(option) for option in valid}
    close = get_close_matches(str(name).lower(), names, n=1)
    if close:
        hint = f"did you mean {names[close[0]]!r}?"
    elif names:
        listed = list(names.values())
        hint = "choose from " + ", ".join(listed[:50]) + (", ..." if len(listed) > 50 else "")
    else:
        hint = "there are none to choose from"
    return InputError(f"{where + ': ' if where else ''}unknown {kind} {name!r}; {hint}")


def one_line(text: object) -> str:
    return " ".join(str(text).split())


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
