"""How a paper, ours or another package's, adds to the reports of the runs that concern it."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib import metadata

from simstudy.config import plugins
from simstudy.errors import InputError
from simstudy.render.page import Block
from simstudy.render.terminal import tell
from simstudy.report.ranking import Ranking
from simstudy.report.run import Run

GROUP = "simstudy.reports"


@dataclass(frozen=True)
class Extension:
    """What a paper adds to the report of one run.

    A package declares, as an entry point of the group `simstudy.reports`, a function that takes
    a `Run` and returns an `Extension`, or None for a run that does not concern it.

    Parameters
    ----------
    sections : mapping of str to sequence of blocks
        The paragraphs, tables and figures of each new section, by its title.
    lead : sequence of blocks
        Follows the first sentences of the result.
    rankings : sequence of Ranking
        Shown in place of the rankings over all scenarios.
    marked : collection of str
        The labels of methods that the paper does not have, which get a dagger throughout.
    replication : bool
        Whether the run replicates the paper. Its sections then stand in for the general figures
        by subclass, and the sweeps are folded.
    """

    sections: Mapping[str, Sequence[Block]] = field(default_factory=dict)
    lead: Sequence[Block] = ()
    rankings: Sequence[Ranking] = ()
    marked: Collection[str] = ()
    replication: bool = False


#: The declared functions, by the `module:function` of their entry points.
Declared = Mapping[str, Callable[[Run], Extension | None]]


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = plugins.reason(error)
        raise InputError(f"the report extension {name} failed with {cause}") from error


def declared() -> Declared:
    found = {}
    for point in sorted(metadata.entry_points(group=GROUP), key=lambda point: point.name):
        with _blaming(point.value):
            found[point.value] = point.load()
    if not found:  # simstudy declares some itself
        tell("The report lacks any paper's sections until simstudy is installed: pip install -e .")
    return found


def applied(functions: Declared, run: Run) -> list[Extension]:
    found = []
    for name, function in functions.items():
        with _blaming(name):
            if not isinstance(extension := function(run), Extension | None):
                raise TypeError(f"it returned a {type(extension).__name__}, not an Extension")
        found += [extension] if extension else []
    return found
