"""SciPy's sparse arrays and matrices, by content: repeats are summed, and the order does not count."""

from typing import Any

import numpy as np
import scipy.sparse  # type: ignore[import-untyped, import-not-found, unused-ignore]

from isomorph.structure.classes.standard import opaque
from isomorph.structure.tensors.allowance import spend
from isomorph.structure.tensors.arrays import checked_shape
from isomorph.structure.tensors.content import Objects, objects_of

_BYTES_PER_ROW = {"csr": 8, "csc": 8, "bsr": 8, "lil": 128}


def nonzero_elements(array: Any) -> tuple[Any, Any]:
    """Their indices, one row for each axis and in row-major order, and their values."""
    return _elements(array, np.not_equal)


def _elements(array: Any, compare_with_zero: np.ufunc) -> tuple[Any, Any]:
    elements = array.tocoo(copy=True)
    elements.has_canonical_format = False
    elements.sum_duplicates()
    kept = compare_with_zero(elements.data, 0)
    indices = np.array(elements.coords, np.int64)[:, kept]
    order = np.lexsort(indices[::-1])
    return indices[:, order], elements.data[kept][order]


def _read(array: Any) -> tuple[object, ...]:
    return array.dtype, tuple(map(int, array.shape)), objects_of(*nonzero_elements(array))


def _stored_zeros(array: Any) -> dict[str, object]:
    """The indices of explicit zeros, which `csgraph` takes for edges. In BSR and DIA they are padding."""
    if array.format in ("bsr", "dia") or (getattr(array, "has_canonical_format", False) and array.data.all()):
        return {}
    indices, _ = _elements(array, np.equal)
    return {"stored_zeros": indices} if indices.size else {}


def _rebuild(cls: Any, /, dtype: Any, shape: Any, content: Objects, stored_zeros: Any = None) -> object:
    indices, values = content.array
    if stored_zeros is not None:
        indices = np.hstack([indices, stored_zeros])
        values = np.pad(values, (0, stored_zeros.shape[1]))
    kind = cls.__name__[:3]
    spend(_BYTES_PER_ROW.get(kind, 0) * checked_shape(shape)[-1 if kind == "csc" else 0])
    elements = scipy.sparse.coo_array((values, tuple(indices)), shape, dtype)
    if kind == "dia":
        spend(len(np.unique(indices[1] - indices[0])) * shape[1] * values.itemsize)
    return cls(elements)


LAYOUTS = [
    (
        getattr(scipy.sparse, name),
        opaque(f"scipy.sparse.{name}", "dtype shape content", _rebuild, _read, _stored_zeros, frozen=False),
    )
    for kind in ("bsr", "coo", "csc", "csr", "dia", "dok", "lil")
    for name in (f"{kind}_array", f"{kind}_matrix")
]
