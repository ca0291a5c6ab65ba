"""Pairs the inner values of two runs: by their numbers, and by the graphs' structure where that is known."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from isomorph.check.locating.traces import Trace
from isomorph.weights.distance import distance
from isomorph.weights.nearest import error_table

# Unrelated values are about 1.4 apart, and those of neighbouring layers may be much closer.
_ALIKE = 0.7
_FEWEST_ELEMENTS = 4  # Smaller values are too often alike by chance.
# The numbers overrule the structure if they find a partner that is so many times nearer.
_OVERRULES = 3
EQUAL = 1e-5  # Values this near are equal, as far as float32 goes after some layers.
_NARROW_ROUNDING = 1e-2  # In 16 bits. Only where no graph tells what a converter has folded.
_ROWS = 512  # Of the table of distances at a time.


class Pair(NamedTuple):
    left: str
    right: str
    error: float  # By the sketches, with all the error that has flowed in.
    by_structure: bool


def pair_values(
    a: Trace, b: Trace, names: Mapping[str, str], has_graphs: bool, is_rounded: bool
) -> dict[str, Pair]:
    """By the name in B, in the order of B's run. `names` are the values that play one role in the two graphs.

    `is_rounded` says that they differ by more than float32's rounding even if both are sound.
    """
    ours, theirs = (dict.fromkeys(filter(each.may_pair, each.sketches)) for each in (a, b))
    alike = list(_mutually_nearest(a, b, ours, theirs))
    if not has_graphs:  # Without graphs, swapped weights cross the pairs, so drop those.
        alike = _uncrossed(alike, names)
    best = {(side, pair[side]): pair.error for pair in alike for side in (0, 1)}
    pairs: dict[str, Pair] = {}
    overruled: set[tuple[int, str]] = set()
    for left, right in names.items():
        if left in ours and right in theirs and math.prod(a.shapes[left]) == math.prod(b.shapes[right]):
            error = sketch_error(a, b, left, right)
            nearest = min(best.get((0, left), error), best.get((1, right), error))
            if left in a.outputs or error <= EQUAL + _OVERRULES * nearest:
                pairs[right] = Pair(left, right, error, by_structure=True)
            else:
                overruled |= {(0, left), (1, right)}
    if 2 * len(pairs) >= len(alike):  # What the structure has left over is then mostly alike by chance.
        rounding = _NARROW_ROUNDING if is_rounded and not has_graphs else EQUAL
        alike = [
            each for each in alike if each.error <= rounding or overruled & {(0, each.left), (1, each.right)}
        ]
    taken = {pair.left for pair in pairs.values()}
    # Two values that are equal, such as one and its cast, may share a partner.
    pairs |= {pair.right: pair for pair in alike if pair.right not in pairs and pair.left not in taken}
    return {name: pairs[name] for name in theirs if name in pairs}


def _uncrossed(alike: list[Pair], names: Mapping[str, str]) -> list[Pair]:
    """Without the pairs in which each of two modules gives what the other one should."""
    roles = {right: left for left, right in names.items()}
    found = {(pair.left, pair.right) for pair in alike}
    return [
        pair
        for pair in alike
        if names.get(pair.left) == pair.right or (roles.get(pair.right), names.get(pair.left)) not in found
    ]


def module_results(a: Trace, b: Trace) -> dict[str, str]:
    """For models whose graphs cannot be compared: the value that each module computes last, in A and in B.

    The same modules must use both, since a convolution that has taken in its norm keeps its name.
    """
    ours, theirs = map(_results, (a, b))
    return {name: theirs[role] for role, name in ours.items() if role in theirs}


def _results(trace: Trace) -> dict[tuple[str, frozenset[str]], str]:
    """The last value of each module, by that module and those that use the value."""
    users: dict[str, set[str]] = defaultdict(set)
    last: dict[str, str] = {}
    for name, node in reversed(trace.producers.items()):
        if name in trace.sketches and not node.only_sizes:
            for operand in node.operands:
                users[operand] |= users[name] if node.only_moves else {node.module}
            if node.module and not node.only_moves:
                last.setdefault(node.module, name)
    return {(module, frozenset(users[name])): name for module, name in last.items()}


def sketch_error(a: Trace, b: Trace, left: str, right: str) -> float:
    if math.prod(a.shapes.get(left, (-1,))) != math.prod(b.shapes.get(right, (-2,))):
        return math.inf
    error = distance(a.sketch_like(left, b, right), b.sketch_like(right, a, left)).error
    return math.inf if error is None else error


def _mutually_nearest(
    a: Trace, b: Trace, ours: Mapping[str, None], theirs: Mapping[str, None]
) -> Iterator[Pair]:
    by_size: dict[int, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, (trace, names) in enumerate(((a, ours), (b, theirs))):
        for name in names:
            if (size := math.prod(trace.shapes[name])) >= _FEWEST_ELEMENTS and trace.sketches[name].any():
                by_size[size][side].append(name)
    for lefts, rights in by_size.values():
        if not (lefts and rights):
            continue
        x = np.array([a.sketches[name] for name in lefts], np.float64)
        least = np.full(len(lefts), np.inf)
        found = []
        for start in range(0, len(rights), _ROWS):
            chunk = rights[start : start + _ROWS]
            y = np.array([b.sketches[name] for name in chunk], np.float64)
            table = error_table(x, y).T
            least = np.minimum(least, table.min(0))
            # Of equal values the first is taken, which is the one that was computed.
            found += [
                (name, int(np.argmax(row <= row.min() + EQUAL / 10)), row.min())
                for name, row in zip(chunk, table, strict=True)
            ]
        for right, at, error in found:
            if error < _ALIKE and error <= least[at] + EQUAL / 10:
                yield Pair(lefts[at], right, sketch_error(a, b, lefts[at], right), by_structure=False)
