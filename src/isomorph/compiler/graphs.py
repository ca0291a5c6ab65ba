"""The shapes of call that several passes look for, and write."""

from typing import Any

from isomorph import ir
from isomorph.compiler.errors import Location, locations
from isomorph.compiler.operations import primitive_name
from isomorph.ir.analysis.mentions import Mentions, parts_of, with_parts
from isomorph.structure.traversal import Memo, fold


def graph_in(node: ir.GraphNode) -> ir.FuncGraph | None:
    return node.value if type(node) is ir.ValueNode and type(node.value) is ir.FuncGraph else None


def arguments_of(node: ir.GraphNode, primitive: str) -> tuple[ir.GraphNode, ...] | None:
    """The arguments, if `node` is a call of this primitive."""
    return node.inputs[1:] if type(node) is ir.CNode and primitive_name(node) == primitive else None


def branches_of(node: ir.GraphNode) -> tuple[ir.GraphNode, ir.FuncGraph, ir.FuncGraph] | None:
    """The condition and the two graphs, if `node` is `switch(c, then, otherwise)`."""
    match arguments_of(node, "switch"):
        case (condition, a, b) if (then := graph_in(a)) and (otherwise := graph_in(b)):
            return condition, then, otherwise
    return None


def if_of(node: ir.GraphNode) -> tuple[ir.GraphNode, ir.FuncGraph, ir.FuncGraph] | None:
    """As `branches_of`, if `node` is `switch(c, then, otherwise)()`."""
    found = branches_of(node.inputs[0]) if type(node) is ir.CNode and len(node.inputs) == 1 else None
    return found if found and not found[1].parameters and not found[2].parameters else None


def mentioned(analysis: ir.Analysis, graph: ir.FuncGraph) -> list[ir.FuncGraph]:
    """The graphs that stand as constants in `graph`, once for each place."""
    nodes = [graph.output, *(node for call in analysis.calls(graph) for node in call.inputs)]
    held = Mentions(passive=False)
    inside = (each for node in nodes if type(node) is ir.ValueNode for each in held.inside(node.value))
    return [each for each in inside if isinstance(each, ir.FuncGraph)]


def emit(
    graph: ir.FuncGraph, callee: object, *arguments: object, name: str = "", at: Location | None = None
) -> ir.CNode:
    """A new call. A str as the callee names a primitive."""
    call = ir.CNode(graph, (ir.Primitive(callee) if isinstance(callee, str) else callee, *arguments), name)
    if at is not None:
        locations[call] = at
    return call


def finish(graph: ir.FuncGraph, output: ir.GraphNode) -> ir.FuncGraph:
    graph.output = output  # type: ignore[misc]
    return graph


class KeyRemapper:
    """Gives the keys of one program's nodes a node each in a graph that is never run. Other keys stay."""

    def __init__(self, analysis: ir.Analysis) -> None:
        self._analysis, self._graphs = analysis, set(analysis.graphs)
        self._holder = ir.FuncGraph((), ir.NoneValue(), "keys")
        self._nodes: dict[ir.GraphNode, ir.CNode] = {}
        self._values: Memo[Any, Any] = {}

    def remap(self, value: ir.Value) -> ir.Value:
        result: ir.Value = fold(value, _parts, self._rebuilt, memo=self._values)
        return result

    def _rebuilt(self, item: Any, parts: list[Any]) -> Any:
        if not isinstance(item, ir.SymbolicKeyInstance):
            changed = any(new is not old for new, old in zip(parts, _parts(item), strict=True))
            return with_parts(item, parts) if changed else item
        if not self._is_ours(item.node):
            return item
        if item.node not in self._nodes:
            self._nodes[item.node] = ir.CNode(
                self._holder, [ir.Primitive("key")], getattr(item.node, "name", "")
            )
        return ir.SymbolicKeyInstance(self._nodes[item.node], item.abstract)

    def _is_ours(self, node: ir.GraphNode) -> bool:
        return self._analysis.owner(node) in self._graphs


def _parts(item: Any) -> Any:
    return () if isinstance(item, ir.SymbolicKeyInstance | ir.FuncGraph | ir.GraphNode) else parts_of(item)
