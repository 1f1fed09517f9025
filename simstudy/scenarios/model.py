"""A scenario's `model` block, checked and reduced to the formulas that its settings select."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import accumulate
from typing import Any

from simstudy.config.formulas import CONSTANTS, Formula, parse
from simstudy.curves.families import DISCRETE, FAMILIES
from simstudy.errors import InputError, unknown
from simstudy.limits import MAX_VARIABLES

#: The name of the treatment (0 or 1) in a formula.
TREATMENT = "z"
RESERVED_NAMES = (TREATMENT, *CONSTANTS)
_COLUMNS = ("treatment", "time", "event", "true_propensity", "true_effect")


@dataclass(frozen=True)
class TimeLaw:
    family: str
    parameters: tuple[Formula, ...]
    shift: Formula


@dataclass(frozen=True)
class Specification:
    covariates: tuple[str, ...]
    #: Covariates and definitions that do not depend on the treatment, in an order of evaluation.
    baseline: dict[str, Formula]
    #: The definitions that do.
    by_arm: dict[str, Formula]
    logit: Formula
    treated_share: float | None
    outcome: TimeLaw
    censoring: TimeLaw | None
    censored_share: float | None

    @cached_property
    def draws(self) -> int:
        return sum(formula.draws for formula in self.baseline.values())

    @property
    def width(self) -> int:
        """The most of a subject's covariates, definitions and random draws."""
        definitions = len(self.baseline) + len(self.by_arm) - len(self.covariates)
        return max(len(self.covariates), definitions, self.draws)

    @cached_property
    def first_draw(self) -> dict[str, int]:
        """Uniforms are dealt out by name, so the order of lines in a file changes no number."""
        names = sorted(self.baseline)
        starts = accumulate((self.baseline[name].draws for name in names), initial=0)
        return dict(zip(names, starts, strict=False))

    def influential(self) -> list[str]:
        """The baseline variables that the treatment, the outcome or the censoring depends on."""
        laws = [law for law in (self.outcome, self.censoring) if law]
        roots = [self.logit, *(f for law in laws for f in (*law.parameters, law.shift))]
        used = {name for formula in (*roots, *self.by_arm.values()) for name in formula.names}
        for name, formula in reversed(self.baseline.items()):
            if name in used:
                used.update(formula.names)
        return [name for name in self.baseline if name in used]

    def canonical(self) -> list[Any]:
        """All that determines the law of the data, as JSON-like values."""
        laws = [
            law and [law.family, [formula.steps for formula in (*law.parameters, law.shift)]]
            for law in (self.outcome, self.censoring)
        ]
        variables = {name: formula.steps for name, formula in (self.baseline | self.by_arm).items()}
        shares = [self.treated_share, self.censored_share]
        return [self.covariates, variables, self.logit.steps, laws, shares]


def read_model(block: Any, settings: Mapping[str, Any], where: str) -> Specification:
    return _Reader(settings).model(block, where)


def case_name(value: Any) -> str:
    """A setting's value as it is spelt among a choice's cases."""
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def choose(node: Any, settings: Mapping[str, Any], where: str) -> Any:
    """Follow `{by: setting, cases: {value: ...}}` to the case that the setting selects."""
    while isinstance(node, Mapping) and "by" in node:
        _check_keys(node, ("by", "cases"), (), where)
        setting = node["by"]
        if not isinstance(setting, str) or setting not in settings:
            raise unknown("setting", setting, settings, f"{where}.by")
        if not isinstance(node["cases"], Mapping):
            raise InputError(f"{where}.cases must map values of {setting} to what they select")
        cases = {case_name(key): value for key, value in node["cases"].items()}
        chosen = case_name(settings[setting])
        if chosen not in cases:
            raise unknown("value", chosen, cases, f"scenario.{setting}")
        node = cases[chosen]
    return node


class _Reader:
    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.settings = settings
        self.numbers = {k: v for k, v in settings.items() if isinstance(v, int | float)}

    def mapping(self, node: Any, where: str) -> Mapping[str, Any]:
        node = choose(node, self.settings, where)
        if not isinstance(node, Mapping):
            raise InputError(f"{where} must hold `key: value` lines, not {node!r}")
        # Null removes a key that an included config set.
        return {key: value for key, value in node.items() if value is not None}

    def formula(self, node: Any, where: str, random: bool = False) -> Formula:
        return parse(choose(node, self.settings, where), where, random).bind(self.numbers)

    def share(self, block: Mapping[str, Any], where: str, zero: bool) -> float | None:
        if "share" not in block:
            return None
        source = choose(block["share"], self.settings, where)
        formula = self.formula(source, f"{where}.share")
        if formula.names:
            raise unknown("setting", formula.names[0], self.numbers, formula.where)
        share = float(formula({}))
        if not (0 < share < 1 or (zero and share == 0)):
            name = f"scenario.{source}" if source in self.numbers else formula.where
            low = "at least 0" if zero else "above 0"
            raise InputError(f"{name} is a share, so it must be {low} and below 1, not {share:g}")
        return share

    def time_law(self, block: Mapping[str, Any], where: str, extra: tuple[str, ...]) -> TimeLaw:
        if "family" not in block:
            every = [name for names, _ in FAMILIES.values() for name in names]
            _check_keys(block, ("family",), (*every, "shift", *extra), where)
        family = choose(block["family"], self.settings, where)
        if not isinstance(family, str) or family not in FAMILIES:
            raise unknown("family", family, FAMILIES, where)
        names = FAMILIES[family][0]
        _check_keys(block, ("family", *names), ("shift", *extra), where)
        parameters = tuple(self.formula(block[name], f"{where}.{name}") for name in names)
        return TimeLaw(family, parameters, self.formula(block.get("shift", 0), f"{where}.shift"))

    def variables(self, node: Any, where: str, taken: Iterable[str]) -> dict[str, Formula]:
        block = self.mapping(node, where)
        if len(block) > MAX_VARIABLES:
            raise InputError(f"{where} has {len(block):,} entries; the limit is {MAX_VARIABLES:,}")
        used = {*taken, *self.settings, *RESERVED_NAMES}
        for name in block:
            if not isinstance(name, str) or not name.isidentifier():
                raise InputError(f"{where}: {name!r} must be a name of letters, digits and _")
            if name in used:
                raise InputError(f"{where}: the name {name!r} is already in use; choose another")
        return {name: self.formula(v, f"{where}.{name}", random=True) for name, v in block.items()}

    def model(self, node: Any, where: str) -> Specification:
        block = self.mapping(node, where)
        _check_keys(block, ("covariates", "treatment", "outcome"), ("define", "censoring"), where)
        covariates = self.variables(block["covariates"], f"{where}.covariates", _COLUMNS)
        definitions = self.variables(block.get("define", {}), f"{where}.define", covariates)

        at = f"{where}.treatment"
        treatment = self.mapping(block["treatment"], at)
        _check_keys(treatment, (), ("logit", "probability", "share"), at)
        if ("logit" in treatment) == ("probability" in treatment):
            raise InputError(f"{at} needs either `logit` or `probability`")
        key = "logit" if "logit" in treatment else "probability"
        logit = self.formula(treatment[key], f"{at}.{key}")
        if key == "probability":
            logit = Formula((*logit.steps, ("apply", "logit")), logit.where)
        treated_share = self.share(treatment, at, zero=False)

        at = f"{where}.outcome"
        outcome = self.time_law(self.mapping(block["outcome"], at), at, ())
        censoring, censored_share = None, None
        if "censoring" in block:
            at = f"{where}.censoring"
            law = self.mapping(block["censoring"], at)
            censoring, censored_share = (
                self.time_law(law, at, ("share",)),
                self.share(law, at, True),
            )
            if censored_share and censoring.family in DISCRETE:
                raise InputError(
                    f"{at}: a share cannot be solved for with {censoring.family} times"
                )

        laws = [law for law in (outcome, censoring) if law]
        roots = [logit, *(formula for law in laws for formula in (*law.parameters, law.shift))]
        baseline, by_arm = self.arrange(covariates, definitions, roots, where)
        return Specification(
            tuple(covariates), baseline, by_arm, logit, treated_share, outcome,
            None if censored_share == 0 else censoring, censored_share or None,
        )  # fmt: skip

    def arrange(
        self,
        covariates: dict[str, Formula],
        definitions: dict[str, Formula],
        roots: list[Formula],
        where: str,
    ) -> tuple[dict[str, Formula], dict[str, Formula]]:
        """Order the variables in use, and split them by whether they depend on the treatment."""
        variables = covariates | definitions
        for formula in (*variables.values(), *roots):
            for name in formula.names:
                if name in self.settings:
                    raise InputError(
                        f"{formula.where}: the setting {name} is {self.settings[name]!r}, "
                        "where a number is needed"
                    )
                if name not in variables and name != TREATMENT:
                    valid = [*variables, *self.numbers, *RESERVED_NAMES]
                    raise unknown("name", name, valid, formula.where)
        needs = {name: set(formula.names) - {TREATMENT} for name, formula in variables.items()}
        try:
            order = list(TopologicalSorter(needs).static_order())
        except CycleError as error:
            raise InputError(f"{where}: {' -> '.join(error.args[1])} is circular") from None

        used = {*covariates, *(name for formula in roots for name in formula.names)}
        for name in reversed(order):
            if name in used:
                used |= needs[name]
        baseline: dict[str, Formula] = {}
        by_arm: dict[str, Formula] = {}

        def after_treatment(formula: Formula) -> bool:
            return any(name == TREATMENT or name in by_arm for name in formula.names)

        for name in order:
            if name in used:
                (by_arm if after_treatment(variables[name]) else baseline)[name] = variables[name]
        drawn = [formula for formula in by_arm.values() if formula.draws]
        for formula in (*covariates.values(), roots[0], *drawn):
            if after_treatment(formula):
                raise InputError(f"{formula.where} is set before treatment, so it cannot use z")
        if sum(formula.draws for formula in baseline.values()) > MAX_VARIABLES:
            raise InputError(f"{where} makes over {MAX_VARIABLES:,} random draws for each subject")
        return baseline, by_arm


def _check_keys(
    block: Mapping[str, Any], required: tuple[str, ...], optional: tuple[str, ...], where: str
) -> None:
    for key in block:
        if key not in required + optional:
            raise unknown("key", key, required + optional, where)
    for key in required:
        if key not in block:
            raise InputError(f"{where} needs the key {key!r}")
