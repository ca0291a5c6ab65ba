"""`Stored`: a parameter, a buffer or a lifted constant, in a file or in memory."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Stored:
    """A view of a storage. Two that are equal are one tensor, as tied weights are."""

    storage: Hashable
    storage_bytes: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # In elements, as is the offset.
    offset: int

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    @property
    def is_contiguous(self) -> bool:
        """Whether its elements lie in row-major order without gaps."""
        axes = enumerate(zip(self.shape, self.strides, strict=True))
        return not self.nbytes or all(
            size == 1 or step == prod(self.shape[i + 1 :]) for i, (size, step) in axes
        )

    @property
    def fills_storage(self) -> bool:
        """Whether it shows each element of its storage once, in any order."""
        axes = sorted((step, size) for size, step in zip(self.shape, self.strides, strict=True) if size != 1)
        dense = all(step == prod(size for _, size in axes[:i]) for i, (step, _) in enumerate(axes))
        return dense and self.nbytes == self.storage_bytes


# A tensor, and what reads its elements: None if it has none, as on the meta device.
Found = tuple[Stored, Callable[[], Any] | None]
