"""Pairs the vertices of two graphs, by seed and extend.

The seeds, or anchors, are vertices whose signature is unique on both sides. From each pair, neighbours that
agree without doubt are paired at once. Around an edit there is doubt, so candidates are scored, and the best
is taken first.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import product

from isomorph.compare.alignment import align
from isomorph.compare.graphs.match.scoring import UNMATCHED, Direction, Half, Scorer
from isomorph.compare.graphs.match.signatures import Signatures

_BUDGET, _BUDGET_PER_VERTEX = 200_000, 2  # In scorings.
_ALL_PAIRS = 36  # With more pairs of neighbours than this, only look-alikes are candidates.
_HOPS = 2  # How many unmatched vertices a candidate may lie beyond.
_ANCHOR_ROUNDS = 4
_NOISE = 4.0  # The most that `regrow` adds to a score.
_PROGRESS_EVERY = 1024

_Key = Callable[[Signatures, int, int], Hashable]


class Matcher:
    """Fills in the `mates` of two graphs, so that each vertex has at most one partner.

    When two graphs among the vertices are paired, `pair_parameters` pairs their parameters.
    """

    def __init__(
        self,
        left: Half,
        right: Half,
        pair_parameters: Callable[[int, int], Iterable[tuple[int, int]]],
        progress: Callable[[int], object] | None,
    ) -> None:
        self._left, self._right, self._pair_parameters = left, right, pair_parameters
        self._scorer = Scorer(left, right)
        self._progress = progress
        self._paired = self._seed = 0
        self._fresh: list[tuple[int, int]] = []  # Pairs whose neighbours have not been looked at.
        self._doubtful: list[tuple[int, int]] = []  # Pairs with neighbours that did not plainly agree.
        self._candidates: list[tuple[float, int, int]] = []  # A heap, best score first.
        self._budget = _BUDGET + _BUDGET_PER_VERTEX * (len(left.mates) + len(right.mates))

    def run(self, given: Iterable[tuple[int, int]]) -> bool:
        """Fill in the mates, starting from the `given` pairs. False if the budget ran out."""
        for x, y in given:
            self._link(x, y)
        ours, theirs = self._left.signatures, self._right.signatures
        self._anchor(enumerate(ours.whole), enumerate(theirs.whole))
        self._anchor(ours.weights.items(), theirs.weights.items())
        for _ in range(_ANCHOR_ROUNDS):  # What is matched leaves others unique.
            self._grow_plainly()
            before = self._paired
            self._anchor(*self._left_over(lambda s, v, _: (s.down[-1][v], s.up[-1][v])))
            if self._paired == before:
                break
        if self._weights_are_retyped():
            # Little is anchored, and growing blindly could slip by a whole repeated block.
            self._pair_equal_classes(lambda s, v, _: s.operators_around[v], least=1)
        self._spread()
        # Islands between large edits, such as fusions. Names are the last hint.
        self._anchor(*self._left_over(lambda s, v, _: (s.down[2][v], s.up[1][v])))
        self._anchor(*self._left_over(lambda s, v, name: name and (s.local[v], name)))
        self._pair_equal_classes(lambda s, v, _: s.local[v], least=3)
        self._spread()
        return self._budget > 0

    def regrow(self, border: Iterable[tuple[int, int]], seed: int) -> None:
        """Match the released vertices again, starting from the matched pairs around them.

        `seed` perturbs the scores, so that another attempt can leave a local optimum.
        """
        self._seed, self._progress = seed, None
        self._fresh += border
        self._spread()

    def _weights_are_retyped(self) -> bool:
        """Whether most weights have another type or shape on the right, as after a conversion to fp16."""
        ours, theirs = self._left.signatures, self._right.signatures
        kept = {theirs.local[y] for y in theirs.weights}
        return 2 * sum(ours.local[x] in kept for x in ours.weights) < len(ours.weights)

    def _score(self, x: int, y: int) -> float | None:
        score = self._scorer.score(x, y)
        if score is None or not self._seed:
            return score
        return score + _NOISE * (hash((x, y, self._seed)) % 1024 / 1024)

    def _left_over(self, key: _Key) -> list[list[tuple[int, Hashable]]]:
        """For each side, the unmatched vertices that have a key, given their signatures and their names."""
        return [
            [
                (vertex, found)
                for vertex, mate in enumerate(mates)
                if mate == UNMATCHED and (found := key(signatures, vertex, graph.names[vertex]))
            ]
            for graph, signatures, mates in (self._left, self._right)
        ]

    def _pair_equal_classes(self, key: _Key, least: int) -> None:
        """Pair in order the unmatched vertices of one key, if both sides have equally many of them."""
        for ours, theirs in _by_key(*self._left_over(key)):
            if len(ours) == len(theirs) >= least:
                for x, y in zip(ours, theirs, strict=True):
                    self._pair_if_plain(x, y)

    def _anchor(self, ours: Iterable[tuple[int, Hashable]], theirs: Iterable[tuple[int, Hashable]]) -> None:
        """Pair the vertices whose key is unique on both sides."""
        others = _unique(theirs)
        for key, x in _unique(ours).items():
            y = others.get(key, UNMATCHED)
            if x != UNMATCHED and y != UNMATCHED:
                self._pair_if_plain(x, y)

    def _pair_if_plain(self, x: int, y: int) -> None:
        if self._are_free(x, y) and self._scorer.may_pair(x, y) and not self._scorer.is_contradicted(x, y):
            self._pair(x, y)

    def _are_free(self, x: int, y: int) -> bool:
        return self._left.mates[x] == UNMATCHED and self._right.mates[y] == UNMATCHED

    def _link(self, x: int, y: int) -> None:
        self._left.mates[x], self._right.mates[y] = y, x
        self._fresh.append((x, y))
        self._paired += 1
        if self._progress is not None and self._paired % _PROGRESS_EVERY == 0:
            self._progress(_PROGRESS_EVERY)

    def _pair(self, x: int, y: int) -> None:
        self._link(x, y)
        if x in self._left.graph.parameters:
            for p, q in self._pair_parameters(x, y):
                if self._are_free(p, q):
                    self._link(p, q)

    def _grow_plainly(self) -> None:
        while self._fresh:
            self._grow(*self._fresh.pop())

    def _spread(self) -> None:
        """Extend the matching by turns where it is certain and by the best candidate, until none is left."""
        while True:
            self._grow_plainly()
            if self._budget <= 0:
                self._candidates.clear()
                return
            while self._doubtful:
                x, y = self._doubtful.pop()
                for direction in (self._scorer.down, self._scorer.up):
                    for p, q in self._proposals(x, y, direction):
                        self._offer(p, q)
            if not self._take_best():
                return

    def _grow(self, x: int, y: int) -> None:
        """Pair the neighbours of a new pair that have the same signatures and no rival."""
        (_, ours, left_mates), (_, theirs, right_mates) = self._left, self._right
        doubtful = False
        for left_next, right_next, _, _ in (self._scorer.down, self._scorer.up):
            ps = [p for p in left_next[x] if left_mates[p] == UNMATCHED]
            qs = [q for q in right_next[y] if right_mates[q] == UNMATCHED]
            if not ps or not qs:
                continue
            self._anchor(
                [(p, (ours.down[-1][p], ours.up[-1][p])) for p in set(ps)],
                [(q, (theirs.down[-1][q], theirs.up[-1][q])) for q in set(qs)],
            )
            if left_next is self._scorer.down.left_next and len(ps) + len(qs) > 2:
                self._pair_lookalikes(left_next[x], right_next[y])
            doubtful = doubtful or any(left_mates[p] == UNMATCHED for p in ps)
        if doubtful:
            self._doubtful.append((x, y))

    def _pair_lookalikes(self, ps: list[int], qs: list[int]) -> None:
        """Pair operands that no signature tells apart: first by their roles, and then by position."""
        (left, ours, _), (right, theirs, _) = self._left, self._right
        self._anchor(
            [(p, (ours.whole[p], left.roles[p])) for p in set(ps) if p in left.roles],
            [(q, (theirs.whole[q], right.roles[q])) for q in set(qs) if q in right.roles],
        )
        for p, q in zip(ps, qs, strict=True) if len(ps) == len(qs) else ():
            if (ours.whole[p], ours.up[-1][p]) == (theirs.whole[q], theirs.up[-1][q]):
                self._pair_if_plain(p, q)

    def _proposals(self, x: int, y: int, direction: Direction) -> Iterator[tuple[int, int]]:
        """The candidate pairs among the unmatched neighbours of a pair."""
        left_next, right_next, left_levels, right_levels = direction
        left_mates, right_mates = self._left.mates, self._right.mates
        ps, qs = _unmatched(left_next[x], left_mates), _unmatched(right_next[y], right_mates)
        if len(ps) * len(qs) <= _ALL_PAIRS:
            yield from product(ps, qs)
            yield from product(ps, _beyond(qs, right_next, right_mates))
            yield from product(_beyond(ps, left_next, left_mates), qs)
        elif direction is self._scorer.down:  # Operands have an order.
            levels = [
                ([ours[p] for p in ps], [theirs[q] for q in qs])
                for ours, theirs in zip(reversed(left_levels), reversed(right_levels), strict=True)
            ]
            yield from ((ps[i], qs[j]) for i, j in align([*levels, ([0] * len(ps), [0] * len(qs))]))
        else:
            keyed = [(p, left_levels[1][p]) for p in ps], [(q, right_levels[1][q]) for q in qs]
            for ours, theirs in _by_key(*keyed):
                if len(ours) * len(theirs) <= _ALL_PAIRS:
                    yield from product(ours, theirs)

    def _offer(self, x: int, y: int) -> None:
        if self._budget > 0:
            self._budget -= 1
            score = self._score(x, y)
            if score is not None:
                heapq.heappush(self._candidates, (-score, x, y))

    def _take_best(self) -> bool:
        while self._candidates:
            offered, x, y = heapq.heappop(self._candidates)
            score = self._score(x, y) if self._are_free(x, y) else None
            if score is None:
                continue
            if score >= -offered:
                self._pair(x, y)
                return True
            heapq.heappush(self._candidates, (-score, x, y))  # Pairs made since have spoken against it.
        return False


def _unique(keyed: Iterable[tuple[int, Hashable]]) -> dict[Hashable, int]:
    """From each key to its vertex, or to UNMATCHED if several have it."""
    found: dict[Hashable, int] = {}
    for vertex, key in keyed:
        found[key] = UNMATCHED if key in found else vertex
    return found


def _by_key(*sides: Iterable[tuple[int, Hashable]]) -> Iterable[tuple[list[int], list[int]]]:
    groups: defaultdict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for side, keyed in enumerate(sides):
        for vertex, key in keyed:
            groups[key][side].append(vertex)
    return groups.values()


def _unmatched(vertices: Iterable[int], mates: list[int]) -> list[int]:
    return [vertex for vertex in dict.fromkeys(vertices) if mates[vertex] == UNMATCHED]


def _beyond(vertices: list[int], neighbours: list[list[int]], mates: list[int]) -> list[int]:
    """Some unmatched vertices a few edges further on: the partner may lie past an inserted call."""
    found: list[int] = []
    for _ in range(_HOPS):
        vertices = _unmatched((far for vertex in vertices[:6] for far in neighbours[vertex][:6]), mates)
        found += vertices
    return found
