"""Scores a candidate pair of vertices, by their labels and by how well their neighbours agree."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from isomorph.compare.graphs.match.graph import MANY, Edges, LabelledGraph
from isomorph.compare.graphs.match.signatures import Signatures

UNMATCHED = -1

# What a neighbour adds to the score.
_SAME_OP, _SAME_LABEL = 1.25, 0.5
_AGREES = 2.0
_AGREES_PAST_ONE = 0.6  # With an unmatched vertex in between.
_ALIKE_PAST_ONE = 0.3
_CONTRADICTS = -2.0
_ALIKE = (0.5, 1.1, 1.5, 1.8)  # By how far out two unmatched neighbours look the same.
_SOMETHING = 0.1  # Both have a neighbour still to be matched.
_SAME_PLACE = 0.2
_OTHER_ROLE = -0.7  # More than equal contents add, since two branches may be alike.
_SAME_NAME = 0.01


class Half(NamedTuple):
    """One of the two graphs, with the number of each vertex's partner."""

    graph: LabelledGraph
    signatures: Signatures
    mates: list[int]


def unmatched(mates: list[int]) -> list[int]:
    """The vertices of one side that have no partner."""
    return [vertex for vertex, mate in enumerate(mates) if mate == UNMATCHED]


class Direction(NamedTuple):
    """The edges and the signatures of both graphs, either toward the operands or toward the users."""

    left_next: Edges
    right_next: Edges
    left_levels: Sequence[Sequence[int]]
    right_levels: Sequence[Sequence[int]]


class Scorer:
    """Judges pairs of a left vertex `x` and a right vertex `y`, given the pairs that are made so far.

    `overlap` is `Overlaps.between`.
    """

    def __init__(
        self, left: Half, right: Half, overlap: Callable[[int, int, bool], tuple[int, int, int]]
    ) -> None:
        self._left, self._right, self._overlap = left, right, overlap
        self.down = Direction(
            left.graph.below, right.graph.below, left.signatures.down, right.signatures.down
        )
        self.up = Direction(left.graph.above, right.graph.above, left.signatures.up, right.signatures.up)

    def score(self, x: int, y: int) -> float | None:
        """Higher for a likelier pair. None if the two should not be paired as things stand."""
        (left, ours, _), (right, theirs, _) = self._left, self._right
        below = self._evidence(x, y, self.down) + self._constants(x, y)
        above = self._evidence(x, y, self.up)
        if ours.op[x] == theirs.op[y]:
            if max(above, below) < _ALIKE[1] and min(above, below) < _ALIKE[0]:
                return None
            label = _SAME_OP + _SAME_LABEL * (
                (ours.local[x] == theirs.local[y]) + (ours.whole[x] == theirs.whole[y])
            )
        elif above >= _ALIKE[0] and (below >= _ALIKE[0] or not (left.below[x] or right.below[y])):
            label = 0
        else:
            return None
        same_name = left.names[x] == right.names[y]
        if x in left.roles and y in right.roles and left.roles[x] != right.roles[y]:
            label += _OTHER_ROLE
        return label + below + above + _SAME_PLACE * self._in_place(x, y) + _SAME_NAME * same_name

    def _evidence(self, x: int, y: int, direction: Direction) -> float:
        """How well the neighbours of two vertices agree. Each neighbour counts with its best counterpart."""
        left_mates, right_mates = self._left.mates, self._right.mates
        ours, theirs = direction.left_next[x], direction.right_next[y]
        if len(ours) > MANY or len(theirs) > MANY:
            matched, _, agreeing = self._overlap(x, y, direction is self.up)
            return _AGREES * min(agreeing, MANY) if 2 * agreeing >= matched else _CONTRADICTS
        total, rest, spare = 0.0, [], list(theirs)
        for p in ours:
            if left_mates[p] in spare:
                spare.remove(left_mates[p])
                total += _AGREES
            else:
                rest.append(p)
        for p in rest:
            best, q = max(((self._closeness(p, q, direction), q) for q in spare), default=(0.0, 0))
            if best:
                spare.remove(q)
                total += best
            elif left_mates[p] != UNMATCHED:
                total += _CONTRADICTS
        return total + _CONTRADICTS * sum(right_mates[q] != UNMATCHED for q in spare)

    def _closeness(self, p: int, q: int, direction: Direction) -> float:
        """What two neighbours that are not each other's partners add to the score."""
        left_next, right_next, left_levels, right_levels = direction
        p_mate, q_mate = self._left.mates[p], self._right.mates[q]
        if p_mate != UNMATCHED:
            return _AGREES_PAST_ONE if q_mate == UNMATCHED and p_mate in right_next[q][:MANY] else 0.0
        if q_mate != UNMATCHED:
            return _AGREES_PAST_ONE if q_mate in left_next[p][:MANY] else 0.0
        best = 0.0
        for worth, ours, theirs in zip(_ALIKE, left_levels, right_levels, strict=False):
            if ours[p] == theirs[q]:
                best = worth
        ours, theirs = left_levels[1], right_levels[1]
        if best < _ALIKE_PAST_ONE and (
            any(ours[p] == theirs[far] for far in right_next[q][:MANY])
            or any(ours[far] == theirs[q] for far in left_next[p][:MANY])
        ):
            return _ALIKE_PAST_ONE
        return best or _SOMETHING

    def _constants(self, x: int, y: int) -> float:
        """What the constants that both take add to the score. An equal weight counts like a neighbour."""
        ours, theirs = self._left.graph.constants.get(x, ()), self._right.graph.constants.get(y, ())
        same_op = self._left.signatures.op[x] == self._right.signatures.op[y]
        total = 0.0
        for constant in ours:
            if constant in theirs:
                total += _AGREES if constant.is_weight else _ALIKE[0]
            elif same_op and any(constant.rough == other.rough for other in theirs):
                total += _ALIKE[0]
        return total

    def _in_place(self, x: int, y: int) -> int:
        """How many matched neighbours also agree on the position of the operand."""
        left, right, mates = self._left.graph, self._right.graph, self._left.mates
        count = sum(mates[p] == q for p, q in zip(left.below[x][:MANY], right.below[y], strict=False))
        for user in left.above[x][:MANY]:
            if mates[user] != UNMATCHED:
                count += (x, y) in zip(left.below[user][:MANY], right.below[mates[user]], strict=False)
        return count
