"""The paper's eight findings, each as rules for a run's results."""

import itertools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from simstudy.metrics.contrasts import Estimate, average, logarithm, lone
from simstudy.papers.hu2021.claims import Claim, Finding, FindingPart
from simstudy.papers.hu2021.paper import (
    HIDDEN,
    LEARNERS,
    METHODS,
    NONPARAMETRIC_BART,
    OVERLAP,
    PARAMETRIC,
    SIZES,
    Paper,
    psi,
    size,
)
from simstudy.papers.hu2021.tables import subclass_coverage
from simstudy.report.paired import log_ratio, score
from simstudy.report.run import Run

POOLING = (
    "Ratios of PEHE are geometric means over the scenarios concerned, and other quantities are "
    "plain means. Errors respect the pairing by cohort, except those of single subclasses, which "
    "are taken as independent."
)


def _pooled(terms: Iterable[Estimate | None]) -> Estimate | None:
    found = [term for term in terms if term is not None]
    return average(found) if found else None


def _versus(run: Run, method: str, rival: str) -> Estimate | None:
    return _pooled(
        log_ratio(run, scenario, method, rival)
        for scenario in run.scenarios
        if run.has(scenario, method) and run.has(scenario, rival)
    )


def _matched(run: Run, key: str, changed: Any, base: Any) -> list[tuple[str, str]]:
    """The pairs of scenarios that differ only in one setting."""
    settings = {scenario: run.settings(scenario) for scenario in run.scenarios}
    return [
        (first, second)
        for first, second in itertools.product(settings, repeat=2)
        if settings[first][key] == changed and settings[first] | {key: base} == settings[second]
    ]


def _change(
    run: Run, pairs: list[tuple[str, str]], method: str, column: str = "pehe", log: bool = True
) -> Estimate | None:
    def at(scenario: str) -> Estimate:
        found = score(run, scenario, method, column)
        return logarithm(found) if log else found

    return _pooled(
        at(a) - at(b) for a, b in pairs if all(run.has(s, method, column) for s in (a, b))
    )


def _less(first: Estimate | None, second: Estimate | None) -> Estimate | None:
    return None if first is None or second is None else first - second


def _coverage(run: Run, method: str, subclass: int | None = None) -> Estimate | None:
    def of(scenario: str) -> Estimate | None:
        if subclass is None:
            return score(run, scenario, method, "coverage")
        found = subclass_coverage(run, scenario, method, subclass)
        return lone(*found) if found.n_ok else None

    return _pooled(of(s) for s in run.scenarios if run.has(s, method, "coverage"))


def _smaller(paper: Paper, pairs: Iterable[tuple[str, str]]) -> list[Claim]:
    main = {n: paper.block("main", n=n) for n in SIZES}
    return [
        Claim(f"{a} / {b}, {size(n)}", _versus(main[n], a, b), "ratio", below=1)
        for a, b in pairs
        for n in SIZES
    ]


def _learners_win(paper: Paper) -> Finding:
    return Finding(
        "Every machine-learning method has a smaller PEHE than the two AFT models and Cox",
        [
            FindingPart(
                f"against {rival}",
                f"Over the main scenarios at each n, each of the nine has a PEHE ratio to {rival} "
                "below 1.",
                _smaller(paper, ((learner, rival) for learner in LEARNERS)),
            )
            for rival in PARAMETRIC
        ],
        ["hu-table-1-n5000", "hu-table-1-n500", "headline"],
    )


def _bart_wins(paper: Paper) -> Finding:
    best, plain = "aft_bart_np", "aft_bart_sp"
    rule = f"Over the main scenarios at each n, {best} has a PEHE ratio below 1 to"
    others = ((best, rival) for rival in LEARNERS if rival not in (best, plain))
    return Finding(
        "AFT-BART-NP has the smallest PEHE of the nine, and beats AFT-BART-SP",
        [
            FindingPart("beats AFT-BART-SP", f"{rule} {plain}.", _smaller(paper, [(best, plain)])),
            FindingPart(
                "beats the other seven", f"{rule} each of the other seven.", _smaller(paper, others)
            ),
        ],
        ["hu-figure-3", "hu-table-1-n5000", "hu-table-1-n500"],
    )


def _harder_is_worse(paper: Paper) -> Finding:
    run = paper.block("main", n=SIZES)

    def part(name: str, words: str, key: str, changed: Any, base: Any) -> FindingPart:
        pairs = _matched(run, key, changed, base)
        return FindingPart(
            name,
            f"Over the main scenarios, each of the twelve has a PEHE ratio above 1 for {words}.",
            [Claim(method, _change(run, pairs, method), "ratio", above=1) for method in METHODS],
        )

    return Finding(
        "PEHE rises with censoring, without proportional hazards, and at the smaller n",
        [
            part("censoring", "60% against 20% censored", "censoring", 0.6, 0.2),
            part("non-proportional hazards", "nph against ph", "hazards", "nph", "ph"),
            part("the smaller n", "n = 500 against 5,000", "n", 500, 5000),
        ],
        ["sweep-censoring", "sweep-hazards", "sweep-n"],
    )


def _median_relative_bias(run: Run, method: str) -> Estimate | None:
    """Its error is taken as the median of the subclasses', as if they all erred together."""

    def of(scenario: str) -> Estimate:
        columns = ("relative_bias", "relative_bias_mcse", "n_ok")
        value, mcse, count = (np.median(run.subclasses.of(scenario, method, c)) for c in columns)
        return lone(value, mcse, int(count))

    return _pooled(of(scenario) for scenario in run.scenarios if run.has(scenario, method))


def _overlap_hurts(paper: Paper) -> Finding:
    run = paper.block("overlap", n=SIZES, hazards="nph")
    pairs = _matched(run, "overlap", 5, 1)
    rise = {method: _change(run, pairs, method, log=False) for method in LEARNERS}
    rest = [method for method in LEARNERS if method not in NONPARAMETRIC_BART]
    weakest = run.where(n=5000, overlap=5)

    def less(couples: Iterable[tuple[str, str]]) -> list[Claim]:
        return [
            Claim(f"rise of {a} less that of {b}", _less(rise[a], rise[b]), "time", below=0)
            for a, b in couples
        ]

    return Finding(
        "Errors rise as overlap weakens; the two NP variants suffer least and DeepSurv most",
        [
            FindingPart(
                "errors rise",
                "Under nph, each of the twelve has a PEHE ratio above 1 for ψ = 5 against 1.",
                [
                    Claim(method, _change(run, pairs, method), "ratio", above=1)
                    for method in METHODS
                ],
            ),
            FindingPart(
                "the NP variants suffer least",
                "From ψ = 1 to 5, the PEHE of each NP variant rises by less than that of each of "
                "the other seven machine-learning methods.",
                less(itertools.product(NONPARAMETRIC_BART, rest)),
            ),
            FindingPart(
                "DeepSurv suffers most",
                "That of deepsurv rises by more than that of each of the remaining six.",
                less((method, "deepsurv") for method in rest if method != "deepsurv"),
            ),
            FindingPart(
                "small relative bias",
                "At ψ = 5 and n = 5,000, each NP variant's median relative bias over the "
                "subclasses is within 14% of zero, twice the published 7%.",
                [
                    Claim(method, _median_relative_bias(weakest, method), "percent", -0.14, 0.14)
                    for method in NONPARAMETRIC_BART
                ],
            ),
        ],
        ["hu-figure-2-n5000", "hu-figure-2-n500", "sweep-overlap"],
    )


def _coverage_falls(paper: Paper) -> Finding:
    runs = {overlap: paper.block("overlap", n=SIZES, overlap=overlap) for overlap in OVERLAP}

    def within(cases: Iterable[tuple[float, int | None]], *bounds: float) -> list[Claim]:
        return [
            Claim(
                f"{method}, {psi(overlap)}" + (f", subclass {subclass}" if subclass else ""),
                _coverage(runs[overlap], method, subclass),
                "percent",
                *bounds,
            )
            for overlap, subclass in cases
            for method in NONPARAMETRIC_BART
        ]

    return Finding(
        "The NP variants' coverage is near 95% at ψ = 1 and 2.5; at ψ = 5 it stays so in the "
        "middle subclasses and falls to about 50% in the outermost",
        [
            FindingPart(
                "near 95% at ψ = 1 and 2.5",
                "Over both n and both kinds of hazards, each variant's coverage is above 85% at "
                "each of these ψ. The lowest published cell there is 86%.",
                within([(1, None), (2.5, None)], 0.85),
            ),
            FindingPart(
                "near 95% in the middle at ψ = 5",
                "It is above 85% in subclass 25.",
                within([(5, 25)], 0.85),
            ),
            FindingPart(
                "about 50% in the outermost",
                "It is between 35% and 65% in subclasses 1 and 50. The published cells run from "
                "49% to 62%.",
                within([(5, 1), (5, 50)], 0.35, 0.65),
            ),
        ],
        ["hu-coverage-n5000", "hu-coverage-n500", "hu-table-2-n5000", "hu-table-2-n500"],
    )


def _propensity_helps(paper: Paper) -> Finding:
    plain, scored = NONPARAMETRIC_BART

    def gain(overlap: float, subclass: int | None = None) -> Estimate | None:
        run = paper.block("overlap", n=SIZES, overlap=overlap)
        run = run.only(s for s in run.scenarios if run.has(s, plain) and run.has(s, scored))
        return _less(_coverage(run, scored, subclass), _coverage(run, plain, subclass))

    tails = _less(_pooled([gain(5, 1), gain(5, 50)]), gain(5, 25))
    return Finding(
        "Adding the propensity score raises coverage, most in the tails",
        [
            FindingPart(
                "coverage rises",
                f"Over both n and both kinds of hazards, {scored} covers more than {plain} at "
                "each ψ.",
                [
                    Claim(f"gain at {psi(overlap)}", gain(overlap), "points", 0)
                    for overlap in OVERLAP
                ],
            ),
            FindingPart(
                "most in the tails",
                "At ψ = 5, the mean gain in subclasses 1 and 50 exceeds that in subclass 25.",
                [Claim("gain in the tails less that in the middle", tails, "points", 0)],
            ),
        ],
        ["hu-coverage-n5000", "hu-coverage-n500"],
    )


def _dependence_is_harmless(paper: Paper) -> Finding:
    run = paper.run.where(n=SIZES)
    pairs = _matched(run, "dependent_censoring", True, False)
    return Finding(
        "Covariate-dependent censoring changes little",
        [
            FindingPart(
                "PEHE changes little",
                "Over the overlap scenarios, each of the twelve has a PEHE ratio between 0.8 and "
                "1.25 for dependent against independent censoring.",
                [
                    Claim(method, _change(run, pairs, method), "ratio", 0.8, 1.25)
                    for method in METHODS
                ],
            ),
            FindingPart(
                "coverage changes little",
                "Each NP variant's coverage changes by less than 5 points.",
                [
                    Claim(m, _change(run, pairs, m, "coverage", log=False), "points", -0.05, 0.05)
                    for m in NONPARAMETRIC_BART
                ],
            ),
        ],
        ["sweep-dependent-censoring", "hu-figure-2-dependent-n5000", "hu-table-2-dependent-n5000"],
    )


def _hiding_hurts(paper: Paper) -> Finding:
    run = paper.block("hidden", n=5000)
    pairs = _matched(run, "hidden", HIDDEN[-1], HIDDEN[0])
    hidden, seen = (run.only(pair[k] for pair in pairs) for k in (0, 1))
    order = [
        Claim(f"{a} / {b}", _versus(hidden, a, b), "ratio", below=1.05)
        for a, b in itertools.permutations(METHODS, 2)
        if (before := _versus(seen, a, b)) and before.value < math.log(0.9)
    ]
    return Finding(
        "Hiding confounders hurts every method and keeps their order",
        [
            FindingPart(
                "hurts every method",
                "Each of the twelve has a PEHE ratio above 1 for all three hidden against none.",
                [
                    Claim(method, _change(run, pairs, method), "ratio", above=1)
                    for method in METHODS
                ],
            ),
            FindingPart(
                "keeps their order",
                "Where one method has a PEHE ratio to another below 0.9 with none hidden, the "
                "ratio is below 1.05 with all three hidden.",
                order or [Claim("any two methods that differ", None, "ratio")],
            ),
        ],
        ["hu-table-3-n5000", "sweep-hidden"],
    )


def findings(paper: Paper) -> list[Finding]:
    return [
        rule(paper)
        for rule in (
            *(_learners_win, _bart_wins, _harder_is_worse, _overlap_hurts),
            *(_coverage_falls, _propensity_helps, _dependence_is_harmless, _hiding_hurts),
        )
    ]
