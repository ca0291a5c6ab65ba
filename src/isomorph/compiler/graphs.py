"""What the passes share: matching calls in a graph, building new ones, and remapping environment keys."""

from collections.abc import Sequence
from typing import Any

from isomorph import ir
from isomorph.compiler.errors import Location, locations
from isomorph.compiler.operations import primitive_name
from isomorph.ir.analysis.cloning import Copier
from isomorph.ir.analysis.mentions import Mentions, is_leaf


def graph_in(node: ir.GraphNode) -> ir.FuncGraph | None:
    """The graph, if `node` is a constant that is one."""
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
    """The graphs that stand as constants in `graph`, once for each use."""
    nodes = [graph.output, *(node for call in analysis.calls(graph) for node in call.inputs)]
    held = Mentions(passive=False)
    inside = (each for node in nodes if type(node) is ir.ValueNode for each in held.inside(node.value))
    return [each for each in inside if isinstance(each, ir.FuncGraph)]


def emit(
    graph: ir.FuncGraph, callee: object, *arguments: object, name: str = "", at: Location | None = None
) -> ir.CNode:
    """A new call in `graph`, with the source location `at`. A str as the callee names a primitive."""
    call = ir.CNode(graph, (ir.Primitive(callee) if isinstance(callee, str) else callee, *arguments), name)
    if at is not None:
        locations[call] = at
    return call


def finish(graph: ir.FuncGraph, output: ir.GraphNode) -> ir.FuncGraph:
    """Assign the output of `graph`, and return the graph."""
    graph.output = output  # type: ignore[misc]
    return graph


class KeyRemapper(Copier):
    """Gives fresh environment keys to a pass that copies a program.

    A key refers to a node, so an old key would drag the old program along, unbound. Each node of the program
    that has a key gets a placeholder in a graph that is never run. Keys of other programs' nodes are kept.
    """

    def __init__(self, analysis: ir.Analysis) -> None:
        super().__init__()
        self._analysis, self._graphs = analysis, set(analysis.graphs)
        self._holder = ir.FuncGraph((), ir.NoneValue(), "keys")
        self._placeholders: dict[ir.GraphNode, ir.CNode] = {}

    def remap(self, value: ir.Value) -> Any:
        """`value` with its keys replaced, or `value` itself if it holds none of this program's."""
        return value if is_leaf(value) else self.copy(value)

    def keeps(self, item: Any) -> bool:
        if isinstance(item, ir.SymbolicKeyInstance):
            return self._analysis.owner(item.node) not in self._graphs
        return isinstance(item, ir.FuncGraph | ir.GraphNode)

    def parts(self, item: Any) -> Sequence[Any]:
        return () if isinstance(item, ir.SymbolicKeyInstance) else super().parts(item)

    def build(self, item: Any, old: Sequence[Any], new: list[Any]) -> Any:
        if not isinstance(item, ir.SymbolicKeyInstance):
            return super().build(item, old, new)
        if item.node not in self._placeholders:
            self._placeholders[item.node] = emit(self._holder, "key", name=getattr(item.node, "name", ""))
        return ir.SymbolicKeyInstance(self._placeholders[item.node], item.abstract)
