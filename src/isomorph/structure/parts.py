"""The parts of a value: the fields that count, and then its items."""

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


def parts_of(value: object) -> list[Any]:
    """The parts that the engine compares. A leaf has none."""
    layout, fields, items = take_apart(value)
    return [] if is_leaf(layout) else [*[fields[i] for i in layout.compared], *items]


def located_parts(value: object, path: AccessPath) -> list[tuple[Any, AccessPath]]:
    """The parts of the value at `path`, each with its own path. Of a mapping, only the values."""
    layout, fields, items = take_apart(value)
    if is_leaf(layout):
        return []
    found = [(fields[i], path.attr(layout.names[i])) for i in layout.compared]
    if layout.shape not in KEYED:
        return found + [(item, path.array_item(i)) for i, item in enumerate(items)]
    is_set = layout.shape == "set"
    return found + [(key if is_set else item, path.map_item(key)) for key, item in entries(layout, items)]
