"""`Generator`: seeded inputs that suit ordinary models, as a probe describes them."""

import math
from collections.abc import Collection, Iterator, Mapping
from typing import Literal, NamedTuple

import numpy as np

from isomorph.check.inputs.ports import MOST_DEFAULTS, Pairs, joint
from isomorph.check.inputs.sizes import Choice, Sizes
from isomorph.programs.errors import cannot_decide
from isomorph.runtimes.runner import Feeds, Port
from isomorph.weights.dtypes import is_inexact, is_integer, value_range
from isomorph.weights.lazy import Array, Shape

Masking = Literal["right", "left", "none", "row", "lengths"]
Values = Literal["normal", "large", "zeros", "ties", "negative", "defaults"]

_MOST_ELEMENTS = 1 << 28
_WORDS = np.array(["the", "quick", "brown", "fox", "jumps", "over", "a", "dog"], object)
_LARGE = 30  # Enough to reach a bound such as ReLU6's after some layers, and too little to overflow an Exp.


class Probe(NamedTuple):
    """How to make one set of inputs. An ordinary draw has no name."""

    sizes: Choice
    name: str = ""
    words: str = ""  # What the verdict says if it shows a fault. For a probe of sizes, those say it.
    padding: Masking = "right"
    values: Values = "normal"
    rows: Mapping[int, Array] | None = None  # By the length of a table, rows that its indices must hold.
    run: int = 0
    switches: Collection[str] | None = None  # Those that are on. If None, all are on in odd runs.
    highest_index: int = 3  # Of those whose table is not known, and of sizes and axes.


class Generator:
    """Makes the inputs of two models, under A's names. Both get the same numbers."""

    def __init__(self, pairs: Pairs, dims: Mapping[str, int], seed: int) -> None:
        self._pairs = [
            (a._replace(shape=(None, None)) if a.shape is b.shape is None else a, b)  # Most take a matrix.
            for a, b in pairs
            if not a.is_optional
        ]
        self._defaults = {
            a.name: a.default
            for a, b in pairs
            if a is not b and a.is_optional and a.default is not None and a.default.size <= MOST_DEFAULTS
            if b.default is not None and not (a.is_positive or b.is_positive)
            if np.array_equal(a.default.astype(b.default.dtype), b.default)
        }
        for a, b in self._pairs:
            if a.dtype is None or b.dtype is None:
                raise cannot_decide(f"the input {a.name} is no tensor, and only tensors can be given")
            if (a.dtype.kind == "O") != (b.dtype.kind == "O"):
                raise cannot_decide(
                    f"the input {a.name} holds strings in one model, and numbers in the other"
                )
        self.ports = list(map(joint, self._pairs))
        self.sizes, self._seed = Sizes(self._pairs, self.ports, dims), seed
        self.are_masks_inverted = False  # Whether they hold 1 for padding.

    def switches(self, sizes: Choice) -> list[str]:
        """The inputs that are one boolean, such as whether to use a cache."""
        return [
            port.name
            for port, shape in zip(self.ports, self.sizes.shapes(sizes), strict=True)
            if port.dtype == np.bool_ and math.prod(shape) == 1 and "mask" not in port.name.lower()
        ]

    def attempts(self, tables: Collection[int]) -> Iterator[Probe]:
        """The ordinary draws to try, in turn, until A runs. `tables` are the lengths of its tables."""
        has_indices = any(port.role == "index" or port.is_positive for port in self.ports)
        for sizes in self.sizes.attempts(tables):
            yield from (Probe(sizes, highest_index=n) for n in ((3, 1, 0) if has_indices else (3,)))

    def draw(self, probe: Probe) -> Feeds:
        shapes = self.sizes.shapes(probe.sizes)
        indexed = {shape for port, shape in zip(self.ports, shapes, strict=True) if port.limit}
        longest = max((size for shape in shapes for size in shape[1:2]), default=1)
        past, switches, feeds = self.sizes.past(probe.sizes), self.switches(probe.sizes), {}
        masks = [shape for port, shape in zip(self.ports, shapes, strict=True) if port.role == "mask"]
        for number, (port, (_, b), shape) in enumerate(zip(self.ports, self._pairs, shapes, strict=True)):
            assert port.dtype is not None
            if (size := math.prod(shape)) > _MOST_ELEMENTS:
                raise cannot_decide(
                    f"the input {port.name} would have {size:,} elements: choose smaller sizes with --dim"
                )
            random = np.random.default_rng([self._seed, probe.run, number])
            if port.dtype.kind == "O":
                array = random.choice(_WORDS, shape)
            elif port.name in switches:
                array = np.full(
                    shape, probe.run % 2 if probe.switches is None else port.name in probe.switches
                )
            elif port.role == "mask":
                array = _mask(shape, probe.padding) != self.are_masks_inverted
            elif port.role == "bias":
                lowest = max(value_range(each.name)[0] for each in (port.dtype, b.dtype or port.dtype))
                seen = 0 if "mask" in port.name.lower() else random.standard_normal(shape)
                array = np.where(_mask(shape, probe.padding), seen, lowest)
            elif port.role == "position":
                array = _positions(shape, past, masks, probe.padding)
                array = _with_rows(array % port.limit, port, probe) if port.limit else array
            elif port.role == "length":
                array = np.full(shape, longest)
                array.flat[-1:] -= longest // 4 if probe.padding == "lengths" else 0
            elif port.limit and is_integer(port.dtype.name):
                rows = min(port.limit, value_range(port.dtype.name)[1])
                array = _with_rows(random.integers(int(rows), size=shape), port, probe)
            elif port.role == "index" and (probe.highest_index < 3 or shape not in indexed):
                array = random.integers(probe.highest_index + 1, size=shape)
            elif is_integer(port.dtype.name) and shape in indexed:
                array = _mask(shape, probe.padding)  # Beside ids, these are a mask or the types of tokens.
            else:
                array = _numbers(port, shape, probe, random)
            # By way of B's type, so that both models get the same numbers.
            feeds[port.name] = np.asarray(array).astype(b.dtype).astype(port.dtype, order="C")
        if probe.values == "defaults":
            feeds |= {name: _other(default) for name, default in self._defaults.items()}
        return feeds


def _numbers(port: Port, shape: Shape, probe: Probe, random: np.random.Generator) -> Array:
    assert port.dtype is not None
    values, highest = probe.values, probe.highest_index
    if port.is_positive and not highest:  # The first axis, or a share such as a threshold.
        return np.full(shape, 0.5 if is_inexact(port.dtype.name) else 0)
    if port.is_positive:
        return random.integers(1, highest + 1, size=shape)
    if is_inexact(port.dtype.name):
        array = np.asarray(random.standard_normal(shape, np.float32))
        if values == "zeros":  # The first item of the batch, and a row of the last.
            array[(slice(1),) * min(len(shape), 1)] = 0
            array[(slice(-1, None),) * (len(shape) - 1)] = 0
        return (
            array * _LARGE if values == "large" else np.rint(array / 1.5) + 0.0 if values == "ties" else array
        )
    if port.dtype.itemsize == 1:  # Pixels.
        return random.integers(256, size=shape)
    if values == "negative" and port.dtype.kind == "i":
        return np.asarray(random.integers(1, 100, size=shape) * random.choice([-1, -1, 1], shape))
    return random.integers(1, 4, size=shape)


def _mask(shape: Shape, padding: Masking) -> Array:
    """Ones, but for some padding in the last item of the batch."""
    mask = np.ones(shape)
    if not mask.size or not shape or shape[-1] < 2:
        return mask
    last, count = mask[-1] if len(shape) > 1 else mask, max(shape[-1] // 4, 1)
    if padding in ("right", "lengths"):
        last[..., -count:] = 0
    elif padding == "left":
        last[..., :count] = 0
    elif padding == "row" and len(shape) > 2 and shape[-2] > 1:
        last[..., -1, :] = 0
    return mask


def _positions(shape: Shape, past: int, masks: list[Shape], padding: Masking) -> Array:
    """They continue the past, and do not count padding on the left."""
    covering = (*shape[-2:-1], past + shape[-1])
    mask = _mask(covering, "left" if covering in masks and padding == "left" else "none")
    return np.broadcast_to((mask.cumsum(-1) - 1).clip(0)[..., past:], shape).astype(np.int64)


def _with_rows(indices: Array, port: Port, probe: Probe) -> Array:
    """With the probe's rows at the start, which is not padded."""
    if (rows := (probe.rows or {}).get(port.limit or 0)) is not None:
        indices = np.array(indices)
        indices.flat[: min(len(rows), indices.size)] = rows[: indices.size]
    return indices


def _other(default: Array) -> Array:
    if default.dtype.kind == "b":
        return np.asarray(~default)
    return np.asarray(default + 1 if is_integer(default.dtype.name) else default * 1.5 + 0.25).astype(
        default.dtype
    )
