"""Short texts for the type of a tensor, such as `f32[384,1536]`, and for its numbers."""

import re
from functools import lru_cache
from math import isinf
from typing import Any

from isomorph.structure._engine import layout_of

_SHORT_NAMES = (("bfloat", "bf"), ("float", "f"), ("uint", "u"), ("int", "i"), ("complex", "c"))


def is_tensor(value: object) -> bool:
    layout = layout_of(type(value))
    return layout.opaque and ("shape" in layout.names or "mask" in layout.names)


def tensor_label(tensor: Any) -> str:
    """The element type and the shape."""
    return f"{dtype_label(tensor)}[{','.join(map(str, tensor.shape))}]"


def dtype_label(tensor: Any) -> str:
    name = short_name(dtype_name(tensor.dtype))
    return f"weak {name}" if getattr(tensor, "weak_type", False) is True else name


def dtype_name(dtype: Any) -> str:
    """Such as "float32"."""
    return str(dtype) if getattr(dtype, "kind", "U") in "SUT" or dtype.names else _numpy_name(dtype)


@lru_cache(maxsize=256, typed=True)  # NumPy works it out each time, which takes microseconds.
def _numpy_name(dtype: Any) -> str:
    return str(dtype.name)


@lru_cache(maxsize=256)
def short_name(name: str) -> str:
    """`f32` for "float32"."""
    name = name.removeprefix("torch.").lstrip("<>|")
    for long, short in _SHORT_NAMES:
        if re.match(rf"{long}\d", name):
            return short + name.removeprefix(long)
    return name


def shortest(number: float, dtype: str) -> float:
    """The shortest decimal that rounds to this float16 or float32: 1e-06 for 9.999999974752427e-07."""
    if dtype == "float32" and number % 1 == 0 and abs(number) <= 1 << 24:
        return number  # Saves time on the scores of a vocabulary, which are mostly whole numbers.
    import numpy as np

    return float(np.format_float_scientific(np.dtype(dtype).type(number)))


def told_apart(a: float, b: float) -> tuple[float, float]:
    """Two floats, rounded to few digits but enough to keep them apart."""
    import numpy as np

    with np.errstate(all="ignore"):
        are_narrow = float(np.float32(a)) == a and float(np.float32(b)) == b
    for digits in (4,) if are_narrow else (4, 8):
        x, y = (float(f"{each:.{digits}g}") for each in (a, b))
        if x != y and (isinf(x), isinf(y)) == (isinf(a), isinf(b)):
            return x, y
    return (shortest(a, "float32"), shortest(b, "float32")) if are_narrow else (a, b)
