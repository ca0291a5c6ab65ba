"""Pairs the inner values of two runs: by their numbers, and by the graphs' structure where that is known."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from isomorph.programs.check.traces import Trace

# Unrelated values are about 1.4 apart, and those of neighbouring layers may be much closer.
_ALIKE = 0.7
_FEWEST_ELEMENTS = 4
# The numbers overrule the structure if they find a partner that is so many times nearer.
_OVERRULES = 3
_ROUNDING = 1e-5
_ROWS = 512  # Of the table of distances at a time.


class Pair(NamedTuple):
    left: str
    right: str
    error: float  # By the sketches, with all the error that has flowed in.
    by_structure: bool


def pair_values(a: Trace, b: Trace, names: Mapping[str, str]) -> dict[str, Pair]:
    """By the name in B, in the order of B's run. `names` are the values that play one role in the two graphs.

    A value that is only another's, moved, is left out: two exporters may move it differently.
    """
    ours, theirs = (
        {name: None for name in each.sketches if not each.producers[name].only_moves} for each in (a, b)
    )
    alike = list(_mutually_nearest(a, b, ours, theirs))
    best = {(side, pair[side]): pair.error for pair in alike for side in (0, 1)}
    pairs: dict[str, Pair] = {}
    overruled: set[tuple[int, str]] = set()
    for left, right in names.items():
        if left in ours and right in theirs and math.prod(a.shapes[left]) == math.prod(b.shapes[right]):
            error = _error(a, b, left, right)
            if error <= _ROUNDING + _OVERRULES * min(best.get((0, left), error), best.get((1, right), error)):
                pairs[right] = Pair(left, right, error, by_structure=True)
            else:
                overruled |= {(0, left), (1, right)}
    if 2 * len(pairs) >= len(alike):  # What the structure has left over is then mostly alike by chance.
        alike = [
            each for each in alike if each.error <= _ROUNDING or overruled & {(0, each.left), (1, each.right)}
        ]
    taken = {pair.left for pair in pairs.values()}
    # Two values that are equal, such as one and its cast, may share a partner.
    pairs |= {pair.right: pair for pair in alike if pair.right not in pairs and pair.left not in taken}
    return {name: pairs[name] for name in theirs if name in pairs}


def _error(a: Trace, b: Trace, left: str, right: str) -> float:
    x, y = a.sketches[left].astype(np.float64), b.sketches[right].astype(np.float64)
    gap, size = np.linalg.norm(x - y), np.linalg.norm(x)
    return float(gap / size) if size else math.inf if gap else 0.0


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
        norms = np.square(x).sum(1)
        least = np.full(len(lefts), np.inf)
        found = []
        for start in range(0, len(rights), _ROWS):
            names_ = rights[start : start + _ROWS]
            y = np.array([b.sketches[name] for name in names_], np.float64)
            table = np.sqrt(np.abs(np.square(y).sum(1)[:, None] + norms - 2 * y @ x.T) / norms)
            least = np.minimum(least, table.min(0))
            # Of equal values the first is taken, which is the one that was computed.
            found += [
                (name, int(np.argmax(row <= row.min() + _ROUNDING / 10)), row.min())
                for name, row in zip(names_, table, strict=True)
            ]
        for right, at, error in found:
            if error < _ALIKE and error <= least[at] + _ROUNDING / 10:
                yield Pair(lefts[at], right, _error(a, b, lefts[at], right), by_structure=False)
