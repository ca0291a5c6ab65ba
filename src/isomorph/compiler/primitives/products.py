"""`@` and `np.dot`, at every rank.

A product and its two gradients are the three partial derivatives of one trilinear form, so the rules of
each are made of the other two.
"""

# Rules name primitives that are defined further down.
# mypy: disable-error-code="has-type"

import math
import operator
from typing import Any

import numpy as np

from isomorph.compiler.primitives.bindings import expose, native, operation
from isomorph.compiler.primitives.broadcasting import sum_to, unbroadcast
from isomorph.compiler.primitives.masking import carried
from isomorph.compiler.primitives.symbolic import ZERO


def _as_matrices(d: Any, x: Any, y: Any) -> tuple[Any, Any, Any]:
    """Put back the axes that `@` adds to a vector and drops from its result."""
    d = d if isinstance(d, np.ndarray) else np.asarray(d, np.result_type(d, x, y))
    if y.ndim == 1:
        d, y = d[..., None], y[:, None]
    if x.ndim == 1:
        d, x = d[..., None, :], x[None, :]
    return d, x, y


@operation(
    lambda g, out, d, x, y: g @ y,
    None,
    lambda g, out, d, x, y: unbroadcast(matmul_right(d, g, y), y),
)
def matmul_left(d: Any, x: Any, y: Any) -> Any:
    """An array shaped like `x`: its gradient, given the gradient `d` of `x @ y`."""
    if d is ZERO or x is ZERO or y is ZERO:
        return ZERO
    x, y = np.asarray(x), np.asarray(y)
    if y.ndim == 2:
        return d @ y.T
    d, left, right = _as_matrices(d, x, y)
    return np.reshape(sum_to(d @ right.swapaxes(-1, -2), left), x.shape)


@operation(
    lambda g, out, d, x, y: x @ g,
    lambda g, out, d, x, y: unbroadcast(matmul_left(d, x, g), x),
)
def matmul_right(d: Any, x: Any, y: Any) -> Any:
    """An array shaped like `y`: its gradient, given the gradient `d` of `x @ y`."""
    if d is ZERO or x is ZERO or y is ZERO:
        return ZERO
    x, y = np.asarray(x), np.asarray(y)
    if x.ndim == 2:
        return x.T @ d
    d, left, right = _as_matrices(d, x, y)
    return np.reshape(sum_to(left.swapaxes(-1, -2) @ d, right), y.shape)


def _contracted_first(y: Any) -> Any:
    return np.moveaxis(y, -2, 0) if y.ndim > 2 else y


@operation(
    lambda g, out, d, x, y: np.dot(g, y),
    None,
    lambda g, out, d, x, y: unbroadcast(dot_right(d, g, y), y),
)
def dot_left(d: Any, x: Any, y: Any) -> Any:
    """An array shaped like `x`: its gradient, given the gradient `d` of `np.dot(x, y)`."""
    if d is ZERO or x is ZERO or y is ZERO:
        return ZERO
    x, y = np.asarray(x), np.asarray(y)
    if x.ndim == 0 or y.ndim == 0:
        return sum_to(d * y, x)
    if y.ndim == 2:
        return d @ y.T
    columns = _contracted_first(y)
    width = math.prod(columns.shape[1:])
    return np.reshape(d, (*x.shape[:-1], width)) @ columns.reshape(len(columns), width).T


@operation(
    lambda g, out, d, x, y: np.dot(x, g),
    lambda g, out, d, x, y: unbroadcast(dot_left(d, x, g), x),
)
def dot_right(d: Any, x: Any, y: Any) -> Any:
    """An array shaped like `y`: its gradient, given the gradient `d` of `np.dot(x, y)`."""
    if d is ZERO or x is ZERO or y is ZERO:
        return ZERO
    x, y = np.asarray(x), np.asarray(y)
    if x.ndim == 0 or y.ndim == 0:
        return sum_to(d * x, y)
    if x.ndim == 2 and y.ndim <= 2:
        return x.T @ d
    shape = _contracted_first(y).shape
    height, width = math.prod(x.shape[:-1]), math.prod(shape[1:])
    result = np.reshape(x.reshape(height, shape[0]).T @ np.reshape(d, (height, width)), shape)
    return carried(lambda each: np.moveaxis(each, 0, -2), result) if y.ndim > 2 else result


_MATMUL_RULES = (
    lambda d, out, x, y: unbroadcast(matmul_left(d, x, y), x),
    lambda d, out, x, y: unbroadcast(matmul_right(d, x, y), y),
)
native("matmul", operator.matmul, *_MATMUL_RULES, template="{0} @ {1}")
native("np.matmul", np.matmul, *_MATMUL_RULES)


@operation(
    lambda d, out, x, y: unbroadcast(dot_left(d, x, y), x),
    lambda d, out, x, y: unbroadcast(dot_right(d, x, y), y),
    name="np.dot",
)
def _dot(x: Any, y: Any) -> Any:
    return np.dot(x, y)


expose(_dot, lambda a, b: (a, b), np.dot)
