"""Activity analysis: which nodes can depend on a differentiated argument. The others need no gradient."""

from collections import defaultdict
from collections.abc import Iterable

from isomorph import ir
from isomorph.compiler.graphs import graph_in
from isomorph.compiler.operations import OPERATIONS, primitive_name
from isomorph.structure.traversal import reachable

Active = ir.GraphNode | ir.FuncGraph


def active_nodes(analysis: ir.Analysis, seeds: Iterable[ir.Parameter]) -> set[Active]:
    """The nodes that may depend on `seeds`, and the graphs whose closures capture such a node."""
    feeds: defaultdict[Active, list[Active]] = defaultdict(list)
    starts: list[Active] = list(seeds)
    for graph in analysis.graphs:
        for variable in analysis.total_free_variables(graph):
            feeds[variable].append(graph)
        escaping = [graph_in(graph.output)]
        for call in analysis.calls(graph):
            for node in _differentiable_inputs(call):
                feeds[graph_in(node) or node].append(call)
            if callee := graph_in(call.inputs[0]):
                for argument, parameter in zip(call.inputs[1:], callee.parameters, strict=False):
                    feeds[graph_in(argument) or argument].append(parameter)
            escaping += map(graph_in, call.inputs[1:])
        # A graph that is used as a value may be called with anything.
        starts += [parameter for each in escaping if each is not None for parameter in each.parameters]
    return set(reachable(starts, feeds.__getitem__))


def _differentiable_inputs(call: ir.CNode) -> Iterable[ir.GraphNode]:
    """The inputs through which a gradient can flow."""
    name = primitive_name(call)
    if name is None:
        return call.inputs
    if name == "switch":
        return call.inputs[2:]
    rules = OPERATIONS[name].gradients if name in OPERATIONS else None
    if rules is None:
        return call.inputs[1:]
    return [node for node, rule in zip(call.inputs[1:], rules, strict=False) if rule is not None]
