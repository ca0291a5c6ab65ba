"""Immediates: the scalar constants, which hold no other value."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from numbers import Real
from typing import TYPE_CHECKING

from isomorph.ir import types
from isomorph.ir.base import Piece, Uniform, Value, quoted
from isomorph.ir.checks import as_int, as_str, as_width, put, wrong
from isomorph.ir.types.scalars import FLOAT_WIDTHS, INT_WIDTHS
from isomorph.structure.printing import brief

if TYPE_CHECKING:
    from isomorph.ir.abstract import Abstract


class BoolImm(Uniform, name="isomorph.ir.BoolImm"):
    """True or false."""

    value: bool

    _type_class = types.Bool

    def __post_init__(self) -> None:
        if not isinstance(self.value, bool):
            raise wrong("the value of a BoolImm", "a bool", self.value)

    def _pieces(self, dump: bool) -> Sequence[Piece]:
        return [f"Bool({int(self.value)})" if dump else str(self.value).lower()]


class _Integer(Value, name="isomorph.ir._Integer"):
    """The base of `IntImm` and `UIntImm`, which checks the range."""

    value: int
    bits: int = 64

    def __post_init__(self) -> None:
        value = as_int(self.value, "the value of an integer immediate")
        bits = as_width(self.bits, INT_WIDTHS, self.__class__.__name__)
        low = -(1 << bits - 1) if isinstance(self, IntImm) else 0
        high = low + (1 << bits) - 1
        put(self, "value", value)
        put(self, "bits", bits)
        if not low <= value <= high:
            raise ValueError(f"{brief(value)} is out of range for {self.type}, which holds {low} to {high}")

    def _pieces(self, dump: bool) -> Sequence[Piece]:
        return [self.type, f"({self.value})"] if dump else [str(self.value)]


class IntImm(_Integer, name="isomorph.ir.IntImm"):
    """A signed integer that fits in `bits`."""

    @property
    def type(self) -> types.Type:
        return types.Int(self.bits)


class UIntImm(_Integer, name="isomorph.ir.UIntImm"):
    """An unsigned integer that fits in `bits`."""

    @property
    def type(self) -> types.Type:
        return types.UInt(self.bits)


_NARROW = {16: struct.Struct("<e"), 32: struct.Struct("<f")}


def _rounded(value: float, bits: int) -> float:
    """`value` rounded to `bits`. Raises OverflowError where a finite number would become infinite."""
    if bits == 64:
        return value
    return float(_NARROW[bits].unpack(_NARROW[bits].pack(value))[0])


def _shortest(value: float, bits: int) -> str:
    """The fewest digits that give `value` back at this width."""
    if bits == 64 or value == 0 or not math.isfinite(value):
        return repr(value)
    for digits in range(9):
        mantissa, exponent = f"{value:.{digits}e}".split("e")
        nearest = int(mantissa.replace(".", ""))
        # At a power of two the floats above are twice as far apart, so the next decimal out may serve
        # where the nearest does not.
        for scaled in (nearest, nearest + (1 if value > 0 else -1)):
            candidate = float(f"{scaled}e{int(exponent) - digits}")
            try:
                if _rounded(candidate, bits) == value:
                    return repr(candidate)
            except OverflowError:
                continue
    return repr(value)


class FloatImm(Value, name="isomorph.ir.FloatImm"):
    """A float, rounded to `bits`. A finite number too large for them is refused. NaN equals NaN."""

    value: float
    bits: int = 64

    def __post_init__(self) -> None:
        given: object = self.value
        if isinstance(given, bool) or not isinstance(given, float | int | Real):
            raise wrong("the value of a FloatImm", "a real number", given)
        put(self, "bits", as_width(self.bits, FLOAT_WIDTHS, "FloatImm"))
        try:
            put(self, "value", _rounded(float(given), self.bits))
        except OverflowError:
            raise ValueError(f"{brief(given)} is out of range for {self.type}") from None

    @property
    def type(self) -> types.Type:
        return types.Float(self.bits)

    def _pieces(self, dump: bool) -> Sequence[Piece]:
        text = _shortest(self.value, self.bits)
        return [self.type, f"({text})"] if dump else [text]


class StringImm(Uniform, name="isomorph.ir.StringImm"):
    """Text."""

    value: str

    _type_class = types.String

    def __post_init__(self) -> None:
        as_str(self.value, "the value of a StringImm")

    def _pieces(self, dump: bool) -> Sequence[Piece]:
        return [quoted(self.value) if dump else self.value]


class RefKey(Uniform, name="isomorph.ir.RefKey"):
    """The name of a weight."""

    tag: str

    _type_class = types.RefKeyType

    def __post_init__(self) -> None:
        as_str(self.tag, "the tag of a RefKey")

    def _pieces(self, dump: bool) -> Sequence[Piece]:
        return [f"RefKey[{quoted(self.tag) if dump else self.tag}]"]


class AnyValue(Value, kind="singleton", name="isomorph.ir.AnyValue"):
    """Stands for a value that is not known. There is one instance."""


class NoneValue(Uniform, name="isomorph.ir.NoneValue"):
    """Python's None."""

    _type_class = types.NoneType

    def to_abstract(self) -> Abstract:
        from isomorph.ir.abstract import AbstractNone

        return AbstractNone()

    def _pieces(self, dump: bool) -> Sequence[Piece]:
        return ["None"]
