"""Puts the engine's first mismatch between two models into words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import isomorph.ir as ir
from isomorph.onnx import Model
from isomorph.structure import AccessPath, Node, structural_equal

_WIDTH = 200
_CHUNK = 1 << 20


@dataclass
class _Place:
    """One side of the mismatch."""

    model: Model
    # The local function that holds it, or "".
    function: str
    # From the innermost call that holds it (or from the model) down to it: each step's key and value.
    holder: ir.CNode | Model
    trail: list[tuple[Any, Any]]


def describe(models: Sequence[Model], paths: Sequence[AccessPath], files: Sequence[str]) -> list[str]:
    left, right = places = [_locate(model, path) for model, path in zip(models, paths, strict=True)]
    lines = [f"different: {_what(left, right)}"]
    for file, place in zip(files, places, strict=True):
        if isinstance(place.holder, ir.CNode):
            scope = f"in {place.function}: " if place.function else ""
            lines.append(f"  {file}: {scope}{_cut(_call(place.holder))}")
    return lines


def _locate(model: Model, path: AccessPath) -> _Place:
    keys: list[Any] = [step.key for step in path.to_steps()]
    place = _Place(model, keys[1] if keys[0] == "functions" and len(keys) > 1 else "", model, [])
    value: Any = model
    for key in keys:
        if isinstance(value, ir.CNode):
            place.holder, place.trail = value, []
        try:
            value = getattr(value, key) if isinstance(value, Node) else value[key]
        except (LookupError, TypeError):  # This side lacks the item, or the path leads into a tensor.
            value = None
        place.trail.append((key, value))
    # Where only one side has several outputs, the difference is in the node that makes them.
    match place.holder, place.trail:
        case ir.CNode(inputs=(_, ir.CNode() as producer, _)), [_, (0, callee), *_] if (
            callee.value.name == "tuple_getitem"
        ):
            place.holder, place.trail[1] = producer, (0, producer.inputs[0])
    return place


def _what(left: _Place, right: _Place) -> str:
    if isinstance(left.holder, ir.CNode) and isinstance(right.holder, ir.CNode) and len(left.trail) > 1:
        position = left.trail[1][0]
        if position == 0:
            return _callee(left, right)
        subject, start = f"operand {position}", 1
    else:
        keys = [key for key, _ in left.trail]
        start = max((i for i, key in enumerate(keys) if key in _SUBJECTS), default=0)
        subject = _SUBJECTS.get(keys[start], str(keys[start]))
        if left.function and keys[start] != "functions":
            subject = f"{left.function}: {subject}"
        if start + 1 < len(keys):
            start += 1
            subject += f" {keys[start]!r}"
    pairs = [(a, b) for (_, a), (_, b) in zip(left.trail[start:], right.trail[start:], strict=False)]
    # Inside a subgraph, an input says more than the graph does.
    a, b = next((pair for pair in pairs if any(isinstance(x, ir.Parameter) for x in pair)), pairs[0])
    if isinstance(a, ir.ValueNode) and isinstance(b, ir.ValueNode):
        subject += f", {_operand(a)} and {_operand(b)}" if a.name != b.name else f", {_operand(a)}"
        return f"{subject}: {_values(a.value, b.value)}"
    return f"{subject}: {_values(a, b)}"


_SUBJECTS = {
    "parameters": "input",
    "input_names": "name of input",
    "output_names": "name of output",
    "input_defaults": "default of input",
    "output_types": "type of output",
    "opsets": "opset of domain",
    "functions": "function",
    "attributes": "attribute",
}


def _callee(left: _Place, right: _Place) -> str:
    a, b = (place.trail[1][1].value for place in (left, right))
    if a.name != b.name:
        return f"operator {a.name} -> {b.name}"
    names = sorted({*a.attributes, *b.attributes})
    # Types that differ only in how they share a dimension are told apart by nothing nearer than the model.
    name = next(
        (
            n
            for n in names
            if not structural_equal(a.attributes.get(n), b.attributes.get(n), map_free_vars=True)
        ),
        names[-1],
    )
    values = [
        primitive.attributes.get(name, place.model.source.defaults[place.function].get(a.name, {}).get(name))
        for primitive, place in ((a, left), (b, right))
    ]
    return f"{a.name}: {name.removeprefix('$')} {_values(*values)}"


def _values(a: Any, b: Any) -> str:
    if isinstance(a, ir.TensorValue) and isinstance(b, ir.TensorValue):
        x, y = a.value, b.value
        if (x.dtype, x.shape) == (y.dtype, y.shape) and (index := _first_unequal(x, y)) is not None:
            where = f" first at {list(index)}" if index else ""
            return f"{_show(a)}{where}: {_cut(str(x[index]))} -> {_cut(str(y[index]))}"
    return f"{_cut(_show(a))} -> {_cut(_show(b))}"


def _first_unequal(x: Any, y: Any) -> tuple[int, ...] | None:
    bits = object if x.dtype == object else f"V{x.itemsize}"
    flat_x, flat_y = x.reshape(-1).view(bits), y.reshape(-1).view(bits)
    for start in range(0, x.size, _CHUNK):
        unequal = flat_x[start : start + _CHUNK] != flat_y[start : start + _CHUNK]
        if unequal.any():
            return tuple(map(int, np.unravel_index(start + unequal.argmax(), x.shape)))
    return None


def _call(node: ir.CNode) -> str:
    callee: Any = node.inputs[0]
    operands = ", ".join(map(_operand, node.inputs[1:]))
    if callee.value.name == "make_tuple":
        return f"return {operands}"
    attributes = sorted(item for item in callee.value.attributes.items() if not item[0].startswith("$"))
    shown = ", ".join(f"{name}={_show(value)}" for name, value in attributes)
    return f"{node.name} = {callee.value.name}{f'<{shown}>' if shown else ''}({operands})"


def _operand(node: Any) -> str:
    return str(node.name or _show(node))


def _show(value: Any) -> str:
    match value:
        case None:
            return "(none)"
        case ir.CNode():
            return _call(value)
        case ir.Parameter():
            return f"{value.name}: {value.abstract}" if value.abstract is not None else value.name
        case ir.ValueNode():
            return _show(value.value)
        case ir.TensorValue():
            return f"{value.value.dtype}{list(value.shape)}"
        case ir.FuncGraph():
            return f"graph({', '.join(map(_show, value.parameters))})"
    return str(value)


def _cut(text: str) -> str:
    return text if len(text) <= _WIDTH else text[: _WIDTH - 3] + "..."
