"""Counts how far the matched neighbours of two vertices agree, without going through a hub's each time.

A hub, such as a Sum of thousands of operands, is a candidate again whenever one of its neighbours is paired.
Pairs are only ever added, so its counts are kept, and brought up to date from the pairs made since.
"""

from collections.abc import Callable, Hashable

from isomorph.compare.graphs.match.scoring import UNMATCHED, Half

_HUB = 32  # Fewer neighbours are counted afresh.


class Overlaps:
    """The counts for one pair of graphs."""

    def __init__(self, left: Half, right: Half) -> None:
        self._halves = left, right
        self.linked: list[int] = []  # Whoever makes a pair adds its left vertex.
        self._neighbours: dict[Hashable, set[int]] = {}
        self._counts: dict[Hashable, tuple[int, int]] = {}  # Each with how many pairs there were then.

    def forget(self) -> None:
        """To be called when pairs have been released."""
        self._counts.clear()

    def between(self, x: int, y: int, upward: bool) -> tuple[int, int, int]:
        """Of the users, or else the operands: how many of each are matched, and how many with each other."""
        near = self._near(0, x, upward), self._near(1, y, upward)
        left, right = mates = self._halves[0].mates, self._halves[1].mates
        side = int(len(near[1]) < len(near[0]))
        return (
            self._count((x, None, upward), 0, near[0], lambda p: left[p] != UNMATCHED),
            self._count((None, y, upward), 1, near[1], lambda q: right[q] != UNMATCHED),
            self._count((x, y, upward), side, near[side], lambda v: mates[side][v] in near[1 - side]),
        )

    def _near(self, side: int, vertex: int, upward: bool) -> set[int]:
        graph, key = self._halves[side].graph, (side, vertex, upward)
        near = self._neighbours.get(key) or set((graph.above if upward else graph.below)[vertex])
        if len((graph.above if upward else graph.below)[vertex]) >= _HUB:
            self._neighbours[key] = near
        return near

    def _count(self, key: Hashable, side: int, vertices: set[int], holds: Callable[[int], bool]) -> int:
        """For how many of the vertices something holds, which becomes true only as a vertex is paired."""
        linked, mates = self.linked, self._halves[0].mates
        count, then = self._counts.get(key, (0, -len(vertices)))
        if len(linked) - then < len(vertices):
            since = [mates[x] for x in linked[then:]] if side else linked[then:]
            count += sum(map(holds, vertices.intersection(since)))
        else:
            count = sum(map(holds, vertices))
        if len(vertices) >= _HUB:
            self._counts[key] = count, len(linked)
        return count
