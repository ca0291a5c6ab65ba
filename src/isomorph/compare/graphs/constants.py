"""Hashes of the constants and primitives in graphs, from which the vertices get their labels."""

from math import prod
from typing import NamedTuple

from isomorph import ir
from isomorph.ir.analysis.mentions import Mentions
from isomorph.structure import structural_hash

# The matcher takes a larger tensor for a weight: retraining changes its contents, but not its place.
_SMALL_TENSOR = 16


class Constant(NamedTuple):
    """Two hashes of a constant, and the graphs inside it."""

    exact: int
    rough: int  # Without the contents of a weight.
    # Holds variables or graphs, so that equal hashes do not show that it is the same on both sides.
    is_open: bool = False
    graphs: tuple[ir.FuncGraph, ...] = ()

    @property
    def is_large_tensor(self) -> bool:
        return self.exact != self.rough


class Constants:
    """Hashes each constant once, for both sides of a comparison."""

    def __init__(self, skip_tensor_content: bool) -> None:
        self._skip = skip_tensor_content
        self._known: dict[int, Constant] = {}  # By address; the graphs keep the values alive.
        self._passive, self._active = Mentions(passive=True), Mentions(passive=False)

    def of(self, value: ir.Value) -> Constant:
        known = self._known.get(id(value))
        if known is None:
            known = self._known[id(value)] = self._describe(value)
        return known

    def _describe(self, value: ir.Value) -> Constant:
        if isinstance(value, ir.TensorValue):
            exact = structural_hash(value, False, self._skip)
            small = prod(value.shape) <= _SMALL_TENSOR
            return Constant(exact, exact if small else structural_hash(value, False, True))
        if self._passive.inside(value):  # Hashing it would walk whole graphs.
            graphs = tuple(each for each in self._active.inside(value) if isinstance(each, ir.FuncGraph))
            return Constant(hash(type(value)), hash(type(value)), True, graphs)
        exact = structural_hash(value, True, self._skip)
        return Constant(exact, exact, exact != structural_hash(value, False, self._skip))
