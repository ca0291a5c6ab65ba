"""Reading a function's globals and captured variables, for snapshots and for the compiler."""

from collections.abc import Callable
from functools import partial
from types import CellType, FunctionType
from typing import Any

MISSING = object()
Read = Callable[[], Any]


def _cell_contents(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def global_reader(function: FunctionType, name: str) -> Read:
    """Reads a global or built-in name as `function` would, or gives `MISSING`."""
    space: dict[str, Any] = function.__globals__
    built_in: dict[str, Any] = function.__builtins__  # type: ignore[attr-defined, unused-ignore]
    if name in space:
        return partial(space.get, name, MISSING)
    return lambda: space.get(name, built_in.get(name, MISSING))


def name_reader(function: FunctionType, name: str) -> Read:
    """As `global_reader`, but a variable that `function` has captured comes first."""
    free = function.__code__.co_freevars
    if name in free and function.__closure__:
        return partial(_cell_contents, function.__closure__[free.index(name)])
    return global_reader(function, name)
