"""Screen thousands of candidate terms for those that the sampler should consider.

A candidate's prior odds allow for all of its group, screened out or not, so that screening only
drops terms that the posterior would have ignored.
"""

from collections import Counter
from collections.abc import Iterator
from enum import IntEnum
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from simstudy.cohort import Flags, Floats, Ints
from simstudy.compiled import kernel
from simstudy.methods.learners.bart.bins import CUTS
from simstudy.methods.learners.stack.arm import Arm, Residuals
from simstudy.methods.learners.stack.terms import INDICATORS, Factor, Form, Part, Term, Variables

_COSINES = 7
#: Cosines and interactions are tried for this many variables, and indicators in this many parents.
_MOST_VARIABLES, _MOST_PARENTS = 24, 8
#: A cut is one of about this many that data can tell apart while its indicator is in doubt.
_PLACES = 12
_TYPICAL_VARIANCE = 0.15**2


class Kind(IntEnum):
    """The kinds of term. Their priors are drawn in this order, so it fixes the draws."""

    #: An indicator function times other factors.
    THRESHOLD_INTERACTION = 0
    #: A square, or a cosine of at most one period.
    NONLINEAR = 1
    LINEAR = 2
    INTERACTION = 3
    #: A cosine of more than one period.
    HIGH_FREQUENCY = 4
    INDICATOR = 5


class Group(NamedTuple):
    """Terms that share a prior chance; `known` says that all their variables have a clear slope."""

    part: Part
    kind: Kind
    known: bool = False


def group_of(term: Term, known: Flags) -> Group:
    forms = [factor.form for factor in term.factors]
    if term.part != Part.LOCATION or forms in ([], [Form.LINEAR]):
        return Group(term.part, Kind.NONLINEAR if forms == [Form.COSINE] else Kind.LINEAR)
    if len(forms) == 1 and forms[0] == Form.COSINE:
        kind = Kind.NONLINEAR if term.factors[0].at <= 2 else Kind.HIGH_FREQUENCY
    elif set(forms) == {Form.CLIPPED}:
        kind = Kind.NONLINEAR if term.factors[0] == term.factors[1] else Kind.INTERACTION
    else:
        kind = Kind.INDICATOR if len(forms) == 1 else Kind.THRESHOLD_INTERACTION
    return Group(term.part, kind, all(known[factor.variable] for factor in term.factors))


class Search:
    """`strength` ranks the variables; the last of them may be the propensity score."""

    def __init__(self, variables: Variables, arms: list[Arm], strength: Floats, plain: int) -> None:
        self.arms, self.cuts, self.known = arms, variables.bins.counts[:plain], strength > 6
        top = np.sort(np.argsort(-strength[:plain], kind="stable")[:_MOST_VARIABLES]).tolist()
        clipped = [Factor(j, Form.CLIPPED) for j in range(plain)]
        cosines = [
            Factor(j, Form.COSINE, order)
            for j in range(plain)
            for order in range(1, 1 + min(_COSINES if j in top else 2, self.cuts[j] - 1))
        ]
        pairs = combinations_with_replacement([clipped[j] for j in top], 2)
        interactions = [(a, b) for a, b in pairs if a != b or self.cuts[a.variable] > 1]
        interactions += [
            (f, f) for f in clipped if f.variable not in top and self.cuts[f.variable] > 1
        ]
        self.smooth = {
            Part.LOCATION: [
                Term(Part.LOCATION, f) for f in [*((w,) for w in cosines), *interactions]
            ],
            Part.SCALE: [
                Term(Part.SCALE, (f,)) for f in clipped + [w for w in cosines if w.at == 2]
            ],
        }
        #: How many candidates each group has.
        self.sizes = Counter(self.group(term) for terms in self.smooth.values() for term in terms)
        for j, cuts in enumerate(self.cuts):
            known = bool(self.known[j])
            self.sizes[Group(Part.LOCATION, Kind.INDICATOR, known)] += min(cuts - 1, _PLACES)
            self.sizes[Group(Part.LOCATION, Kind.THRESHOLD_INTERACTION, known)] += (
                _MOST_PARENTS * min(cuts, _PLACES)
            )

    def group(self, term: Term) -> Group:
        return group_of(term, self.known)

    def best(self, present: list[Term], residuals: list[Residuals], count: int) -> list[Term]:
        """The `count` absent terms with the best posterior odds of being added to `present`."""
        scored: list[tuple[float, Term]] = []
        for part, candidates in self.smooth.items():
            held = [term for term in present if term.part == part]
            frames = [
                _frame(arm.columns(held), at.scores[part], at.weights[part])
                for arm, at in zip(self.arms, residuals, strict=True)
            ]
            for start in range(0, len(candidates), 64):
                terms = candidates[start : start + 64]
                sums = [
                    _sums(arm.columns(terms), f) for arm, f in zip(self.arms, frames, strict=True)
                ]
                scored += zip(_log_bayes_factor(*sums), terms, strict=True)
            if part == Part.LOCATION:
                for parent in self._parents(held):
                    scored += self._indicators(parent, frames)
        odds = {
            term: value - np.log(max(self.sizes[self.group(term)], 1))
            for value, term in scored
            if term not in present
        }
        return sorted(odds, key=lambda term: -odds[term])[:count]

    def _parents(self, held: list[Term]) -> list[Term]:
        """What a new indicator may multiply: 1, linear terms, indicators and their complements."""
        parents = [Term(Part.LOCATION)]
        for term in held:
            last = term.factors[-1] if 0 < len(term.factors) < 3 else None
            if last is None or last.variable >= len(self.cuts) or last.form == Form.COSINE:
                continue
            if last.form == Form.LINEAR and self.cuts[last.variable] > 1:
                parents.append(Term(Part.LOCATION, (last._replace(form=Form.CLIPPED),)))
            elif len(term.factors) == 1:
                parents += [Term(Part.LOCATION, (last._replace(form=side),)) for side in INDICATORS]
            elif any(factor.form in INDICATORS for factor in term.factors):
                parents.append(term)
        return parents[: 1 + _MOST_PARENTS]

    def _indicators(self, parent: Term, frames: list[Floats]) -> Iterator[tuple[float, Term]]:
        """For the most promising variables and sides, indicators across the cut's likely range."""
        has_indicator = any(factor.form in INDICATORS for factor in parent.factors)
        sides = []
        for arm, frame in zip(self.arms, frames, strict=True):
            values = arm.columns([parent])[0] * (1 if has_indicator else 2)
            below = _cumulate(arm.binned[: len(self.cuts)], frame, values)
            sides.append(
                np.stack(
                    [below[:, -1:] - below[:, :-1], below[:, :-1]][: 2 if parent.factors else 1]
                )
            )
        gains = _log_bayes_factor(*sides)
        usable = (
            np.arange(CUTS)
            < np.where((self.cuts > 1) | bool(parent.factors), self.cuts, 0)[:, None]
        )
        gains = np.where(usable, gains, -np.inf)
        peaks = gains.max(axis=2)
        for flat in np.argsort(-peaks, axis=None, kind="stable")[:3]:
            side, j = divmod(int(flat), len(self.cuts))
            if peaks[side, j] > 0:
                mass = np.cumsum(np.exp(gains[side, j] - peaks[side, j]))
                for cut in np.unique(np.searchsorted(mass, mass[-1] * np.array([1, 3, 5]) / 6)):
                    factor = Factor(j, Form.BELOW if side else Form.ABOVE, int(cut))
                    yield gains[side, j, cut], parent.times(factor)


def _frame(held: Floats, score: Floats, weight: Floats) -> Floats:
    """(n, 2 + held): the weight, the score net of the held columns, and those made orthonormal."""
    weighted = held * weight
    basis = np.linalg.inv(np.linalg.cholesky(weighted @ held.T + np.eye(len(held))))
    whitened = basis @ weighted
    return np.column_stack([weight, score - (basis @ (held @ score)) @ whitened, whitened.T])


def _sums(columns: Floats, frame: Floats) -> Floats:
    sums = columns @ frame
    sums[:, 0] = columns**2 @ frame[:, 0]
    return sums


@kernel()
def _cumulate(binned: Ints, frame: Floats, values: Floats) -> Floats:
    """`_sums` for `values` on the subjects up to each bin of each variable."""
    sums, row = np.zeros((len(binned), CUTS + 1, frame.shape[1])), np.empty(frame.shape[1])
    for i in range(len(values)):
        if values[i] != 0:
            for k in range(len(row)):
                row[k] = frame[i, k] * values[i]
            row[0] *= values[i]
            for j in range(len(binned)):
                cell = sums[j, binned[j, i]]
                for k in range(len(row)):
                    cell[k] += row[k]
    for j in range(len(binned)):
        for b in range(CUTS):
            for k in range(len(row)):
                sums[j, b + 1, k] += sums[j, b, k]
    return sums


def _log_bayes_factor(*arms: Floats) -> Floats:
    """For adding a column in its best pattern, from its `_sums` in each arm."""
    scores = [sums[..., 1] for sums in arms]
    left = [np.maximum(s[..., 0] - np.einsum("...k,...k", s[..., 2:], s[..., 2:]), 0) for s in arms]
    gains = []
    for score, information in zip(
        [*scores, scores[0] + scores[1]], [*left, left[0] + left[1]], strict=True
    ):
        ratio = 1 + _TYPICAL_VARIANCE * information
        gains.append((_TYPICAL_VARIANCE * score**2 / ratio - np.log(ratio)) / 2)
    return np.maximum.reduce([*gains, gains[0] + gains[1]])
