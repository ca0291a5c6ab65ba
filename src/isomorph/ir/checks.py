"""Argument checks shared by the constructors.

Each ``as_x(value, what)`` returns the value in its normal form, or raises an error that names it and its role
`what`.
"""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from isomorph.structure import Map
from isomorph.structure.printing import brief

T = TypeVar("T")

# Nodes are frozen; `__post_init__` stores a normalised field through this.
put = object.__setattr__

# These iterate too, but by character, by key or in no fixed order.
_NOT_SEQUENCES = (str, bytes, bytearray, Mapping, set, frozenset)


def wrong(what: str, expected: str, value: object) -> TypeError:
    return TypeError(f"{what} must be {expected}, not {brief(value)} ({type(value).__name__})")


def as_str(value: object, what: str) -> str:
    # A subclass would compare unequal to the same text, since the engine's types are exact.
    if type(value) is not str:
        raise wrong(what, "a str", value)
    return value


def as_int(value: Any, what: str) -> int:
    """Accept NumPy's integers too, but not a bool."""
    if type(value) is int:
        return value
    if not isinstance(value, bool):
        try:
            return int(operator.index(value))
        except TypeError:
            pass
    raise wrong(what, "an int", value)


def as_width(bits: object, widths: tuple[int, ...], owner: str) -> int:
    width = as_int(bits, f"the width of {owner}")
    if width not in widths:
        raise ValueError(f"{owner} has no width {brief(width)}: use one of {', '.join(map(str, widths))}")
    return width


def as_tuple(items: object, what: str) -> tuple[Any, ...]:
    if type(items) is tuple:
        return items
    if type(items) is list:
        return tuple(items)
    if isinstance(items, _NOT_SEQUENCES) or not isinstance(items, Iterable):
        raise wrong(what, "a sequence", items)
    return tuple(items)


def as_entries(entries: object, convert: Callable[[Any], T], what: str) -> tuple[tuple[str, T], ...]:
    """Ordered pairs with distinct string keys, from pairs or a dict."""
    if isinstance(entries, Map):
        raise wrong(what, "ordered", entries)
    return tuple(_by_name(entries, convert, what).items())


def as_map(entries: object, convert: Callable[[Any], T], what: str) -> "Map[str, T]":
    """An order-free map with string keys, from pairs or any mapping."""
    return Map(_by_name(entries, convert, what))


def _by_name(entries: object, convert: Callable[[Any], T], what: str) -> dict[str, T]:
    result: dict[str, T] = {}
    for entry in entries.items() if isinstance(entries, Mapping) else as_tuple(entries, what):
        if not isinstance(entry, tuple | list) or len(entry) != 2:
            raise wrong(f"each of {what}", "a (name, value) pair", entry)
        name = as_str(entry[0], f"each name in {what}")
        if name in result:
            raise ValueError(f"{brief(name)} stands twice in {what}")
        result[name] = convert(entry[1])
    return result


def position(index: object, items: Sequence[object]) -> int:
    """Where `index` points in `items`; a negative one counts from the end."""
    i = as_int(index, "an index")
    if not -len(items) <= i < len(items):
        raise IndexError(f"index {brief(i)} is out of range for length {len(items)}")
    return i % len(items)


def look_up(entries: Iterable[tuple[str, T]], key: str) -> T:
    for name, item in entries:
        if name == key:
            return item
    raise KeyError(key)
