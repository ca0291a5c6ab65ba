"""Bounds the memory that rebuilding the arrays of a saved file may take."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_allowance: ContextVar[list[int] | None] = ContextVar("allowance", default=None)


@contextmanager
def limited_to(size: int) -> Iterator[None]:
    """Allow `spend` this many bytes. A small file could otherwise double an array at each row."""
    token = _allowance.set([size])
    try:
        yield
    finally:
        _allowance.reset(token)


def spend(size: int) -> None:
    """Count bytes that are about to be allocated. There is no limit unless a file is being loaded."""
    if (left := _allowance.get()) is not None:
        left[0] -= size
        if left[0] < 0:
            raise ValueError("the saved file describes arrays far larger than itself")
