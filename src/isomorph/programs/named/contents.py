"""The contents of named tensors: a sketch of one, and how two under one key relate."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from isomorph.programs.named.values import Encoded, label, stored, type_of
from isomorph.programs.weights.lazy import Array
from isomorph.programs.weights.relation import Distance, Verdict, distance, relate
from isomorph.programs.weights.weight import Weight
from isomorph.structure.tensors.content import block_indices
from isomorph.structure.tensors.mapped import check_unchanged, release

_SKETCHED = 64  # Elements at each end.
_BLOCK_BYTES, _PIECE = 1 << 23, 1 << 15  # The temporaries for a piece of so many elements fit the cache.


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
    if type_of(a) == type_of(b):
        is_quick = are_flat(a, b) and x.tensor is not None
        return Verdict("changed", _distance_in_order(a, b) if is_quick else relate(x, y).distance)
    if stored(a) is None or any(isinstance(t, Encoded) and w.tensor is None for t, w in ((a, x), (b, y))):
        return Verdict("changed" if stored(a) is None else "unchecked")
    return relate(x, y)


def _distance_in_order(a: Array, b: Array) -> Distance:
    """As the elements lie in their files. Training changes all tensors, and tiles take thrice as long."""
    wide = np.complex128 if a.dtype.kind == "c" else np.float64
    total, (ours, theirs) = Distance(), np.empty((2, min(a.size, _PIECE)), wide)
    for index in block_indices((a.size,), a.itemsize, _BLOCK_BYTES):
        x, y = a.reshape(-1)[index], b.reshape(-1)[index]
        check_unchanged(x)
        check_unchanged(y)
        for piece in block_indices(x.shape, 1, _PIECE):
            size = len(x[piece])
            ours[:size], theirs[:size] = x[piece], y[piece]
            total = total.plus(distance(ours[:size], theirs[:size]))
        release(x)
        release(y)
    return total
