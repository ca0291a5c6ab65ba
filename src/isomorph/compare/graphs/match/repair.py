"""Improves a matching by large-neighbourhood search.

Among look-alikes, one wrong choice drags a whole stretch of pairs along with it. So the pairs around each
edit are released and matched again with perturbed scores. Where the new pairs leave fewer edits, they stay.
"""

from collections.abc import Iterable, Iterator

from isomorph.compare.graphs.match.matcher import Matcher
from isomorph.compare.graphs.match.scoring import UNMATCHED, Half
from isomorph.structure.traversal import reachable

# How far from an edit each round reaches, in edges.
_RADII = (4, 24, 10, 40, 6, 16)
_MOST_RELEASED = 20_000
_HUB = 16  # A vertex with more neighbours, such as a shared mask, does not make them near to each other.
# The cost of an operand that differs by one added or removed call, and by more than one.
_BYPASS, _DETOUR = 0.01, 0.5
_REPLACEMENT = 1.4  # Of two readings with as many edits, the one that keeps operators is right.


class Repair:
    """One search over a finished matching, in which the `given` pairs stay as they are.

    A member is a vertex of either side: `x` for a left one, and `~y` for a right one.
    """

    def __init__(self, left: Half, right: Half, matcher: Matcher, given: Iterable[tuple[int, int]]) -> None:
        self._halves, self._matcher = (left, right), matcher
        self._fixed = {member for x, y in given for member in (x, ~y)}

    def run(self) -> None:
        left, right = self._halves
        troubled = [m for m in range(-len(right.mates), len(left.mates)) if self._cost(m)]
        for seed, radius in enumerate(_RADII):
            region = self._around(troubled, radius)
            if len(region) > _MOST_RELEASED or sum(map(self._cost, troubled)) < 2:
                continue
            old = {member: self._mate(member) for member in region}
            self._assign(dict.fromkeys(region))
            border = {
                near for member in region for near in self._neighbours(member) if self._mate(near) is not None
            }
            self._matcher.regrow([(x, left.mates[x]) for x in sorted(border) if x >= 0], seed)
            new = {member: self._mate(member) for member in region}
            self._assign(old)
            for part in self._disputes(old, new):
                affected = part.union(*map(self._neighbours, part))
                before = sum(map(self._cost, affected))
                self._assign({member: new[member] for member in part})
                if sum(map(self._cost, affected)) >= before - _BYPASS / 2:
                    self._assign({member: old[member] for member in part})
            troubled = [member for member in {*troubled, *region} if self._cost(member)]

    def _mate(self, member: int) -> int | None:
        mate = self._halves[member < 0].mates[member if member >= 0 else ~member]
        return None if mate == UNMATCHED else ~mate if member >= 0 else mate

    def _assign(self, mates: dict[int, int | None]) -> None:
        for member, mate in mates.items():
            number = UNMATCHED if mate is None else max(mate, ~mate)
            self._halves[member < 0].mates[max(member, ~member)] = number

    def _neighbours(self, member: int) -> list[int]:
        graph, vertex = self._halves[member < 0].graph, max(member, ~member)
        near = graph.below[vertex] + graph.above[vertex]
        return near if member >= 0 else [~each for each in near]

    def _is_releasable(self, member: int) -> bool:
        """Only calls are matched again. Graphs and their parameters keep their partners."""
        return max(member, ~member) in self._halves[member < 0].graph.calls and member not in self._fixed

    def _around(self, troubled: list[int], radius: int) -> set[int]:
        """The region to release: the members within `radius` edges of a troubled one.

        It holds their partners and every unmatched vertex too, so no new pair can reach out of it.
        """
        region: set[int] = set()
        edge = troubled
        for _ in range(radius):
            edge = [
                member
                for member in set(edge) - region
                if self._is_releasable(member) or self._mate(member) is None
            ]
            edge += [mate for mate in map(self._mate, edge) if mate is not None]
            region.update(edge)
            if len(region) > _MOST_RELEASED:
                break
            edge = [far for member in edge if len(near := self._neighbours(member)) <= _HUB for far in near]
        return region

    def _disputes(self, old: dict[int, int | None], new: dict[int, int | None]) -> Iterator[set[int]]:
        """The connected parts in which two matchings disagree. Each can be settled alone."""
        disputed = {member for member in old if old[member] != new[member]}

        def linked(member: int) -> Iterator[int]:
            parameters = self._halves[member < 0].graph.parameters.get(max(member, ~member), [])
            near = [old[member], new[member], *self._neighbours(member)]
            near += parameters if member >= 0 else [~each for each in parameters]
            return (each for each in near if each is not None and each in disputed)

        for start in sorted(disputed):
            if start in disputed:
                part = set(reachable([start], linked))
                disputed -= part
                yield part

    def _cost(self, member: int) -> float:
        """About how many edits a vertex accounts for. A pair's are put down to its left vertex."""
        (left, ours, left_mates), (right, theirs, right_mates) = self._halves
        if member < 0:
            return right_mates[~member] == UNMATCHED
        y = left_mates[member]
        if y == UNMATCHED:
            return 1
        cost = _REPLACEMENT if ours.op[member] != theirs.op[y] else ours.exact[member] != theirs.exact[y]
        below, others = left.below[member], right.below[y]
        mapped = [left_mates[p] for p in below]
        if mapped == others:
            return cost
        if len(below) != len(others) or sorted(mapped) == sorted(others):
            return max(cost, 1)
        for p, mate, q in zip(below, mapped, others, strict=True):
            if mate == q:
                continue
            if mate != UNMATCHED and right_mates[q] != UNMATCHED:
                cost += 1
            elif mate in right.below[q][:_HUB] or right_mates[q] in left.below[p][:_HUB]:
                cost += _BYPASS
            else:
                cost += _DETOUR
        return cost
