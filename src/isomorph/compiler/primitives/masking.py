"""Gradients of arrays in which single elements are the symbolic zero.

An element that `where`, an index or a maximum did not pick has no part in the result. A plain 0 for its
gradient would turn into NaN at the first infinite or NaN slope that it meets. Nor may every 0 absorb such a
slope: the gradient of `sqrt(x) ** 2` at 0 would then be a wrong 0.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from isomorph.compiler.primitives.symbolic import ZERO


class Masked(np.ndarray[Any, Any]):
    """An array that is 0 outside `picked`, and stays 0 there whatever it is multiplied by.

    An operation that knows nothing of masks sees the zeros, and gives a result that has no mask.
    """

    picked: Any = None

    def __array_ufunc__(self, ufunc: np.ufunc, method: Any, *inputs: Any, **options: Any) -> Any:
        values = [plain(each) for each in inputs]
        if method == "__call__" and not options and (compute := _UFUNCS.get(ufunc)):
            return compute(ufunc, values, *map(picked_in, inputs))
        if "out" in options:
            options["out"] = tuple(map(plain, options["out"]))
        return getattr(ufunc, method)(*values, **options)

    def __getitem__(self, index: Any) -> Any:
        return masked(plain(self)[index], None if self.picked is None else self.picked[index])

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function in _MOVING and arguments and arguments[0] is self:
            return carried(lambda d: function(d, *arguments[1:], **options), self)
        return super().__array_function__(function, types, arguments, options)


_MOVING = frozenset({np.reshape, np.transpose, np.swapaxes})


def plain(d: Any) -> Any:
    """`d` without its mask."""
    return np.asarray(d) if type(d) is Masked else d


def picked_in(d: Any) -> Any:
    """The mask of `d`, or None if all of it counts."""
    return d.picked if type(d) is Masked else None


def masked(values: Any, picked: Any) -> Any:
    """The gradient `values`, which must be 0 outside `picked`, with that mask."""
    if picked is None:
        return values
    if type(values) is not np.ndarray or not values.ndim:
        return values if picked else ZERO
    result = values.view(Masked)
    result.picked = picked if picked.shape == values.shape else np.broadcast_to(picked, values.shape)
    return result


def carried(move: Callable[[Any], Any], d: Any) -> Any:
    """`move(d)` with its mask, for a function that only copies elements and adds them up."""
    if type(d) is not Masked:
        return move(d)
    return masked(move(plain(d)), None if d.picked is None else np.asarray(move(d.picked), bool))


def _has_nan(values: Any) -> bool:
    return bool(np.count_nonzero(values != values))


def _product(ufunc: np.ufunc, values: list[Any], left: Any, right: Any = None) -> Any:
    picked = left
    if ufunc is np.multiply and right is not None:
        picked = right if left is None else left & right
    if picked is None:
        return ufunc(*values)
    with np.errstate(invalid="ignore"):
        result = ufunc(*values)
    return masked(np.where(picked, result, 0) if _has_nan(result) else result, picked)


def _sum(ufunc: np.ufunc, values: list[Any], left: Any, right: Any) -> Any:
    return masked(ufunc(*values), None if left is None or right is None else left | right)


def _matmul(ufunc: np.ufunc, values: list[Any], left: Any, right: Any) -> Any:
    a, b = map(np.asarray, values)
    with np.errstate(invalid="ignore"):
        result = a @ b
    if _has_nan(result):
        # A sum is spoilt only by an infinity or NaN that meets a picked element.
        finite_a, finite_b = np.isfinite(a), np.isfinite(b)
        spoilt = (np.ones(a.shape, bool) if left is None else left) @ ~finite_b
        spoilt |= ~finite_a @ (np.ones(b.shape, bool) if right is None else right)
        result = np.where(spoilt, result, np.where(finite_a, a, 0) @ np.where(finite_b, b, 0))
    if left is not None and a.ndim > 1:
        return masked(result, left.any(-1, keepdims=b.ndim > 1))
    return masked(result, right.any(-2, keepdims=a.ndim > 1) if right is not None and b.ndim > 1 else None)


_UFUNCS: dict[np.ufunc, Callable[..., Any]] = {
    np.multiply: _product,
    np.divide: _product,
    np.negative: lambda ufunc, values, picked: masked(-values[0], picked),
    np.add: _sum,
    np.subtract: _sum,
    np.matmul: _matmul,
}
