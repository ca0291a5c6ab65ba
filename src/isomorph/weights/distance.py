"""The one measure of error: ‖a − b‖ / ‖a‖, from sums that add up over the parts of two tensors."""  # noqa: RUF002

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np

from isomorph.structure.tensors._sums import KINDS, MARKED, Floats, sums
from isomorph.structure.tensors.bulk import Row, in_batches, in_pieces
from isomorph.structure.tensors.content import block_indices
from isomorph.structure.tensors.labels import dtype_name
from isomorph.structure.tensors.mapped import check_unchanged, release
from isomorph.weights.lazy import Array, tiles

_BLOCK_ELEMENTS = 1 << 19
_SIEVED_ELEMENTS = 1 << 17  # Fewer, since a piece that fails the sieve is widened whole.


class Distance(NamedTuple):
    """Sums over the elements of two tensors a and b: of a², of b², of ab, and of (a - b)²."""

    aa: float = 0.0
    bb: float = 0.0
    ab: float = 0.0
    dd: float = 0.0
    unequal: float = 0  # The count of the elements that differ.

    def plus(self, other: "Distance") -> "Distance":
        return Distance(*map(operator.add, self, other))

    @property
    def error(self) -> float | None:
        """‖a − b‖ / ‖a‖. It is 0 for equal tensors, and None where it is not finite."""  # noqa: RUF002
        if self.dd == 0:
            return 0.0
        return _finite(math.sqrt(self.dd / self.aa)) if self.aa else None

    def is_sparse(self, size: int) -> bool:
        """Whether at most half of so many elements differ."""
        return 2 * self.unequal <= size

    @property
    def cosine(self) -> float | None:
        return _finite(self.ab / math.sqrt(self.aa) / math.sqrt(self.bb)) if self.aa and self.bb else None

    @property
    def factor(self) -> float | None:
        """The factor from the first tensor to the second, if scaling explains nine tenths of the error."""
        error, cosine = self.error, self.cosine
        if not error or cosine is None or 1 - cosine**2 > (min(error, 1) / 10) ** 2:
            return None
        return self.ab / self.aa


def distance(a: Array, b: Array) -> Distance:
    """The distance of two arrays of one shape, less any infinity or NaN that both have in one place."""
    a, b = a.reshape(-1), b.reshape(-1)
    with np.errstate(all="ignore"):
        found = _sums(a, b)
        if not math.isfinite(found.dd):
            kept = np.isfinite(a) | ~((a == b) | (np.isnan(a) & np.isnan(b)))
            found = _sums(a[kept], b[kept])
    return found


def distances(pairs: Sequence[Row]) -> list[Distance]:
    """For pairs of contiguous arrays, read as they lie in their files, which spares the copies of tiles."""
    owners, pieces = in_pieces(pairs, _BLOCK_ELEMENTS)
    parts = in_batches(lambda batch: [part for part, _ in _measured(batch)], pieces)
    totals: dict[int, Distance] = {}
    for number, owner in enumerate(owners):
        totals[owner] = totals[owner].plus(parts[number]) if owner in totals else parts[number]
    return list(totals.values())


def sieved_distance(
    a: Array, b: Array, gaps: tuple[float, float], are_close: Callable[[Array, Array], bool]
) -> tuple[Distance, bool]:
    """The distance of two arrays of one shape, and whether `are_close` passes their elements.

    `are_close` gets the elements in double precision. It may be spared those that differ by less than `gaps`:
    a share of the first element, plus a number.
    """
    parts = _tiles_as_stored(a, b)
    is_close = True

    @np.errstate(all="ignore")
    def passes(x: Array, y: Array, marks: bytearray | None) -> bool:
        if marks is not None and 1 not in marks:
            return True
        chosen: Any = slice(None)
        if marks and 0 in marks:
            chosen = (np.flatnonzero(marks)[:, None] * MARKED + np.arange(MARKED)).clip(0, x.size - 1).ravel()
        return are_close(x.flat[chosen].astype(np.float64), y.flat[chosen].astype(np.float64))

    def work(batch: list[Row]) -> list[Distance]:
        nonlocal is_close
        measured = _measured(batch, gaps if is_close else None)
        for (x, y), (part, marks) in zip(batch, measured, strict=True):
            if is_close and part.unequal and not passes(x, y, marks):
                is_close = False
        return [part for part, _ in measured]

    found = in_batches(work, parts)
    return reduce(Distance.plus, (found[number] for number in range(len(parts))), Distance()), is_close


def _tiles_as_stored(a: Array, b: Array) -> list[Row]:
    """Pairs of tiles, in the order of the first array's memory. If both lie alike, no tile needs a copy."""
    axes = sorted(range(a.ndim), key=lambda axis: -a.strides[axis])
    a, b = a.transpose(axes), b.transpose(axes)
    if a.flags.c_contiguous and b.flags.c_contiguous:
        return in_pieces([(a, b)], _SIEVED_ELEMENTS)[1]
    return [(a[tile], b[tile]) for tile in tiles(a.shape)]


def _measured(
    pairs: list[Row], gaps: tuple[float, float] | None = None
) -> list[tuple[Distance, bytearray | None]]:
    """The distance of each pair of arrays, and the marks of `sums` if they have any."""
    floats = [
        (Floats(_readable(a), x), Floats(_readable(b), y))
        for a, b in pairs
        if (x := _kind(a.dtype)) and (y := _kind(b.dtype))
    ]
    if len(floats) < len(pairs):  # The others are widened first, and only one pair at a time fits in memory.
        return [(distance(a, b), None) for a, b in pairs]
    return [
        (Distance(aa, bb, ab, dd, unequal) if math.isfinite(dd) else distance(*pair), marks)
        for pair, (aa, bb, ab, dd, unequal, marks) in zip(pairs, sums(floats, gaps), strict=True)
    ]


def blocks(a: Array, b: Array) -> Iterator[tuple[Array, Array]]:
    """Two arrays of one size, a flat piece at a time. The pages of a mapped file are given back."""
    for index in block_indices((a.size,), 1, _BLOCK_ELEMENTS):
        x, y = a.reshape(-1)[index], b.reshape(-1)[index]
        check_unchanged(x)
        check_unchanged(y)
        try:
            yield x, y
        finally:
            release(x)
            release(y)


def _sums(a: Array, b: Array) -> Distance:
    if "c" not in (a.dtype.kind, b.dtype.kind):
        return Distance(*sums([(_floats(a), _floats(b))])[0][:-1])
    parts = (np.ascontiguousarray(each, np.complex128).view(np.float64) for each in (a, b))
    return _sums(*parts)._replace(unequal=int(np.count_nonzero(a - b)))


def _readable(array: Array) -> Array:
    return array if array.ndim == 2 else np.ascontiguousarray(array)


def _floats(array: Array) -> Floats:
    kind = _kind(array.dtype)
    return Floats(np.ascontiguousarray(array, None if kind else np.float64), kind or "float64")


@lru_cache(maxsize=256, typed=True)
def _kind(dtype: np.dtype[Any]) -> str:
    """Its name, if the kernel reads it as it is stored."""
    name = dtype_name(dtype)
    return name if name in KINDS and dtype.isnative else ""


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None
