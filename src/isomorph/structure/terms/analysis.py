"""`analysis`: a function of a node that is computed bottom-up, and remembered with each node."""

import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from isomorph.structure._engine import ABSENT, NodeBase, counts_as_node, results_of, take_apart, track_tuple
from isomorph.structure.errors import CycleError
from isomorph.structure.parts import is_leaf
from isomorph.structure.printing import brief

R = TypeVar("R")
_OPEN: Any = object()  # Stands for a result that is being computed.
_END = object()  # On the stack, below the parts of a value.
_ATOMS = frozenset((int, float, str, bytes, bool, type(None)))


def analysis(fn: Callable[[Any, Callable[[Any], R]], R]) -> Callable[[object], R]:
    """A function of a node. In `fn(node, results)`, `results(child)` is the result for a node directly below.

    A result is remembered for as long as its node lives, if nothing below that node can change.

    >>> import isomorph as iso
    >>> class Add(iso.Node):
    ...     a: object
    ...     b: object
    >>> depth = iso.analysis(lambda node, results: 1 + max(map(results, iso.children(node)), default=0))
    >>> depth(Add(Add(1, 2), 3))
    2
    """
    if not callable(fn):
        raise TypeError(f"analysis takes a function, not {brief(fn, 60)}")
    return _Analysis(fn)


class _Analysis(Generic[R]):
    """Nodes keep its results under a weak reference to it, so that they do not keep it alive."""

    def __init__(self, fn: Callable[[Any, Callable[[Any], R]], R]) -> None:
        self._fn, self._key = fn, weakref.ref(self)

    def __call__(self, root: object) -> R:
        if isinstance(root, NodeBase) and self._key in (remembered := results_of(root)):
            return remembered[self._key]  # type: ignore[no-any-return]
        run = _Run(self._fn, self._key)
        if not counts_as_node(root):
            run.fill(root)
        return run.result(root)


class _Run(Generic[R]):
    """One call of an analysis. It also knows the results of the nodes that cannot remember theirs."""

    def __init__(self, fn: Callable[[Any, Callable[[Any], R]], R], key: weakref.ref[Any]) -> None:
        self._fn, self._key = fn, key
        self._found: dict[int, Any] = {}  # By address.
        self._mutable: set[int] = set()  # The addresses of the values in which something can change.
        self._held: list[object] = []  # So that no address is reused.

    def result(self, child: object) -> R:
        if not counts_as_node(child):
            return self._fn(child, self.result)  # Such as a constant that is a plain int.
        if id(child) not in self._found:
            self.fill(child)
        if (found := self._found[id(child)]) is _OPEN:
            raise CycleError(f"the result for this {type(child).__name__} depends on itself")
        return found  # type: ignore[no-any-return]

    def fill(self, root: object) -> None:
        """Compute the results of all nodes in a value, children first."""
        fn, key, result, found, mutable = self._fn, self._key, self.result, self._found, self._mutable
        pending: list[Any] = [root]
        # A value is immutable if this count of mutable parts and cycles is the same before and after it.
        count = 0
        while pending:
            value = pending.pop()
            if value is _END:
                before, remembered, value = pending.pop(), pending.pop(), pending.pop()
                found[id(value)] = made = fn(value, result) if counts_as_node(value) else None
                if count != before:
                    mutable.add(id(value))
                elif remembered is not None:
                    for dead in [each for each in remembered if each() is None] if remembered else ():
                        del remembered[dead]
                    remembered[key] = made
                if type(value) is tuple and any(type(item) not in _ATOMS for item in value):
                    track_tuple(value)  # A result below it may hold a node above it.
            elif type(value) in _ATOMS:
                continue
            elif value is ABSENT:
                count += 1
            elif (address := id(value)) in found:
                count += address in mutable or found[address] is _OPEN
            else:
                self._held.append(value)
                remembered = results_of(value) if isinstance(value, NodeBase) else None
                if remembered and key in remembered:
                    found[address] = remembered[key]
                    continue
                found[address] = _OPEN
                pending += value, remembered, count, _END
                layout, fields, items = take_apart(value)
                count += not layout.frozen
                if is_leaf(layout):
                    continue
                if len(fields) > len(layout.compared):
                    count += any(each is ABSENT for each in fields)
                    fields = tuple([fields[at] for at in layout.compared])
                pending += (fields + items)[::-1]
