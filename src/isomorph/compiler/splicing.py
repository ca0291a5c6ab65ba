"""Puts new nodes in the place of some calls of a program."""

from collections.abc import Mapping

from isomorph import ir
from isomorph.compiler.errors import locations
from isomorph.compiler.patterns import emit, finish, graph_in


def splice(root: ir.FuncGraph, replacements: Mapping[ir.CNode, ir.GraphNode]) -> ir.FuncGraph:
    """A copy of the program. The replacements are written in terms of the original's nodes.

    Unlike `isomorph.rewrite`, it keeps source locations, and leaves keys alone: they are only tokens.
    """
    graphs: dict[ir.FuncGraph, ir.FuncGraph] = {}
    unfinished: list[ir.FuncGraph] = []
    copies: dict[ir.GraphNode, ir.GraphNode] = {}

    def copy_of(graph: ir.FuncGraph) -> ir.FuncGraph:
        if graph not in graphs:  # The parameters move to the copy, since the original is dropped.
            graphs[graph] = ir.FuncGraph(graph.parameters, name=graph.name)
            unfinished.append(graph)
        return graphs[graph]

    copy_of(root)
    for graph in unfinished:
        pending = [graph.output]
        while pending:
            node = pending[-1]
            if node in copies:
                pending.pop()
            elif not isinstance(node, ir.CNode):
                copies[node] = node if (held := graph_in(node)) is None else ir.ValueNode(copy_of(held))
            elif missing := [
                n for n in ((replacements[node],) if node in replacements else node.inputs) if n not in copies
            ]:
                pending += missing
            elif node in replacements:
                copies[node] = copies[replacements[node]]
            else:
                inputs = [copies[each] for each in node.inputs]
                copies[node] = emit(copy_of(node.graph), *inputs, name=node.name, at=locations.get(node))
        finish(graphs[graph], copies[graph.output])
    return graphs[root]
