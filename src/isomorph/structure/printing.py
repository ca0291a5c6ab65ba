"""A `repr` of bounded length, whatever the size, depth or cycles of the value."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from ._engine import layout_of, take_apart
from .errors import UnsupportedTypeError
from .key import StructuralKey
from .node import Node

_LIMIT = 600
_MAX_DEPTH = 8
_LONGEST_INT = 600  # In bits: `repr` of a huge int is slow, and then refused.
_BRACKETS: dict[type, tuple[str, str]] = {
    tuple: ("(", ")"),
    list: ("[", "]"),
    dict: ("{", "}"),
    set: ("{", "}"),
}


def brief(value: object, limit: int = _LIMIT) -> str:
    return _cut(_pieces(value, 0, limit), limit)


def brief_node(node: Node) -> str:
    """As `brief`, but for this one node a `__repr__` of its own is passed over."""
    return _cut(_node_pieces(node, 0, _LIMIT), _LIMIT)


def _cut(pieces: Iterable[str], limit: int) -> str:
    text = ""
    for piece in pieces:
        text += piece
        if len(text) > limit:
            return text[: max(limit - 3, 0)] + "..."
    return text


def _pieces(value: Any, depth: int, limit: int) -> Iterator[str]:
    """Recurs at most _MAX_DEPTH deep, and is lazy, so that only what is shown is read."""
    cls = type(value)
    if cls is str or cls is bytes:
        yield repr(value[: limit + 1])
    elif cls is int and value.bit_length() > _LONGEST_INT:
        yield f"<an int of {value.bit_length():,} bits>"
    elif cls is StructuralKey:
        options = [(name, True) for name in ("map_free_vars", "skip_tensor_content") if getattr(value, name)]
        yield from _call("StructuralKey(", [(None, value.key), *options], ")", depth, limit)
    elif isinstance(value, Node):
        if cls.__repr__ is Node.__repr__:  # type: ignore[comparison-overlap]
            yield from _node_pieces(value, depth, limit)
        else:
            yield _own_repr(value)
    else:
        yield from _foreign_pieces(value, depth, limit)


def _node_pieces(node: Node, depth: int, limit: int) -> Iterator[str]:
    layout = type(node).__layout__
    fields = zip((f.name for f in layout.fields), layout.field_values(node), strict=True)
    return _call(f"{type(node).__name__}(", fields, ")", depth, limit)


def _foreign_pieces(value: Any, depth: int, limit: int) -> Iterator[str]:
    cls = type(value)
    try:
        layout = layout_of(cls)
    except UnsupportedTypeError:
        layout = None
    if layout is None or layout.opaque or layout.shape in ("constant", "int", "float", "identity"):
        yield _own_repr(value)
    elif layout.shape == "record":
        try:
            layout, values, _ = take_apart(value)
        except Exception:  # A repr is what reports such a fault, so it must not fail itself.
            yield object.__repr__(value)
        else:
            yield from _call(f"{cls.__name__}(", zip(layout.names, values, strict=True), ")", depth, limit)
    else:
        keyed = layout.shape in ("mapping", "ordered")
        inner = "{}" if keyed or layout.shape == "set" else "[]"
        start, end = _BRACKETS.get(cls) or (f"{cls.__name__}({inner[0]}", f"{inner[1]})")
        if cls is set and not value:
            yield "set()"
        elif keyed:
            yield from _entries(start, list(islice(value.items(), limit)), end, depth, limit)
        else:
            end = ",)" if cls is tuple and len(value) == 1 else end
            yield from _call(start, [(None, item) for item in islice(value, limit)], end, depth, limit)


def _own_repr(value: object) -> str:
    try:
        return repr(value)
    except Exception:  # Too deep, too long for `int`, or broken: the rest is still worth showing.
        return f"{type(value).__name__}(...)"


def _call(
    start: str, parts: Iterable[tuple[str | None, object]], end: str, depth: int, limit: int
) -> Iterator[str]:
    yield start
    for position, (name, value) in enumerate(parts):
        if depth >= _MAX_DEPTH:
            yield "..."
            break
        yield (", " if position else "") + (f"{name}=" if name else "")
        yield from _pieces(value, depth + 1, limit)
    yield end


def _entries(
    start: str, pairs: list[tuple[object, object]], end: str, depth: int, limit: int
) -> Iterator[str]:
    yield start
    for position, (key, value) in enumerate(pairs):
        if depth >= _MAX_DEPTH:
            yield "..."
            break
        yield ", " if position else ""
        yield from _pieces(key, depth + 1, limit)
        yield ": "
        yield from _pieces(value, depth + 1, limit)
    yield end
