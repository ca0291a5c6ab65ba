"""Calls of a framework's own functions, such as JAX's `relu`. Their users never wrote the graphs inside."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from isomorph import ir
from isomorph.compare.graphs.dialect import Dialect, Vertex
from isomorph.compare.graphs.edits import Detail, Edit
from isomorph.compare.graphs.index import GraphIndex


def is_definition(dialect: Dialect, call: ir.CNode, position: object) -> bool:
    """Whether this input of a call is the graph of a built-in function."""
    node = call.inputs[position] if isinstance(position, int) else None
    return (
        isinstance(node, ir.ValueNode) and isinstance(node.value, ir.FuncGraph) and dialect.is_builtin(call)
    )


def as_operators(
    edits: Sequence[Edit], left: GraphIndex, right: GraphIndex, pairs: Mapping[Vertex, Vertex]
) -> tuple[Edit, ...]:
    """The edits, with one change of operator for all those inside a built-in function that was replaced."""
    replaced = {
        a: b
        for a, b in pairs.items()
        if type(a) is ir.CNode and type(b) is ir.CNode
        if left.dialect.is_builtin(a) or right.dialect.is_builtin(b)
        if left.dialect.operator(a) != right.dialect.operator(b)
    }
    if not replaced:
        return tuple(edits)
    inside = _inside(left, {a: a for a in replaced}), _inside(right, {b: a for a, b in replaced.items()})
    kept: dict[object, Edit] = {}  # By the replaced call, or else by the edit itself.
    for edit in edits:
        holders = {side.get(end) for ends in edit.ends for side, end in zip(inside, ends, strict=True) if end}
        if len(holders) == 1 and (holder := holders.pop()):
            whole = Edit("changed", holder, replaced[holder], [Detail("operator")], group=edit.group)
            kept.setdefault(holder, whole)
        elif isinstance(call := edit.left, ir.CNode) and call in replaced:
            operands = [
                each
                for each in edit.details
                if each.aspect not in ("operator", "attribute")
                and not is_definition(left.dialect, call, each.left)
                and not is_definition(right.dialect, replaced[call], each.right)
            ]
            kept[call] = replace(edit, details=[Detail("operator"), *operands])
        else:
            kept[edit] = edit
    return tuple(kept.values())


def _inside(index: GraphIndex, calls: Mapping[ir.CNode, ir.CNode]) -> dict[object, ir.CNode]:
    """For each vertex in the graphs of these calls, at any depth: what the outermost of them maps to."""
    found: dict[object, ir.CNode] = {}
    for vertex in reversed(index.nodes):  # A graph comes after what it owns, and before what holds it.
        if isinstance(vertex, ir.FuncGraph):
            holder, _ = index.holder(vertex) or (None, 0)
            call = found.get(holder) or (calls.get(holder) if isinstance(holder, ir.CNode) else None)
        else:
            call = found.get(index.owner(vertex))
        if call:
            found[vertex] = call
    return found
