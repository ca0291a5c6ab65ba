"""The elements of a tensor, as the engine sees them."""

from collections.abc import Callable, Iterator
from itertools import product
from math import prod
from typing import Any

from blake3 import blake3
from xxhash import xxh3_64

from .._engine import Layout, same_bytes

BLOCK_BYTES = 1 << 21

Index = tuple[Any, ...]


class Content:
    """The little-endian bits of a tensor's elements in row-major order, read a block at a time.

    `read(index)` gives the bytes of `tensor[index]`. The blocks depend only on the shape and the size of
    an element, so two contents whose dtypes and shapes agree can be compared block by block.
    """

    __slots__ = ("itemsize", "read", "shape")

    def __init__(self, shape: tuple[int, ...], itemsize: int, read: Callable[[Index], Any]) -> None:
        self.shape, self.itemsize, self.read = shape, itemsize, read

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
    Objects: Layout("numpy.objects", "sequence", read=lambda objects: objects.array.flat, skippable=True),
}
