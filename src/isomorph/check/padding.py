"""`Padding`: the padded tokens among a set of inputs, whose values in a model do not count.

A mask may mark padding with 0 or with 1, and so may a length for each row. Each is tried by itself, and marks
padding only if what it masks lies at the ends of the rows, the masked tokens reach no other position, and it
either shields or changes nothing. If A is a recording, B is tried in its place, and must shield. Two
recordings have no padding.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from isomorph.check.inputs.ports import role_by_name
from isomorph.check.measures import scale_of
from isomorph.runtimes.runner import Feeds, Outputs, Port, is_float
from isomorph.weights.lazy import Array, Shape

# A token may change how the others are rounded, as when it joins them in the batch of an expert.
_NOISE = 1e-5


class Padding:
    """Finds the inputs that a mask of rows and positions, or a length for each row, covers.

    `ports` are the joint ones, if any. `markers` say, for the masks that mark padding, what they hold for it.
    """

    def __init__(self, feeds: Feeds, ports: Sequence[Port], markers: Mapping[str, int]) -> None:
        self._feeds, self._markers = feeds, markers
        roles = {name: role_by_name(name, each.dtype, each.ndim) for name, each in feeds.items()}
        roles |= {port.name: port.role for port in ports if port.name in feeds}
        self._limits = {port.name: port.limit for port in ports if port.limit}
        data = {
            name: each
            for name, each in feeds.items()
            if roles[name] in ("", "index") and each.dtype.kind != "O"
        }
        self._padded: dict[str, Array] = {}  # For each such input, its padded positions.
        self._covered: dict[str, Array] = {}  # The same for each mask, which may cover a past too.
        self._inner: dict[Shape, Array | None] = {}  # A run has many values, of few shapes.
        for (name, marker), (other, array) in product(markers.items(), data.items()):
            mask = feeds[name]
            if array.ndim != (3 if is_float(array) else 2) or mask.shape[:1] != array.shape[:1]:
                continue
            if roles[name] == "length" and mask.ndim == 1 and not marker:
                padded = np.arange(array.shape[1]) >= mask[:, None]
            elif roles[name] == "mask" and mask.ndim == 2 and ((mask == 0) | (mask == 1)).all():
                padded = mask == marker
            else:
                continue
            past = padded.shape[1] - array.shape[1]
            has_past = any(roles[key] == "cache" and past in each.shape[1:] for key, each in feeds.items())
            if (not past or (has_past and "encoder" not in name)) and _is_at_the_ends(padded[:, past:]):
                self._padded[other] = padded[:, past:] | self._padded.get(other, False)
                self._covered[name] = padded

    def __bool__(self) -> bool:
        return bool(self._padded)

    def altered(self, places: Mapping[str, Array] | None = None) -> Feeds:
        """The same inputs, with other tokens at the padded positions, or at these of each input."""
        feeds = dict(self._feeds)
        for name, padded in (places or self._padded).items():
            array = feeds[name] = feeds[name].copy()
            if is_float(array):
                array[padded] = 1 - array[padded]
            else:  # Where the table is not known, the highest id that is in use is surely in it.
                array[padded] = (array[padded].astype(np.int64) + 1) % self._limits.get(name, array.max() + 1)
        return feeds

    def is_ignored(self, outputs: Outputs, run: Callable[[Feeds], Outputs]) -> bool:
        """Whether the padded tokens reach no output beyond their own positions.

        A head may pool the first or the last token, or a row that is all padding, so those are left alone.
        """
        inner = {name: each & ~each.all(1, keepdims=True) for name, each in self._padded.items()}
        for each in inner.values():
            each[:, [0, -1]] = False
        return not _spreads(outputs, run(self.altered(inner)), self.in_inner_value)

    def shields(self, outputs: Outputs, run: Callable[[Feeds], Outputs], may_be_idle: bool) -> bool:
        """Whether its one mask keeps a token from the positions that it would reach, and is no mere selector.

        The mask is cut short before the second token of each row, since in a causal model the last ones reach
        nothing anyway. With `may_be_idle`, it is enough that this changes nothing.
        """
        names = [name for name, each in outputs.items() if self.in_inner_value(_shape(each)) is not None]
        if not names:  # Then it can excuse only inner values.
            return True
        ((name, covered),) = self._covered.items()
        mask, length = self._feeds[name], min(each.shape[1] for each in self._padded.values())

        def run_with(hidden: Array, changes: Feeds) -> Outputs:
            marks = (~hidden).sum(1) if mask.ndim == 1 else hidden == self._markers[name]
            return {x: y for x, y in run({**changes, name: marks.astype(mask.dtype)}).items() if x in names}

        if (~covered[:, -length:]).sum(1).max() < 2:
            outputs = run_with(covered := np.zeros_like(covered), {})
        counts = np.pad((~covered[:, -length:]).cumsum(1), [(0, 0), (covered.shape[1] - length, 0)])
        token, shorter = ~covered & (counts == 2), covered | (counts >= 2)
        cut = run_with(shorter, {})
        if token.any() and not _spreads(cut, outputs, lambda shape: None):
            return may_be_idle
        places = {other: token[:, -each.shape[1] :] for other, each in self._padded.items()}
        altered, own = self.altered(places), partial(_along_tokens, [token, *places.values()])
        is_heard = _spreads(outputs, run_with(covered, altered), own)
        # Before the first token, a causal model's queries have all keys masked, and so may see them all.
        spared = token | (counts == 0)
        own = partial(_along_tokens, [spared, *(spared[:, -each.shape[1] :] for each in places.values())])
        return is_heard and not _spreads(cut, run_with(shorter, altered), own)

    def in_output(self, output: Any, altered: Any) -> Array | None:
        """The elements at padded positions that the padded tokens alone change. None if that is none or all.

        An output with no axis of tokens has none, though it may have pooled them.
        """
        if _shape(output) != _shape(altered) or (own := self.in_inner_value(_shape(output))) is None:
            return None
        changed = np.asarray((output != altered) & (output == output))
        if changed.all() or not changed.any():
            return None
        # A label, or a zero after a ReLU, may have stayed by chance.
        for padded in self._padded.values():
            if output.shape[:2] == padded.shape and not changed[~padded].any():
                changed[padded] = True
        return np.asarray(changed & own)

    def in_inner_value(self, shape: Shape) -> Array | None:
        """The elements at padded positions, along each axis that is as long as the tokens."""
        if shape not in self._inner:
            self._inner[shape] = _along_tokens([*self._padded.values(), *self._covered.values()], shape)
        return self._inner[shape]


def _along_tokens(positions: Sequence[Array], shape: Shape) -> Array | None:
    found = None
    for each in positions:
        batch, length = each.shape
        if len(shape) == 2 and shape[0] == batch * length:
            masks = [each.reshape(-1, 1)]
        elif shape and shape[0] % batch == 0:  # Heads may be folded into the batch.
            rows = each.repeat(shape[0] // batch, 0)
            axes = [axis for axis in range(1, len(shape)) if shape[axis] == length]
            masks = [np.expand_dims(rows, tuple({*range(1, len(shape))} - {axis})) for axis in axes]
        else:
            continue
        for mask in masks:
            found = mask if found is None else found | mask
    return None if found is None else np.broadcast_to(found, shape)


def _is_at_the_ends(padded: Array) -> bool:
    """Whether there is any, and none lies between two tokens."""
    before, after = np.logical_and.accumulate(padded, 1), np.logical_and.accumulate(padded[:, ::-1], 1)
    return bool(padded.any() and (padded == before | after[:, ::-1]).all())


def _spreads(outputs: Outputs, altered: Outputs, own: Callable[[Shape], Array | None]) -> bool:
    """Whether an output has changed beyond its `own` elements."""
    for name, output in outputs.items():
        if isinstance(output, np.ndarray) and output.shape == np.shape(other := altered.get(name, output)):
            changed, spared = (output != other) & (output == output), own(output.shape)
            if is_float(output):
                with np.errstate(invalid="ignore"):
                    changed &= ~(np.abs(output - other) <= _NOISE * scale_of(output))
            if (changed if spared is None else changed & ~spared).any():
                return True
    return False


def _shape(output: Any) -> Shape:
    return output.shape if isinstance(output, np.ndarray) else ()
