"""The edits between two graphs, before anything is put into words. They are immutable."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from isomorph import ir
from isomorph.compare.graphs.dialect import Vertex
from isomorph.compare.graphs.index import GraphIndex
from isomorph.report.records import ChangeKind


class Detail(NamedTuple):
    """One way in which two matched vertices differ.

    | aspect | left, right |
    |---|---|
    | operator | The callees differ in name, or in kind |
    | attribute | The attribute's name, on both sides, although one side may lack it |
    | operand | Positions in `CNode.inputs` (0 for a graph's output); None where a side has no such operand |
    | order | The first position at which the same operands stand in another order |
    | sequence | The call runs after another effect. Its position, or None where the call follows none |
    | owner | The call belongs to another graph |
    | abstract | The abstracts of two parameters differ |
    """

    aspect: Literal["operator", "attribute", "operand", "order", "sequence", "owner", "abstract"]
    left: int | str | None = None
    right: int | str | None = None


def replaces_operator(details: Iterable[Detail]) -> bool:
    return any(detail.aspect == "operator" for detail in details)


@dataclass(frozen=True, slots=True, eq=False)
class Edit:
    """A changed, added or removed vertex, or a changed constant (`left` and `right` are then ValueNodes)."""

    kind: ChangeKind
    left: Vertex | ir.ValueNode | None
    right: Vertex | ir.ValueNode | None
    details: Sequence[Detail] = ()
    # For a constant: the matched pairs of vertices that use it.
    users: Sequence[tuple[Vertex, Vertex]] = ()
    # For an added or removed call that repeats another call of its side, which the other side shares.
    twin: ir.CNode | None = None
    # Edits that touch one another around added or removed calls have one number.
    group: int = 0

    @property
    def ends(self) -> Sequence[tuple[Vertex | None, Vertex | None]]:
        """The vertices that it touches, on the left and on the right: for a constant, its users."""
        if isinstance(self.left, ir.ValueNode) or isinstance(self.right, ir.ValueNode):
            return self.users
        return [(self.left, self.right)]


class GraphEdits(NamedTuple):
    """The result of comparing two graphs."""

    left: GraphIndex
    right: GraphIndex
    pairs: Mapping[Vertex, Vertex]  # From left to right, with the projections that both sides use.
    edits: tuple[Edit, ...]  # From the inputs toward the outputs.
    exhausted: bool  # The work budget ran out, so some changed calls may be listed as removed and added.

    def without(self, is_dropped: Callable[[Edit], bool]) -> "GraphEdits":
        return self._replace(edits=tuple(edit for edit in self.edits if not is_dropped(edit)))
