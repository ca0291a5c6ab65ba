"""The facts that the graph matcher finds, before anything is put into words."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

from isomorph import ir
from isomorph.report.records import ChangeKind

if TYPE_CHECKING:
    from isomorph.compare.graphs.index import GraphIndex

Vertex = ir.CNode | ir.Parameter | ir.FuncGraph


class Detail(NamedTuple):
    """One way in which two matched vertices differ.

    | aspect | left, right |
    |---|---|
    | operator | The callees differ in name, or in kind |
    | attribute | The attribute's name, on both sides, although one side may lack it |
    | operand | Positions in `CNode.inputs` (0 for a graph's output); None where a side has no such operand |
    | order | The first position at which the same operands stand in another order |
    | owner | The call belongs to another graph |
    | abstract | The abstracts of two parameters differ |
    """

    aspect: Literal["operator", "attribute", "operand", "order", "owner", "abstract"]
    left: int | str | None = None
    right: int | str | None = None


def replaces_operator(details: Iterable[Detail]) -> bool:
    return any(detail.aspect == "operator" for detail in details)


@dataclass(slots=True, eq=False)
class Edit:
    """A changed, added or removed vertex, or a changed constant (`left` and `right` are then ValueNodes)."""

    kind: ChangeKind
    left: Vertex | ir.ValueNode | None
    right: Vertex | ir.ValueNode | None
    details: list[Detail] = field(default_factory=list)
    # For a constant: the matched pairs of vertices that use it.
    users: list[tuple[Vertex, Vertex]] = field(default_factory=list)
    # For an added or removed call that repeats another call of its side, which the other side shares.
    twin: ir.CNode | None = None
    # Edits that touch one another around added or removed calls have one number.
    group: int = 0


@dataclass(slots=True, eq=False)
class GraphEdits:
    left: "GraphIndex"
    right: "GraphIndex"
    pairs: dict[Vertex, Vertex]  # From left to right, with the projections that both sides use.
    edits: list[Edit]  # From the inputs toward the outputs.
    exhausted: bool  # The work budget ran out, so some changed calls may be listed as removed and added.


class Dialect(NamedTuple):
    """What the matcher must know of one family of graphs."""

    # If the call only picks one result of another call: that call, and the position. It is then no vertex.
    projection: Callable[[ir.CNode], tuple[ir.CNode, int] | None] | None = None
    # Whether the root's parameters are paired by name, where the names allow it.
    named_inputs: bool = False
