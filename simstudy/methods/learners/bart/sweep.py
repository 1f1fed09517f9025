"""One Metropolis-within-Gibbs pass over the trees (Chipman, George & McCulloch, 2010).

Residuals and leaf values are fixed-point integers. Integer sums vectorise without reordering
error, so a residual never drifts and a chain does not depend on the processor's vector width.

A tree is a table with one row per node. The root is row 0, and a node's children are the rows
`left` and `left` + 1. Each subject carries one byte per tree, the row of its leaf, so every pass
over the subjects is a branch-free masked loop.
"""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.random import Generator

from simstudy.cohort import Floats, Ints
from simstudy.compiled import kernel
from simstudy.methods.learners.bart.source import Source

#: `left` is 0 in a leaf, and `depth` is 0 in a row that is not in use. `count` is in subjects,
#: and `mass` is the sum of their squared basis values.
NODE = np.dtype(
    [(name, "u1") for name in ("left", "parent", "depth", "cut")]
    + [(name, "i4") for name in ("variable", "count", "value")]
    + [("mass", "f8")],
    align=True,
)
#: What each subject's leaf value is multiplied by: float32 in [-1, 1], or None for ones.
Basis: TypeAlias = Floats | None
Tree: TypeAlias = Any  # an array of NODE, whose fields Numba reads as attributes
#: Rows in a tree, and also the leaf of the subjects that only pad the arrays.
NODES = 255
_UNIT = 1 << 18  # fixed-point steps in a mass of one
# As NumPy integers, which Numba does not compile a function anew for.
_ROOT: Any = np.int64(0)

# Nothing here allocates, and reference counting would take a third of the time.
_inline = kernel(_nrt=False, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True)


class Rules(NamedTuple):
    """The prior on a tree's shape, and the mix of moves."""

    #: A node at depth d splits with probability base / (1 + d)², if it has a cut left.
    base: float
    #: A leaf with fewer subjects is rejected.
    least: int
    #: Multiplies the split probability of a node with under five subjects.
    small: float
    #: The probabilities of a change and of a swap; the other moves grow or prune.
    change: float
    swap: float


class State(NamedTuple):
    bins: Ints  # (variables, subjects) uint8
    cuts: Ints  # (variables,): how many cuts each has
    shares: Floats  # (variables,): the prior probability that the root splits on each
    trees: Tree  # (trees + 1, NODES); the last one holds the proposal
    leaf: Ints  # (trees + 1, subjects) uint8
    order: Ints  # (3, NODES): scratch lists of nodes
    sums: Floats  # (2, NODES): residual sums by leaf, in the tree and in the proposal


# Passes over the subjects. Sums run in 32 bits, over blocks too short to overflow.


@_inline
def _times(basis: Basis, subject: int, value: Any) -> Any:
    if basis is None:
        return np.int32(value)
    return np.int32(basis[np.uint64(subject)] * np.float32(value))


@_inline
def _add_and_sum(
    residual: Ints, basis: Basis, leaf: Ints, node: int, amount: int, block: int
) -> int:
    key, total = np.uint8(node), 0
    for start in range(0, len(residual), block):
        values, leaves = residual[start : start + block], leaf[start : start + block]
        part = np.int32(0)
        for i in range(len(values)):
            mask = np.int32(-np.int32(leaves[i] == key))
            value = np.int32(values[i] + (_times(basis, start + i, np.int32(amount)) & mask))
            values[i] = value
            part = np.int32(part + (_times(basis, start + i, value) & mask))
        total += int(part)
    return total


@_inline
def _measure(
    residual: Ints, basis: Basis, leaf: Ints, node: int, block: int
) -> tuple[int, int, float]:
    """A leaf's sum of basis times residual, its count, and its mass."""
    key, total, count, mass = np.uint8(node), 0, np.int32(0), 0
    for start in range(0, len(residual), block):
        values, leaves = residual[start : start + block], leaf[start : start + block]
        part, squares = np.int32(0), np.int32(0)
        for i in range(len(values)):
            mask = np.int32(-np.int32(leaves[i] == key))
            part = np.int32(part + (_times(basis, start + i, values[i]) & mask))
            count = np.int32(count - mask)
            square = _times(basis, start + i, _times(basis, start + i, np.int32(_UNIT)))
            squares = np.int32(squares + (square & mask))
        total += int(part)
        mass += int(squares)
    return total, int(count), count * 1.0 if basis is None else mass / _UNIT


@_inline
def _add(residual: Ints, basis: Basis, leaf: Ints, node: int, amount: int) -> None:
    key = np.uint8(node)
    for i in range(len(residual)):
        residual[i] += _times(basis, i, np.int32(amount)) & np.int32(-np.int32(leaf[i] == key))


@_inline
def _copy(source: Ints, target: Ints) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@_inline
def _relabel(leaf: Ints, node: int, to: int) -> None:
    key, step, zero = np.uint8(node), np.uint8(to - node), np.uint8(0)
    for i in range(len(leaf)):
        leaf[i] += step if leaf[i] == key else zero


@_inline
def _split(leaf: Ints, node: int, bins: Ints, cut: int, left: int) -> None:
    key, limit, zero = np.uint8(node), np.uint8(cut), np.uint8(0)
    to_left, to_right = np.uint8(left - node), np.uint8(left + 1 - node)
    for i in range(len(leaf)):
        step = to_right if bins[i] > limit else to_left
        leaf[i] += step if leaf[i] == key else zero


# The shape of a tree, and its prior.


@_inline
def _walk(tree: Tree, top: int, order: Ints) -> int:
    """List `top` and the nodes below it, parents first; return how many they are."""
    order[0], size, at = top, 1, 0
    while at < size:
        left = tree[order[at]].left
        if left:
            order[size], order[size + 1] = left, left + 1
            size += 2
        at += 1
    return size


@_inline
def _open_cuts(tree: Tree, node: int, variable: int, cuts: Ints) -> tuple[int, int]:
    """The half-open range of a variable's cuts that the node's ancestors leave."""
    low, high = 0, int(cuts[variable])
    while node:
        parent = tree[node].parent
        if tree[parent].variable == variable:
            if tree[parent].left == node:
                high = min(high, tree[parent].cut)
            else:
                low = max(low, tree[parent].cut + 1)
        node = parent
    return low, high


@_inline
def _open_variables(tree: Tree, node: int, cuts: Ints) -> int:
    count = len(cuts)
    # A variable is used up by one ancestor's split, and no node below that one splits on it.
    while node:
        parent = tree[node].parent
        low, high = _open_cuts(tree, node, tree[parent].variable, cuts)
        count -= high <= low
        node = parent
    return count


@_inline
def _can_split(tree: Tree, node: int, cuts: Ints) -> bool:
    return tree[node].depth < len(cuts) or _open_variables(tree, node, cuts) > 0


@_inline
def _rule_proposal(tree: Tree, node: int, cuts: Ints) -> float:
    """The chance that a grow move picks the node's rule: any open variable, any open cut."""
    low, high = _open_cuts(tree, node, tree[node].variable, cuts)
    return 1.0 / ((high - low) * _open_variables(tree, node, cuts))


@_inline
def _rule_prior(tree: Tree, node: int, cuts: Ints, shares: Floats) -> float:
    """The variable's share among the open variables, spread evenly over its open cuts."""
    low, high = _open_cuts(tree, node, tree[node].variable, cuts)
    if not low <= tree[node].cut < high:
        return 0.0
    prior, remaining = shares[tree[node].variable] / (high - low), 1.0
    while node:
        variable = tree[tree[node].parent].variable
        low, high = _open_cuts(tree, node, variable, cuts)
        remaining -= shares[variable] if high <= low else 0.0
        node = tree[node].parent
    return prior / remaining


@_inline
def _weigh(
    tree: Tree, order: Ints, size: int, sums: Floats, state: State, rules: Rules, ratio: float
) -> tuple[float, float, float]:
    """Prior times likelihood of the listed nodes, as (p, d, q) in p exp(q / 2σ²) / √d.

    `ratio` is the leaf prior's variance over σ². The three parts keep logarithms out of the loop.
    """
    prior, determinant, quadratic = 1.0, 1.0, 0.0
    for k in range(size):
        node = order[k]
        count, mass = tree[node].count, tree[node].mass
        grow = rules.base / (1 + tree[node].depth) ** 2 * (rules.small if count < 5 else 1.0)
        if tree[node].left:
            prior *= grow * _rule_prior(tree, node, state.cuts, state.shares)
            if prior == 0:
                break
        else:
            if node and count < rules.least:
                return 0.0, 1.0, 0.0
            prior *= 1 - grow if _can_split(tree, node, state.cuts) else 1.0
            determinant *= 1 + mass * ratio
            quadratic += sums[node] ** 2 * ratio / (1 + mass * ratio)
    return prior, determinant, quadratic


# Moves. Each edits a copy of the tree, and returns the top of what it changed with the ratio of
# the reverse move's probability to its own. A ratio of zero means that nothing was proposed.

_GROWABLE, _PRUNABLE, _INTERNAL, _SWAPPABLE = np.arange(4)


@_inline
def _select(tree: Tree, kind: np.integer[Any], cuts: Ints, order: Ints) -> int:
    """List the nodes of a kind in `order`; return how many they are."""
    found = 0
    for k in range(_walk(tree, _ROOT, order)):
        node = order[k]
        left = tree[node].left
        if kind == _GROWABLE:
            fits = left == 0 and _can_split(tree, node, cuts)
        else:
            deep = (tree[left].left | tree[left + 1].left) > 0
            fits = left > 0 and (kind == _INTERNAL or deep == (kind == _SWAPPABLE))
        order[found] = node
        found += fits
    return found


@_inline
def _below(rng: Generator, count: int) -> int:
    return int(rng.random() * count)


@_inline
def _open_variable(rng: Generator, tree: Tree, node: int, cuts: Ints) -> int:
    while True:
        variable = _below(rng, len(cuts))
        low, high = _open_cuts(tree, node, variable, cuts)
        if low < high:
            return variable


@_inline
def _grow_chance(tree: Tree, growable: int) -> float:
    return 0.0 if growable == 0 else 0.5 if tree[0].left else 1.0


@_inline
def _grow_or_prune(rng: Generator, tree: Tree, cuts: Ints, order: Ints) -> tuple[int, float]:
    growable = _select(tree, _GROWABLE, cuts, order)
    chance = _grow_chance(tree, growable)
    if rng.random() < chance:
        node, left = order[_below(rng, growable)], 1
        while left < NODES and tree[left].depth:
            left += 2
        if left == NODES:
            return 0, 0.0
        variable = _open_variable(rng, tree, node, cuts)
        low, high = _open_cuts(tree, node, variable, cuts)
        tree[node].left, tree[node].variable = left, variable
        tree[node].cut = low + _below(rng, high - low)
        for child in range(left, left + 2):
            tree[child].left, tree[child].parent = 0, node
            tree[child].depth = tree[node].depth + 1
        forward = chance / growable * _rule_proposal(tree, node, cuts)
        back = 1 - _grow_chance(tree, _select(tree, _GROWABLE, cuts, order))
        return node, back / _select(tree, _PRUNABLE, cuts, order) / forward

    prunable = _select(tree, _PRUNABLE, cuts, order)
    if prunable == 0:
        return 0, 0.0
    node = order[_below(rng, prunable)]
    rule, left = _rule_proposal(tree, node, cuts), tree[node].left
    tree[node].left = tree[left].depth = tree[left + 1].depth = 0
    growable = _select(tree, _GROWABLE, cuts, order)
    return node, _grow_chance(tree, growable) / growable * rule * prunable / (1 - chance)


@_inline
def _consistent_cuts(
    tree: Tree, node: int, variable: int, cuts: Ints, order: Ints
) -> tuple[int, int]:
    """The range of cuts for `node` that suit both its ancestors and its descendants."""
    low, high = _open_cuts(tree, node, variable, cuts)
    for side in range(2):
        for k in range(_walk(tree, tree[node].left + side, order)):
            if tree[order[k]].left and tree[order[k]].variable == variable:
                if side:
                    high = min(high, tree[order[k]].cut)
                else:
                    low = max(low, tree[order[k]].cut + 1)
    return low, high


@_inline
def _change(rng: Generator, tree: Tree, cuts: Ints, order: Ints) -> tuple[int, float]:
    internal = _select(tree, _INTERNAL, cuts, order)
    if internal == 0:
        return 0, 0.0
    node = order[_below(rng, internal)]
    variable = _open_variable(rng, tree, node, cuts)
    low, high = _consistent_cuts(tree, node, variable, cuts, order)
    if high <= low:
        return 0, 0.0
    old_low, old_high = _consistent_cuts(tree, node, tree[node].variable, cuts, order)
    tree[node].variable, tree[node].cut = variable, low + _below(rng, high - low)
    return node, (high - low) / (old_high - old_low)


@_inline
def _swap(rng: Generator, tree: Tree, cuts: Ints, order: Ints) -> tuple[int, float]:
    swappable = _select(tree, _SWAPPABLE, cuts, order)
    if swappable == 0:
        return 0, 0.0
    node = order[_below(rng, swappable)]
    left = tree[node].left
    both = tree[left].left > 0 and tree[left + 1].left > 0
    chosen = left + (int(rng.random() >= 0.5) if both else int(tree[left].left == 0))
    variable, cut = tree[chosen].variable, tree[chosen].cut
    for child in range(left, left + 2):  # a sibling with the same rule is swapped as well
        if tree[child].left and tree[child].variable == variable and tree[child].cut == cut:
            tree[child].variable, tree[child].cut = tree[node].variable, tree[node].cut
    tree[node].variable, tree[node].cut = variable, cut
    return node, 1.0


# One tree's update.


@_inline
def _copy_tree(source: Tree, target: Tree, order: Ints) -> None:
    for k in range(_walk(target, _ROOT, order)):
        target[order[k]].depth = 0
    for k in range(_walk(source, _ROOT, order)):
        target[order[k]] = source[order[k]]


@_inline
def _move(
    rng: Generator, state: State, index: int, residual: Ints, basis: Basis, offset: int,
    block: int, rules: Rules, variance: float, ratio: float,
) -> None:  # fmt: skip
    """Propose one move for a tree whose fit is out of the residual, and accept it or not."""
    tree, trial = state.trees[index], state.trees[-1]
    leaf, trial_leaf = state.leaf[index], state.leaf[-1]
    sums, trial_sums = state.sums[0], state.sums[1]
    old, new, cuts = state.order[1], state.order[2], state.cuts

    _copy_tree(tree, trial, new)
    u = rng.random()
    if u < rules.change:
        top, odds = _change(rng, trial, cuts, new)
    elif u < rules.change + rules.swap:
        top, odds = _swap(rng, trial, cuts, new)
    else:
        top, odds = _grow_or_prune(rng, trial, cuts, new)
    if odds == 0:
        return

    # Gather the subjects below `top`, and send them down the proposed rules.
    old_size, new_size = _walk(tree, top, old), _walk(trial, top, new)
    _copy(leaf, trial_leaf)
    rest, rest_count, rest_mass = 0.0, tree[top].count, tree[top].mass
    for k in range(old_size):
        if tree[old[k]].left == 0:
            rest += sums[old[k]]
            if k:
                _relabel(trial_leaf, old[k], top)
    for k in range(new_size - 1):
        node = new[k]
        if trial[node].left:
            bins = state.bins[trial[node].variable]
            _split(trial_leaf, node, bins, trial[node].cut, trial[node].left)
        else:
            total, count, mass = _measure(residual, basis, trial_leaf, node, block)
            trial_sums[node] = total + offset * mass
            trial[node].count, trial[node].mass = count, mass
            rest -= trial_sums[node]
            rest_count -= count
            rest_mass -= mass
    last = new[new_size - 1]
    trial_sums[last], trial[last].count, trial[last].mass = rest, rest_count, rest_mass
    for k in range(new_size - 1, 0, -1):
        left = trial[new[k]].left
        if left:
            trial[new[k]].count = trial[left].count + trial[left + 1].count
            trial[new[k]].mass = trial[left].mass + trial[left + 1].mass

    p_new, d_new, q_new = _weigh(trial, new, new_size, trial_sums, state, rules, ratio)
    if p_new == 0:
        return
    p_old, d_old, q_old = _weigh(tree, old, old_size, sums, state, rules, ratio)
    odds *= p_new / p_old * math.sqrt(d_old / d_new)
    if rng.random() < odds * math.exp((q_new - q_old) / (2 * variance)):
        for k in range(new_size):
            sums[new[k]] = trial_sums[new[k]]
        _copy(trial_leaf, leaf)
        _copy_tree(trial, tree, old)


@kernel(_nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)
def _sweep(
    rng: Generator, state: State, rules: Rules, residual: Ints, basis: Basis, sigma: float,
    leaf_sd: float,
) -> None:  # fmt: skip
    subjects = state.trees[0, 0].count
    start, largest = 0, np.int32(0)
    for i in range(subjects):
        start += _times(basis, i, residual[i])
        largest = max(largest, np.int32(abs(residual[i])))
    block = max(1, int(2.0**31 / (2 * largest + 16 * leaf_sd + 2.0**19)) & -64)
    total, ratio = start * 1.0, (leaf_sd / sigma) ** 2
    order, sums = state.order[0], state.sums[0]
    # The true residual is the stored one plus `offset` times the basis. Each tree's last leaf is
    # handled through the offset and the total, which saves a pass for every tree.
    offset = np.int64(0)

    for index in range(len(state.trees) - 1):
        tree, leaf = state.trees[index], state.leaf[index]

        size = _walk(tree, _ROOT, order)
        last = order[size - 1]
        offset += tree[last].value
        total += tree[last].value * tree[last].mass
        others = 0.0
        for k in range(size - 1):
            node = order[k]
            if tree[node].left == 0:
                step, mass = tree[node].value - tree[last].value, tree[node].mass
                within = _add_and_sum(residual, basis, leaf, node, step, block) + offset * mass
                sums[node] = within
                others += within
                total += tree[node].value * mass
        sums[last] = total - others

        _move(rng, state, index, residual, basis, offset, block, rules, sigma**2, ratio)

        size = _walk(tree, _ROOT, order)
        last = order[size - 1]
        for k in range(size - 1, -1, -1):
            node = order[k]
            if tree[node].left == 0:
                shrink = 1 / (1 + tree[node].mass * ratio)
                noise = leaf_sd * math.sqrt(shrink) * rng.standard_normal()
                tree[node].value = math.floor(sums[node] * ratio * shrink + noise + 0.5)
                total -= tree[node].value * tree[node].mass
                if node != last:
                    _add(residual, basis, leaf, node, tree[last].value - tree[node].value)
        offset -= tree[last].value

    for i in range(subjects):
        residual[i] += _times(basis, i, np.int32(offset))


@kernel()
def sweep(
    source: Source, state: State, rules: Rules, residual: Ints, basis: Basis, sigma: float,
    leaf_sd: float,
) -> None:  # fmt: skip
    """Give each tree one move and fresh leaf values, and keep `residual` up to date."""
    _sweep(source[0], state, rules, residual, basis, sigma, leaf_sd)


@_inline
def _leftmost(tree: Tree, node: int) -> int:
    while tree[node].left:
        node = tree[node].left
    return tree[node].value


@kernel(_nrt=False)
def write_terms(state: State, terms: Ints) -> tuple[int, int]:
    """Write the sum of trees as a constant plus steps; return it and the number of rows needed.

    Each split adds a step for the subjects of its right child. A step is a run of rows
    (variable, lowest bin, highest bin, height), of which only the last has a height.
    """
    order, constant, used = state.order[0], 0, 0
    for index in range(len(state.trees) - 1):
        tree = state.trees[index]
        constant += _leftmost(tree, _ROOT)
        for k in range(2, _walk(tree, _ROOT, order), 2):
            node = order[k]
            height = _leftmost(tree, node) - _leftmost(tree, node - 1)
            while node and height:
                parent = tree[node].parent
                right, cut = tree[parent].left != node, tree[parent].cut
                if used < len(terms):
                    terms[used, 0] = tree[parent].variable
                    terms[used, 1] = cut + 1 if right else 0
                    terms[used, 2] = 255 if right else cut
                    terms[used, 3] = 0 if parent else height
                used += 1
                node = parent
    return constant, used
