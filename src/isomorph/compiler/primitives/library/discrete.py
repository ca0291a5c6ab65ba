"""Functions whose results do not vary smoothly with any operand: constructors, indices, tests and counts."""

import math
from typing import Any, NamedTuple

import numpy as np

from isomorph.compiler.primitives.library.table import entries, entry

# The same elements on every run, which NumPy does not promise, but allows.
entry("empty", "shape, dtype=None", 0, run=np.zeros)
entry("empty_like", "prototype, dtype=None, *, shape=None", run=np.zeros_like)
for _name in ("zeros", "ones"):
    entry(f"{_name}_as", "shape, dtype=None", 0, functions=[getattr(np, _name)])
    entry(f"{_name}_like_as", "a, dtype=None, *, shape=None", functions=[getattr(np, f"{_name}_like")])
entries("eye tri", "N, M=None, k=0, dtype=None", 0)
entry("identity", "n, dtype=None", 0)
entries("hanning hamming blackman bartlett", "M", 0)

entry("indices", "dimensions", 0)
entries("triu_indices tril_indices", "n, k=0, m=None", 0)
entries("triu_indices_from tril_indices_from", "arr, k=0")
entry("diag_indices", "n, ndim=2", 0)
entry("diag_indices_from", "arr")
entry("ix_", "*args", 0, may_view=True)
entry("unravel_index", "indices, shape")
entry("ravel_multi_index", "multi_index, dims", 0)
entries("nonzero flatnonzero argwhere", "a", 0)
entry("where_true", "condition", 0, functions=[np.where])
entries("argmax argmin nanargmax nanargmin any all count_nonzero", "a, axis=None, *, keepdims=False")
entry("argsort", "a, axis=-1, kind=None")
entry("argpartition", "a, kth, axis=-1")
entry("lexsort", "keys, axis=-1")
entry("searchsorted", "a, v, side='left'", 2)
entry("digitize", "x, bins, right=False", 2)

entries("isclose allclose", "a, b, rtol=1e-05, atol=1e-08, equal_nan=False", 2)
entry("array_equal", "a1, a2", 2)
entry("isin", "element, test_elements", 2)
entry("isscalar", "element")
entries("signbit isposinf isneginf", "x")
entry("round", "a, decimals=0", functions=[np.round, np.around])
entry("linalg.matrix_rank", "A")

# These do vary, but have no rule.
entry("histogram", "a, bins=10, range=None, density=None, weights=None", 0, may_view=True, gradients=None)
entries("linalg.eig linalg.eigvals", "a", 0, gradients=None)


class Limits(NamedTuple):
    """The numbers in what `np.finfo` gives."""

    eps: Any
    tiny: Any
    max: Any
    min: Any


def _limits(dtype: Any) -> Limits:
    return Limits(*[getattr(np.finfo(dtype), name) for name in Limits._fields])


entry("finfo", "dtype", 0, run=_limits)
entry("dtype", "dtype", 0)
entry("scalar_isclose", "a, b, *, rel_tol=1e-09, abs_tol=0.0", 2, functions=[math.isclose])
