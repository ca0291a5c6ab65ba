"""A value's parts, with the steps that lead to them."""

from typing import Any

from isomorph.structure import AccessPath
from isomorph.structure._engine import Layout, take_apart

KEYED = ("mapping", "ordered", "set")
_ATOMS = ("constant", "int", "float", "str", "bytes", "identity", "key")


def is_leaf(layout: Layout) -> bool:
    """Whether a person sees it as one value, which changes as a whole."""
    return layout.opaque or layout.shape in _ATOMS


def entries(layout: Layout, items: tuple[Any, ...]) -> list[tuple[Any, Any]]:
    """The (key, value) pairs of a mapping, or (member, None) for a set."""
    if layout.shape == "set":
        return [(member, None) for member in items]
    return list(zip(items[::2], items[1::2], strict=True))


def children(value: object, path: AccessPath) -> list[tuple[Any, AccessPath]]:
    layout, fields, items = take_apart(value)
    if is_leaf(layout):
        return []
    found = [(fields[i], path.attr(layout.names[i])) for i in layout.compared]
    if layout.shape not in KEYED:
        return found + [(item, path.array_item(i)) for i, item in enumerate(items)]
    is_set = layout.shape == "set"
    return found + [(key if is_set else item, path.map_item(key)) for key, item in entries(layout, items)]
