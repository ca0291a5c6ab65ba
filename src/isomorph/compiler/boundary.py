"""What goes into compiled code from Python, and what comes back."""

from collections.abc import Collection, Generator, Iterable
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from isomorph.compiler.frontend.outside import ATOMS
from isomorph.compiler.runtime import drive
from isomorph.structure.naming import qualified_name

_PLAIN = ATOMS | {np.ndarray, np.memmap, complex, bytes, slice}
_CONTAINERS = (tuple, list, dict)
_OPERATORS = ("__add__", "__mul__", "__matmul__", "__getitem__", "__float__")


def check_arguments(arguments: Iterable[Any], attributes: Collection[str], differentiated: bool) -> None:
    """Refuse what the code would take for NumPy's. `attributes` are those that it reads as an array's."""
    pending, seen = list(arguments), set()
    while pending:
        value = pending.pop()
        cls = type(value)
        if cls in _PLAIN or id(value) in seen or isinstance(value, np.generic | np.dtype | type):
            continue
        seen.add(id(value))
        if isinstance(value, _CONTAINERS):
            pending += value.values() if isinstance(value, dict) else value
        elif differentiated and any(hasattr(cls, name) for name in _OPERATORS):
            raise TypeError(
                f"gradients hold only for numbers and plain NumPy arrays, not a {qualified_name(cls)}"
            )
        if not isinstance(value, np.ndarray) and (own := [n for n in attributes if hasattr(value, n)]):
            raise TypeError(
                f"compiled code reads .{min(own)} as a NumPy array's, but a {qualified_name(cls)} has its own"
            )


def exported(result: Any) -> Any:
    """The result, with closures that Python can call, and with no two parts that share memory.

    The optimiser computes two equal arrays once, and the caller may go on to change one of them.
    """
    if type(result) in _CONTAINERS:
        return drive(_Exporter().container(result))
    return _callable(result)


def _callable(value: Any) -> Any:
    if type(value) is partial or type(value) is FunctionType:
        return lambda *arguments: exported(drive(value(*arguments)))
    return value


class _Exporter:
    def __init__(self) -> None:
        self._owners: dict[int, object] = {}  # Of the memory that has been handed out.
        self._left_alone: set[int] = set()  # The containers in progress, and tuples with nothing to change.

    def container(self, value: Any) -> Generator[Any, Any, Any]:
        if id(value) in self._left_alone:
            return value
        self._left_alone.add(id(value))
        cls, owners = type(value), len(self._owners)
        is_new = cls is not tuple and not self._claim(value)
        parts = []
        for old in value.values() if cls is dict else value:
            if type(old) in _CONTAINERS:
                new = yield self.container(old)
            elif type(old) is np.ndarray:
                new = old if self._claim(old if old.base is None else old.base) else old.copy()
            else:
                new = _callable(old)
            is_new |= new is not old
            parts.append(new)
        if is_new or len(self._owners) > owners:
            self._left_alone.remove(id(value))
        if not is_new:
            return value
        return dict(zip(value, parts, strict=True)) if cls is dict else cls(parts)

    def _claim(self, owner: object) -> bool:
        is_first = id(owner) not in self._owners
        self._owners[id(owner)] = owner
        return is_first
