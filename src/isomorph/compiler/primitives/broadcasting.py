"""Helper primitives that carry a gradient from one shape or structure to another, as by broadcasting."""

# Rules name primitives that are defined further down.
# mypy: disable-error-code="has-type"

from typing import Any

import numpy as np

from isomorph.compiler.primitives.bindings import operation
from isomorph.compiler.primitives.symbolic import ZERO

SEQUENCES = (tuple, list)
SCALARS = (float, int, np.number, np.bool_)
NUMERIC = (np.ndarray, complex, *SCALARS)
# A template for helpers that pass a float through.
PASS_FLOAT = "{0} if type({0}) is type({1}) is float else {f}({0}, {1})"


def floating(value: Any) -> Any:
    """The dtype of the gradient of a number or an array."""
    dtype = getattr(value, "dtype", None)
    return dtype if dtype is not None and dtype.kind in "fc" else np.dtype(float)


def dense(d: Any) -> Any:
    """The gradient of nested sequences as one array. A ZERO takes the shape of its siblings."""
    if not isinstance(d, SEQUENCES):
        return d
    parts = [dense(part) for part in d]
    known = next((part for part in parts if part is not ZERO), ZERO)
    if known is ZERO:
        return ZERO
    blank = np.zeros_like(known)
    return np.array([blank if part is ZERO else part for part in parts])


def conform(d: Any, like: Any) -> Any:
    """Convert between arrays and sequences, where `d` and `like` have one shape."""
    if d is ZERO:
        return ZERO
    if not isinstance(like, SEQUENCES):
        return dense(d) if isinstance(like, NUMERIC) else ZERO
    if isinstance(d, SEQUENCES):
        return d
    return tuple([conform(part, item) for part, item in zip(d, like, strict=True)])


def sum_to(d: Any, like: Any) -> Any:
    """Sum `d` over the axes that broadcasting added to `like`. This is what `unbroadcast` runs."""
    kind = type(d)
    if kind is np.ndarray:
        if type(like) is kind and d.shape == like.shape:
            return d
    elif d is ZERO or (kind is float and isinstance(like, SCALARS)):
        return d
    if not isinstance(d, np.ndarray) or not isinstance(like, (NUMERIC, SEQUENCES)):
        return conform(d, like)
    shape = np.shape(like)
    if not shape:
        total = d.sum()
        return total.item() if type(like) in (float, int) else total
    if d.ndim > len(shape):
        d = d.sum(tuple(range(d.ndim - len(shape))))
    if d.shape != shape:
        d = d.sum(tuple([axis for axis, size in enumerate(shape) if size == 1]), keepdims=True)
    return d if type(like) is np.ndarray else conform(d, like)


def stretch_to(d: Any, like: Any) -> Any:
    """Repeat `d` to the shape of `like`. This is what `broadcast_like` runs."""
    d = conform(d, like)
    if d is ZERO or not isinstance(like, np.ndarray) or np.shape(d) == like.shape:
        return d
    return np.full(like.shape, d, np.result_type(d, floating(like)))


# `d` summed over the axes that broadcasting added to `like`, in the structure of `like`.
unbroadcast: Any = operation(
    lambda g, out, d, like: broadcast_like(g, d),
    name="unbroadcast",
    template=PASS_FLOAT,
)(sum_to)

# `d` repeated to the shape of `like`, in the structure of `like`.
broadcast_like: Any = operation(
    lambda g, out, d, like: unbroadcast(g, d),
    name="broadcast_like",
    template=PASS_FLOAT,
)(stretch_to)


@operation(lambda g, out, x: unbroadcast(g, x), template="{0} if type({0}) is float else {f}({0})")
def as_real(x: Any) -> Any:
    """`x` as a float or a floating array, so that a rule's arithmetic is that of real numbers."""
    if type(x) in (float, int, bool):
        return float(x)
    if not isinstance(x, (np.ndarray, np.generic)):
        x = np.asarray(x)
    return x if x.dtype.kind in "fc" else x.astype(float)


@operation(lambda g, out, d, like: reshape_like(g, d))
def reshape_like(d: Any, like: Any) -> Any:
    """The array `d` reshaped to the shape of `like`."""
    return ZERO if d is ZERO or like is ZERO else np.reshape(d, np.shape(like))


@operation(lambda g, out, d, condition: keep_if(g, condition))
def keep_if(d: Any, condition: Any) -> Any:
    """`d` if the one `condition` holds, else ZERO."""
    return d if condition else ZERO


@operation(lambda g, out, d, condition, wanted: mask(g, condition, wanted))
def mask(d: Any, condition: Any, wanted: bool) -> Any:
    """`d` where the truth of `condition` is `wanted`, and 0 elsewhere; it has the shape of `d`."""
    if d is ZERO:
        return ZERO
    if isinstance(condition, SCALARS):
        return d if bool(condition) == wanted else ZERO
    return np.where(condition, d, 0.0) if wanted else np.where(condition, 0.0, d)
