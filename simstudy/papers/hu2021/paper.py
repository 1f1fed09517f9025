"""Which of a run's scenarios and methods are the paper's."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from simstudy.report.run import Run

PARAMETRIC = ("aft_lognormal", "aft_weibull", "cox")
NONPARAMETRIC_BART = ("aft_bart_np", "aft_bart_np_ps")
LEARNERS = (
    *("aft_bart_sp", *NONPARAMETRIC_BART),
    *("rsf", "deepsurv", "dr_dl", "bj_dl", "tshee", "gaph"),
)
METHODS = (*PARAMETRIC, *LEARNERS)

SIZES = (5000, 500)
HETEROGENEITY = ("i", "ii", "iii", "iv")
HAZARDS = ("ph", "nph")
CENSORING = (0.2, 0.6)
OVERLAP = (1.0, 2.5, 5.0)
HIDDEN = ("none", "x3", "x3+x5", "x3+x5+x6")
SUBCLASSES = (1, 12, 25, 37, 50)
SCENARIOS = 64

_PLAIN = {"hazards": HAZARDS, "overlap": 1, "dependent_censoring": False, "hidden": "none"}
_MAIN = _PLAIN | {"heterogeneity": HETEROGENEITY, "censoring": CENSORING}
_OVERLAP = _PLAIN | {"heterogeneity": "iv", "censoring": 0.6, "overlap": OVERLAP}
#: Each block includes the scenarios of the main one that it is compared with.
_BLOCKS: dict[str, dict[str, Any]] = {
    "main": _MAIN,
    "overlap": _OVERLAP,
    "dependent": _OVERLAP | {"dependent_censoring": True},
    "hidden": _MAIN | {"heterogeneity": "iii", "hidden": HIDDEN},
}
#: A study of another name needs this many of the paper's scenarios to count as a replication.
_FEWEST_SCENARIOS = 8


def _has_formulas(run: Run, scenario: str) -> bool:
    model = run.manifest["models"][run.manifest["scenarios"][scenario]["model"]]
    return not model.keys() & {"function", "files"}


def labels(run: Run) -> dict[str, str]:
    """For each of the paper's methods that the run has, its label there.

    That is the entry with default settings, or else the method's only entry.
    """
    found = {}
    for name in METHODS:
        entries = [m for m in run.methods if run.configs[m]["method"] == name]
        plain = [m for m in entries if len(run.configs[m]) == 1]
        if plain or len(entries) == 1:
            found[name] = (plain or entries)[0]
    return found


@dataclass(frozen=True)
class Paper:
    #: The scenarios of the paper's blocks, at any n, under one reading of its description. The
    #: keys of the paper's methods are those of METHODS, whatever their labels.
    run: Run

    @classmethod
    def of(cls, run: Run) -> "Paper | None":
        ours = run.where(scenario="hu2021", estimand="median")
        inside = {s for block in _BLOCKS.values() for s in ours.where(**block).scenarios}
        ours = ours.only(s for s in ours.scenarios if s in inside and _has_formulas(run, s))
        if run.target != "individual" or not (own := labels(ours)):
            return None
        readings = ours.split(lambda settings: (settings.get("reading"), settings.get("sd")))
        chosen = max(readings, key=lambda part: len(part.scenarios))
        others = [method for method in run.methods if method not in own.values()]
        # Another method may have the name of one of the paper's as its label.
        keys = {label: f"not {label}" for label in run.configs if label in METHODS}
        keys |= {label: name for name, label in own.items()}
        chosen = replace(chosen, marked=others).renamed({a: b for a, b in keys.items() if a != b})
        return cls(chosen.only(methods=[*METHODS, *(keys.get(m, m) for m in others)]))

    @property
    def replicated(self) -> bool:
        """Whether the run sets out to replicate the paper, and not just to use its scenario."""
        named = self.run.manifest["study"] == "hu2021"
        return named or len(self.run.where(n=SIZES).scenarios) >= _FEWEST_SCENARIOS

    @property
    def reading(self) -> str:
        settings = self.run.settings(self.run.scenarios[0])
        return f"reading={settings.get('reading')}, sd={settings.get('sd')}"

    @property
    def sizes(self) -> list[int]:
        return self.run.levels("n")[::-1]

    def block(self, name: str, **settings: Any) -> Run:
        return self.run.where(**_BLOCKS[name]).where(**settings)

    def find(self, name: str, **settings: Any) -> str:
        """The one scenario of a block with these settings, or an empty id."""
        wanted = settings.items()
        return next((s for s, own in self._members[name].items() if wanted <= own.items()), "")

    @cached_property
    def _members(self) -> dict[str, dict[str, dict[str, Any]]]:
        return {b: {s: self.run.settings(s) for s in self.block(b).scenarios} for b in _BLOCKS}


def size(n: int) -> str:
    return f"n = {n:,}"


def psi(overlap: float) -> str:
    return f"ψ = {overlap:g}"
