"""Helper primitives that carry a gradient from one shape or structure to another, as by broadcasting."""

# Rules name primitives that are defined further down.
# mypy: disable-error-code="has-type"

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from isomorph.compiler.primitives.bindings import operation
from isomorph.compiler.primitives.masking import Masked, carried, masked, picked_in, plain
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
    blank = np.zeros_like(plain(known))
    return joined(np.array, parts, [blank] * len(parts))


def joined(join: Callable[[list[Any]], Any], parts: Sequence[Any], blanks: Sequence[Any]) -> Any:
    """`join(parts)` with its mask, for gradients that may be ZERO. `blanks` are zeros to use for those."""
    values = [blank if part is ZERO else plain(part) for part, blank in zip(parts, blanks, strict=True)]
    if not any(part is ZERO or type(part) is Masked for part in parts):
        return join(values)
    masks = [
        np.full(np.shape(value), part is not ZERO) if picked_in(part) is None else part.picked
        for part, value in zip(parts, values, strict=True)
    ]
    return masked(join(values), join(masks))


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
        if type(like) is kind:
            return d if d.shape == like.shape else _summed(d, like.shape)
    elif d is ZERO or (kind is float and isinstance(like, SCALARS)):
        return d
    if not isinstance(d, np.ndarray) or not isinstance(like, (NUMERIC, SEQUENCES)):
        return conform(d, like)
    shape = like.shape if type(like) is np.ndarray else np.shape(like)
    if kind is not Masked:
        d = _summed(d, shape)
    elif d.shape != shape:
        d = carried(lambda each: _summed(each, shape), d)
    if not shape:
        return d.item() if type(like) in (float, int) and d is not ZERO else d
    return d if type(like) is np.ndarray else conform(d, like)


def _summed(d: Any, shape: tuple[int, ...]) -> Any:
    if not shape:
        return np.add.reduce(d, None)
    if d.ndim > len(shape):
        d = np.add.reduce(d, tuple(range(d.ndim - len(shape))))
    if d.shape != shape:
        d = np.add.reduce(d, tuple([axis for axis, size in enumerate(shape) if size == 1]), keepdims=True)
    return d


def stretch_to(d: Any, like: Any) -> Any:
    """Repeat `d` to the shape of `like`. This is what `broadcast_like` runs."""
    d = conform(d, like)
    if d is ZERO or not isinstance(like, np.ndarray) or np.shape(d) == like.shape:
        return d
    return carried(lambda each: np.full(like.shape, each, np.result_type(each, floating(like))), d)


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
    if type(x) is np.ndarray and x.dtype.kind == "f":
        return x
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
    """`d` where the truth of `condition` is `wanted`, and the symbolic zero at its other elements."""
    if d is ZERO:
        return ZERO
    if isinstance(condition, SCALARS):
        return d if bool(condition) == wanted else ZERO
    picked = np.asarray(condition, bool) if wanted else np.logical_not(condition)
    before = picked_in(d)
    return masked(np.where(picked, plain(d), 0.0), picked if before is None else picked & before)
