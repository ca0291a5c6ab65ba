"""An immutable mapping, for the fields of nodes."""

from __future__ import annotations

from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, TypeVar

K = TypeVar("K")
V = TypeVar("V")

_CONTAINERS = (tuple, list, set, frozenset, Mapping, bytes, bytearray)


class Map(Mapping[K, V]):
    """An immutable, hashable mapping. It finds keys and compares as a `dict` does.

    >>> import isomorph as iso
    >>> attributes = iso.Map({"axis": 0})
    >>> attributes.set("axis", 1)["axis"], attributes["axis"]
    (1, 0)
    """

    __slots__ = ("_entries", "_hash")

    def __init__(self, mapping_or_pairs: Mapping[K, V] | Iterable[tuple[K, V]] = ()) -> None:
        if hasattr(self, "_entries"):
            raise TypeError("a Map is immutable")
        self._entries: dict[K, V] = dict(mapping_or_pairs)
        self._hash: int | None = None

    def set(self, key: K, value: V) -> Map[K, V]:
        """A copy in which `key` has this value."""
        copy: Map[K, V] = Map(self._entries)
        copy._entries[key] = value
        return copy

    def delete(self, key: K) -> Map[K, V]:
        """A copy without `key`, or KeyError."""
        copy: Map[K, V] = Map(self._entries)
        del copy._entries[key]
        return copy

    def __getitem__(self, key: K) -> V:
        return self._entries[key]

    def __contains__(self, key: object) -> bool:
        return key in self._entries

    def __iter__(self) -> Iterator[K]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def keys(self) -> KeysView[K]:
        return self._entries.keys()

    def values(self) -> ValuesView[V]:
        return self._entries.values()

    def items(self) -> ItemsView[K, V]:
        return self._entries.items()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Mapping):
            return NotImplemented
        # Nested maps are compared from a list of pairs, so that their depth takes no stack.
        pending: list[tuple[Mapping[Any, Any], Mapping[Any, Any]]] = [(self, other)]
        seen: set[tuple[int, int]] = set()
        while pending:
            ours, theirs = pending.pop()
            if len(ours) != len(theirs):
                return False
            for key, a in ours.items():
                if key not in theirs:
                    return False
                b = theirs[key]
                if a is b:
                    continue
                if isinstance(a, Map) and isinstance(b, Map):
                    if (id(a), id(b)) not in seen:
                        seen.add((id(a), id(b)))
                        pending.append((a, b))
                elif not a == b:  # A DSL's `!=` may build a node.
                    return False
        return True

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(frozenset((key, _shallow_hash(value)) for key, value in self.items()))
        return self._hash

    def __repr__(self) -> str:
        from isomorph.structure.printing import brief

        return brief(self)

    def __reduce__(self) -> tuple[Any, ...]:
        from isomorph.structure.pickling import reduce_call

        # A new dict each time: in a cycle, the one that is being written would be found half filled.
        return reduce_call(self, (*self.keys(), *self.values()), dict(self._entries))

    def __copy__(self) -> Map[K, V]:
        return type(self)(self._entries)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        from isomorph.structure.copying import deepcopy_call

        return deepcopy_call(self, memo, (*self.keys(), *self.values()), dict(self._entries))


def _shallow_hash(value: object) -> int:
    """A hash that looks only one level into a tuple: values may be unhashable, or too deep for `hash`."""
    items = value if isinstance(value, tuple) else (value,)
    try:
        return hash(tuple(item for item in items if not isinstance(item, _CONTAINERS)))
    except TypeError:
        return 0
