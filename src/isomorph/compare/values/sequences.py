"""Decides which item of one sequence is which of another.

In a list of bindings, an item can be recognised by the names of its variables, by what defines them, or by
how far back that is. Each of these keys is misled by some edits. So each proposes an alignment, and the one
that leaves the fewest changes wins.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from isomorph.compare.alignment import Level, Pairs, align, with_gaps
from isomorph.compare.pairing import LEFT, RIGHT, Pairing
from isomorph.compare.values.summaries import Summaries, blank_label
from isomorph.structure._engine import Summary, alignment_cost
from isomorph.structure.terms.resolution import value_of

_SMALL_GAP = 400  # Pairs of items.
_SKIPS = ((0, 0), (0, 1), (1, 0), (0, 2), (2, 0))
_LOOKAHEAD = 12


class _Keys(NamedTuple):
    """Four hashes of each item. Each combines the item's shape with one fact about its variables."""

    named: list[int]  # Their names.
    counted: list[int]  # As `computed`, and how often the variables that the item introduces are used.
    computed: list[int]  # The `computed` hashes of the items that introduce them: value numbering.
    relative: list[int]  # How far back the items that introduce them are, like de Bruijn indices.


class Aligner:
    """Aligns the items of two sequences, under the pairing of variables so far."""

    def __init__(self, summaries: tuple[Summaries, Summaries], pairing: Pairing) -> None:
        self._summaries, self._pairing = summaries, pairing

    def pairs(self, left: Sequence[Any], right: Sequence[Any]) -> Pairs:
        positional = [(i, i) for i in range(min(len(left), len(right)))]
        if not positional or len(left) == len(right) == 1:
            return positional
        ours, theirs = self._summaries[LEFT].of_items(left), self._summaries[RIGHT].of_items(right)
        # No alignment has fewer changes than this, so one that comes within a change of it will do.
        least = max(abs(len(left) - len(right)), 1)
        best, best_cost = positional, float("inf")
        for pairs in self._proposals(left, right, ours, theirs):
            cost = _Tally(ours, theirs, self._pairing).cost(with_gaps(pairs, len(ours), len(theirs)))
            if cost < best_cost:
                best, best_cost = pairs, cost
            if cost < least + 1:
                break
        return best

    def _proposals(
        self, left: Sequence[Any], right: Sequence[Any], ours: list[Summary], theirs: list[Summary]
    ) -> Iterator[Pairs]:
        if len(left) == len(right):
            yield [(i, i) for i in range(len(left))]
        shapes: Level = ([each.shape for each in ours], [each.shape for each in theirs])
        if not any(each.blanks for each in ours):
            yield _filled(align([shapes]), left, right, ours, theirs)
            return
        named, counted, computed, relative = zip(
            self._keys(ours, LEFT), self._keys(theirs, RIGHT), strict=True
        )
        for levels in ([named, shapes], [counted, computed, shapes], [relative, shapes], [shapes]):
            yield _filled(align(levels), left, right, ours, theirs)
        yield _Tally(ours, theirs, self._pairing).greedy_pairs()

    def _keys(self, items: list[Summary], side: int) -> _Keys:
        keys = _Keys([], [], [], [])
        uses = self._summaries[side].uses()
        introduced: dict[int, tuple[int, int]] = {}  # By address: the item, and the place in it.
        for at, item in enumerate(items):
            computed: list[Hashable] = []
            relative: list[Hashable] = []
            counts = []
            for place, blank in enumerate(item.blanks):
                partner = self._pairing.partner(blank, side)
                if partner is not None:
                    computed.append(id(blank if side == LEFT else partner))
                    relative.append(computed[-1])
                    continue
                origin, first = introduced.setdefault(id(blank), (at, place))
                computed.append((first, keys.computed[origin] if origin < at else None))
                relative.append((first, at - origin))
                if origin == at:
                    counts.append(uses[id(blank)])
            keys.named.append(hash((item.shape, *map(blank_label, item.blanks))))
            keys.computed.append(hash((item.shape, *computed)))
            keys.counted.append(hash((keys.computed[-1], *counts)))
            keys.relative.append(hash((item.shape, *relative)))
        return keys


class _Tally:
    """Estimates how many changes an alignment would give, by pairing the variables as the walk would."""

    def __init__(self, ours: list[Summary], theirs: list[Summary], pairing: Pairing) -> None:
        self._items, self._known = (ours, theirs), pairing.partners
        self._met: tuple[dict[int, object], dict[int, object]] = ({}, {})  # To the partner, or to None.

    def cost(self, steps: Iterable[tuple[int | None, int | None]]) -> float:
        return alignment_cost(steps, self._items, self._known, self._met)

    def greedy_pairs(self) -> Pairs:
        """Go in step, and where items disagree, take the move after which the next few agree best."""
        pairs: Pairs = []
        i = j = 0
        lengths = [len(items) for items in self._items]
        while i < lengths[LEFT] and j < lengths[RIGHT]:
            skip_left = skip_right = 0
            if self._try([(i, j)]) >= 1:
                skip_left, skip_right = min(
                    _SKIPS, key=lambda skip: self._try(self._steps(i, j, skip[0], skip[1], _LOOKAHEAD))
                )
            if skip_left or skip_right:
                self.cost(self._steps(i, j, skip_left, skip_right, 0))
                i, j = i + skip_left, j + skip_right
            else:
                self.cost([(i, j)])
                pairs.append((i, j))
                i, j = i + 1, j + 1
        return pairs

    def _steps(
        self, i: int, j: int, skip_left: int, skip_right: int, ahead: int
    ) -> list[tuple[int | None, int | None]]:
        ours = range(len(self._items[LEFT]))[i : i + skip_left + ahead]
        theirs = range(len(self._items[RIGHT]))[j : j + skip_right + ahead]
        skipped = [*zip_longest(ours[:skip_left], ()), *zip_longest((), theirs[:skip_right])]
        return [*skipped, *zip_longest(ours[skip_left:], theirs[skip_right:])]

    def _try(self, steps: Iterable[tuple[int | None, int | None]]) -> float:
        """The cost of these steps, whose pairs are then forgotten."""
        sizes = [len(met) for met in self._met]
        cost = self.cost(steps)
        for met, size in zip(self._met, sizes, strict=True):
            while len(met) > size:
                met.popitem()
        return cost


def _filled(
    pairs: Pairs, left: Sequence[Any], right: Sequence[Any], ours: list[Summary], theirs: list[Summary]
) -> Pairs:
    """Extend an alignment into its gaps. Where both sides have items left, those have changed."""
    filled = list(pairs)
    i = j = 0
    for i_end, j_end in [*pairs, (len(ours), len(theirs))]:
        rows, columns = range(i, i_end), range(j, j_end)
        if rows and columns and len(rows) * len(columns) <= _SMALL_GAP:
            likeness = [[likeness_of(left[a], right[b], ours[a], theirs[b]) for b in columns] for a in rows]
            filled += [(i + a, j + b) for a, b in _most_alike(likeness)]
        elif rows and columns:
            levels: list[Level] = [
                ([ours[a].head for a in rows], [theirs[b].head for b in columns]),
                (
                    [id(type(value_of(left[a]))) for a in rows],
                    [id(type(value_of(right[b]))) for b in columns],
                ),
                ([0] * len(rows), [0] * len(columns)),
            ]
            filled += [(i + a, j + b) for a, b in align(levels)]
        i, j = i_end + 1, j_end + 1
    return sorted(filled)


def likeness_of(a: object, b: object, ours: Summary, theirs: Summary) -> float:
    shared = sum(part in theirs.parts for part in ours.parts) / max(len(ours.parts), len(theirs.parts), 1)
    labels = sum(blank_label(x) == blank_label(y) for x, y in zip(ours.blanks, theirs.blanks, strict=False))
    return 1 + (type(value_of(a)) is type(value_of(b))) + 2 * shared + labels / 100


def _most_alike(likeness: list[list[float]]) -> Pairs:
    """The pairs, in order, whose likenesses have the largest sum."""
    rows, columns = len(likeness), len(likeness[0])
    best = [[0.0] * (columns + 1) for _ in range(rows + 1)]
    for a in reversed(range(rows)):
        for b in reversed(range(columns)):
            best[a][b] = max(likeness[a][b] + best[a + 1][b + 1], best[a + 1][b], best[a][b + 1])
    pairs = []
    a = b = 0
    while a < rows and b < columns:
        if best[a][b] == likeness[a][b] + best[a + 1][b + 1]:
            pairs.append((a, b))
            a, b = a + 1, b + 1
        elif best[a][b] == best[a + 1][b]:
            a += 1
        else:
            b += 1
    return pairs
