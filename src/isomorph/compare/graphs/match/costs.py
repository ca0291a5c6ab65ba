"""About how many edits a matching leaves at each vertex: what `repair.py` tries to lower."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from isomorph.compare.graphs.match.scoring import UNMATCHED, Half

# The cost of an operand that differs by one added or removed call, by more than one, and by both kinds.
BYPASS, _DETOUR, EXCHANGE = 0.01, 0.05, 0.5
_LONGEST_DETOUR = 128
REPLACEMENT = 1.4  # Of two readings with as many edits, the one that keeps operators is right.
_LOOKED_AT = 16  # Of the operands of an added or removed call.
_WIDE = 32  # From so many operands, a call's cost is updated, and not worked out again.


class Costs:
    """A member is a vertex of either side: `x` for a left one, and `~y` for a right one."""

    def __init__(self, left: Half, right: Half) -> None:
        self._left, self._right = left, right
        self.reassigned: list[int] = []  # Whoever changes the partner of a member adds it.
        self._wide: dict[tuple[int, int], _Operands] = {}

    def of(self, member: int) -> float:
        """A pair's cost is put down to its left vertex."""
        (left, ours, left_mates), (right, theirs, right_mates) = self._left, self._right
        if member < 0:
            return right_mates[~member] == UNMATCHED
        y = left_mates[member]
        if y == UNMATCHED:
            return 1
        cost = REPLACEMENT if ours.op[member] != theirs.op[y] else ours.exact[member] != theirs.exact[y]
        below, others = left.below[member], right.below[y]
        if len(below) != len(others):
            return max(cost, 1)
        if len(below) >= _WIDE:
            if (member, y) not in self._wide:
                self._wide[member, y] = _Operands(self._left, self._right, below, others)
            is_permuted, operands = self._wide[member, y].updated(self.reassigned)
        elif (mapped := [left_mates[p] for p in below]) == others:
            return cost
        else:
            is_permuted = sorted(mapped) == sorted(others)
            pairs = zip(below, others, strict=True)
            operands = sum(_operand(self._left, self._right, p, q, []) for p, q in pairs)
        return max(cost, 1) if is_permuted else cost + operands


def _operand(left: Half, right: Half, p: int, q: int, consulted: list[int]) -> float:
    """The cost of two operands at one position. Other members on which it depends join `consulted`."""
    p_mate, q_mate = left.mates[p], right.mates[q]
    if p_mate == q:
        return 0
    if p_mate != UNMATCHED and q_mate != UNMATCHED:
        return 1
    if p_mate in right.graph.below[q][:_LOOKED_AT] or q_mate in left.graph.below[p][:_LOOKED_AT]:
        return BYPASS
    if p_mate == q_mate:
        return EXCHANGE
    seen: set[int] = set()
    if p_mate == UNMATCHED:
        is_detour = _is_made_from(left, p, q_mate, seen)
        consulted += seen
    else:
        is_detour = _is_made_from(right, q, p_mate, seen)
        consulted += (~each for each in seen)
    return _DETOUR if is_detour else 1


def _is_made_from(half: Half, vertex: int, source: int, seen: set[int]) -> bool:
    """Whether only unmatched vertices lie between the two. So it is taken to be if those are very many."""
    below, mates = half.graph.below, half.mates
    pending = [vertex]
    seen.add(vertex)
    for each in pending:
        if source in below[each] or len(pending) > _LONGEST_DETOUR:
            return True
        pending += [far for far in below[each] if mates[far] == UNMATCHED and far not in seen]
        seen.update(below[each])
    return False


class _Operands:
    """The equally many operands of two wide calls, compared position by position."""

    def __init__(self, left: Half, right: Half, ours: list[int], theirs: list[int]) -> None:
        self._left, self._right, self._ours, self._theirs = left, right, ours, theirs
        self._positions: dict[int, set[int]] = defaultdict(set)  # Whose costs depend on each member.
        for position, (p, q) in enumerate(zip(ours, theirs, strict=True)):
            self._positions[p].add(position)
            self._positions[~q].add(position)
        # To start with, each operand is taken to agree.
        self._mates, self._costs = theirs.copy(), [0.0] * len(ours)
        self._cost_counts = Counter(self._costs)
        self._surplus: dict[int, int] = {}  # How much more often a right vertex is among `_mates`, unless 0.
        self._seen = -len(ours)

    def updated(self, reassigned: list[int]) -> tuple[bool, float]:
        """Whether they are the same operands in another order, and the sum of their costs."""
        positions: Iterable[int] = range(len(self._ours))
        if len(reassigned) - self._seen < len(self._ours):
            positions = {at for member in reassigned[self._seen :] for at in self._positions.get(member, ())}
        self._seen = len(reassigned)
        for at in positions:
            p = self._ours[at]
            consulted: list[int] = []
            mate, cost = (
                self._left.mates[p],
                _operand(self._left, self._right, p, self._theirs[at], consulted),
            )
            for member in consulted:
                self._positions[member].add(at)
            for vertex, step in ((self._mates[at], -1), (mate, 1)):
                if surplus := self._surplus.pop(vertex, 0) + step:
                    self._surplus[vertex] = surplus
            self._cost_counts[self._costs[at]] -= 1
            self._cost_counts[cost] += 1
            self._mates[at], self._costs[at] = mate, cost
        total = sum(cost * count for cost, count in self._cost_counts.items())
        return total > 0 and not self._surplus, total
