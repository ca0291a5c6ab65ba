"""Tensors that are mapped from a file.

Their pages are given back once they are read, or the whole file would end up resident. And their file is
checked at each read: a mapping shows what was written since, and ends the process if the file has shrunk.
"""

import mmap
import os
import sys
import time
import weakref
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from isomorph.structure.errors import StructureError
from isomorph.structure.naming import is_instance_of

# One fault may map this much around the byte that was asked for.
HUGE_PAGE = 1 << 21
# The resolution of a file's times, in seconds: on most file systems, and on those that keep whole seconds.
_TICK, _COARSE_TICK = 0.02, 2.0
_SPARE_DESCRIPTORS = 128

# Whether a model's own file may be mapped too. Only the command sets it: a program may load a model, save
# another over its file, and then compare the two.
MAY_MAP_MODELS = ContextVar("MAY_MAP_MODELS", default=False)


def map_file(path: os.PathLike[str]) -> Any:
    """The bytes of a file as a read-only `memmap`, which `check_unchanged` holds to its present state."""
    import numpy as np

    with open(path, "rb") as stream:
        state = os.fstat(stream.fileno())
        whole: Any = np.memmap(stream, np.uint8, "r")
        # A descriptor follows a file that is moved. But a model may have more files than we could keep.
        descriptor = os.dup(stream.fileno()) if stream.fileno() < _SPARE_DESCRIPTORS else None
    if descriptor is not None:
        weakref.finalize(whole, os.close, descriptor)
    whole.mapped_from = state, descriptor
    # As git knows, a write in the same tick as the last one leaves the times as they are. So wait that out.
    tick = _TICK if state.st_ctime_ns % 10**9 else _COARSE_TICK
    time.sleep(max(0, min(tick, state.st_ctime + tick - time.time())))
    return whole


def check_unchanged(array: Any) -> None:
    """Refuse an array whose file has shrunk, or was written to since `map_file`. Any other value passes."""
    is_view = is_instance_of(array, "numpy", "ndarray") and array.base is not None
    whole = _owner(array) if is_view else None
    if whole is None or type(whole.base) is not mmap.mmap or not getattr(whole, "filename", None):
        return
    before, descriptor = vars(whole).get("mapped_from", (None, None))
    now = None if descriptor is None else os.fstat(descriptor)
    if now and (now.st_size, now.st_ctime_ns) == (before.st_size, before.st_ctime_ns):
        return  # The usual case, in one system call for each block that is read.
    changed = whole.base.size() < whole.offset + whole.nbytes or (
        now and now.st_mtime_ns != before.st_mtime_ns
    )
    # Nobody can set the change time back. It tells nothing of a file that was moved or deleted, though.
    with suppress(OSError):
        if before and os.path.samestat(before, named := os.stat(whole.filename)):
            changed = changed or named.st_ctime_ns != before.st_ctime_ns
    if changed:
        raise StructureError(
            f"{whole.filename} has changed since it was loaded, and its tensors were not copied"
        )


def release(array: Any) -> None:
    """End a read of a NumPy array: check its file, and drop its pages if they can be fetched again."""
    check_unchanged(array)
    # The blocks of a strided array share their pages, so each page would be fetched many times.
    if array.flags.writeable or not array.flags.c_contiguous or not array.size:
        return
    whole = _read_only_map(array)
    if whole is None or sys.platform == "win32":
        return
    start = array.ctypes.data - whole.ctypes.data + whole.offset % mmap.ALLOCATIONGRANULARITY
    first = start - start % HUGE_PAGE
    end = start + array.nbytes + -(start + array.nbytes) % HUGE_PAGE
    with suppress(OSError, ValueError):  # Locked pages cannot go, and nothing depends on their going.
        whole.base.madvise(mmap.MADV_DONTNEED, first, end - first)


def position_in_map(array: Any, files: dict[int, tuple[Any, int]]) -> tuple[Any, int] | None:
    """For a contiguous view of what `map_file` gave: the bytes of that file, and where the view starts.

    `files` remembers each file and its address between calls.
    """
    if not (is_instance_of(array, "numpy", "ndarray") and array.flags.c_contiguous):
        return None
    whole = _owner(array)
    if id(whole) not in files:
        if not hasattr(whole, "mapped_from"):
            return None
        files[id(whole)] = sys.modules["numpy"].asarray(whole), whole.ctypes.data
    file, address = files[id(whole)]
    return file, array.ctypes.data - address


def _owner(array: Any) -> Any:
    while isinstance(array.base, sys.modules["numpy"].ndarray):
        array = array.base
    return array


def _read_only_map(array: Any) -> Any:
    """The memmap that owns the array's memory, if that is shared with its file and cannot be written.

    A read-only view is not enough: dropping a page of a copy-on-write map would undo what was written to it.
    """
    import numpy as np

    array = _owner(array)
    if type(array.base) is not mmap.mmap or type(array) is not np.memmap or array.mode != "r":
        return None
    with memoryview(array.base) as view:
        return array if view.readonly else None
