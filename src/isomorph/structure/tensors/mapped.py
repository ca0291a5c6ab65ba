"""Gives back the pages of a mapped file once they are read, or the whole file would end up resident."""

import mmap
import sys
from contextlib import suppress
from typing import Any

# One fault may map this much around the byte that was asked for.
_HUGE_PAGE = 1 << 21


def release(array: Any) -> None:
    """Drop the pages under a NumPy array, if the next read would find the same bytes in the file again."""
    # The blocks of a strided array share their pages, so each page would be fetched many times.
    if array.flags.writeable or not array.flags.c_contiguous or not array.size:
        return
    whole = _read_only_map(array)
    if whole is None or sys.platform == "win32":
        return
    start = array.ctypes.data - whole.ctypes.data + whole.offset % mmap.ALLOCATIONGRANULARITY
    first = start - start % _HUGE_PAGE
    end = start + array.nbytes + -(start + array.nbytes) % _HUGE_PAGE
    with suppress(OSError, ValueError):  # Locked pages cannot go, and nothing depends on their going.
        whole.base.madvise(mmap.MADV_DONTNEED, first, end - first)


def _read_only_map(array: Any) -> Any:
    """The memmap that owns the array's memory, if that is shared with its file and cannot be written.

    A read-only view is not enough: dropping a page of a copy-on-write map would undo what was written to it.
    """
    import numpy as np

    while isinstance(array.base, np.ndarray):
        array = array.base
    if type(array) is not np.memmap or array.mode != "r" or type(array.base) is not mmap.mmap:
        return None
    with memoryview(array.base) as view:
        return array if view.readonly else None
