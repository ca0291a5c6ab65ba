"""How far apart two values are that models have computed, and how far they may be.

A vocabulary's logits are known by a last axis as long as a table that an input indexes, of at least 20 rows.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from isomorph.report.check.records import Measure
from isomorph.runtimes.runner import TOLERANCES, Precision, is_float
from isomorph.structure.tensors.labels import tensor_label
from isomorph.weights.distance import Distance, blocks, distance
from isomorph.weights.lazy import Array

# An element beyond this is taken for a mask: the mildest in use is -10,000, less the score that it hides.
# One such would swamp the error of all the others.
MASKED = 9e3
# The mean KL divergence that rounding may cost a vocabulary's logits.
_KL_LIMITS = {"tf32": 0.01, "float16": 0.01, "bfloat16": 0.01, "quantised": 0.1}
# Centring leaves a row its rounding errors, and takes away its size. So a row counts only if this share of it
# is left: at float32, and below it.
_LEFT_BY_CENTRING, _NARROW_LEFT_BY_CENTRING = 1e-2, 1e-1
_BLOCK_ELEMENTS = 1 << 18


class Standard(NamedTuple):
    """What outputs are held to."""

    tolerance: float = TOLERANCES["float32"]
    precision: Precision = "float32"
    is_plain: bool = False  # Whether the error alone decides, as when the user gives the tolerance.
    vocabulary: int = 0  # The length of the longest table that an input indexes.
    allowed: float = 0.0  # What the user allows rounding to cost, in any measure.
    wider: tuple[tuple[str, Precision], ...] = ()  # The outputs that nothing as narrow as `precision` feeds.

    def of(self, output: str) -> "Standard":
        precision = dict(self.wider).get(output)
        return self._replace(tolerance=TOLERANCES[precision], precision=precision) if precision else self

    def unrounded(self, measures: Mapping[str, Measure]) -> dict[str, Measure]:
        """Those of the outputs that are computed in float32."""
        return {name: each for name, each in measures.items() if self.of(name).precision == "float32"}


def measure(
    a: Any, b: Any, standard: Standard = Standard(), padded: Array | None = None, scale: float = 0.0
) -> Measure:
    """Between two outputs, each a tensor or a nest of lists and mappings.

    The elements that are `padded` count only if they are not finite. Errors are divided by at least the norm
    of a tensor whose elements are of this `scale`.
    """
    ours, theirs = leaves(a), leaves(b)
    if len(ours) != len(theirs):
        return Measure(None, flaw="has another number of items in B")
    found = (_measure(x, y, standard, padded, scale) for x, y in zip(ours, theirs, strict=True))
    return max(found, key=lambda each: each.excess, default=Measure())


def pooled(measures: Sequence[Measure]) -> Measure:
    """Over several runs: the largest error, but the mean divergence and the share of all labels."""
    worst = max(measures, key=lambda each: each.excess)
    total = sum(each.total for each in measures)
    if worst.flaw or not total:
        return worst
    if worst.differing is not None:
        differing = sum(each.differing or 0 for each in measures)
        return worst._replace(error=differing / total, differing=differing, total=total)
    worst = worst._replace(error=max(each.error or 0 for each in measures), total=total)
    if worst.kl is None:
        return worst
    kl = sum((each.kl or 0) * each.total for each in measures) / total
    return worst._replace(kl=kl, top1=sum((each.top1 or 0) * each.total for each in measures) / total)


def inner_error(a: Array, b: Array) -> float:
    """The error between two arrays of one size, without the elements that both mask."""
    total = distance(a.reshape(-1), b.reshape(-1))
    if not total.aa <= MASKED**2 and has_masks(a) and has_masks(b):
        total = Distance()
        for x, y in blocks(a.reshape(-1), b.reshape(-1)):
            total = total.plus(_distances(*_wide(x, y))[1])
    return math.inf if total.error is None else total.error


def scale_of(output: Any) -> float:
    """The root mean square of an output's floats, but for masks."""
    floats = [leaf.reshape(-1)[:_BLOCK_ELEMENTS] for leaf in leaves(output) if is_float(leaf)]
    sizes = np.concatenate([np.abs(_wide(each, each)[0]) for each in floats] or [np.zeros(0)])
    sizes = sizes[sizes <= MASKED]
    return math.sqrt(np.square(sizes).mean()) if sizes.size else 0.0


def has_masks(array: Array) -> bool:
    """Whether it may have any. That is quicker to learn than where they are."""
    return (
        array.dtype.char not in "fd" or not -MASKED <= array.min(initial=0) <= array.max(initial=0) <= MASKED
    )


def are_masked(a: Array, b: Array) -> Array:
    return np.asarray((np.abs(a) > MASKED) & (np.abs(b) > MASKED) & ((a.real > 0) == (b.real > 0)))


def leaves(output: Any) -> list[Array]:
    """The arrays in an output. A mapping gives two: its keys, and its values."""
    found, pending = [], [output]
    while pending:
        if isinstance(item := pending.pop(), list | tuple):
            pending += reversed(item)
        elif isinstance(item, Mapping):
            found += [np.array(sorted(item)), np.array([item[key] for key in sorted(item)])]
        elif item is not None:
            found.append(np.asarray(item))
    return found


def _measure(a: Array, b: Array, standard: Standard, padded: Array | None, scale: float) -> Measure:
    if a.shape != b.shape or is_float(a) != is_float(b):
        return Measure(None, flaw=f"is {tensor_label(a)} in A and {tensor_label(b)} in B")
    counts = np.ones((), bool) if padded is None else ~padded
    is_narrow, limit = standard.precision != "float32", max(standard.tolerance, standard.allowed)
    if not is_float(a):
        differing = int(np.count_nonzero((a != b) & counts))
        total = int(np.count_nonzero(np.broadcast_to(counts, a.shape)))
        return Measure(differing / max(total, 1), limit if is_narrow else 0, differing=differing, total=total)
    if not a.size:
        return Measure(0.0, limit)
    is_logits = is_narrow and a.ndim > 1 and a.shape[-1] == standard.vocabulary and a.dtype.kind != "c"
    left = _NARROW_LEFT_BY_CENTRING if is_narrow else _LEFT_BY_CENTRING
    whole = kept = centred = Distance()
    kl, top1, rows, unlike = 0.0, 0, 0, 0
    with np.errstate(all="ignore"):
        for x, y, counted in _rows(a, b, np.broadcast_to(counts, a.shape)):
            if not (is_finite := np.isfinite(x) & np.isfinite(y)).all():
                unlike += int(np.count_nonzero(~is_finite & (x != y) & ~(np.isnan(x) & np.isnan(y))))
            if padded is not None:
                x, y, counted = (each[counted.any(1)] for each in (x, y, counted))
                x, y = np.where(counted, x, 0), np.where(counted, y, 0)
            parts = _distances(x, y)
            whole, kept = whole.plus(parts[0]), kept.plus(parts[1])
            if not standard.is_plain and parts[0].dd:
                centred = centred.plus(_centred(x, y, left))
            if is_logits and not unlike:
                kl, rows = kl + _divergence(x, y), rows + len(x)
                top1 += int(np.count_nonzero(x.argmax(1) == y.argmax(1)))
    if unlike:
        words = f"differs in where it is NaN or infinite, at {unlike:,} of {a.size:,} elements"
        return Measure(None, flaw=words, is_not_finite=True)
    floor = scale**2 * a.size
    errors = [each._replace(aa=max(each.aa, floor)).error for each in (whole, kept)]
    if None in errors:
        return Measure(None, flaw="is zero in A, and not in B")
    found = Measure(
        max(each or 0.0 for each in errors), limit, centred=centred.error or 0.0, cosine=kept.cosine
    )
    if floor > kept.aa:  # Then A's is little but noise.
        found = found._replace(centred=found.centred * math.sqrt(kept.aa / floor))
    if rows:
        found = found._replace(kl=max(kl / rows, 0.0), top1=top1 / rows, total=rows)
        if not standard.is_plain:
            found = found._replace(limit=max(_KL_LIMITS[standard.precision], standard.allowed), by_kl=True)
    return found


def _rows(a: Array, b: Array, counts: Array) -> Iterator[tuple[Array, Array, Array]]:
    """The rows along the last axis, some at a time, in double precision."""
    width = a.shape[-1] if a.ndim else 1
    x, y, counted = (each.reshape(-1, width) for each in (a, b, counts))
    for start in range(0, len(x), step := max(_BLOCK_ELEMENTS // width, 1)):
        yield *_wide(x[start : start + step], y[start : start + step]), counted[start : start + step]


def _wide(a: Array, b: Array) -> tuple[Array, Array]:
    dtype = np.complex128 if "c" in (a.dtype.kind, b.dtype.kind) else np.float64
    return a.astype(dtype), b.astype(dtype)


def _distances(a: Array, b: Array) -> tuple[Distance, Distance]:
    """Of the whole, and without the elements that both mask."""
    whole = distance(a, b)
    if whole.aa <= MASKED**2 or not (masked := are_masked(a, b)).any():
        return whole, whole
    return whole, distance(a[~masked], b[~masked])


def _centred(a: Array, b: Array, least_left: float) -> Distance:
    """With the mean of each row taken away, since a softmax ignores it, however large it is."""
    seen = np.abs(a) <= MASKED
    if seen.all():
        x, y = (each - each.mean(1, keepdims=True) for each in (a, b))
    else:
        a, b = np.where(seen, a, 0), np.where(seen, b, 0)
        x, y = (seen * (each - each.sum(1, keepdims=True) / seen.sum(1, keepdims=True)) for each in (a, b))
    is_left = np.linalg.norm(x, axis=1) > least_left * np.linalg.norm(a, axis=1)
    return distance(x[is_left], y[is_left])


def _divergence(a: Array, b: Array) -> float:
    """The sum over the rows of the KL divergence of B's distribution from A's."""
    x, y = (each - each.max(1, keepdims=True) for each in (a, b))
    p, q = (each - np.log(np.exp(each).sum(1, keepdims=True)) for each in (x, y))
    return float(np.nansum(np.exp(p) * (p - q)))
