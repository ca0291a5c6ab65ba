"""The contents of named tensors: a sketch of one, and how two under one key relate."""

from collections.abc import Hashable, Iterator
from functools import reduce
from itertools import starmap
from typing import Any

import numpy as np

from isomorph.programs.named.values import Encoded, label, stored, type_of
from isomorph.programs.weights.lazy import Array
from isomorph.programs.weights.relation import Distance, Verdict, distance, relate
from isomorph.programs.weights.weight import Weight
from isomorph.structure._engine import same_bytes
from isomorph.structure.tensors._sums import KINDS
from isomorph.structure.tensors.content import block_indices
from isomorph.structure.tensors.mapped import check_unchanged, release

_SKETCHED = 64  # Elements at each end.
_BLOCK_ELEMENTS = 1 << 19
_CAST_ERROR = 0.01  # Beyond this, a cast has run out of range.


def weight_of(tensor: Any) -> Weight:
    return tensor.weight() if isinstance(tensor, Encoded) else Weight.of(tensor, id(tensor))


def ends(tensor: Any) -> list[bytes]:
    """The bits of its first and last elements, which hardly touches a mapped file."""
    array = stored(tensor)
    if not isinstance(array, np.ndarray) or array.dtype.names or not array.size:
        return []
    check_unchanged(array)
    little = array.dtype.newbyteorder("<") if array.dtype.byteorder == ">" else array.dtype
    found = [
        array.flat[part].astype(little).tobytes() for part in (slice(_SKETCHED), slice(-_SKETCHED, None))
    ]
    release(array)
    return found


def sketch(tensor: Any) -> Hashable:
    """Equal for equal tensors, and seldom for others."""
    return label(tensor), *ends(tensor)


def are_flat(*tensors: Any) -> bool:
    """Whether they are arrays that can be seen as one row without a copy."""
    return all(isinstance(each, np.ndarray) and each.flags.c_contiguous for each in tensors)


def verdict_on(a: Any, b: Any) -> Verdict:
    """For two tensors that are known to differ. No graph is there to account for moving or folding them."""
    if a.shape != b.shape:
        return Verdict("changed")
    x, y = weight_of(a)._replace(recipe=0), weight_of(b)._replace(recipe=1)
    is_quick = are_flat(a, b) and x.tensor is not None
    if type_of(a) == type_of(b):
        return Verdict("changed", _distance_in_order(a, b) if is_quick else relate(x, y).distance)
    if stored(a) is None or any(isinstance(t, Encoded) and w.tensor is None for t, w in ((a, x), (b, y))):
        return Verdict("changed" if stored(a) is None else "unchecked")
    return (is_quick and {x.dtype, y.dtype} <= KINDS.keys() and _plain_cast(a, b)) or relate(x, y)


def _distance_in_order(a: Array, b: Array) -> Distance:
    """As the elements lie in their files. Training changes all tensors, and tiles would copy them."""
    return reduce(Distance.plus, starmap(distance, _blocks(a, b)), Distance())


@np.errstate(all="ignore")
def _plain_cast(a: Array, b: Array) -> Verdict | None:
    """The verdict if the narrower tensor is the other rounded to nearest, which is quick to confirm."""
    total = Distance()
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
