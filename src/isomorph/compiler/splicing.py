"""Puts new nodes in the place of some calls of a program."""

from collections.abc import Mapping, Sequence

from isomorph import ir
from isomorph.compiler.errors import locations
from isomorph.compiler.patterns import emit, finish
from isomorph.structure.traversal import Memo, fold


def splice(root: ir.FuncGraph, replacements: Mapping[ir.CNode, ir.GraphNode]) -> ir.FuncGraph:
    """A copy of the program. The replacements are written in terms of the original's nodes.

    Unlike `isomorph.rewrite`, it keeps source locations, and goes into the replacements.
    """
    graphs: dict[ir.FuncGraph, ir.FuncGraph] = {}
    unfinished: list[ir.FuncGraph] = []
    copies: Memo[ir.GraphNode, ir.GraphNode] = {}

    def copy_of(graph: ir.FuncGraph) -> ir.FuncGraph:
        if graph not in graphs:  # The parameters move to the copy, since the original is dropped.
            graphs[graph] = ir.FuncGraph(graph.parameters, name=graph.name)
            unfinished.append(graph)
        return graphs[graph]

    def needs(node: ir.GraphNode) -> Sequence[ir.GraphNode]:
        if isinstance(node, ir.CNode):
            return (replacements[node],) if node in replacements else node.inputs
        is_key = isinstance(node, ir.ValueNode) and isinstance(node.value, ir.SymbolicKeyInstance)
        return (node.value.node,) if is_key else ()  # type: ignore[attr-defined]

    def copied(node: ir.GraphNode, parts: list[ir.GraphNode]) -> ir.GraphNode:
        match node:
            case ir.CNode() if node in replacements:
                return parts[0]
            case ir.CNode():
                return emit(copy_of(node.graph), *parts, name=node.name, at=locations.get(node))
            case ir.ValueNode(ir.FuncGraph() as graph):
                return ir.ValueNode(copy_of(graph))
            case ir.ValueNode(ir.SymbolicKeyInstance() as key):
                return ir.ValueNode(ir.SymbolicKeyInstance(parts[0], key.abstract))
        return node

    copy_of(root)
    for graph in unfinished:
        finish(graphs[graph], fold(graph.output, needs, copied, memo=copies))
    return graphs[root]
