"""How two weights in corresponding places relate: the same, cast, quantised, folded or changed."""

import math
from collections.abc import Iterable
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from isomorph.report.records import Relation
from isomorph.structure.tensors._sums import KINDS
from isomorph.structure.tensors.labels import dtype_name
from isomorph.weights.distance import Distance, distance, sieved_distance
from isomorph.weights.dtypes import is_coarse, narrowest, spacing, value_range
from isomorph.weights.lazy import Array, Lazy, Shape, Tile, tiles
from isomorph.weights.weight import Weight

# Converters to float16 raise a smaller magnitude to at most this, so that an epsilon does not vanish.
_RAISED_TO = 1e-7
# A magnitude from `_ENDLESS` on stands for infinity, as the -1e9 in many masks does. Converters lower it to
# what the narrow type holds, but not below `_LOWERED_TO`.
_ENDLESS, _LOWERED_TO = 1e9, 1e4
# Above this error a quantisation has lost the weight, however coarse its steps.
_QUANTISATION_LIMIT = 0.5
# The largest error of an element, as a share of the largest element. Without this bound, a zeroed channel
# would pass: it gets the scale 1, a step that excuses anything. Sound 8-bit levels stay within 1/254.
_COARSEST = dict.fromkeys(("int8", "uint8", "int16", "uint16", "int32"), 1 / 8)
_COARSEST |= dict.fromkeys(("int4", "uint4"), 1 / 4)
# llama.cpp's quantisers, given a real importance matrix, clip up to 6% of a row. They then fit the scale
# again, which adds another step, or up to a third to the outermost elements.
_MOST_CLIPPED, _REFITTED = 1 / 4, 2
# In these types of llama.cpp, each run of 16 elements of a row shares a scale. However a quantiser fits that,
# it never gives the larger of two of them the lower level.
_ORDERED_TYPES, _RUN = ("Q", "IQ4", "MXFP4"), 16
# Rounding scales a matrix only by chance: allow 1% and four standard errors. Clipping also shrinks it, by up
# to twice the squared error.
_SCALED_BY, _SHRINKAGE, _STANDARD_ERRORS = 0.01, 2, 4
# How many roundings a folded element may be off by, relative to the size of its terms.
# In 16 bits, eight would pass a fine-tuning.
_FOLDING_ROUNDINGS, _NARROW_FOLDING_ROUNDINGS = 8, 3
_WIDE = "float32", "float64"


class Verdict(NamedTuple):
    relation: Relation
    distance: Distance | None = None  # None if not measured.

    @property
    def is_sound(self) -> bool:
        return self.relation not in ("changed", "unchecked")


@np.errstate(all="ignore")
def relate(a: Weight, b: Weight, may_be_folded: bool = False, negligible: float = 0.0) -> Verdict:
    """The relation between two weights, read tile by tile.

    `may_be_folded` says that both may be results of folding, each with rounding errors of its own. A
    quantised weight whose elements are off by at most `negligible` counts as intact.
    """
    if a.recipe == b.recipe:
        return Verdict("same", Distance())
    if any(x.is_float and y.may_be_levels for x, y in ((a, b), (b, a))):
        # The scales are applied inside an operator that we have no definition of.
        return Verdict("unchecked")
    if a.tensor is None or b.tensor is None or a.shape != b.shape:
        is_stored = not (a.is_computed or b.is_computed)
        return Verdict("changed" if is_stored or a.shape != b.shape else "unchecked")
    may_be_folded &= a.dtype == b.dtype and a.dtype in _WIDE and not (a.step or b.step)
    if not may_be_folded and (verdict := _relate_stored(a, b)):
        return verdict
    total, is_close, peak, gap = Distance(), True, 0.0, 0.0
    coarsest = max(_COARSEST.get(each.levels, math.inf) if each.step else 0 for each in (a, b))
    is_ordered = _must_keep_order(a, b)
    for tile in tiles(a.shape):
        x, y = a.tensor.read(tile), b.tensor.read(tile)
        part = distance(x, y)
        total = total.plus(part)
        is_close = is_close and (part.unequal == 0 or _within_rounding(a, b, x, y, tile, may_be_folded))
        is_close = is_close and (not is_ordered or _keeps_order(x, y))
        if is_close and 0 < coarsest < math.inf:
            peak, gap = max(peak, np.abs(x).max()), max(gap, np.abs(x - y).max())
    if is_close and 0 < gap <= negligible:
        return Verdict("quantised", total)
    is_close = is_close and (not gap or gap <= coarsest * peak)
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
        return "quantised" if _has_survived(total) and not _is_scaled(a, total) else "changed"
    if is_coarse(narrowest(a.dtype, b.dtype)) and not _has_survived(total):
        return "changed"  # Without a scale, 8 bits may round a whole weight to zero.
    if a.is_computed or b.is_computed:
        return "folded"
    if a.dtype != b.dtype:
        return "cast"
    # Equal numbers that were never moved differ in their bits: in the sign of a zero, say.
    return "rearranged" if a.operations or b.operations else "changed"


def _has_survived(total: Distance) -> bool:
    return total.error is not None and total.error < _QUANTISATION_LIMIT


def _is_scaled(a: Weight, total: Distance) -> bool:
    """Whether a quantised matrix has grown or shrunk as a whole, which coarse steps would hide."""
    if len(a.shape) < 2 or not (total.aa and total.bb):
        return False
    rest = max(1 - (total.cosine or 1) ** 2, 0)  # The squared error that no factor explains.
    slack = _SCALED_BY + _STANDARD_ERRORS * math.sqrt(rest / math.prod(a.shape))
    original = total.bb if a.step else total.aa
    return not 1 - slack - _SHRINKAGE * rest <= total.ab / original <= 1 + slack


def _within_rounding(a: Weight, b: Weight, x: Array, y: Array, tile: Tile, may_be_folded: bool) -> bool:
    dtype, is_folded = narrowest(a.dtype, b.dtype), may_be_folded or a.is_computed or b.is_computed
    relative, absolute = spacing(a.dtype, b.dtype)
    if a.dtype == b.dtype and not (is_folded or a.step or b.step):
        return False
    size = np.abs(x)
    if is_folded:  # A sum may cancel, and leave the rounding errors of its larger terms.
        terms = [each.terms.read(tile) for each in (a, b) if each.terms]
        if may_be_folded:  # The terms are not in the file, so the median element stands in for their size.
            terms.append(size + np.median(size))
        roundings = _FOLDING_ROUNDINGS if dtype in _WIDE else _NARROW_FOLDING_ROUNDINGS
        size = roundings * reduce(np.maximum, terms, size)
    ours, theirs = _step(a.step, tile), _step(b.step, tile)
    # Where both sides have the same step, requantising rounds nothing.
    steps = np.where(ours == theirs, 0, ours + theirs) if a.step and b.step else ours + theirs
    allowed = relative * size + (absolute + steps)
    # Negated, so that a NaN or an infinite gap is beyond any allowance.
    beyond = ~(np.abs(x - y) - allowed <= 0)
    if not beyond.any():
        return True
    may_be_clipped = (a.is_clipped or b.is_clipped) and _clipped_share(beyond, a.shape) <= _MOST_CLIPPED
    x, y, allowed = x[beyond], y[beyond], np.broadcast_to(allowed, beyond.shape)[beyond]
    excused = (x == y) | (np.isnan(x) & np.isnan(y))
    if a.dtype != b.dtype:
        excused |= _is_clamped(*((x, y) if dtype == b.dtype else (y, x)), dtype)
    for quantised, before, after in ((a, y, x), (b, x, y)):
        if may_be_clipped and quantised.is_clipped:
            excused |= ((after / before > 0) & (after / before < _REFITTED)) | (np.abs(x - y) <= 2 * allowed)
    return bool(excused.all())


def _clipped_share(beyond: Array, shape: Shape) -> float:
    """Of the worst row. A narrow last tile counts as a full one, since one clipped block may fill it."""
    return float(beyond.sum(-1).max() / next(tiles(shape))[-1].stop)


def _must_keep_order(a: Weight, b: Weight) -> bool:
    """Whether they are in llama.cpp's types, or one is and the other is as it was stored."""
    quantised = [each for each in (a, b) if each.step]
    are_runs_whole = all(x.levels.startswith(_ORDERED_TYPES) and x.keeps_columns for x in quantised)
    return bool(quantised) and are_runs_whole and not (a.is_computed or b.is_computed)


def _keeps_order(x: Array, y: Array) -> bool:
    """Whether no two inner elements of a run have changed places.

    That tells a rounding from one of another checkpoint, even if the two are far less than a step apart.
    """
    # If any order sorts both, that of their sum does. The outermost are left to the rule for clipping.
    order = (x + y).reshape(-1, _RUN).argsort()[:, 1:-1] + np.arange(0, x.size, _RUN)[:, None]
    return not (np.diff(x.take(order)) * np.diff(y.take(order)) < 0).any()


def _is_clamped(wide: Array, narrow: Array, dtype: str) -> Array:
    """Whether each element is what converters write for a number that the narrow type cannot hold."""
    (relative, absolute), before, after = spacing(dtype), np.abs(wide), np.abs(narrow)
    # Any very negative number works in a mask, but an upper bound must stay as high as it can.
    lowest = np.where(wide < 0, _LOWERED_TO, min(value_range(dtype)[1], _ENDLESS))
    clamped = (before >= _ENDLESS) & (after >= lowest * (1 - relative)) & (after <= before)
    if dtype == "float16":
        clamped |= (before < _RAISED_TO) & (after <= _RAISED_TO * (1 + relative) + absolute)
    return np.asarray(clamped & (np.sign(wide) == np.sign(narrow)))


def _step(step: Lazy | None, tile: Tile) -> Array | float:
    return 0.0 if step is None else np.abs(step.read(tile))


def _as_stored(weight: Weight) -> Array | None:
    """The stored array, if it holds floats and is used as it is, or transposed."""
    array = weight.tensor.view if weight.tensor and not (weight.step or weight.is_computed) else None
    is_plain = array is not None and dtype_name(array.dtype) == weight.dtype
    return array if is_plain and weight.dtype in KINDS else None


def _relate_stored(a: Weight, b: Weight) -> Verdict | None:
    """The verdict on two weights that are read as they are stored, with no tile in double precision."""
    x, y = _as_stored(a), _as_stored(b)
    if x is None or y is None:
        return None
    total, is_close = sieved_distance(
        x,
        y,
        (0, 0) if a.dtype == b.dtype else spacing(a.dtype, b.dtype),
        partial(_within_rounding, a, b, tile=(), may_be_folded=False),
    )
    return Verdict(_relation(a, b, total) if is_close else "changed", total)
