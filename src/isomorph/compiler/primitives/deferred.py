"""Gradients of single items of a large container, kept apart until their sum is needed.

Making each one as large as the container would make a loop over the items quadratic.
"""

from typing import Any, NamedTuple


class Item(NamedTuple):
    """The gradient `d` of `container[key]`."""

    d: Any
    container: Any
    key: Any


class Deferred:
    """A sum of Items, of other Deferreds and of whole gradients. Only `settle` looks inside."""

    __slots__ = ("terms",)
    __array_ufunc__ = None  # Makes an array's `+` defer to ours.

    def __init__(self, *terms: Any) -> None:
        self.terms = terms

    def __add__(self, other: Any) -> "Deferred":
        return Deferred(self, other)

    __radd__ = __add__
