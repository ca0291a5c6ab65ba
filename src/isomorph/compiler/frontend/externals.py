"""What a program reads from outside its source, and the guards that tell when that has changed."""

from functools import partial
from typing import Any

import numpy as np

from isomorph import ir
from isomorph.caching.variables import MISSING, Read
from isomorph.compiler.errors import Location
from isomorph.compiler.primitives.language import is_named_tuple

SCALARS = frozenset({bool, int, float, str, type(None)})
_NUMPY_SCALARS = frozenset(np.dtype(code).type for code in "?bhilqBHILQefd")
ATOMS = SCALARS | _NUMPY_SCALARS | {range}


def is_data(value: Any, depth: int = 0) -> bool:
    """Whether `value` is made of numbers, strings, arrays and containers, and so can be a run-time input.

    Only exact types count, since a subclass may give the operators another meaning.
    """
    kind = type(value)
    if kind in ATOMS:
        return True
    if kind is np.ndarray:
        return value.dtype.kind in "biuf"
    if kind is dict:
        value = (*value, *value.values())
    elif kind is slice:
        value = value.start, value.stop, value.step
    elif kind is not tuple and kind is not list and not is_named_tuple(kind):
        return False
    # The limit ends the search in a list that holds itself.
    return ATOMS.issuperset(map(type, value)) or (depth < 64 and all(is_data(v, depth + 1) for v in value))


def _contents(container: Any) -> tuple[object, ...]:
    return (*container, *container.values()) if isinstance(container, dict) else tuple(container)


class Externals:
    """The globals, captured variables and attributes that one program reads.

    With `lift`, data becomes a leading parameter, which is read afresh for each call. Everything else is
    compiled in under a guard: the program is current only while the same read gives the same object.
    """

    def __init__(self, lift: bool) -> None:
        self.lift = lift
        self.parameters: dict[object, ir.Parameter] = {}
        self.attributes: set[str] = set()  # Those that are read as an array's; a method as `name()`.
        self.records: set[type] = set()  # The classes of the named tuples that the program makes.
        self.places: list[Location] = []  # Of the calls that may raise an error with a location.
        self._inputs: list[Read] = []
        self._guards: dict[object, tuple[Read, object]] = {}
        self._containers: dict[int, tuple[object, tuple[object, ...]]] = {}

    def lifted(self, key: object, name: str, read: Read) -> ir.Parameter:
        """The parameter that stands for whatever data `read` gives at the time of a call."""
        if key not in self.parameters:
            self.parameters[key] = ir.Parameter(name)
            self._inputs.append(read)
        return self.parameters[key]

    def guard(self, key: object, read: Read) -> Any:
        """Return what `read` gives, and make the program stale once it gives another object."""
        if key not in self._guards:
            self._guards[key] = read, read()
        return self._guards[key][1]

    def guard_attribute(self, owner: object, name: str) -> Any:
        return self.guard((id(owner), name), partial(getattr, owner, name, MISSING))

    def guard_contents(self, container: object) -> None:
        """Make the program stale once a list or dict holds other objects."""
        if not isinstance(container, tuple):
            self._containers[id(container)] = container, _contents(container)

    def inputs(self) -> tuple[Any, ...]:
        """The current values of the lifted parameters."""
        return tuple([read() for read in self._inputs])

    def is_current(self) -> bool:
        """Whether every guard holds, and every lifted value is still data."""
        for read, value in self._guards.values():
            if read() is not value:
                return False
        for container, before in self._containers.values():
            now = _contents(container)
            if len(now) != len(before) or any(a is not b for a, b in zip(now, before, strict=True)):
                return False
        return not self._inputs or all(is_data(read()) for read in self._inputs)
