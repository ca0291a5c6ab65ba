"""The matcher's input: a graph whose vertices are the numbers from 0, and whose labels are hashes."""

from typing import NamedTuple

CALL, PARAMETER, GRAPH = range(3)  # The kinds of vertex.
MANY = 8  # Of a vertex with more neighbours or operands, the scorer looks at only so many.


class ConstantLabel(NamedTuple):
    exact: int
    rough: int  # Without the contents of a weight.
    is_weight: bool


class LabelledGraph(NamedTuple):
    """Each list has an item for each vertex. Operands have lower numbers than their users, but in a cycle."""

    below: list[list[int]]  # The operands, in order.
    above: list[list[int]]  # The users, once for each use.
    kinds: list[int]
    names: list[int]  # 0 for a vertex without a name.
    # Three labels, from coarse to fine.
    op: list[int]  # The operator alone.
    local: list[int]  # With attributes and constants, but not the contents of weights.
    exact: list[int]  # With those too.
    plain: list[bool]  # Whether a call has no constant and no variable that its labels might miss.
    constants: dict[int, list[ConstantLabel]]  # Those among a call's first MANY operands.
    parameters: dict[int, list[int]]  # Of each vertex that is a graph.
    pinned: set[int]  # The vertices that are paired beforehand or with their graph, and never by search.
