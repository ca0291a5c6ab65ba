"""The check, before each run, that an argument which is updated in place is the only name for its memory."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from isomorph.compiler.frontend.outside import contents


def _mutables(value: Any) -> Iterator[Any]:
    if isinstance(value, np.ndarray | list | dict):
        yield value
    if isinstance(value, tuple | list | dict):
        for item in contents(value):
            yield from _mutables(item)


def check_apart(updated: Mapping[int, str], *arguments: Any) -> None:
    """Raise if an argument that is updated in place overlaps another, where Python would show the change."""
    for position, name in updated.items():
        target = arguments[position]
        if not isinstance(target, np.ndarray | list | dict):
            continue
        for other in _mutables(arguments[:position] + arguments[position + 1 :]):
            arrays = isinstance(target, np.ndarray) and isinstance(other, np.ndarray)
            if other is target or (arrays and np.shares_memory(target, other)):
                raise TypeError(
                    f"{name} is updated in place and shares memory with another argument or a global, "
                    "and compiled values are immutable: pass a copy"
                )
