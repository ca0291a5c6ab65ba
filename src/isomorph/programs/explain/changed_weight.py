"""`ChangedWeight`: what has happened to a weight, and the words for it, in graphs and in tables alike."""

import math
from typing import Any, Literal, NamedTuple

from isomorph.compare.tensors import tensor_message
from isomorph.report.outline import percent
from isomorph.weights.distance import Distance
from isomorph.weights.nearest import nearest
from isomorph.weights.relation import relate
from isomorph.weights.weight import Weight

Cause = Literal["swapped", "transposed", "scaled", "reshaped", "misfolded", "misrounded"]

_WORDS: dict[Cause, str] = {
    "swapped": "holds the contents of {origin}",
    "transposed": "transposed",
    "scaled": "scaled by {factor:.3g}",
    "reshaped": "reshaped",
    "misfolded": "not what folding gives",
    "misrounded": "not a rounding of A",
}
# A factor nearer to 1 would read as "scaled by 1".
_LEAST_SCALING = 0.01
MOST_TRACED = 256  # Only so many changed weights are tested for a swap, which bounds the time.


class ChangedWeight(NamedTuple):
    """A weight whose change rounding does not explain."""

    cause: Cause | None
    distance: Distance | None  # None if it was not measured.
    origin: str = ""  # For "swapped": the weight of A whose contents it holds.

    @classmethod
    def between(cls, a: Weight, b: Weight, distance: Distance | None, origin: str = "") -> "ChangedWeight":
        return cls("swapped" if origin else _cause(a, b, distance), distance, origin)

    @classmethod
    def in_place(cls, distance: Distance, origin: str) -> "ChangedWeight":
        """Quicker than `between`, for two stored weights of one type, if neither is the other transposed."""
        return cls("swapped" if origin else "scaled" if _is_scaled(distance) else None, distance, origin)

    def remark(self, stored: tuple[Any, Any] | None, size: int, unit: str = "element") -> str:
        """The cause and the error. `stored` are the two arrays, if they have one type and one shape."""
        factor = self.cause and self.distance and self.distance.factor
        cause = _WORDS[self.cause].format(origin=self.origin, factor=factor) if self.cause else ""
        words = ": ".join(filter(None, (cause, _measures(self.distance))))
        # Where most elements differ, the first of them tells nothing.
        if stored and not cause and (self.distance is None or self.distance.is_sparse(size)):
            return "; ".join(filter(None, (tensor_message(*stored, unit=unit, is_weight=True), words)))
        return words


def subject(name: str, old: str, new: str | None) -> str:
    """The weight with its types, such as "weight w, f32[8,8] -> f16". A shape that stays is not repeated."""
    if new in (None, old):
        return f"{f'weight {name}'.rstrip()}, {old}"
    element, *shape = new.partition("[")
    shown = element if tuple(shape) == old.partition("[")[1:] else new
    return f"{f'weight {name}'.rstrip()}, {old} -> {shown}"


def _cause(a: Weight, b: Weight, distance: Distance | None) -> Cause | None:
    if _is_transposed(a, b):
        return "transposed"
    if distance and _is_scaled(distance):
        return "scaled"
    if a.is_computed or b.is_computed:
        return "misfolded"
    return "misrounded" if distance and (a.step or b.step or a.dtype != b.dtype) else None


def _is_scaled(distance: Distance) -> bool:
    return abs((distance.factor or 1) - 1) > _LEAST_SCALING


def _is_transposed(a: Weight, b: Weight) -> bool:
    """Whether `b` is `a` with its first two axes swapped, or its last two."""
    axes = list(range(len(b.shape)))
    orders = {(1, 0, *axes[2:]), (*axes[:-2], *axes[:-3:-1])} if len(axes) > 1 else ()
    swapped = [b.transposed(*order) for order in orders]
    # Looking at a sample first spares reading the whole of most.
    return any(any(nearest({0: a}, {0: x})) and relate(a, x).is_sound for x in swapped if x.shape == a.shape)


def _measures(distance: Distance | None) -> str:
    """The error and the cosine, in words."""
    if distance is None:
        return ""
    if not math.isfinite(distance.dd):
        return "it has NaN or infinity in other places"
    if distance.aa and not distance.bb:
        return "all zero in B, error 100%"
    if distance.bb and not distance.aa:
        return "all zero in A"
    cosine = "" if (found := distance.cosine) is None else f", cosine {round(found, 2) + 0:.2f}"
    return f"error {percent(distance.error)}{cosine}"
