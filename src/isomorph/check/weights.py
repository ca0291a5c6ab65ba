"""Pairs the weights of two models by their values, so that both can run on the same numbers."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from isomorph.runtimes.runner import StoredWeight
from isomorph.weights.distance import Distance, distance
from isomorph.weights.dtypes import spacing
from isomorph.weights.lazy import Array, Shape, elementwise, stored, tiles
from isomorph.weights.nearest import ALIKE, corner, error_table, sample
from isomorph.weights.relation import relate
from isomorph.weights.weight import Weight

_CANDIDATES = 3
# The rounding of levels that we cannot read: that of 8 bits.
_UNKNOWN_NOISE = 0.01
# What is left of a quantised weight's error once its fitted scale is undone: rounding may scale it by 1%.
_FITTED_NOISE = 0.004
_FOLDED_MARGIN = 3  # A sample of one corner tells a weight's rounding only so well.
# A row has changed if its error is so many times that of the table's best tenth.
_ROW_MARGIN = 5
_ROW_ELEMENTS = 1 << 20
# In a rounded matrix, a row is spoilt if it has so many times the error of rounding, and few others have.
_SPOILT_MARGIN, _MOST_SPOILT = 3, 0.1


class SharedNumbers:
    """Wherever one model's weight is a rounding of the other's, one of them takes the other's numbers.

    A 16-bit weight takes its twin's. A quantised one cannot, so its twin takes the dequantised numbers.
    For each side, `taken` holds those by name, and `noise` the error of each rounded weight that stays.
    """

    def __init__(self, weights: Sequence[Sequence[StoredWeight]], may_take: bool) -> None:
        self.taken: tuple[dict[str, Array], dict[str, Array]] = {}, {}
        self.noise: tuple[dict[str, float], dict[str, float]] = {}, {}
        self._spoken_for: set[int] = set()  # The twins that equal some weight as they are.
        self._settled: set[int] = set()
        self._parts: list[StoredWeight] = []  # Kept, since weights are known by their addresses.
        rounded = [[each for each in side if _is_rounded(each.weight)] for side in weights]
        for side in (1, 0) if may_take else ():
            if rounded[side]:
                pool = _Pool(weights[1 - side])
                self._note_exact_twins([each for each in weights[side] if not _is_rounded(each.weight)], pool)
                for each in sorted(rounded[side], key=lambda each: not each.is_plain):
                    if id(each) not in self._settled and each.weight.tensor:
                        self._pair(side, each, pool)
                    is_packed = len(each.weight.shape) == 2 and each.weight.shape[0] % 3 == 0
                    if id(each) not in self._settled and each.weight.step and is_packed:
                        self._pair_packed(side, each, pool)
        for noise, members in zip(self.noise, rounded, strict=True):
            for each in members:
                if id(each) not in self._settled and (error := _noise(each.weight)):
                    noise[each.name] = max(error, noise.get(each.name, 0))

    def _note_exact_twins(self, unrounded: Sequence[StoredWeight], pool: "_Pool") -> None:
        """A table that is tied to a quantised layer must keep its numbers, if the other model's does."""
        for each in unrounded:
            if len(each.weight.shape) > 1:
                for twin, _, error in pool.candidates(each, self._spoken_for)[:1]:
                    if error == 0:
                        self._spoken_for.add(id(twin))

    def _pair(self, side: int, own: StoredWeight, pool: "_Pool") -> None:
        for twin, is_transposed, _ in pool.candidates(own, self._spoken_for):
            ours, theirs = _matrix(own.weight, is_transposed), _matrix(twin.weight, False)
            verdict = relate(theirs, ours)
            found, may_take = verdict.distance or Distance(dd=1), self._may_take(twin, own)
            factor = found.ab / found.aa if found.aa and found.ab else 1.0
            if not found.dd:
                pass
            elif verdict.is_sound and own.is_plain:
                self.taken[side][own.name] = numbers(_matrix(twin.weight, is_transposed), own.weight.shape)
            elif verdict.is_sound and may_take:
                self.taken[1 - side][twin.name] = numbers(ours, twin.weight.shape)
            elif may_take and ours.step and relate(_scaled(theirs, np.array(factor)), ours).is_sound:
                # The twin takes the rounding, and not the factor, which may be a fault.
                self.taken[1 - side][twin.name] = numbers(
                    _scaled(ours, np.array(1 / factor)), twin.weight.shape
                )
                self.noise[side][own.name] = _FITTED_NOISE
            elif (own.is_plain or may_take) and (spoilt := _spoilt_lines(theirs, ours)) is not None:
                # They share all but the spoilt lines, which the rounding of the rest would hide.
                x, y = (numbers(each, each.shape) for each in (theirs, ours))
                if own.is_plain:
                    mixed = np.where(spoilt, y, x)
                    self.taken[side][own.name] = (mixed.T if is_transposed else mixed).reshape(
                        own.weight.shape
                    )
                else:
                    self.taken[1 - side][twin.name] = np.where(spoilt, x, y).reshape(twin.weight.shape)
            else:
                continue
            self._settle(own, twin)
            return
        if own.weight.step and (kernel := pool.unfolded(own)) and self._may_take(kernel, own):
            self._pair_folded(side, own, kernel)

    def _pair_packed(self, side: int, own: StoredWeight, pool: "_Pool") -> None:
        """A fused attention holds the weights of its queries, keys and values as one."""
        rows = own.weight.shape[0] // 3
        parts = [own._replace(weight=own.weight.sliced(0, i * rows, (i + 1) * rows)) for i in range(3)]
        self._parts += parts
        for part in parts:
            self._pair(side, part, pool)
        if self._settled.issuperset(map(id, parts)):
            self._settled.add(id(own))

    def _pair_folded(self, side: int, own: StoredWeight, twin: StoredWeight) -> None:
        """An exporter may have folded a batch norm in, so each channel has a factor of its own."""
        ours = _matrix(own.weight, False)
        a, b = (numbers(each.weight, (ours.shape[0], -1)) for each in (twin, own))
        with np.errstate(all="ignore"):
            factors = np.nan_to_num((a * b).sum(1, keepdims=True) / (a * a).sum(1, keepdims=True))
            noise = _noise(own.weight)
            if np.linalg.norm(b - factors * a) <= _FOLDED_MARGIN * noise * np.linalg.norm(b):
                self.taken[1 - side][twin.name] = np.where(factors, b / factors, a).reshape(twin.weight.shape)
                self.noise[side][own.name] = noise / math.sqrt(a.shape[1])  # The error of a fitted factor.
                self._settle(own, twin)

    def _may_take(self, twin: StoredWeight, own: StoredWeight) -> bool:
        return twin.is_plain and id(twin) not in self._spoken_for and not own.is_plain

    def _settle(self, own: StoredWeight, twin: StoredWeight) -> None:
        self._settled |= {id(own), id(twin)}
        self._spoken_for.add(id(twin))


class Twin(NamedTuple):
    """A weight of the other model that holds the same numbers, but for rounding."""

    name: str
    is_transposed: bool


def twins(ours: Sequence[StoredWeight], theirs: Sequence[StoredWeight]) -> dict[str, list[Twin]]:
    """For each of our weights by name, all such of theirs."""
    pool = _Pool(theirs)
    return {
        own.name: [
            Twin(twin.name, is_transposed)
            for twin, is_transposed, error in pool.candidates(own, set(), len(theirs))
            if error <= max(spacing(each.weight.dtype)[0] for each in (own, twin))
        ]
        for own in ours
        if own.weight.tensor
    }


class ChangedTable(NamedTuple):
    """Two tables that agree in some rows, and not in these."""

    left: str
    right: str
    length: int
    rows: Array  # The worst first.


def changed_tables(ours: Sequence[StoredWeight], theirs: Sequence[StoredWeight]) -> Iterator[ChangedTable]:
    """A run reads every element of a layer's weight, but only some rows of a table."""
    by_shape: dict[Shape, tuple[list[StoredWeight], list[StoredWeight]]] = defaultdict(lambda: ([], []))
    for side, weights in enumerate((ours, theirs)):
        for each in weights:
            if each.weight.tensor and len(shape := _squeezed(each.weight.shape)) > 1:
                by_shape[shape][side].append(each)
    for shape, (lefts, rights) in by_shape.items():
        sides = [[each for each in side if each.is_table] for side in (lefts, rights)]
        for table in sides[0] or sides[1]:
            others = (sides[1] or rights) if sides[0] else lefts
            if not others:
                continue
            samples = np.array([sample(_matrix(each.weight, False)) for each in (table, *others)])
            twin = others[int(np.nan_to_num(error_table(samples[:1], samples[1:])[0]).argmin())]
            a, b = (table, twin) if sides[0] else (twin, table)
            errors, sizes = _row_errors(_matrix(a.weight, False), _matrix(b.weight, False))
            usual = np.quantile(errors, 0.1, method="lower")
            # A cast costs a large row more than the others.
            rounding = max(_noise(a.weight), _noise(b.weight)) * np.maximum(sizes, 1)
            rows = np.flatnonzero(errors > np.maximum(_ROW_MARGIN * usual, rounding))
            if rows.size and usual < ALIKE:
                yield ChangedTable(a.name, b.name, shape[0], rows[np.argsort(-errors[rows], kind="stable")])


def changed_rows(tables: Sequence[ChangedTable]) -> Mapping[int, Array]:
    """By the length of their table."""
    lengths = {each.length for each in tables}
    return {n: np.concatenate([each.rows for each in tables if each.length == n]) for n in lengths}


def arrangements(weight: Weight, shape: Shape) -> Iterator[Array]:
    """A weight's numbers in another shape, as they are or transposed."""
    for is_transposed in (False, True) if len(_squeezed(shape)) == 2 else (False,):
        if weight.tensor and _squeezed(weight.shape)[:: -1 if is_transposed else 1] == _squeezed(shape):
            yield numbers(_matrix(weight, is_transposed), shape)


def numbers(weight: Weight, shape: Shape) -> Array:
    """In float32, and without a copy if they are stored so."""
    assert weight.tensor is not None
    if (array := weight.tensor.array) is None or array.dtype != np.float32:
        array = np.empty(weight.shape, np.float32)
        with np.errstate(over="ignore"):
            for tile in tiles(weight.shape):
                array[tile] = weight.tensor.read(tile)
    return array.reshape(shape)


class _Pool:
    """The weights of one model, with a sample of each, by shape."""

    def __init__(self, weights: Sequence[StoredWeight]) -> None:
        self._members: dict[Shape, list[StoredWeight]] = defaultdict(list)
        for each in weights:
            if each.weight.tensor:
                self._members[_squeezed(each.weight.shape)].append(each)
        self._samples = {
            shape: np.array([sample(_matrix(each.weight, False)) for each in members])
            for shape, members in self._members.items()
        }

    def candidates(
        self, own: StoredWeight, spoken_for: set[int], most: int = _CANDIDATES
    ) -> list[tuple[StoredWeight, bool, float]]:
        """The nearest few, each with whether it is transposed, and the error of its sample."""
        found = []
        for is_transposed in (False, True) if len(_squeezed(own.weight.shape)) == 2 else (False,):
            matrix = _matrix(own.weight, is_transposed)
            if (samples := self._samples.get(matrix.shape)) is not None:
                gaps = np.linalg.norm(samples - sample(matrix), axis=1)
                with np.errstate(all="ignore"):
                    errors = np.where(gaps, gaps / np.linalg.norm(samples, axis=1), 0)
                # A single number may have been clamped, as a mask is.
                near = [i for i in np.argsort(errors)[: 4 * most] if errors[i] < ALIKE or not matrix.shape]
                found += [(self._members[matrix.shape][i], is_transposed, float(errors[i])) for i in near]
        # Tied weights are equally near, and pair by their use.
        found.sort(
            key=lambda x: (float(f"{x[2]:.6g}"), id(x[0]) in spoken_for, x[0].is_table != own.is_table)
        )
        return found[:most]

    def unfolded(self, own: StoredWeight) -> StoredWeight | None:
        """The kernel whose sample is the nearest, if each channel may be scaled."""
        matrix = _matrix(own.weight, False)
        if len(matrix.shape) < 2 or (samples := self._samples.get(matrix.shape)) is None:
            return None
        b = sample(matrix).reshape(corner(matrix.shape)[0].stop, -1)
        a = samples.reshape(len(samples), *b.shape)
        with np.errstate(all="ignore"):
            explained = np.nansum(np.square((a * b).sum(2)) / np.square(a).sum(2), 1)
        return self._members[matrix.shape][int(explained.argmax())]


def _squeezed(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def _matrix(weight: Weight, is_transposed: bool) -> Weight:
    """Without its axes of length 1, which exporters add and drop."""
    squeezed = weight.reshaped(_squeezed(weight.shape))
    return squeezed.transposed(1, 0) if is_transposed else squeezed


def _scaled(weight: Weight, factor: Array) -> Weight:
    assert weight.tensor is not None
    return weight._replace(tensor=elementwise(np.multiply, weight.tensor, stored(factor)), recipe=object())


def _is_rounded(weight: Weight) -> bool:
    return bool(weight.step) or weight.tensor is None or spacing(weight.dtype) > spacing("float32")


def _noise(weight: Weight) -> float:
    """The relative error that a weight has by its rounding, judged by a sample."""
    if weight.tensor is None:
        return _UNKNOWN_NOISE
    elements = sample(weight)
    if weight.step:
        size = float(np.linalg.norm(elements))
        steps = float(np.linalg.norm(sample(weight._replace(tensor=weight.step))))
        return min(steps / math.sqrt(12) / size, 1.0) if size else 0.0
    # Numbers with few bits, such as 0.5 and 3, were exact to begin with.
    is_round = weight.tensor.size == len(elements) and not (np.frexp(elements)[0] * 16 % 1).any()
    return 0.0 if is_round else spacing(weight.dtype)[0] / 2


def _spoilt_lines(a: Weight, b: Weight) -> Array | None:
    """Of two matrices that differ by rounding but for a few rows or columns: a mask of those."""
    for axis in (0, 1) if len(a.shape) == 2 else ():
        errors, sizes = _row_errors(*(_matrix(each, bool(axis)) for each in (a, b)))
        allowed = _SPOILT_MARGIN * max(_noise(a), _noise(b)) * np.maximum(sizes, 1)
        if 0 < np.mean(errors > allowed) <= _MOST_SPOILT:
            return np.expand_dims(errors > allowed, 1 - axis)
    return None


def _row_errors(a: Weight, b: Weight) -> tuple[Array, Array]:
    """The error of each row and its size in `a`, both against the size of a usual row."""
    assert a.tensor is not None and b.tensor is not None
    squares, total = np.zeros((2, a.shape[0])), 0.0
    for tile in tiles(a.shape, _ROW_ELEMENTS):
        x, y = (each.read(tile) if each.array is None else each.array[tile] for each in (a.tensor, b.tensor))
        total += (part := distance(x, y)).aa
        if part.dd:
            x = x.astype(np.float64)
            both = np.nan_to_num([x - y.astype(np.float64), x], posinf=1e30, neginf=1e30)
            squares[:, tile[0]] += np.square(both).reshape(2, len(x), -1).sum(2)
    errors, sizes = np.sqrt(squares / (total / a.shape[0] if 0 < total < math.inf else 1))
    return errors, sizes
