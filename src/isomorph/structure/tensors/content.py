"""The elements of a tensor, as the engine sees them."""

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from itertools import product
from math import prod
from typing import Any

from blake3 import blake3
from xxhash import xxh3_64, xxh3_64_intdigest

from isomorph.structure._engine import Layout, same_bytes
from isomorph.structure.tensors.mapped import release
from isomorph.structure.tensors.threads import holds_for_all, thread_count

BLOCK_BYTES = 1 << 21
RELEASE_FROM_BYTES = 1 << 12  # A smaller tensor is not worth a system call.
ALIGNMENT = 64  # JAX copies an array that is aligned to less.

Index = tuple[Any, ...]
_WHOLE: Index = (...,)
# The ids of the pairs of arrays that `bulk.py` has found equal, and keeps alive.
KNOWN_EQUAL: ContextVar[frozenset[tuple[int, int]]] = ContextVar("known_equal", default=frozenset())


class Content:
    """The little-endian bits of a tensor's elements in row-major order, read a block at a time.

    `read(index)` gives the bytes of `tensor[index]`. The blocks depend only on the shape and the size of
    an element, so two contents whose dtypes and shapes agree can be compared block by block.
    `writable` is no part of the structure, but a saved file keeps it.
    `array` is the tensor if it is NumPy's. Any thread may read that; other libraries keep state per thread.
    """

    __slots__ = ("array", "itemsize", "read", "shape", "writable")

    def __init__(
        self,
        shape: tuple[int, ...],
        itemsize: int,
        read: Callable[[Index], Any],
        writable: bool = False,
        array: Any = None,
    ) -> None:
        self.shape, self.itemsize, self.read, self.writable = shape, itemsize, read, writable
        self.array = array

    def blocks(self, limit: int = BLOCK_BYTES) -> Iterator[Any]:
        for index in block_indices(self.shape, self.itemsize, limit):
            yield self.read(index)
            self._release(index)

    def equals(self, other: "Content") -> bool:
        if (self.shape, self.itemsize) != (other.shape, other.itemsize):
            return False
        if (id(self.array), id(other.array)) in KNOWN_EQUAL.get():
            return True
        size = prod(self.shape) * self.itemsize
        if size < RELEASE_FROM_BYTES:
            return size == 0 or same_bytes(self.read(_WHOLE), other.read(_WHOLE))

        def same(index: Index) -> bool:
            result = same_bytes(self.read(index), other.read(index))
            self._release(index)
            other._release(index)
            return result

        if size <= BLOCK_BYTES:
            return same(_WHOLE)
        threads = 1 if self.array is None or other.array is None else thread_count(size)
        return holds_for_all(same, block_indices(self.shape, self.itemsize), threads)

    def hash(self) -> int:
        """For `structural_hash`: 64 bits of XXH3."""
        size = prod(self.shape) * self.itemsize
        if size <= BLOCK_BYTES:
            result = xxh3_64_intdigest(self.read(_WHOLE) if size else b"")
            self._release(_WHOLE)
            return result
        hashes: dict[int, int] = {}

        def take(numbered: tuple[int, Index]) -> bool:
            number, index = numbered
            hashes[number] = xxh3_64(self.read(index), seed=number).intdigest()
            self._release(index)
            return True

        threads = 1 if self.array is None else thread_count(size)
        holds_for_all(take, enumerate(block_indices(self.shape, self.itemsize)), threads)
        # The seeds tell the blocks' places, so the order in which they were done does not matter.
        return sum(hashes.values()) % (1 << 64)

    def digest(self) -> bytes:
        """For `fingerprint`: the BLAKE3 digest."""
        size = prod(self.shape) * self.itemsize
        if size <= BLOCK_BYTES:
            result = blake3(self.read(_WHOLE) if size else b"").digest()
            self._release(_WHOLE)
            return result
        # A count, not `blake3.AUTO`, gives the hasher threads of its own, which is safe after a fork.
        hasher = blake3(max_threads=thread_count(size))
        # The threads wait for each other after every block, so take more at once where that copies nothing.
        in_place = self.array is not None and self.array.flags.c_contiguous and self.array.dtype.isnative
        for block in self.blocks(BLOCK_BYTES * (8 if in_place else 1)):
            hasher.update(block)
        return hasher.digest()

    def _release(self, index: Index) -> None:
        array = self.array
        if not (self.writable or array is None or array.base is None or array.nbytes < RELEASE_FROM_BYTES):
            release(array[index])


class Objects:
    """The elements of an array that holds Python objects or strings of any length."""

    __slots__ = ("array",)

    def __init__(self, array: Any) -> None:
        self.array = array


def objects_of(*items: object) -> Objects:
    """Also the content of a tensor that is made of several others, which is then skipped as a whole."""
    import numpy as np

    return Objects(np.fromiter(items, object, len(items)))  # Unlike `np.array`, it leaves a list one element.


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


def block_indices(shape: tuple[int, ...], itemsize: int, limit: int = BLOCK_BYTES) -> Iterator[Index]:
    """Indices that cut a tensor, in row-major order, into blocks of at most `limit` bytes or one element."""
    size = prod(shape) * itemsize
    if size == 0:
        return
    if size <= limit or not shape:
        yield _WHOLE
        return
    axis = 0
    while (size := size // shape[axis]) > limit and axis + 1 < len(shape):
        axis += 1
    rows = max(1, limit // size)
    for leading in product(*map(range, shape[:axis])):
        for start in range(0, shape[axis], rows):
            yield (*leading, slice(start, start + rows))


CONTENT_LAYOUTS: dict[type, Layout] = {
    Content: Layout("content", "content"),
    Objects: Layout(
        "numpy.objects",
        "sequence",
        read=lambda objects: objects.array.flat,
        rebuild=lambda _, /, *items: objects_of(*items),
        skippable=True,
    ),
}
