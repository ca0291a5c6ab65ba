"""The elementwise functions of `math` and NumPy."""

# Rules name primitives that are defined further down.
# mypy: disable-error-code="has-type"

import math
from typing import Any

import numpy as np

from isomorph.compiler.primitives.bindings import expose, native, operation
from isomorph.compiler.primitives.broadcasting import as_real, floating, mask, unbroadcast
from isomorph.compiler.primitives.masking import masked
from isomorph.compiler.primitives.operators import ratio

_LN2 = math.log(2)
_LN10 = math.log(10)
_ERF_SLOPE = 2 / math.sqrt(math.pi)
_DEGREE = math.pi / 180
_LARGEST_COSH = 700.0


# The textbook forms of these four slopes cancel or overflow in a tail, and so would their own derivatives.


@operation(lambda g, out, x: -2.0 * g * x)
def one_minus_square(x: Any) -> Any:
    return (1.0 - x) * (1.0 + x)


@operation(lambda g, out, x: -2.0 * g * out * np.tanh(x))
def tanh_slope(x: Any) -> Any:
    """`1 / cosh(x) ** 2`."""
    if type(x) is float:
        return 0.0 if abs(x) > _LARGEST_COSH else math.cosh(x) ** -2
    with np.errstate(over="ignore"):
        inverse = 1.0 / np.cosh(x)
    inverse *= inverse
    return inverse


@operation(lambda g, out, x: 0.25 * g * tanh_slope(0.5 * x))
def logistic(x: Any) -> Any:
    """`1 / (1 + exp(-x))`."""
    return np.exp(np.minimum(x, 0.0)) / (1.0 + np.exp(-abs(x)))


@operation(
    lambda g, out, x, y: unbroadcast(ratio(g * cosine(y, x), np.hypot(x, y)) * cosine(y, x), x),
    lambda g, out, x, y: unbroadcast(ratio(-g * out, np.hypot(x, y)) * cosine(y, x), y),
)
def cosine(x: Any, y: Any) -> Any:
    """`x / hypot(x, y)`, which is NaN at the origin."""
    return ratio(x, math.hypot(x, y)) if type(x) is type(y) is float else x / np.hypot(x, y)


def _cosine(x: Any, y: Any) -> Any:
    return cosine(as_real(x), as_real(y))


# The rules of `math` call `math`, which is quicker on a float and keeps it one.
native("math.sin", math.sin, lambda d, out, x: d * math.cos(x))
native("math.cos", math.cos, lambda d, out, x: -d * math.sin(x))
native("math.tan", math.tan, lambda d, out, x: d * (1.0 + out * out))
native("math.asin", math.asin, lambda d, out, x: ratio(d, math.sqrt(one_minus_square(x))))
native("math.acos", math.acos, lambda d, out, x: ratio(-d, math.sqrt(one_minus_square(x))))
native("math.atan", math.atan, lambda d, out, x: d / math.hypot(x, 1.0) / math.hypot(x, 1.0))
native("math.sinh", math.sinh, lambda d, out, x: d * math.cosh(x))
native("math.cosh", math.cosh, lambda d, out, x: d * math.sinh(x))
native("math.tanh", math.tanh, lambda d, out, x: d * tanh_slope(float(x)))
native("math.asinh", math.asinh, lambda d, out, x: d / math.hypot(x, 1.0))
native("math.acosh", math.acosh, lambda d, out, x: ratio(d, math.sqrt(x - 1.0) * math.sqrt(x + 1.0)))
native("math.atanh", math.atanh, lambda d, out, x: d / one_minus_square(x))
native("math.exp", math.exp, lambda d, out, x: d * out)
native("math.exp2", math.exp2, lambda d, out, x: d * out * _LN2)
native("math.expm1", math.expm1, lambda d, out, x: d * math.exp(x))
native("math.log2", math.log2, lambda d, out, x: d / x / _LN2)
native("math.log10", math.log10, lambda d, out, x: d / x / _LN10)
native("math.log1p", math.log1p, lambda d, out, x: d / (1.0 + x))
native("math.sqrt", math.sqrt, lambda d, out, x: ratio(d, 2.0 * out))
native("math.cbrt", math.cbrt, lambda d, out, x: ratio(d, 3.0 * out * out))
native("math.erf", math.erf, lambda d, out, x: d * _ERF_SLOPE * math.exp(-x * x))
native("math.erfc", math.erfc, lambda d, out, x: -d * _ERF_SLOPE * math.exp(-x * x))
native("math.radians", math.radians, lambda d, out, x: d * _DEGREE)
native("math.degrees", math.degrees, lambda d, out, x: d / _DEGREE)
native(
    "math.atan2",
    math.atan2,
    lambda d, out, y, x: ratio(d * _cosine(x, y), math.hypot(x, y)),
    lambda d, out, y, x: ratio(-d * _cosine(y, x), math.hypot(x, y)),
)
native(
    "math.hypot",
    math.hypot,
    lambda d, out, x, y: d * _cosine(x, y),
    lambda d, out, x, y: d * _cosine(y, x),
)
for _name in ("floor", "ceil", "trunc", "isnan", "isinf", "isfinite"):
    native(f"math.{_name}", getattr(math, _name), None)


@operation(
    lambda d, out, x, base: d / x / log_of_base(base),
    lambda d, out, x, base: -d * out * log_of_base_slope(base),
    name="math.log",
)
def _log(x: Any, base: Any) -> float:
    """`math.log`; `base` is None for the natural logarithm."""
    return math.log(x) if base is None else math.log(x, base)


@operation(lambda g, out, base: g * out * log_of_base_slope(base))
def log_of_base(base: Any) -> float:
    """The natural logarithm of `base`; 1.0 for None."""
    return 1.0 if base is None else math.log(base)


@operation(lambda g, out, base: -g * out * out * (log_of_base(base) + 1.0))
def log_of_base_slope(base: Any) -> float:
    """`1 / (base * log(base))`; 0.0 for None."""
    return 0.0 if base is None else 1.0 / (base * math.log(base))


expose(_log, lambda x, base=None, /: (x, base), math.log)


def _one_minus_square(x: Any) -> Any:
    return one_minus_square(as_real(x))


# NumPy takes a list for an array, so these rules end in `unbroadcast`, which gives back its structure.
native("np.sin", np.sin, lambda d, out, x: unbroadcast(d * np.cos(x), x))
native("np.cos", np.cos, lambda d, out, x: unbroadcast(-d * np.sin(x), x))
native("np.tan", np.tan, lambda d, out, x: unbroadcast(d * (1.0 + out * out), x))
native("np.arcsin", np.arcsin, lambda d, out, x: unbroadcast(d / np.sqrt(_one_minus_square(x)), x))
native("np.arccos", np.arccos, lambda d, out, x: unbroadcast(-d / np.sqrt(_one_minus_square(x)), x))
native("np.arctan", np.arctan, lambda d, out, x: unbroadcast(d / np.hypot(x, 1.0) / np.hypot(x, 1.0), x))
native("np.sinh", np.sinh, lambda d, out, x: unbroadcast(d * np.cosh(x), x))
native("np.cosh", np.cosh, lambda d, out, x: unbroadcast(d * np.sinh(x), x))
native("np.tanh", np.tanh, lambda d, out, x: unbroadcast(d * tanh_slope(as_real(x)), x))
native("np.arcsinh", np.arcsinh, lambda d, out, x: unbroadcast(d / np.hypot(x, 1.0), x))
native(
    "np.arccosh",
    np.arccosh,
    lambda d, out, x: unbroadcast(d / (np.sqrt(as_real(x) - 1.0) * np.sqrt(as_real(x) + 1.0)), x),
)
native("np.arctanh", np.arctanh, lambda d, out, x: unbroadcast(d / _one_minus_square(x), x))
native("np.exp", np.exp, lambda d, out, x: unbroadcast(d * out, x))
native("np.exp2", np.exp2, lambda d, out, x: unbroadcast(d * out * _LN2, x))
native("np.expm1", np.expm1, lambda d, out, x: unbroadcast(d * np.exp(x), x))
native("np.log", np.log, lambda d, out, x: unbroadcast(ratio(d, x), x))
native("np.log2", np.log2, lambda d, out, x: unbroadcast(ratio(d, x) / _LN2, x))
native("np.log10", np.log10, lambda d, out, x: unbroadcast(ratio(d, x) / _LN10, x))
native("np.log1p", np.log1p, lambda d, out, x: unbroadcast(ratio(d, 1.0 + as_real(x)), x))
native("np.sqrt", np.sqrt, lambda d, out, x: unbroadcast(d / (2.0 * out), x))
native("np.cbrt", np.cbrt, lambda d, out, x: unbroadcast(d / (3.0 * out * out), x))
native("np.square", np.square, lambda d, out, x: unbroadcast(2.0 * d * x, x))
native("np.reciprocal", np.reciprocal, lambda d, out, x: unbroadcast(-d * out * out, x))
native("np.deg2rad", np.deg2rad, lambda d, out, x: unbroadcast(d * _DEGREE, x))
native("np.radians", np.radians, lambda d, out, x: unbroadcast(d * _DEGREE, x))
native("np.rad2deg", np.rad2deg, lambda d, out, x: unbroadcast(d / _DEGREE, x))
native("np.degrees", np.degrees, lambda d, out, x: unbroadcast(d / _DEGREE, x))
native(
    "np.arctan2",
    np.arctan2,
    lambda d, out, y, x: unbroadcast(d * _cosine(x, y) / np.hypot(x, y), y),
    lambda d, out, y, x: unbroadcast(-d * _cosine(y, x) / np.hypot(x, y), x),
)
native(
    "np.hypot",
    np.hypot,
    lambda d, out, x, y: unbroadcast(d * _cosine(x, y), x),
    lambda d, out, x, y: unbroadcast(d * _cosine(y, x), y),
)
native(
    "np.logaddexp",
    np.logaddexp,
    lambda d, out, x, y: unbroadcast(d * logistic(as_real(x) - as_real(y)), x),
    lambda d, out, x, y: unbroadcast(d * logistic(as_real(y) - as_real(x)), y),
)
for _name in ("sign", "floor", "ceil", "trunc", "rint", "isnan", "isinf", "isfinite", "logical_not"):
    native(f"np.{_name}", getattr(np, _name), None)
for _name in ("logical_and", "logical_or", "logical_xor"):
    native(f"np.{_name}", getattr(np, _name), None, None)


@operation()
def share(out: Any, x: Any, y: Any) -> Any:
    """Shaped like `out`: 1 where only `x` equals `out`, 0.5 where `y` does too, else 0."""
    dtype = floating(out)
    is_x, is_y = out == x, out == y
    shares = np.divide(is_x, np.add(is_y, 1, dtype=dtype), dtype=dtype)
    return masked(shares, is_x | ~is_y)  # If neither equals it, it is NaN, and no gradient is to hide that.


for _name in ("maximum", "minimum"):
    native(
        f"np.{_name}",
        getattr(np, _name),
        lambda d, out, x, y: unbroadcast(d * share(out, x, y), x),
        lambda d, out, x, y: unbroadcast(d * share(out, y, x), y),
    )

native(
    "np.where",
    np.where,
    None,
    lambda d, out, condition, x, y: unbroadcast(mask(d, condition, True), x),
    lambda d, out, condition, x, y: unbroadcast(mask(d, condition, False), y),
)


# On a bound, the gradient goes to the bound.
@operation(
    lambda d, out, x, low, high: unbroadcast(mask(d, (out != low) & (out != high), True), x),
    lambda d, out, x, low, high: unbroadcast(mask(d, (out == low) & (out != high), True), low),
    lambda d, out, x, low, high: unbroadcast(mask(d, out == high, True), high),
    name="np.clip",
)
def _clip(x: Any, low: Any, high: Any) -> Any:
    """`np.clip`; either bound may be None."""
    return np.clip(x, low, high)


expose(_clip, lambda a, a_min, a_max: (a, a_min, a_max), np.clip)
expose(_clip, lambda a, min=None, max=None: (a, min, max), np.clip)
