"""The compiled tree grower: sampling, the two split rules, and honest leaves.

Covariates are ranks, and a split sends `rank <= cut` left. A tree's rows are kept in one or more
sorted lists, in each of which a node is one stretch; a split partitions that stretch stably, so
nothing is ever sorted again. The log-rank rule has one list, from the latest time to the earliest.
The score rule has one for each covariate.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from simstudy.compiled import kernel
from simstudy.methods.learners.forest.lanes import WIDTH, at_most, load, spread, store

Array: TypeAlias = NDArray[Any]

#: The columns of a node. A child is a node's index, or `~leaf` (negative) for a leaf.
VARIABLE, CUT, LEFT, RIGHT = range(4)
_UNUSED, _SEARCHING, _FILLING = range(3)
_CONSTANT, _INADMISSIBLE = -2.0, -1.0

# These run for every node, where counting references to their arrays would cost more than they do.
_inner = kernel(_nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True)


class Task(NamedTuple):
    """The data and the split rule. Arrays that the rule has no use for are empty."""

    #: (p, n) uint32, and the number of distinct values of each covariate.
    ranks: Array
    levels: Array
    #: (lists, n) uint32: all rows in the order of each list.
    orders: Array
    logrank: bool
    #: (n,) uint8. Each child needs events to the number of `share` times its parent's rows.
    event: Array
    share: float
    #: Log-rank rule: the ranks of the times, and the number of random cuts per covariate.
    time: Array
    cuts: int
    #: Score rule: (n, 3) numerator, denominator and exposure; see `_admissible` for `balance`.
    scores: Array
    balance: int
    #: The smallest node that may split.
    smallest: int
    #: A node tries as many covariates as a random element of this says.
    tries: Array


class Scratch(NamedTuple):
    lists: Array
    spare: Array
    variables: Array
    stack: Array
    shuffled: Array
    role: Array
    terms: Array
    candidates: Array
    seen: Array
    results: Array
    residual: Array
    scale: Array


def scratch_for(task: Task, searching: int) -> Scratch:
    p, n = task.ranks.shape
    return Scratch(
        lists=np.zeros((len(task.orders), searching + 1), np.uint32),
        spare=np.zeros(n + 1, np.uint32),
        variables=np.arange(p),
        stack=np.zeros((searching + 1, 6), np.int64),
        shuffled=np.arange(n),
        role=np.zeros(n, np.uint8),
        terms=np.zeros((searching, 4), np.float32),
        candidates=np.zeros(n + WIDTH, np.float32),
        seen=np.zeros(n, np.uint8),
        results=np.zeros((3, WIDTH), np.float32),
        residual=np.zeros(n),
        scale=np.zeros(searching + 1),
    )


@_inner
def _below(count: int, rng: np.random.Generator) -> int:
    return int(rng.random() * count)


@_inner
def _shuffle(items: Array, count: int, among: int, rng: np.random.Generator) -> None:
    """Bring a random `count` of the first `among` items to the front."""
    for k in range(count):
        other = np.uint64(k + _below(among - k, rng))
        items[k], items[other] = items[other], items[k]


@_inner
def _select(order: Array, role: Array, wanted: int | np.int64, out: Array) -> None:
    """The rows of `order` that have a role; `out` needs one place to spare."""
    count = 0
    for k in range(len(order)):
        out[np.uint64(count)] = order[k]
        count += role[order[k]] == wanted


@_inner
def _partition(rows: Array, column: Array, cut: int, spare: Array) -> int:
    """Move the rows that go left to the front, keeping each side's order, and count them."""
    left = 0
    for k in range(len(rows)):
        row = rows[k]
        rows[np.uint64(left)] = spare[np.uint64(k - left)] = row
        left += column[row] <= cut
    for k in range(len(rows) - left):
        rows[np.uint64(left + k)] = spare[k]
    return left


@_inner
def _risk_terms(rows: Array, time: Array, event: Array, terms: Array) -> int:
    """Fill in what the log-rank statistic needs of each row, and count the node's events.

    With d events among r at risk, the last row of each time carries the hazard d/r and the
    variance weight d (r - d) / (r² (r - 1)).
    """
    events = tied = 0
    one, last = np.float32(1), len(rows) - 1
    for k in range(len(rows)):
        row = rows[k]
        events += event[row]
        tied += event[row]
        closed = tied * ((k == last) | (time[rows[np.uint64(min(k + 1, last))]] != time[row]))
        tied -= closed
        d, r = np.float32(closed), np.float32(k + 1)
        terms[k, 0] = event[row]
        terms[k, 1] = d / r
        terms[k, 2] = d * (r - d) / (r * r * max(r - one, one))
        terms[k, 3] = r
    return events


@_inner
def _candidates(rows: Array, column: Array, levels: int, cuts: int, out: Array, seen: Array) -> int:
    """Write the values that a covariate may be cut at in this node, and count them."""
    if levels <= min(cuts, len(rows)):  # all will be tried, and an absent one does no harm
        for level in range(levels - 1):
            out[level] = level
        return levels - 1
    if levels == len(column):  # no ties
        for k in range(len(rows)):
            out[k] = np.int32(column[rows[k]])
        return len(rows)
    count = 0
    for k in range(len(rows)):
        level = column[rows[k]]
        out[np.uint64(count)] = np.int32(level)
        count += 1 - seen[level]
        seen[level] = 1
    for k in range(count):
        seen[np.uint64(out[k])] = 0
    return count


@_inner
def _logrank(rows: Array, column: Array, terms: Array, cuts: Array, results: Array) -> None:
    """For WIDTH cuts at once: the squared log-rank statistic, and the rows and events sent left."""
    limits = load(cuts)
    at_risk = events = excess = variance = spread(0)
    for k in range(len(rows)):
        left = at_most(spread(np.int32(column[rows[k]])), limits)
        died = left * spread(terms[k, 0])
        at_risk = at_risk + left
        events = events + died
        excess = excess + (died - at_risk * spread(terms[k, 1]))
        variance = variance + at_risk * (spread(terms[k, 3]) - at_risk) * spread(terms[k, 2])
    # Without variance the excess is zero but for rounding, and so is the score.
    store(results[0], excess * excess / (variance + at_most(variance, spread(0))))
    store(results[1], at_risk)
    store(results[2], events)


@_inner
def _logrank_cut(
    task: Task, work: Scratch, rows: Array, variable: int, events: int, rng: np.random.Generator
) -> tuple[float, int]:
    """The best of up to `task.cuts` random distinct values, the largest excluded.

    Rows censored before the node's first event make cuts tie. The smallest wins, as it does in
    randomForestSRC; a random winner leaves the tails of the curves visibly higher.
    """
    column, cuts, results = task.ranks[variable], work.candidates, work.results
    count = _candidates(rows, column, task.levels[variable], task.cuts, cuts, work.seen)
    # One value is drawn in reserve, to stand in for the largest if that is among them.
    if count > task.cuts + 1:
        _shuffle(cuts, task.cuts + 1, count, rng)
        count = task.cuts + 1
    needed = task.share * len(rows)
    best, cut, tried = _CONSTANT, 0, 0
    for first in range(0, count, WIDTH):
        _logrank(rows, column, work.terms, cuts[first:], results)
        for lane in range(min(WIDTH, count - first)):
            usable = (results[1, lane] > 0) & (results[1, lane] < len(rows)) & (tried < task.cuts)
            tried += usable
            enough = (results[2, lane] >= needed) & (events - results[2, lane] >= needed)
            score = (results[0, lane] if enough else _INADMISSIBLE) if usable else _CONSTANT
            value = int(cuts[first + lane])
            cut = value if (score > best) | ((score == best) & (value < cut)) else cut
            best = max(best, score)
    return best, cut


@_inner
def _residuals(rows: Array, scores: Array, work: Scratch) -> tuple[float, float]:
    """Fill in the residuals about the node's estimate; give its exposure's mean and variation."""
    size = len(rows)
    numerator = denominator = exposure = variation = 0.0
    for k in range(size):
        numerator += scores[rows[k], 0]
        denominator += scores[rows[k], 1]
        exposure += scores[rows[k], 2]
    estimate, mean = numerator / denominator, exposure / size
    for k in range(size):
        row = rows[k]
        work.residual[row] = scores[row, 0] - scores[row, 1] * estimate
        variation += (scores[row, 2] - mean) * (scores[row, 2] - mean)
        work.scale[k] = size / max(k * (size - k), 1)
    return mean, variation


@_inner
def _admissible(task: Task, rows: Array, at: int, step: int, mean: float, variation: float) -> int:
    """The size of the smallest child that starts at one end of a list, or else the list's.

    Besides its events, with `task.balance` a child needs that many rows on each side of the
    parent's mean exposure, and `task.share` of the parent's variation in exposure. A further row
    never undoes any of these, so the admissible cuts are one stretch of the list.
    """
    events = low = 0
    total = squares = 0.0
    needed = task.share * len(rows)
    for size in range(1, len(rows)):
        row = rows[np.uint64(at)]
        at += step
        centred = task.scores[row, 2] - mean
        events += task.event[row]
        low += centred < 0
        total += centred
        squares += centred * centred
        if (events >= needed) & (min(low, size - low) >= task.balance) and (
            task.balance == 0 or squares - total * total / size >= task.share * variation
        ):
            return size
    return len(rows)


@_inner
def _score_cut(
    task: Task, work: Scratch, rows: Array, variable: int, mean: float, variation: float
) -> tuple[float, int]:
    """The best of all cuts. Residuals sum to zero, so the left sum alone gives the criterion."""
    column, size = task.ranks[variable], len(rows)
    if column[rows[0]] == column[rows[size - 1]]:
        return _CONSTANT, 0
    fewest = _admissible(task, rows, 0, 1, mean, variation)
    most = size - _admissible(task, rows, size - 1, -1, mean, variation)
    best = total = 0.0
    cut = 0
    for k in range(most):
        total += work.residual[rows[k]]
        score = total * total * work.scale[k + 1]
        if (score > best) & (k + 1 >= fewest) & (column[rows[k]] != column[rows[k + 1]]):
            best, cut = score, column[rows[k]]
    return (best if best > 0 else _INADMISSIBLE), cut


@_inner
def _split(
    task: Task, work: Scratch, start: int, end: int, barred: int, rng: np.random.Generator
) -> tuple[int, int, int]:
    """A node's covariate (-1 for a leaf) and cut, and the new count of barred covariates.

    A covariate found constant uses up its try and joins the first `barred` of `work.variables`,
    which the node's descendants leave alone.
    """
    variables = work.variables
    if end - start < task.smallest or barred == len(variables):
        return -1, 0, barred
    rows = work.lists[0, start:end]
    events, mean, variation = 0, 0.0, 0.0
    if task.logrank:
        events = _risk_terms(rows, task.time, task.event, work.terms)
        if events == 0 or (events == len(rows) and task.time[rows[0]] == task.time[rows[-1]]):
            return -1, 0, barred
        if events < 2 * task.share * len(rows):
            return -1, 0, barred
    elif len(rows) < 4 * task.balance:
        return -1, 0, barred
    else:
        mean, variation = _residuals(rows, task.scores, work)

    best, chosen, chosen_cut = _INADMISSIBLE, -1, 0
    tries = task.tries[_below(len(task.tries), rng)]
    for k in range(barred, min(barred + tries, len(variables))):
        other = k + _below(len(variables) - k, rng)
        variable = variables[other]
        variables[other], variables[k] = variables[k], variable
        if task.logrank:
            score, cut = _logrank_cut(task, work, rows, variable, events, rng)
        else:
            in_order = work.lists[variable, start:end]
            score, cut = _score_cut(task, work, in_order, variable, mean, variation)
        if score == _CONSTANT:
            variables[k], variables[barred] = variables[barred], variable
            barred += 1
        if score > best:
            best, chosen, chosen_cut = score, variable, cut
    return chosen, chosen_cut, barred


@_inner
def _push(stack: Array, depth: int | np.int64, entry: tuple[Any, ...]) -> None:
    for k in range(len(entry)):
        stack[depth, k] = entry[k]


@kernel()
def grow(
    task: Task,
    work: Scratch,
    size: int,
    group: int,
    roots: Array,
    nodes: Array,
    starts: Array,
    members: Array,
    drawn: Array,
    rng: np.random.Generator,
) -> tuple[int, int]:
    """Grow a tree for each of `roots`, and give the numbers of nodes and of leaves.

    Each `group` of consecutive trees draws `size` rows without replacement, marked by the bits of
    `drawn`. A tree searches for splits on as many of them as its lists hold. If that leaves some
    over, the tree is honest: those alone fill its leaves, and a split that would leave a side
    unfilled gives way to the other side's subtree. Leaf k holds `members[starts[k]:starts[k + 1]]`,
    in the order of the first list.
    """
    n, searching = len(work.role), work.lists.shape[1] - 1
    honest = searching < size
    filling = size - searching if honest else size
    n_nodes = n_leaves = 0
    for tree in range(len(roots)):
        if tree % group == 0:
            _shuffle(work.shuffled, size, n, rng)
        if honest:
            _shuffle(work.shuffled, searching, size, rng)
        for k in range(n):
            row = work.shuffled[k]
            work.role[row] = _SEARCHING if k < searching else _FILLING if k < size else _UNUSED
            drawn[tree, row >> 3] |= (k < size) << (row & 7)
        for k in range(len(work.lists)):
            _select(task.orders[k], work.role, np.int64(_SEARCHING), work.lists[k])
        base = tree * filling
        if honest:
            _select(task.orders[0], work.role, np.int64(_FILLING), members[base:])

        # A node is a stretch of the lists and one of `members`; `link` is its place in `nodes`.
        _push(work.stack, np.int64(0), (0, searching, base, base + filling, 0, -1))
        depth = 1
        while depth:
            depth -= 1
            stack = work.stack[depth]
            start, end, first, last, link = stack[0], stack[1], stack[2], stack[3], stack[5]
            variable, cut, barred = _split(task, work, start, end, stack[4], rng)
            if variable < 0:
                starts[n_leaves] = first
                child = ~n_leaves
                n_leaves += 1
            else:
                column, middle = task.ranks[variable], start
                for k in range(len(work.lists)):
                    middle = start + _partition(work.lists[k, start:end], column, cut, work.spare)
                between = base + middle
                if honest:
                    between = first + _partition(members[first:last], column, cut, work.spare)
                real = first < between < last
                if between < last:
                    place = 4 * n_nodes + RIGHT if real else link
                    _push(work.stack, depth, (middle, end, between, last, barred, place))
                    depth += 1
                if first < between:
                    place = 4 * n_nodes + LEFT if real else link
                    _push(work.stack, depth, (start, middle, first, between, barred, place))
                    depth += 1
                if not real:
                    continue
                nodes[n_nodes, VARIABLE], nodes[n_nodes, CUT] = variable, cut
                child = n_nodes
                n_nodes += 1
            if link < 0:
                roots[tree] = child
            else:
                nodes[link >> 2, link & 3] = child
        if not honest:
            for k in range(size):
                members[base + k] = work.lists[0, k]
    starts[n_leaves] = len(roots) * filling
    return n_nodes, n_leaves


@kernel()
def route(
    roots: Array, nodes: Array, drawn: Array, ranks: Array, own: Array, work: Array, out: Array
) -> None:
    """Fill in `out`, (trees, n), but for the trees that drew a subject's `own` row.

    Subjects descend together, by the partition that grew the tree: one at a time, each of their
    steps would wait on a branch. `work` is (5, n + 1).
    """
    subjects, spare, stack = work[0], work[1], work[2:].T
    for tree in range(len(roots)):
        count = 0
        for i in range(len(own)):
            row = np.uint64(max(own[i], 0))
            subjects[np.uint64(count)] = i
            count += (own[i] < 0) | ((drawn[tree, row >> np.uint64(3)] >> (row & 7)) & 1 == 0)
        _push(stack, np.int64(0), (np.int64(roots[tree]), 0, count))
        depth = int(count > 0)
        while depth:
            depth -= 1
            node, start, end = np.int32(stack[depth, 0]), stack[depth, 1], stack[depth, 2]
            rows = subjects[start:end]
            if node < 0:
                for k in range(len(rows)):
                    out[tree, rows[k]] = ~node
                continue
            middle = start + _partition(rows, ranks[nodes[node, VARIABLE]], nodes[node, CUT], spare)
            _push(stack, depth, (np.int64(nodes[node, RIGHT]), middle, np.int64(end)))
            depth += middle < end
            _push(stack, depth, (np.int64(nodes[node, LEFT]), np.int64(start), middle))
            depth += start < middle
