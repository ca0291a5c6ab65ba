"""`TensorFile`: a file whose tensors are mapped, and whose small parts are read."""

from collections.abc import Sequence
from math import prod
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from isomorph.programs.errors import ModelError
from isomorph.structure.tensors.content import RELEASE_FROM_BYTES
from isomorph.structure.tensors.mapped import map_file
from isomorph.structure.tensors.scratch import Bytes

_MAP_FROM_BYTES = 1 << 16
_MAX_RANK, _MAX_ELEMENTS = 32, 1 << 59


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


def element_count(shape: Sequence[Any]) -> int:
    """Of a shape that a file gave, which is checked first."""
    if len(shape) > _MAX_RANK:
        raise ModelError(f"a tensor may have {_MAX_RANK} dimensions, not {len(shape):,}")
    if not all(type(size) is int and size >= 0 for size in shape):
        raise ModelError("its shape is not made of sizes")
    count: int = prod(shape)
    if (count or prod(filter(None, shape))) >= _MAX_ELEMENTS:
        raise ModelError("a tensor must have fewer than 2^59 elements")
    return count
