"""Bounds the memory that rebuilding the arrays of a saved file may take."""

from contextvars import ContextVar

_allowance: ContextVar[list[int] | None] = ContextVar("allowance", default=None)


class limited_to:
    """Allows `spend` this many bytes in a block. A small file could otherwise double an array at each row."""

    def __init__(self, size: int) -> None:
        self._size = size

    def __enter__(self) -> None:
        self._token = _allowance.set([self._size])

    def __exit__(self, *_: object) -> None:
        _allowance.reset(self._token)


def spend(size: int) -> None:
    """Count bytes that are about to be allocated. There is no limit unless a file is being loaded."""
    if (left := _allowance.get()) is not None:
        left[0] -= size
        if left[0] < 0:
            raise ValueError("the saved file describes arrays far larger than itself")
