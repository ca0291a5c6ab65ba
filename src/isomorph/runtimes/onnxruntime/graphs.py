"""What running needs to know of a graph's proto: what each node takes, and an order for the nodes."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

from isomorph.formats.onnx.names import operator_name
from isomorph.formats.onnx.operators.traits import Traits, traits
from isomorph.formats.onnx.read.wire.protos import pb
from isomorph.structure.traversal import post_order, reachable

# Gives the nodes that take the place of one node. It may change that node.
Rule = Callable[[pb.NodeProto], list[pb.NodeProto]]

_operator_name = lru_cache(maxsize=1024)(operator_name)


def name_of(node: pb.NodeProto) -> str:
    """The name of its operator, with the domain."""
    return _operator_name(node.domain, node.op_type, node.overload)


def traits_of(node: pb.NodeProto) -> Traits:
    return traits(name_of(node))


def subgraphs(node: pb.NodeProto) -> list[pb.GraphProto]:
    return [graph for each in node.attribute for graph in ([each.g] if each.HasField("g") else each.graphs)]


def nested(nodes: Sequence[pb.NodeProto]) -> Iterator[pb.NodeProto]:
    """The nodes, and those of their subgraphs at any depth."""
    return reachable(nodes, lambda node: [inner for graph in subgraphs(node) for inner in graph.node], id)


def attribute(node: pb.NodeProto, name: str, default: int) -> int:
    return next((each.i for each in node.attribute if each.name == name), default)


def rewritten(nodes: Iterable[pb.NodeProto], rule: Rule) -> list[pb.NodeProto]:
    """Copies of the nodes, with the rule applied to them and to those of their subgraphs."""
    root = pb.GraphProto(node=nodes)
    pending = [root]
    while pending:
        graph = pending.pop()
        made = pb.GraphProto(node=[new for node in graph.node for new in rule(node)])
        del graph.node[:]
        graph.node.extend(made.node)
        pending += [inner for node in graph.node for inner in subgraphs(node)]
    return list(root.node)


def operands(node: pb.NodeProto) -> list[str]:
    """Its inputs, and the outer values that its subgraphs use."""
    names = dict.fromkeys(filter(None, node.input))
    if subgraphs(node):
        nodes = list(nested([node]))
        graphs = [graph for each in nodes for graph in subgraphs(each)]
        defined = {name for each in nodes for name in each.output}
        defined |= {each.name for graph in graphs for each in (*graph.input, *graph.initializer)}
        defined |= {each.values.name for graph in graphs for each in graph.sparse_initializer}
        used = [
            *(name for each in nodes for name in each.input),
            *(each.name for graph in graphs for each in graph.output),
        ]
        names |= dict.fromkeys(name for name in used if name and name not in defined)
    return list(names)


def live_nodes(graph: pb.GraphProto, known: Container[str] = ()) -> list[pb.NodeProto]:
    """Copies of the nodes that the outputs need, in order, with a Constant node for each initializer.

    The constants that are `known` are left out.
    """
    nodes = [
        constant_node(each.name, name="value", type="TENSOR", t=each)
        for each in graph.initializer
        if each.name not in known
    ]
    nodes += [
        constant_node(each.values.name, name="sparse_value", type="SPARSE_TENSOR", sparse_tensor=each)
        for each in graph.sparse_initializer
    ]
    nodes += [
        copied(node)
        for node in graph.node
        if not (node.op_type == "Constant" and all(name in known for name in node.output))
    ]
    producers = {name: i for i, node in enumerate(nodes) for name in node.output}
    below = [[producers[name] for name in operands(node) if name in producers] for node in nodes]
    live = reachable(
        [producers[each.name] for each in graph.output if each.name in producers], below.__getitem__
    )
    return [nodes[i] for i in post_order(sorted(live), below.__getitem__)]


def copied(node: pb.NodeProto) -> pb.NodeProto:
    copy = pb.NodeProto()
    copy.CopyFrom(node)
    return copy


def constant_node(output: str, **attribute: Any) -> pb.NodeProto:
    return pb.NodeProto(op_type="Constant", output=[output], attribute=[pb.AttributeProto(**attribute)])
