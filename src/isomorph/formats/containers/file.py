"""`TensorFile`: a file whose tensors are mapped, and whose small parts are read."""

from pathlib import Path
from typing import BinaryIO

import numpy as np

from isomorph.programs.errors import ModelError
from isomorph.structure.tensors.content import RELEASE_FROM_BYTES
from isomorph.structure.tensors.mapped import map_file
from isomorph.structure.tensors.scratch import Bytes

_MAP_FROM_BYTES = 1 << 16


class TensorFile:
    """An open file. The arrays that it gives are read-only, and outlive the stream."""

    def __init__(self, stream: BinaryIO) -> None:
        self.stream, self.size = stream, stream.seek(0, 2)
        self._whole = np.asarray(map_file(Path(stream.name))) if self.size >= _MAP_FROM_BYTES else None

    def read(self, start: int, size: int, what: str) -> bytes:
        """A copy of some bytes. `what` they are is for the error."""
        self.check(start, size, what)
        self.stream.seek(start)
        return self.stream.read(size)

    def view(self, start: int, size: int, what: str) -> Bytes:
        """Some bytes, mapped unless they are few: touching those would bring in many pages around them."""
        if self._whole is None or size < RELEASE_FROM_BYTES:
            return np.frombuffer(self.read(start, size, what), np.uint8)
        self.check(start, size, what)
        return self._whole[start : start + size]

    def check(self, start: int, size: int, what: str) -> None:
        if not 0 <= start <= start + size <= self.size:
            where = f"{what} would end at byte {start + size:,} of {self.size:,}"
            raise ModelError(f"the file is cut short or damaged: {where}")
