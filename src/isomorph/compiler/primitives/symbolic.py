"""Gradients that are not stored densely: the symbolic zero, and deferred sums of single items."""

from typing import Any, NamedTuple

import numpy as np

_LINEAR = frozenset({np.dot, np.mean, np.reshape, np.sum, np.transpose})


class Zero:
    """The symbolic zero: a gradient that needs no shape, and costs nothing to carry.

    It absorbs products, even with infinities and NaNs, so unused results cannot spoil a gradient.
    """

    __slots__ = ()
    __array_ufunc__ = None  # Makes an array's operators defer to ours.
    __iter__ = None  # Otherwise `__getitem__` would give an endless iteration.

    def _absorb(self, other: object = None) -> "Zero":
        return self

    __mul__ = __rmul__ = __matmul__ = __rmatmul__ = __truediv__ = __getitem__ = __neg__ = __pos__ = _absorb

    def __add__(self, other: Any) -> Any:
        return other

    __radd__ = __rsub__ = __add__

    def __sub__(self, other: Any) -> Any:
        return -other

    def __array_function__(self, function: object, types: object, args: object, keywords: object) -> Any:
        return self if function in _LINEAR else NotImplemented

    def __repr__(self) -> str:
        return "ZERO"

    def __reduce__(self) -> str:
        return "ZERO"


ZERO: Any = Zero()


class Item(NamedTuple):
    """The gradient `d` of `container[key]`."""

    d: Any
    container: Any
    key: Any


class Deferred:
    """A sparse gradient: an unevaluated sum of Items, of other Deferreds and of whole gradients.

    Making the gradient of each item as large as its container would make a loop over the items quadratic.
    Only the primitive `settle` looks inside.
    """

    __slots__ = ("terms",)
    __array_ufunc__ = None  # Makes an array's `+` defer to ours.

    def __init__(self, *terms: Any) -> None:
        self.terms = terms

    def __add__(self, other: Any) -> "Deferred":
        return Deferred(self, other)

    __radd__ = __add__
