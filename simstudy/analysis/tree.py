"""Fit the fit: a small regression tree of the estimated effects, and a test of each split."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import sparse

from simstudy.analysis.draws import Draws
from simstudy.analysis.splits import Splits
from simstudy.cohort import Flags, Floats, Ints

#: A covariate, and a split, must raise R² by this much.
THRESHOLD = 0.01
THRESHOLDS = (0.005, THRESHOLD, 0.02, 0.05, 0.1)
DEPTH = 3
#: A leaf holds at least this share of the subjects, and this many.
SMALLEST_SHARE, SMALLEST = 0.05, 20
LEVEL = 0.05
#: Gains that agree to this many decimals are tied. Names settle a tie, not the table's order.
_DIGITS = 10


@dataclass
class Node:
    rows: Ints
    #: For each covariate split on above, the bins that lead here; the last split comes last.
    path: dict[int, Flags] = field(default_factory=dict)
    depth: int = 0
    #: The covariate and the candidate that split it, and the share of the variance that it and
    #: the splits below explain.
    split: tuple[int, int] | None = None
    explained: float = 0.0
    children: tuple["Node", ...] = ()

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()


class Grower:
    def __init__(self, covariates: Sequence[Splits], effect: Floats) -> None:
        self.covariates = covariates
        self._by_name = sorted(range(len(covariates)), key=lambda j: covariates[j].covariate.name)
        self.smallest = max(SMALLEST, SMALLEST_SHARE * len(effect))
        centred = effect - effect.mean()
        # Effects that differ only by rounding have nothing to explain.
        varies = np.ptp(effect) > 1e-6 * np.abs(effect).max()
        self.scaled = centred / np.sqrt(centred @ centred) if varies else np.zeros(len(effect))
        self._best: dict[tuple[object, ...], tuple[float, int]] = {}

    def select(self, threshold: float) -> tuple[Node, list[int]]:
        """Add the covariate that raises the tree's R² most, while the gain meets the threshold."""
        everyone = np.arange(len(self.scaled))
        tree, chosen = Node(everyone), list[int]()
        while others := [j for j in self._by_name if j not in chosen]:
            trials = ((self._grow(Node(everyone), [*chosen, j], threshold), j) for j in others)
            best, j = max(trials, key=lambda trial: round(trial[0].explained, _DIGITS))
            if best.explained - tree.explained < threshold:
                break
            tree, chosen = best, [*chosen, j]
        used = {node.split[0] for node in tree.walk() if node.split}
        return tree, [j for j in chosen if j in used]

    def allowed(self, j: int, rows: Ints) -> tuple[Flags, Floats]:
        """Which candidates leave both sides large enough, and the size of each first side."""
        first = self.covariates[j].sides @ self.covariates[j].totals(rows)
        return np.minimum(first, len(rows) - first) >= self.smallest, first

    def _gain(self, node: Node, j: int) -> tuple[float, int]:
        key = j, *((k, bins.tobytes()) for k, bins in sorted(node.path.items()))
        if key not in self._best:
            splits, n = self.covariates[j], len(node.rows)
            allowed, size = self.allowed(j, node.rows)
            sums = splits.totals(node.rows, self.scaled)
            excess = splits.sides @ sums - size * sums.sum() / n
            gains = np.append(allowed * excess**2 * n / np.maximum(size * (n - size), 1), 0.0)
            best = int(gains.round(_DIGITS).argmax())
            self._best[key] = float(gains[best]), best
        return self._best[key]

    def _grow(self, node: Node, chosen: list[int], threshold: float) -> Node:
        if node.depth == DEPTH:
            return node
        j = max(chosen, key=lambda j: round(self._gain(node, j)[0], _DIGITS))
        gain, candidate = self._gain(node, j)
        if gain < threshold:
            return node
        splits, children = self.covariates[j], []
        for side in (splits.sides[candidate], ~splits.sides[candidate]):
            path = {k: bins for k, bins in node.path.items() if k != j}
            path[j] = side & node.path.get(j, True)
            child = Node(node.rows[side[splits.codes[node.rows]]], path, node.depth + 1)
            children.append(self._grow(child, chosen, threshold))
        node.split, node.children = (j, candidate), tuple(children)
        node.explained = gain + sum(child.explained for child in children)
        return node


def _indicators(groups: Sequence[Ints], members: Sequence[Ints], shape: tuple[int, int]) -> object:
    where = np.concatenate(groups), np.concatenate(members)
    return sparse.csc_array((np.ones(len(where[0])), where), shape)


def adjusted_p(grower: Grower, node: Node, draws: Draws) -> float:
    """The chance, were the node's effects all equal, of so clear a contrast in any candidate split.

    The tree has searched every covariate and cut, so the split that it chose is judged against
    the largest standardised contrast among them all in each centred draw.
    """
    assert node.split
    covariates, n = grower.covariates, len(node.rows)
    starts = np.cumsum([0, *(splits.bins for splits in covariates)])
    bins = [start + s.codes[node.rows] for start, s in zip(starts, covariates, strict=False)]
    shape = starts[-1], len(draws.values)
    sums = draws.combine(_indicators(bins, [node.rows] * len(bins), shape))
    largest, observed = np.zeros(sums.shape[1]), 0.0
    for j, splits in enumerate(covariates):
        allowed, size = grower.allowed(j, node.rows)
        own = sums[starts[j] : starts[j + 1]]
        contrast = splits.sides[allowed] @ own - size[allowed, None] / n * own.sum(axis=0)
        mean, sd = contrast.mean(axis=1, keepdims=True), contrast.std(axis=1, ddof=1, keepdims=True)
        sd[sd == 0] = np.inf
        largest = np.maximum(largest, np.abs((contrast - mean) / sd).max(axis=0, initial=0.0))
        if j == node.split[0]:
            observed = np.abs(mean / sd)[np.count_nonzero(allowed[: node.split[1]]), 0]
    # The observed contrast has no part in its own SD, so each draw is measured without its part.
    count = len(largest)
    rest = np.maximum((count - 1) ** 2 - count * largest**2, 1e-12)
    largest *= np.sqrt(count * (count - 2) / rest)
    return (1 + int(np.count_nonzero(largest >= observed))) / (1 + count)


@dataclass(frozen=True)
class Tree:
    #: One row a node, parents first: `depth`, `split` (the last condition), `rule` (all of them),
    #: `n`, `effect`, `lower`, `upper`, `p` (of the split that made it) and `supported`.
    nodes: pd.DataFrame
    #: The covariates, leaves and R² of the tree at each threshold.
    thresholds: pd.DataFrame
    #: The rows of `nodes` that the supported splits end in; none without such a split.
    subgroups: pd.DataFrame
    #: Each subject's row of `nodes` among those.
    membership: Ints
    #: The positions of the covariates that it uses, in the order of entry.
    used: list[int]
    tested: bool


def fit_the_fit(
    covariates: Sequence[Splits], effect: Floats, draws: Draws | None, tests: Sequence[Draws | None]
) -> Tree:
    """A split is supported if it and every split above it pass `adjusted_p` in all of `tests`.

    If any of them is None, no split is tested. `draws` give the nodes' intervals.
    """
    grower = Grower(covariates, effect)
    trees = {threshold: grower.select(threshold) for threshold in THRESHOLDS}
    root, used = trees[THRESHOLD]
    nodes = list(root.walk())
    p, supported = {id(root): np.nan}, {id(root): True}
    membership = np.zeros(len(effect), dtype=np.intp)
    for number, node in enumerate(nodes):
        value = np.nan
        if node.split and supported[id(node)] and all(tests):
            value = max(adjusted_p(grower, node, test) for test in tests if test)
        for child in node.children:
            p[id(child)], supported[id(child)] = value, value <= LEVEL
        if supported[id(node)]:
            membership[node.rows] = number

    rules = [[covariates[j].words(bins) for j, bins in node.path.items()] for node in nodes]
    sizes = np.array([len(node.rows) for node in nodes])
    lower = upper = np.full(len(nodes), np.nan)
    if draws:
        groups = [np.full(size, number) for number, size in enumerate(sizes)]
        shape = len(nodes), len(effect)
        totals = draws.interval(_indicators(groups, [node.rows for node in nodes], shape))
        lower, upper = totals[0] / sizes, totals[1] / sizes
    table = pd.DataFrame(
        {
            "depth": [node.depth for node in nodes],
            "split": [rule[-1] if rule else "All" for rule in rules],
            "rule": [" and ".join(rule) or "All" for rule in rules],
            "n": sizes,
            "effect": [effect[node.rows].mean() for node in nodes],
            "lower": lower,
            "upper": upper,
            "p": [p[id(node)] for node in nodes],
            "supported": [supported[id(node)] and node is not root for node in nodes],
        }
    )
    thresholds = pd.DataFrame(
        {
            "threshold": threshold,
            "covariates": tuple(covariates[j].covariate.name for j in chosen),
            "leaves": sum(not node.children for node in tree.walk()),
            "r_squared": tree.explained,
        }
        for threshold, (tree, chosen) in trees.items()
    )
    ends = np.setdiff1d(membership, [0])
    return Tree(table, thresholds, table.iloc[ends], membership, used, all(tests))
