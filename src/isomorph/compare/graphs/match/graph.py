"""The matcher's input: a graph whose vertices are the numbers from 0, and whose labels are hashes."""

from array import array
from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import accumulate, chain
from typing import NamedTuple, TypeVar

from isomorph.compare.graphs.match._passes import transposed

T = TypeVar("T")

MANY = 8  # Of a vertex with more neighbours or operands, the scorer looks at only so many.


class ConstantLabel(NamedTuple):
    exact: int
    rough: int  # Without the contents of a weight.
    is_weight: bool


class OnDemand(dict[int, T]):
    """An item for each vertex, made when it is first asked for. Of a large graph, few ever are."""

    __iter__ = None  # type: ignore[assignment]  # It would give only those.

    def __init__(self, make: Callable[[int], T]) -> None:
        self._make = make

    def __missing__(self, vertex: int) -> T:
        item = self[vertex] = self._make(vertex)
        return item


class Edges(OnDemand[list[int]]):
    """The neighbours of each vertex, as compressed sparse rows: `targets[starts[v] : starts[v + 1]]`."""

    def __init__(self, starts: "array[int]", targets: "array[int]") -> None:
        super().__init__(lambda vertex: targets[starts[vertex] : starts[vertex + 1]].tolist())
        self.starts, self.targets = starts, targets

    @classmethod
    def of(cls, rows: Sequence[Sequence[int]]) -> "Edges":
        return cls(array("q", accumulate(map(len, rows), initial=0)), array("q", chain.from_iterable(rows)))

    def reversed(self) -> "Edges":
        return Edges(*transposed(self))


class LabelledGraph:
    """A vertex is a call, a nested graph or a parameter. Each list has an item for each vertex.

    Operands have lower numbers than their users, except in a cycle.
    """

    def __init__(self, below: Edges, above: Edges, pinned: set[int]) -> None:
        self.below = below  # The operands, in order.
        self.above = above  # The users, once for each use.
        self.pinned = pinned  # The vertices that are paired beforehand or with their graph, never by search.
        self.calls: set[int] = set()
        self.parameters: dict[int, list[int]] = {}  # Of each vertex that is a graph.
        self.names: Mapping[int, int] = OnDemand(lambda _: 0)  # 0 for a vertex without a name.
        # A hash of the place that a vertex has by name: the branch that it is in, or the output that it is.
        self.roles: dict[int, int] = {}
        self.sorts: Mapping[int, Hashable] = {}  # Two vertices pair only if they have one sort, or none.
        # Three labels, from coarse to fine.
        self.op: list[int] = []  # The operator alone.
        self.local: list[int] = []  # With attributes and constants, but not the contents of weights.
        self.exact: list[int] = []  # With those too.
        self.plain: list[bool] = []  # Whether a call has no constant or variable that its labels might miss.
        self.constants: dict[int, list[ConstantLabel]] = {}  # Those among a call's first MANY operands.
