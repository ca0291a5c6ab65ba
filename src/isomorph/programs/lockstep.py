"""Pairs the nodes of two models of one structure, with no matching and so no guessing."""

from collections.abc import Iterator
from typing import Any

from isomorph import ir
from isomorph.formats.onnx.model import Model


def lockstep(left: Model, right: Model) -> Iterator[tuple[Any, Any]]:
    """Each pair of graphs, parameters, calls and constants (callees too), once.

    The engine must have found the models equal, at least apart from the contents of tensors.
    """
    stack: list[tuple[Any, Any]] = [(left.graph, right.graph)]
    stack += [(function.graph, right.functions[name].graph) for name, function in left.functions.items()]
    stack += zip(left.input_defaults, right.input_defaults, strict=True)
    seen = set()
    while stack:
        a, b = pair = stack.pop()
        if a is None or pair in seen:
            continue
        seen.add(pair)
        if isinstance(a, ir.CNode):
            stack += zip(a.inputs, b.inputs, strict=True)
        elif isinstance(a, ir.FuncGraph):
            stack += zip((*a.parameters, a.output), (*b.parameters, b.output), strict=True)
        elif isinstance(a, ir.ValueNode) and isinstance(a.value, ir.FuncGraph):
            stack.append((a.value, b.value))
            continue
        yield pair
