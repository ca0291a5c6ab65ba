"""Paths from the root of a value to a place in it."""

from __future__ import annotations

import enum
import operator
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from isomorph.structure.errors import StructureError, UnsupportedTypeError


class AccessKind(enum.IntEnum):
    """What a step reads. A missing kind names a part that only the other side of a comparison has."""

    ATTR = 0
    ARRAY_ITEM = 1
    MAP_ITEM = 2
    ATTR_MISSING = 3
    ARRAY_ITEM_MISSING = 4
    MAP_ITEM_MISSING = 5


# Reading a member from its enum is slow, and a path may have a million steps.
_ATTR, _ARRAY_ITEM, _MAP_ITEM = AccessKind.ATTR, AccessKind.ARRAY_ITEM, AccessKind.MAP_ITEM
_ATTRS = (AccessKind.ATTR, AccessKind.ATTR_MISSING)
_KEYS = (AccessKind.MAP_ITEM, AccessKind.MAP_ITEM_MISSING)
_SHOWN_AT_EACH_END = 12


class AccessStep:
    """One step of a path. Keys of mappings are compared by structure, like everything else."""

    __slots__ = ("_key", "_kind")
    __match_args__ = ("kind", "key")

    def __init__(self, kind: AccessKind, key: Any) -> None:
        self._kind = kind
        self._key = key

    @property
    def kind(self) -> AccessKind:
        return self._kind

    @property
    def key(self) -> Any:
        return self._key

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, AccessStep):
            return NotImplemented
        if self._kind != other._kind:
            return False
        if self._kind not in _KEYS:
            return bool(self._key == other._key)
        return _same_key(self._key, other._key)

    def __hash__(self) -> int:
        if self._kind not in _KEYS:
            return hash((self._kind, self._key))
        from isomorph.structure._engine import structural_hash

        try:
            return hash((self._kind, structural_hash(self._key)))
        except StructureError:
            return hash(self._kind)

    def __repr__(self) -> str:
        from isomorph.structure.printing import brief

        missing = self._kind >= AccessKind.ATTR_MISSING
        if self._kind in _ATTRS:
            name = "<unknown>" if self._key is None else self._key
            name = name if name.isprintable() else repr(name)
            return f".<missing:{name}>" if missing else f".{name}"
        key = brief(self._key, limit=200)
        return f"[<missing:{key}>]" if missing else f"[{key}]"

    def _follow(self, value: Any) -> Any:
        from isomorph.structure._engine import take_apart

        if self._kind >= AccessKind.ATTR_MISSING or (self._kind == AccessKind.ATTR and self._key is None):
            raise LookupError("the step leads to nothing")
        if self._kind == AccessKind.ARRAY_ITEM:
            return value[self._key]
        if self._kind == AccessKind.ATTR:
            # The names that `__structure__` yields need not be attributes.
            try:
                layout, fields, _ = take_apart(value)
            except UnsupportedTypeError:
                return getattr(value, self._key)
            if layout.shape == "record" and self._key in layout.names:
                return fields[layout.names.index(self._key)]
            return getattr(value, self._key)
        is_set = isinstance(value, set | frozenset)
        if not is_set and self._key in value:
            return value[self._key]
        for key in value:
            if _same_key(key, self._key):
                return key if is_set else value[key]
        raise KeyError(self._key)


def _same_key(a: object, b: object) -> bool:
    from isomorph.structure._engine import structural_equal

    try:
        return a is b or structural_equal(a, b)
    except StructureError:
        return False


class AccessPath:
    """An immutable path that shares its prefix with the path that it grew from.

    >>> import isomorph as iso
    >>> path = iso.AccessPath.root().map_item("shape").array_item(1)
    >>> path, path.resolve({"shape": [2, 3]})
    (<root>['shape'][1], 3)
    """

    __slots__ = ("_depth", "_parent", "_step")
    _depth: int
    _parent: AccessPath | None
    _step: AccessStep | None

    def __init__(self) -> None:
        raise TypeError("a path starts from AccessPath.root()")

    @staticmethod
    def root() -> AccessPath:
        return _ROOT

    @property
    def parent(self) -> AccessPath | None:
        return self._parent

    @property
    def step(self) -> AccessStep | None:
        return self._step

    @property
    def depth(self) -> int:
        return self._depth

    @property
    def length(self) -> int:
        return self._depth + 1

    def attr(self, name: str | None) -> AccessPath:
        return self._then(_attribute_step(name))

    def attr_missing(self, name: str | None) -> AccessPath:
        return self._then(AccessStep(AccessKind.ATTR_MISSING, _attribute_name(name)))

    def array_item(self, index: int) -> AccessPath:
        return self._then(AccessStep(_ARRAY_ITEM, operator.index(index)))

    def array_item_missing(self, index: int) -> AccessPath:
        return self._then(AccessStep(AccessKind.ARRAY_ITEM_MISSING, operator.index(index)))

    def map_item(self, key: object) -> AccessPath:
        return self._then(AccessStep(_MAP_ITEM, key))

    def map_item_missing(self, key: object) -> AccessPath:
        return self._then(AccessStep(AccessKind.MAP_ITEM_MISSING, key))

    def prefix(self, length: int) -> AccessPath:
        """The path made of the root and the first `length - 1` steps."""
        if not 1 <= operator.index(length) <= self.length:
            raise IndexError(f"a path of length {self.length} has no prefix of length {length}")
        path = self
        while path._parent is not None and path.length > length:
            path = path._parent
        return path

    def is_prefix_of(self, other: AccessPath) -> bool:
        return self._depth <= other._depth and self == other.prefix(self.length)

    def to_steps(self) -> list[AccessStep]:
        steps = []
        path = self
        while path._parent is not None and path._step is not None:
            steps.append(path._step)
            path = path._parent
        steps.reverse()
        return steps

    def resolve(self, value: object) -> Any:
        """What stands at this path in `value`. The error of a step that fails notes the place."""
        for depth, step in enumerate(self.to_steps(), 1):
            try:
                value = step._follow(value)
            except (LookupError, AttributeError, TypeError) as error:
                error.add_note(f"at {self.prefix(depth + 1)._abridged()}")
                raise
        return value

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, AccessPath):
            return NotImplemented
        return self is other or (self._depth == other._depth and self.to_steps() == other.to_steps())

    def __hash__(self) -> int:
        return hash(tuple(self.to_steps()))

    def __repr__(self) -> str:
        return "<root>" + "".join(map(repr, self.to_steps()))

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_steps, (self.to_steps(),)

    def _then(self, step: AccessStep) -> AccessPath:
        path = object.__new__(AccessPath)
        path._parent, path._step, path._depth = self, step, self._depth + 1
        return path

    def _extended(self, other: AccessPath) -> AccessPath:
        return other if self._depth == 0 else _from_steps(other.to_steps(), self)

    def _abridged(self) -> str:
        """For messages: the middle of a long path is left out."""
        hidden = self._depth - 2 * _SHOWN_AT_EACH_END
        if hidden <= _SHOWN_AT_EACH_END:
            return repr(self)
        steps = self.to_steps()
        head, tail = steps[:_SHOWN_AT_EACH_END], steps[-_SHOWN_AT_EACH_END:]
        return f"<root>{''.join(map(repr, head))} ...{hidden:,} steps... {''.join(map(repr, tail))}"


_ROOT = object.__new__(AccessPath)
_ROOT._parent, _ROOT._step, _ROOT._depth = None, None, 0


def _from_steps(steps: Iterable[AccessStep], path: AccessPath = _ROOT) -> AccessPath:
    for step in steps:
        path = path._then(step)
    return path


@lru_cache(maxsize=1024)
def _attribute_step(name: str | None) -> AccessStep:
    return AccessStep(_ATTR, _attribute_name(name))


def _attribute_name(name: str | None) -> str | None:
    if name is not None and not isinstance(name, str):
        raise TypeError(f"an attribute's name is a str or None, not {name!r}")
    return name
