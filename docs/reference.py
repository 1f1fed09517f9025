"""Write docs/api.md from the docstrings of the public names.

    python docs/reference.py [--check]

`--check` writes nothing, and exits with 1 if the page differs. A name is public once it is in
`PUBLIC`, and the tests then hold its docstring to its signature.
"""

import argparse
import inspect
import pkgutil
import re
import sys
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, is_dataclass
from functools import cache, cached_property
from pathlib import Path
from types import FunctionType
from typing import Any

import simstudy

PAGE = Path(__file__).with_name("api.md")

#: For each part of the page, the names that it describes, by their module within simstudy.
#: `Class:one,other` has only those members; any other class has all without a leading underscore.
PUBLIC = {
    "Studies and analyses": {
        "": " ".join(name for name in simstudy.__all__ if not name.endswith(("Error", "Warning"))),
        "analysis.case_study": "Analysis",
        "analysis.estimation": "AverageEffect",
    },
    "Data and estimands": {"cohort": "Cohort Sample", "estimands": "Estimand"},
    "Writing a method": {
        "methods.base": "Component Method IndividualMethod EffectLearner EffectModel CurveMethod "
        "Learner Model ArmModels Classifier Probabilities Average Support",
        "methods.effects": "Effects",
        "methods.context": "Context",
        "methods.capabilities": "Capabilities declares",
    },
    "Survival curves": {
        "curves": "Curves Posterior GridCurves HazardCurves ShiftCurves ShiftPosterior"
    },
    "Cross-fitted nuisance models": {"methods.nuisance.crossfit": "CrossFit"},
    "Adapters for other libraries": {
        "methods.adapters.lifelines": "Lifelines",
        "methods.adapters.sksurv": "ScikitSurvival",
        "methods.adapters.pymc": "PyMCLearner",
        "methods.adapters.posterior": "SurvivalDraws",
    },
    "Built-in metrics": {
        "metrics.further": "calibration_slope rank_correlation relative_pehe policy_value "
        "rejection_rate",
    },
    "Reports": {
        "report": "write_report",
        "report.extensions": "Extension",
        "report.run": "Run:pairs,value,title,only,where",
        "render.table": "Table:markdown,latex,csv with_error",
    },
    "Settings": {"settings": "Range"},
    "Errors": {"errors": "InputError FitError FunctionError RunError DataWarning unknown"},
}

_INTRODUCTION = """\
# API reference

These are the package's public functions and classes. The page is written from their docstrings by
`make tables`, so `help()` shows the same text. The metrics here are those that a study adds by
name; [the standard ones](metrics.md) need no asking for.
"""
_HEADING = re.compile(r"^([A-Z][A-Za-z ]+)\n-{3,}\n", re.MULTILINE)
_MEMBERS = (FunctionType, classmethod, staticmethod, property, cached_property)
_LISTS = ("Parameters", "Attributes", "Returns", "Yields", "Raises", "Warns")


@dataclass(frozen=True)
class Entry:
    """A public function or class, or a method or property of such a class."""

    name: str
    value: Any
    is_member: bool = False

    @cached_property
    def sections(self) -> dict[str, str]:
        """The parts of its NumPy-style docstring. The opening text has an empty heading."""
        text = self.value.__doc__ or ""
        if is_dataclass(self.value) and text.startswith(f"{self.value.__name__}("):
            text = ""  # `dataclass` fills an empty docstring with the signature
        parts = ["", *_HEADING.split(inspect.cleandoc(text))]
        return dict(zip(parts[::2], map(str.strip, parts[1::2]), strict=True))

    def items(self, section: str) -> list[tuple[str, str, str]]:
        """Each item of a list such as Parameters, as its names, their type and its text."""
        items = []
        for block in filter(None, re.split(r"\n(?=\S)", self.sections.get(section, ""))):
            head, _, text = block.partition("\n")
            names, _, kind = head.partition(" : ")
            items.append((names, kind, " ".join(text.split())))
        return items

    @cached_property
    def signature(self) -> inspect.Signature | None:
        """None for what users do not call: a property, an error, or a class that they are handed.

        The docstring of such a class lists Attributes and no Parameters.
        """
        value = self.value
        if not callable(value):
            return None
        if inspect.isclass(value) and "Parameters" not in self.sections:
            bare = issubclass(value, BaseException) or not inspect.signature(value).parameters
            if bare or "Attributes" in self.sections:
                return None
        parameters = inspect.signature(value).parameters.values()
        return inspect.Signature(
            [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
        )

    def member(self, name: str) -> "Entry":
        return Entry(f"{self.value.__name__}.{name}", getattr(self.value, name), is_member=True)

    def members(self) -> Iterator["Entry"]:
        """An override without a docstring is left to its base class's entry."""
        cls = self.value
        for name, raw in vars(cls).items() if inspect.isclass(cls) else ():
            if isinstance(raw, _MEMBERS) and not name.startswith("_"):
                member = self.member(name)
                if member.value.__doc__ or not any(hasattr(base, name) for base in cls.__bases__):
                    yield member

    def faults(self) -> Iterator[str]:
        """Where the docstring and the code disagree."""
        if not self.sections[""]:
            yield f"{self.name} has no docstring"
            return

        def listed(section: str) -> list[str]:
            return [n.strip(" *") for names, *_ in self.items(section) for n in names.split(",")]

        actual = list(self.signature.parameters) if self.signature else []
        documented = listed("Parameters")
        if missing := [name for name in actual if name not in documented]:
            yield f"{self.name} does not document {', '.join(missing)}"
        if extra := [name for name in documented if name not in actual]:
            yield f"{self.name} has no parameter {', '.join(extra)}"

    def markdown(self) -> str:
        blocks = [f"{'####' if self.is_member else '###'} `{self.name}`"]
        if self.signature is not None:
            call = self.name.rpartition(".")[2] + str(self.signature)
            blocks.append(f"```python\n{textwrap.fill(call, 96, subsequent_indent='    ')}\n```")
        if bases := [b.__name__ for b in getattr(self.value, "__bases__", ()) if b in _classes()]:
            blocks.append(f"A subclass of `{'` and `'.join(bases)}`.")
        for heading, text in self.sections.items():
            if heading in _LISTS:
                text = "\n".join(_item(heading, *item) for item in self.items(heading))
            elif ">>>" in text:
                text = f"```pycon\n{text}\n```"
            blocks += [f"**{heading}**"] * bool(heading) + [text.replace("``", "`")]
        return "\n\n".join(blocks)


def _item(heading: str, names: str, kind: str, text: str) -> str:
    head = f"`{names}`" if kind or heading in _LISTS[:2] else names
    return f"- {head}{f' ({kind})' if kind else ''}{f': {text}' if text else ''}"


def entries(part: str) -> Iterator[Entry]:
    for module, names in PUBLIC[part].items():
        home = f"simstudy.{module}".rstrip(".")
        for name, *chosen in (re.split("[:,]", word) for word in names.split()):
            value = pkgutil.resolve_name(f"{home}:{name}")
            yield (entry := Entry(f"{home}.{name}", value))
            yield from [entry.member(member) for member in chosen] or entry.members()


@cache
def _classes() -> list[type]:
    return [e.value for part in PUBLIC for e in entries(part) if inspect.isclass(e.value)]


def page() -> str:
    contents = "\n".join(f"- [{part}](#{part.lower().replace(' ', '-')})" for part in PUBLIC)
    blocks = [_INTRODUCTION.rstrip(), contents]
    for part in PUBLIC:
        blocks += [f"## {part}", *(entry.markdown() for entry in entries(part))]
    return "\n\n".join(blocks) + "\n"


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--check", action="store_true", help="write nothing; fail if it differs")
    check, text = parser.parse_args(arguments).check, page()
    if not check:
        PAGE.write_text(text, encoding="utf-8", newline="\n")
    elif not PAGE.exists() or PAGE.read_text(encoding="utf-8") != text:
        print(f"docs/{PAGE.name} is out of date; run `make tables`", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
