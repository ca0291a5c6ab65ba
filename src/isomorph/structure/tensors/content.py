"""The elements of a tensor, as the engine sees them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import product
from math import prod
from typing import Any

from blake3 import blake3
from xxhash import xxh3_64

from .._engine import Layout, same_bytes

BLOCK_BYTES = 1 << 21
ALIGNMENT = 64  # JAX copies an array that is aligned to less.

Index = tuple[Any, ...]


class Content:
    """The little-endian bits of a tensor's elements in row-major order, read a block at a time.

    `read(index)` gives the bytes of `tensor[index]`. The blocks depend only on the shape and the size of
    an element, so two contents whose dtypes and shapes agree can be compared block by block.
    `writable` is no part of the structure, but a saved file keeps it.
    """

    __slots__ = ("itemsize", "read", "shape", "writable")

    def __init__(
        self, shape: tuple[int, ...], itemsize: int, read: Callable[[Index], Any], writable: bool = False
    ) -> None:
        self.shape, self.itemsize, self.read, self.writable = shape, itemsize, read, writable

    def blocks(self) -> Iterator[Any]:
        return map(self.read, block_indices(self.shape, self.itemsize))

    def equals(self, other: "Content") -> bool:
        # A loop, not `all(map(...))`, so that Ctrl-C is answered.
        for ours, theirs in zip(self.blocks(), other.blocks(), strict=True):
            if not same_bytes(ours, theirs):
                return False
        return True

    def hash(self) -> int:
        hasher = xxh3_64()
        for block in self.blocks():
            hasher.update(block)
        return hasher.intdigest()

    def digest(self) -> bytes:
        hasher = blake3()
        for block in self.blocks():
            hasher.update(block)
        return hasher.digest()


class Objects:
    """The elements of an array that holds Python objects or strings of any length."""

    __slots__ = ("array",)

    def __init__(self, array: Any) -> None:
        self.array = array


def _rebuild_objects(cls: type[Objects], /, *items: object) -> Objects:
    import numpy as np

    return cls(np.fromiter(items, object, len(items)))  # Unlike `np.array`, it leaves a list one element.


class Stored:
    """The bytes of a Content as a file gave them, before anything is known of their dtype and shape."""

    __slots__ = ("raw", "writable")

    def __init__(self, raw: memoryview, writable: bool) -> None:
        self.raw, self.writable = raw, writable


def aligned_bytes(size: int) -> Any:
    import numpy as np

    if size < 16 * ALIGNMENT:  # Cheaper to copy than to align.
        return np.empty(size, np.uint8)
    room = np.empty(size + ALIGNMENT, np.uint8)
    start = -room.ctypes.data % ALIGNMENT
    return room[start : start + size]


_allowance: ContextVar[list[int] | None] = ContextVar("allowance", default=None)


@contextmanager
def limited_to(size: int) -> Iterator[None]:
    """Bounds the copies that rebuilding makes. A small file could otherwise double an array at each row."""
    token = _allowance.set([size])
    try:
        yield
    finally:
        _allowance.reset(token)


def spend(size: int) -> None:
    if (left := _allowance.get()) is not None:
        left[0] -= size
        if left[0] < 0:
            raise ValueError("the saved file describes arrays far larger than itself")


def block_indices(shape: tuple[int, ...], itemsize: int) -> Iterator[Index]:
    size = prod(shape) * itemsize
    if size == 0:
        return
    if size <= BLOCK_BYTES or not shape:
        yield (...,)
        return
    axis = 0
    while (size := size // shape[axis]) > BLOCK_BYTES and axis + 1 < len(shape):
        axis += 1
    rows = max(1, BLOCK_BYTES // size)
    for leading in product(*map(range, shape[:axis])):
        for start in range(0, shape[axis], rows):
            yield (*leading, slice(start, start + rows))


CONTENT_LAYOUTS: dict[type, Layout] = {
    Content: Layout("content", "content"),
    Objects: Layout(
        "numpy.objects",
        "sequence",
        read=lambda objects: objects.array.flat,
        rebuild=_rebuild_objects,
        skippable=True,
    ),
}
