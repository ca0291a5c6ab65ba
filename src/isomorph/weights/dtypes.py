"""The properties of dtypes, by NumPy's or ml_dtypes' names for them."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

_NUMPY = {"bool", "float16", "float32", "float64", "float128", "complex64", "complex128", "complex256"}
_NUMPY |= {f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)}


class Limits(NamedTuple):
    """What a type of numbers can hold."""

    bits: int
    lowest: float
    highest: float
    # For a float, the largest gap between two numbers: relative to their size, and near zero.
    relative: float = 0.0
    absolute: float = 0.0


@cache
def numpy_dtype(name: str) -> np.dtype[Any]:
    """The dtype of this name. Raises `AttributeError` if neither NumPy nor ml_dtypes has it."""
    if name in _NUMPY or name == "object":
        return np.dtype(name)
    import ml_dtypes  # Imported late, as it is slow to import.

    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return dtype


# NumPy gives the types of ml_dtypes no kind of their own, so these three go by the families of names.


def is_float(name: str) -> bool:
    return name.startswith(("float", "bfloat"))


def is_complex(name: str) -> bool:
    return name.startswith(("complex", "bcomplex"))


def is_integer(name: str) -> bool:
    return name.startswith(("int", "uint"))


def is_inexact(name: str) -> bool:
    return is_float(name) or is_complex(name)


@cache
def limits(name: str) -> Limits | None:
    """The limits of a float or an integer type, and None for any other."""
    if not (is_float(name) or is_integer(name)):
        return None
    library: Any = np
    if name not in _NUMPY:
        import ml_dtypes as library  # Imported late, as it is slow to import.

        if not hasattr(library, name):
            return None
    info = (library.finfo if is_float(name) else library.iinfo)(numpy_dtype(name))
    gaps = (float(info.eps), float(info.smallest_subnormal)) if is_float(name) else ()
    return Limits(info.bits, float(info.min), float(info.max), *gaps)


def value_range(name: str) -> tuple[float, float]:
    if (found := limits(name)) is None:
        raise ValueError(f"{name} is no type of numbers")
    return found.lowest, found.highest


def spacing(*names: str) -> tuple[float, float]:
    """The largest relative and absolute gap between two neighbouring numbers of any of these types.

    Both are 0 unless there is a float. They may come from different types: float16 is finer than bfloat16,
    but underflows sooner.
    """
    known = [each for each in map(limits, names) if each]
    return max((x.relative for x in known), default=0.0), max((x.absolute for x in known), default=0.0)


def is_coarse(name: str) -> bool:
    """Whether it is a float of fewer than 16 bits."""
    return is_float(name) and (found := limits(name)) is not None and found.bits < 16


def narrowest(*names: str) -> str:
    return max(names, key=spacing)
