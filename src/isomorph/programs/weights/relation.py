"""How two weights in corresponding places relate: the same, cast, quantised, folded or changed."""

import math
from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import starmap
from typing import NamedTuple

import numpy as np

from isomorph.programs.weights.lazy import Array, Lazy, Tile, tiles
from isomorph.programs.weights.weight import Weight, narrowest, spacing
from isomorph.report.records import Relation
from isomorph.structure._engine import same_bytes
from isomorph.structure.tensors._sums import KINDS, Floats, sums
from isomorph.structure.tensors.content import block_indices
from isomorph.structure.tensors.labels import dtype_name
from isomorph.structure.tensors.mapped import check_unchanged, release

# Converters to float16 clamp the magnitudes outside this range.
_CLAMP_LOW, _CLAMP_HIGH = 1e-7, 1e4
# A quantiser divides in single precision, so an element at the edge of its step may be just over it.
_STEP_SLACK = 1.01
# Above this error a quantisation has lost the weight, however coarse its steps.
_QUANTISATION_LIMIT = 0.5
# A channel that was zeroed gets the scale 1, which would excuse anything. So 8 bits must keep each element
# to this share of the largest, whatever its step. Sound ones keep it to 1/254.
_COARSEST = 1 / 8
# How many roundings a folded element may be off by, relative to its own size and that of its neighbours.
# In 16 bits, eight would pass a fine-tuning.
_FOLDING_ROUNDINGS, _NARROW_FOLDING_ROUNDINGS = 8, 3
_WIDE = "float32", "float64"
_BLOCK_ELEMENTS = 1 << 19
_CAST_ERROR = 0.01  # Beyond this, a cast has run out of range.


class Distance(NamedTuple):
    """Sums over the elements of two tensors. Those of their parts add up."""

    aa: float = 0.0
    bb: float = 0.0
    ab: float = 0.0
    dd: float = 0.0  # Of the squared differences.
    unequal: float = 0  # The count of the elements that differ.

    def plus(self, other: "Distance") -> "Distance":
        return Distance(*(x + y for x, y in zip(self, other, strict=True)))

    @property
    def error(self) -> float | None:
        """‖a − b‖ / ‖a‖. It is 0 for equal tensors, and None where it is not finite."""  # noqa: RUF002
        if self.dd == 0:
            return 0.0
        return _finite(math.sqrt(self.dd / self.aa)) if self.aa else None

    @property
    def cosine(self) -> float | None:
        return _finite(self.ab / math.sqrt(self.aa) / math.sqrt(self.bb)) if self.aa and self.bb else None

    @property
    def factor(self) -> float | None:
        """The number that the first tensor must be multiplied by, if that explains nearly all the error."""
        error, cosine = self.error, self.cosine
        if not error or cosine is None or 1 - cosine**2 > (min(error, 1) / 10) ** 2:
            return None
        return self.ab / self.aa


class Verdict(NamedTuple):
    relation: Relation
    distance: Distance | None = None  # None if not measured.

    @property
    def is_sound(self) -> bool:
        return self.relation not in ("changed", "unchecked")


def distance(a: Array, b: Array) -> Distance:
    """Between two arrays of one shape. An infinity or a NaN that both have in one place is set aside."""
    a, b = a.reshape(-1), b.reshape(-1)
    with np.errstate(all="ignore"):
        found = _sums(a, b)
        if not math.isfinite(found.dd):
            kept = np.isfinite(a) | ~((a == b) | (np.isnan(a) & np.isnan(b)))
            found = _sums(a[kept], b[kept])
    return found


@np.errstate(all="ignore")
def relate(a: Weight, b: Weight, may_be_folded: bool = False) -> Verdict:
    """The relation between two weights, read tile by tile.

    `may_be_folded` if both may be results of folding.
    """
    if a.recipe == b.recipe:
        return Verdict("same", Distance())
    if any(x.is_float and y.may_be_levels for x, y in ((a, b), (b, a))):
        return Verdict("unchecked")  # An operator that has no definition knows the scales.
    if a.tensor is None or b.tensor is None or a.shape != b.shape:
        is_stored = not (a.is_computed or b.is_computed)
        return Verdict("changed" if is_stored or a.shape != b.shape else "unchecked")
    if verdict := _plain_cast(a, b):
        return verdict
    total, is_close, peak, gap = Distance(), True, 0.0, 0.0
    may_be_folded &= a.dtype == b.dtype and a.dtype in _WIDE and not (a.step or b.step)
    is_fine = bool(a.step or b.step) and {a.levels, b.levels} <= {"", "int8", "uint8"}
    is_folded = may_be_folded or a.is_computed or b.is_computed
    for tile in tiles(a.shape):
        x, y = a.tensor.read(tile), b.tensor.read(tile)
        part = distance(x, y)
        total = total.plus(part)
        is_close = is_close and (part.unequal == 0 or _within_rounding(a, b, x, y, tile, is_folded))
        if is_close and is_fine:
            peak, gap = max(peak, np.abs(x).max()), max(gap, np.abs(x - y).max())
    is_close = is_close and gap <= _COARSEST * peak
    if is_close and may_be_folded and total.dd:
        return Verdict("folded", total)
    return Verdict(_relation(a, b, total) if is_close else "changed", total)


def have_same_numbers(a: Weight, b: Weight) -> bool:
    """Whether two constants are equal within rounding. A single number is one at any rank."""
    if a.recipe == b.recipe:
        return True
    if math.prod(a.shape) == math.prod(b.shape) == 1:
        a, b = a.reshaped(()), b.reshaped(())
    verdict = relate(a, b)
    return verdict.is_sound or (verdict.distance is not None and verdict.distance.dd == 0)


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    """One verdict for a tensor that was compared in several parts, or at several uses."""
    order = ["same", "rearranged", "cast", "folded", "quantised", "added", "removed", "unchecked", "changed"]
    relations, distances = zip(*verdicts, strict=True)
    total = None if None in distances else Distance(*map(sum, zip(*distances, strict=True)))
    return Verdict(max(relations, key=order.index), total)


def _relation(a: Weight, b: Weight, total: Distance) -> Relation:
    """What to call two weights whose elements are all within rounding."""
    if a.step or b.step:
        if a.levels == b.levels and total.dd == 0:
            return "rearranged"
        # A bias in 32 bits takes the product of two other scales, which may be far above its own size.
        is_bias = "int32" in (a.levels, b.levels)
        return "quantised" if is_bias or _has_survived(total) else "changed"
    if spacing(narrowest(a.dtype, b.dtype)) > spacing("bfloat16") and not _has_survived(total):
        return "changed"  # Without a scale, 8 bits may round a whole weight to zero.
    if a.is_computed or b.is_computed:
        return "folded"
    if a.dtype != b.dtype:
        return "cast"
    # Equal numbers that were never moved differ in their bits: in the sign of a zero, say.
    return "rearranged" if a.operations or b.operations else "changed"


def _has_survived(total: Distance) -> bool:
    return total.error is not None and total.error < _QUANTISATION_LIMIT


def _within_rounding(a: Weight, b: Weight, x: Array, y: Array, tile: Tile, is_folded: bool) -> bool:
    dtype = narrowest(a.dtype, b.dtype)
    relative, absolute = spacing(dtype)
    if a.dtype == b.dtype and not (is_folded or a.step or b.step):
        return False
    with np.errstate(all="ignore"):
        size = np.abs(x)
        if is_folded:  # A sum may cancel, and leave the rounding errors of its larger terms.
            roundings = _FOLDING_ROUNDINGS if dtype in _WIDE else _NARROW_FOLDING_ROUNDINGS
            size = roundings * (size + np.where(size < _CLAMP_HIGH, size, 0).mean())
        ours, theirs = _step(a.step, tile), _step(b.step, tile)
        # Between two sets of the same levels there is nothing to round.
        steps = np.where(ours == theirs, 0, ours + theirs) if a.step and b.step else ours + theirs
        allowed = relative * size + (absolute + _STEP_SLACK * steps)
        # Written so that a NaN, or a gap without end, is beyond any allowance.
        beyond = ~(np.abs(x - y) - allowed <= 0)
        if not beyond.any():
            return True
        x, y = x[beyond], y[beyond]
        excused = (x == y) | (np.isnan(x) & np.isnan(y))
        if a.dtype != b.dtype:
            wide, narrow = (x, y) if dtype == b.dtype else (y, x)
            excused |= _is_clamped(wide, narrow, relative, absolute)
    return bool(excused.all())


def _is_clamped(wide: Array, narrow: Array, relative: float, absolute: float) -> Array:
    before, after = np.abs(wide), np.abs(narrow)
    large = (np.sign(wide) == np.sign(narrow)) & (_CLAMP_HIGH * (1 - relative) <= after) & (after <= before)
    small = (before < _CLAMP_LOW) & (after <= _CLAMP_LOW * (1 + relative) + absolute)
    return np.asarray(large | small)


def _step(step: Lazy | None, tile: Tile) -> Array | float:
    return 0.0 if step is None else np.abs(step.read(tile))


def _sums(a: Array, b: Array) -> Distance:
    if "c" not in (a.dtype.kind, b.dtype.kind):
        return Distance(*sums(_floats(a), _floats(b)))
    parts = (np.ascontiguousarray(each, np.complex128).view(np.float64) for each in (a, b))
    return Distance(*sums(*map(_floats, parts)))._replace(unequal=int(np.count_nonzero(a - b)))


def _floats(array: Array) -> Floats:
    name = dtype_name(array.dtype)
    if name in KINDS and array.dtype.isnative:
        return Floats(np.ascontiguousarray(array).view(np.uint8), name)
    return Floats(np.ascontiguousarray(array, np.float64), "float64")


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None


def distance_in_order(a: Array, b: Array) -> Distance:
    """As the elements lie in their files. Training changes all tensors, and tiles would copy them."""
    return reduce(Distance.plus, starmap(distance, _blocks(a, b)), Distance())


def _as_stored(weight: Weight) -> Array | None:
    """The array of a weight of floats that lies in one piece, just as it is used."""
    array = weight.tensor.array if weight.tensor and not (weight.step or weight.is_computed) else None
    is_plain = array is not None and array.flags.c_contiguous and dtype_name(array.dtype) == weight.dtype
    return array if is_plain and weight.dtype in KINDS else None


def _plain_cast(left: Weight, right: Weight) -> Verdict | None:
    """The verdict if the narrower weight is the other rounded to nearest, which is quick to confirm."""
    a, b, total = _as_stored(left), _as_stored(right), Distance()
    if a is None or b is None or left.dtype == right.dtype:
        return None
    for x, y in _blocks(a, b):
        narrow, wide = sorted((x, y), key=lambda each: each.itemsize)
        if not same_bytes(wide.astype(narrow.dtype).view(np.uint8), narrow.view(np.uint8)):
            return None
        total = total.plus(distance(x, y))
    return Verdict("cast", total) if total.error is not None and total.error < _CAST_ERROR else None


def _blocks(a: Array, b: Array) -> Iterator[tuple[Array, Array]]:
    for index in block_indices((a.size,), 1, _BLOCK_ELEMENTS):
        x, y = a.reshape(-1)[index], b.reshape(-1)[index]
        check_unchanged(x)
        check_unchanged(y)
        try:
            yield x, y
        finally:
            release(x)
            release(y)
