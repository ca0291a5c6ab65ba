"""Room for unpacked weights, in memory or on disk.

The engine needs a byte for each element, which may be more than fits in memory.
"""

import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import IO

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]

_IN_MEMORY = 1 << 26
# A map keeps a file descriptor open, so many tensors share a file. What is not written takes no room.
_FILE_BYTES = 1 << 30
_LEAVE_FREE = 1 << 30


class Scratch:
    """Keeps a model's first bytes in memory, and the rest in mapped temporary files that have no name."""

    def __init__(self) -> None:
        self._in_memory = 0
        self._file: IO[bytes] | None = None
        self._room: Bytes = np.zeros(0, np.uint8)

    def keep(self, size: int, blocks: Callable[[], Iterable[Bytes]]) -> Bytes:
        """One array of the `size` bytes that `blocks` gives."""
        if self._in_memory + size > _IN_MEMORY:
            with suppress(OSError):  # Memory may still do.
                if shutil.disk_usage(tempfile.gettempdir()).free >= size + _LEAVE_FREE:
                    return self._write(size, blocks())
        self._in_memory += size
        array, start = np.empty(size, np.uint8), 0
        for block in blocks():
            array[start : start + len(block)] = block
            start += len(block)
        return array

    def _write(self, size: int, blocks: Iterable[Bytes]) -> Bytes:
        # Put back only on success: after a failed write, the file's position is not where the room starts.
        file, room, self._file = self._file, self._room, None
        if file is None or size > len(room):
            file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            weakref.finalize(self, file.close)
            file.truncate(max(size, _FILE_BYTES))
            room = np.asarray(np.memmap(file, np.uint8, "r"))
            file.seek(0)
        # Not through the map, where a full disk would be a signal and not an error.
        for block in blocks:
            if file.write(block.data) != len(block):
                raise OSError("short write")
        self._file, self._room = file, room[size:]
        return room[:size]
