"""Types that hold no other type."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from isomorph.ir.base import Piece, quoted
from isomorph.ir.checks import as_str, as_width, put, wrong
from isomorph.ir.types.base import Anything, Premises, Type
from isomorph.structure.printing import brief

INT_WIDTHS = (2, 4, 8, 16, 32, 64)
FLOAT_WIDTHS = (16, 32, 64)

# Each format's name in ml_dtypes, and its text.
FLOAT_FORMATS = {
    "bfloat16": "BFloat16",
    "float4_e2m1fn": "Float4E2M1FN",
    "float6_e2m3fn": "Float6E2M3FN",
    "float6_e3m2fn": "Float6E3M2FN",
    "float8_e3m4": "Float8E3M4",
    "float8_e4m3": "Float8E4M3",
    "float8_e4m3b11fnuz": "Float8E4M3B11FNUZ",
    "float8_e4m3fn": "Float8E4M3FN",
    "float8_e4m3fnuz": "Float8E4M3FNUZ",
    "float8_e5m2": "Float8E5M2",
    "float8_e5m2fnuz": "Float8E5M2FNUZ",
    "float8_e5m3fnu": "Float8E5M3FNU",
    "float8_e8m0fnu": "Float8E8M0FNU",
}


class Number(Type, name="isomorph.ir.Number"):
    """Any bool or number."""


class _Numeric(Type, name="isomorph.ir._Numeric"):
    """The base of the subtypes of `Number`."""

    def _subtype_premises(self, upper: Type) -> Premises:
        return () if isinstance(upper, Number) else super()._subtype_premises(upper)


class Bool(_Numeric, name="isomorph.ir.Bool"):
    """True or false."""


class _Sized(_Numeric, name="isomorph.ir._Sized"):
    """The base of numeric types with a width in bits, which must be one of `_widths`."""

    bits: int | None = None

    _widths: ClassVar[tuple[int, ...]] = ()

    def __post_init__(self) -> None:
        if self.bits is not None:
            put(self, "bits", as_width(self.bits, self._widths, self.__class__.__name__))

    def _concrete_pieces(self, family: str, dump: bool) -> Sequence[Piece]:
        return [f"{family[0] if dump else family}{self.bits}"]


class Int(_Sized, name="isomorph.ir.Int"):
    """A signed integer of 2, 4, 8, 16, 32 or 64 bits."""

    _widths = INT_WIDTHS


class UInt(_Sized, name="isomorph.ir.UInt"):
    """An unsigned integer of 2, 4, 8, 16, 32 or 64 bits."""

    _widths = INT_WIDTHS


class Float(_Sized, name="isomorph.ir.Float"):
    """An IEEE float of 16, 32 or 64 bits."""

    _widths = FLOAT_WIDTHS


class Complex(_Sized, name="isomorph.ir.Complex"):
    """A pair of floats, of 64 or 128 bits in all."""

    _widths = (64, 128)


class FloatFormat(_Numeric, name="isomorph.ir.FloatFormat"):
    """bfloat16 or a float of 8 bits or fewer, by its name in ml_dtypes. A subtype of the generic `Float`."""

    name: str | None = None

    def __post_init__(self) -> None:
        if self.name is not None and as_str(self.name, "the name of a FloatFormat") not in FLOAT_FORMATS:
            raise ValueError(f"no float format is called {brief(self.name)}: use {', '.join(FLOAT_FORMATS)}")

    def _subtype_premises(self, upper: Type) -> Premises:
        return () if isinstance(upper, Float) and upper.is_generic else super()._subtype_premises(upper)

    def _concrete_pieces(self, family: str, dump: bool) -> Sequence[Piece]:
        return [FLOAT_FORMATS[str(self.name)]]


class String(Type, name="isomorph.ir.String"):
    """Text."""


class NoneType(Type, name="isomorph.ir.NoneType"):
    """The type of `NoneValue`."""

    _family = "None"


class EnvType(Type, name="isomorph.ir.EnvType"):
    """An environment: the gradient of a function."""


class SymbolicKeyType(Type, name="isomorph.ir.SymbolicKeyType"):
    """A key into an environment."""


class RefKeyType(Type, name="isomorph.ir.RefKeyType"):
    """The name of a weight."""


class Opaque(Type, name="isomorph.ir.Opaque"):
    """A foreign type, known only by its domain and name."""

    domain: str | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        if self.domain is not None or self.name is not None:
            as_str(self.domain, "the domain of an Opaque")
            as_str(self.name, "the name of an Opaque")

    def _concrete_pieces(self, family: str, dump: bool) -> Sequence[Piece]:
        return [f"{family}[{quoted(str(self.domain))}, {quoted(str(self.name))}]"]


def as_element(value: object, what: str) -> Type:
    """A type that a tensor's elements can have."""
    if not isinstance(value, _Numeric | Number | String | Anything):
        raise wrong(what, "a bool, number or string type, such as Float(32)", value)
    return value


_BY_DTYPE_NAME: dict[str, Type] = {
    "bool": Bool(),
    **{
        f"{cls.__name__.lower()}{bits}": cls(bits)
        for cls in (Int, UInt, Float, Complex)
        for bits in cls._widths
    },
    **{name: FloatFormat(name) for name in FLOAT_FORMATS},
}


def from_dtype(dtype: Any) -> Type:
    """The type of the elements of a NumPy, JAX or PyTorch array. Objects, str and bytes are `String`.

    >>> import numpy as np
    >>> from isomorph.ir import types
    >>> print(types.from_dtype(np.dtype("float32")))
    Float32
    """
    if type(dtype).__module__ == "torch":
        name = str(dtype).removeprefix("torch.")
    else:
        import numpy

        # NumPy would read None as float64.
        if dtype is None:
            raise wrong("the argument of from_dtype", "a dtype", dtype)
        dtype = numpy.dtype(dtype)
        if dtype.kind in "OSUT":
            return String()
        name = dtype.name
    if name not in _BY_DTYPE_NAME:
        raise TypeError(f"no ir type stands for the dtype {dtype}")
    return _BY_DTYPE_NAME[name]
