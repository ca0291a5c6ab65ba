"""The arguments of a node as `ir` values, in which `OPERAND` stands for each computed value."""

from collections.abc import Iterable
from typing import Any, TypeAlias

from isomorph import ir
from isomorph.formats.pt2.read import schema
from isomorph.formats.traced.model import OPERAND
from isomorph.programs.errors import cannot_decide
from isomorph.structure.traversal import fold, reachable

# One item of an argument, of which lists and dicts hold several: a name, a graph or a literal.
Leaf: TypeAlias = schema.Named | schema.Subgraph | ir.Value

_ENUMS = {
    "as_scalar_type": (schema.DTYPES, "dtype"),
    "as_layout": (schema.LAYOUTS, "layout"),
    "as_memory_format": (schema.MEMORY_FORMATS, "memory format"),
}


class Number(schema.Named):
    """The name of a symbolic number. A plain `Named` is as a rule a tensor's."""


def template(argument: schema.Argument) -> tuple[ir.Value, list[Leaf]]:
    """The argument as one value, and its leaves in order. A list is a tuple, whatever it was in Python."""
    tree = _unwrapped(argument)
    leaves = reachable([tree], lambda item: reversed(list(_parts(item))), id)
    return fold(tree, _parts, _joined), [each for each in leaves if type(each) not in (list, dict)]


def _parts(item: Any) -> Iterable[Any]:
    return item if type(item) is list else item.values() if type(item) is dict else ()


def _joined(item: Any, parts: list[ir.Value]) -> ir.Value:
    if type(item) is list:
        return ir.ValueTuple(parts)
    if type(item) is dict:
        return ir.ValueDictionary(zip(item, parts, strict=True))
    return item if isinstance(item, ir.Value) else OPERAND


def _unwrapped(argument: schema.Argument) -> Any:
    """Lists and dicts of leaves, each a new object."""

    def parts(item: Any) -> Iterable[Any]:
        held = item.chosen()[1] if isinstance(item, schema.Argument) else item
        inner = [held] if isinstance(held, schema.Argument) else _parts(held)
        return [each for each in inner if isinstance(each, schema.Argument)]

    return fold(argument, parts, _plain)


def _plain(argument: schema.Argument, parts: list[Any]) -> Any:
    kind, held = argument.chosen()
    if parts:
        return parts[0] if isinstance(held, schema.Argument) else _like(held, parts)
    if kind in _ENUMS:
        table, what = _ENUMS[kind]
        return ir.Primitive(f"torch.{schema.look_up(table, held, what)}")
    match kind:
        case "as_custom_obj":
            raise cannot_decide("it takes a custom object, which is pickled")
        case "as_none":
            return ir.NoneValue()
        case "as_name":
            return Number(held)
        case "as_device":
            return ir.Primitive("device", {"type": held.type, "index": held.index})
        case "as_operator":
            return ir.Primitive("operator", {"name": held})
        case "as_complex":
            return ir.Primitive("complex", {"real": float(held.real), "imag": float(held.imag)})
    return _literals(held, "float" in kind)


def _like(container: Any, items: list[Any]) -> Any:
    return dict(zip(container, items, strict=True)) if type(container) is dict else items


def _literals(held: Any, are_floats: bool) -> Any:
    """The schema nests these lists at most two deep."""
    if type(held) is list:
        return [_literals(each, are_floats) for each in held]
    if type(held) is int and held >= 1 << 63:
        return ir.UIntImm(held)
    if isinstance(held, int | float | str):
        return ir.make_value(float(held) if are_floats else held)
    return held
