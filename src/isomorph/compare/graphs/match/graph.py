"""The matcher's input: a graph whose vertices are the numbers from 0, and whose labels are hashes."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

MANY = 8  # Of a vertex with more neighbours or operands, the scorer looks at only so many.


class ConstantLabel(NamedTuple):
    exact: int
    rough: int  # Without the contents of a weight.
    is_weight: bool


class LabelledGraph:
    """A vertex is a call, a nested graph or a parameter. Each list has an item for each vertex.

    Operands have lower numbers than their users, except in a cycle.
    """

    def __init__(self, below: list[list[int]], above: list[list[int]], pinned: set[int]) -> None:
        self.below = below  # The operands, in order.
        self.above = above  # The users, once for each use.
        self.pinned = pinned  # The vertices that are paired beforehand or with their graph, never by search.
        self.calls: set[int] = set()
        self.parameters: dict[int, list[int]] = {}  # Of each vertex that is a graph.
        self.names: list[int] = []  # 0 for a vertex without a name.
        # A hash of the place that a vertex has by name: the branch that it is in, or the output that it is.
        self.roles: dict[int, int] = {}
        self.sorts: Mapping[int, Hashable] = {}  # Two vertices pair only if they have one sort, or none.
        # Three labels, from coarse to fine.
        self.op: list[int] = []  # The operator alone.
        self.local: list[int] = []  # With attributes and constants, but not the contents of weights.
        self.exact: list[int] = []  # With those too.
        self.plain: list[bool] = []  # Whether a call has no constant or variable that its labels might miss.
        self.constants: dict[int, list[ConstantLabel]] = {}  # Those among a call's first MANY operands.
