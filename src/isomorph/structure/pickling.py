"""Pickles nodes at any depth, with any pickler.

A shallow node reduces to its fields. Any other reduces to an empty instance and a series of steps, each of
which writes one part. The pickler reduces each step in its turn, and only then does the step take the next
action of `copying.Scheduler`. So the pickler's memo stays the one record of what has been written, and nodes
pickled together keep their sharing.

Pickles name `empty_node`, `_node`, `_fill`, `_intern`, `_call` and `_skip`: keep them where they are.

Only fields are carried, ignored ones included, and an unassigned late field stays unassigned. `__post_init__`
does not run again, except for a singleton, which comes back as the one instance. A StructuralKey is hashed
anew, so it is right in another process.

Python's recursion limit still holds for the containers and foreign objects above the first node, for
unsupported classes and those with pickling hooks, and along a cycle that holds no node. Loading fails if a
key that is hashed by content lies on a cycle with its own dict or set, and the pickle starts at that key.
"""

from __future__ import annotations

import pickle
import threading
import weakref
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from isomorph.structure._engine import ABSENT, is_shallow
from isomorph.structure.copying import FILL, OPEN, Scheduler, empty_node, field_values

Reduction: TypeAlias = tuple[Any, ...]

_NOTHING: Reduction = (tuple, ())


def _skip(*_: object) -> None:
    """Does nothing. Passing objects here makes pickle memoise them first."""


def _node(cls: Any, names: tuple[str, ...], *values: object) -> Any:
    return _assigned(empty_node(cls), names, values)


def _fill(node: Any, state: tuple[Any, ...]) -> None:
    """`state` is whatever had to be loaded first, and then the fields' names and values by turns."""
    _assigned(node, state[1::2], state[2::2])


def _assigned(node: Any, names: tuple[str, ...], values: tuple[object, ...]) -> Any:
    layout = type(node).__layout__
    if names == layout.field_names:
        return layout.fill(node, values)
    # A late field is unassigned, or the class has changed.
    for name, value in zip(names, values, strict=True):
        object.__setattr__(node, name, value)
    for field in layout.fields:
        if field.name not in names and not field.late:
            if (maker := field.maker()) is None:
                raise pickle.UnpicklingError(f"no value for {type(node).__name__}.{field.name} was pickled")
            object.__setattr__(node, field.name, maker())
    return node


def _intern(cls: Any, _: object, *fields: Any) -> Any:
    return cls.__layout__.construct((), dict(zip(fields[::2], fields[1::2], strict=True)))


def _call(cls: Any, _: object, *arguments: object) -> Any:
    return cls(*arguments)


def _fields(node: Any) -> list[object]:
    parts: list[object] = []
    for field, value in zip(type(node).__layout__.fields, field_values(node), strict=True):
        if value is not ABSENT:
            parts += (field.name, value)
    return parts


class _Thread(threading.local):
    """The pickling in progress on this thread. The references are weak: a pickler's memo owns both."""

    scheduler: weakref.ref[_PickleScheduler] | None = None
    walk: weakref.ref[_Walk] | None = None


_thread = _Thread()


class _PickleScheduler(Scheduler):
    """The scheduler of one pickler. With one for each root, shared containers would be walked many times.

    A pickler reduces an object once, so a second reduction shows that another pickler has come.
    """

    picklers = 0

    def __reduce__(self) -> Reduction:
        self.picklers += 1
        return _NOTHING


def _new_scheduler() -> _PickleScheduler:
    scheduler = _PickleScheduler()
    _thread.scheduler = weakref.ref(scheduler)
    return scheduler


class _Walk:
    """The steps that write all that is below one root. Each is a reduction, made when the pickler asks."""

    def __init__(self) -> None:
        self.steps: Iterator[Reduction] | None = None
        self.expected: object = None  # The node that is to be written empty, if the pickler lacks it.
        self.opened: object = None  # That node, once the pickler has asked for it.
        self._written = False

    def run(self, scheduler: _PickleScheduler, root: object, parts: Iterable[object]) -> Iterator[Reduction]:
        if scheduler.picklers > 1:
            scheduler = _new_scheduler()
            yield _skip, (scheduler,)
        reference = weakref.ref(self)
        for action, value in scheduler.schedule(root, parts, lambda node: self.opened is node):
            if action is FILL:
                yield _fill, (value, (None, *_fields(value)))
                continue
            if action is OPEN:
                self.expected, _thread.walk = value, reference
            yield _skip, (value,)
            self.expected = None

    def __reduce__(self) -> Reduction:
        if not self._written:
            self._written = True
            return _NOTHING
        # Another pickler has taken the empty node, perhaps after ours failed. No step will fill it there.
        node, self.opened = self.opened, None
        return _fill, (node, _state(node))


class _Steps:
    """A subtree of placeholders whose leaves each reduce to the next step of a walk.

    The number of steps is not known ahead, so the tree grows as it is pickled: the `last` subtree adds a full
    one of its `level`, and a new last one of the next. That keeps the depth logarithmic.
    """

    __slots__ = ("last", "level", "walk")

    def __init__(self, walk: _Walk, level: int, last: bool) -> None:
        self.walk, self.level, self.last = walk, level, last

    def __reduce__(self) -> Reduction:
        walk, level = self.walk, self.level
        if walk.steps is None:
            return _NOTHING
        if self.last:
            return _skip, (_Steps(walk, level, False), _Steps(walk, level + 1, True))
        if level:
            return _skip, tuple([_Steps(walk, level - 1, False) for _ in range(min(2**level, 32))])
        step = next(walk.steps, _NOTHING)
        if step is _NOTHING:
            walk.steps = None
        return step


def _prelude(root: object, parts: tuple[object, ...]) -> object:
    """Something to pickle ahead of `parts`, after which they take no recursion."""
    if is_shallow(parts):
        return None
    scheduler = (_thread.scheduler and _thread.scheduler()) or _new_scheduler()
    walk = _Walk()
    walk.steps = walk.run(scheduler, root, parts)
    return scheduler, walk, _Steps(walk, 1, True)


def _state(node: Any) -> tuple[object, ...]:
    return _prelude(node, field_values(node)), *_fields(node)


def reduce_node(node: Any) -> Reduction:
    layout = type(node).__layout__
    if layout.kind == "singleton":
        return _intern, (type(node), *_state(node))
    if is_shallow(node):
        return _node, (type(node), layout.field_names, *layout.field_values(node))
    walk = None if _thread.walk is None else _thread.walk()
    if walk is not None and walk.expected is node:
        walk.expected, walk.opened = None, node
        return empty_node, (type(node),), walk, None, None, _skip
    return empty_node, (type(node),), _state(node), None, None, _fill


def reduce_call(root: object, parts: Iterable[object], *arguments: object) -> Reduction:
    """For a value that its class makes from `arguments`, which hold `parts`."""
    return _call, (type(root), _prelude(root, tuple(parts)), *arguments)
