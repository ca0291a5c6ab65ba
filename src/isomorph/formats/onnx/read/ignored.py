"""A summary of what does not count, so that a report can note that it differs."""

from collections.abc import Iterator
from typing import Any

import onnx

from isomorph.formats.onnx.names import text
from isomorph.formats.onnx.read.wiring import Call, Constant
from isomorph.structure import fingerprint


def summarise(
    proto: onnx.ModelProto,
    dead_calls: list[Call],
    unused_constants: list[Constant],
    unused_functions: dict[str, onnx.FunctionProto],
    skip_weights: bool,
) -> dict[str, tuple[Any, ...]]:
    """Sorted tuples without value names, so that renaming and reordering leave them alone."""
    graphs = list(_graphs(proto))
    holders = [proto, *graphs, *(node for graph in graphs for node in graph.node)]
    for graph in graphs:
        if isinstance(graph, onnx.GraphProto):
            holders += [*graph.input, *graph.output, *graph.initializer]

    def constants(from_node: bool) -> list[tuple[str, str]]:
        tensors = [each.tensor for each in unused_constants if each.from_node == from_node]
        return [("Constant", _digest(t.elided() if skip_weights else t.value())) for t in tensors]

    summary: dict[str, Any] = {
        "metadata": [(text(e.key), text(e.value)) for holder in holders for e in holder.metadata_props],
        "doc strings": [text(holder.doc_string) for holder in holders if holder.doc_string],
        "value_info": [info.type.SerializeToString() for graph in graphs for info in graph.value_info],
        "dead nodes": [(call.operator.name, _digest(call.callee)) for call in dead_calls] + constants(True),
        "unused initializers": [digest for _, digest in constants(False)],
        "unused functions": [
            (name, tuple(sorted(text(node.op_type) for node in function.node)))
            for name, function in unused_functions.items()
        ],
    }
    return {
        "ir_version": (proto.ir_version,),
        "producer": (text(proto.producer_name), text(proto.producer_version)),
        "model version": (text(proto.domain), proto.model_version),
    } | {subject: tuple(sorted(items)) for subject, items in summary.items()}


def _digest(value: object) -> str:
    return fingerprint(value, map_free_vars=True)


def _graphs(proto: onnx.ModelProto) -> Iterator[Any]:
    stack: list[Any] = [proto.graph, *proto.functions]
    while stack:
        graph = stack.pop()
        yield graph
        for node in graph.node:
            for attribute in node.attribute:
                stack += [attribute.g] if attribute.HasField("g") else attribute.graphs
