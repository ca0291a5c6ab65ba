"""A tiny lazy evaluator that knows nothing of the analyses: a closure is a graph and the frames around it."""

import operator

from isomorph import ir

PRIMITIVES = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "xor", "gt", "lt", "getitem")},
    "switch": lambda condition, a, b: a if condition else b,
}


def run(graph, *arguments, frames=None):
    frame = dict(zip(graph.parameters, arguments, strict=True))
    frame["frames"] = {**(frames or {}), graph: frame}
    return _node(graph.output, frame["frames"])


def _node(node, frames):
    if isinstance(node, ir.ValueNode):
        return _constant(node.value, frames)
    if isinstance(node, ir.Parameter):
        (frame,) = [frame for graph, frame in frames.items() if node in graph.parameters]
        return frame[node]
    frame = frames[node.graph]
    if node not in frame:
        # A call runs in its owner's frames, not in those of the graph that first asks for it.
        callee, *arguments = [_node(item, frame["frames"]) for item in node.inputs]
        frame[node] = callee(*arguments)
    return frame[node]


def _constant(value, frames):
    if isinstance(value, ir.FuncGraph):
        return lambda *arguments: run(value, *arguments, frames=frames)
    if isinstance(value, ir.Primitive):
        return PRIMITIVES[value.name]
    if isinstance(value, ir.ValueTuple):
        return tuple(_constant(item, frames) for item in value)
    return ir.get_value(value)
