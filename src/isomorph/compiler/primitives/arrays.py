"""Primitives that make, reduce and rearrange arrays."""

# Rules name primitives that are defined further down.
# mypy: disable-error-code="has-type"

import math
from itertools import pairwise
from typing import Any

import numpy as np

from isomorph.compiler.operations import Operation, Rule, define
from isomorph.compiler.primitives.bindings import Arrange, expose, native, operation
from isomorph.compiler.primitives.broadcasting import (
    conform,
    dense,
    floating,
    joined,
    keep_if,
    reshape_like,
    unbroadcast,
)
from isomorph.compiler.primitives.masking import masked, picked_in
from isomorph.compiler.primitives.symbolic import ZERO
from isomorph.compiler.primitives.updates import truncates

native("shape", np.shape, None)
native("ndim", np.ndim, None)
native("size", np.size, None)
define(Operation("dtype", lambda x: x.dtype))

expose(define(Operation("np.zeros", lambda shape: np.zeros(shape))), lambda shape: (shape,), np.zeros)
expose(define(Operation("np.ones", lambda shape: np.ones(shape))), lambda shape: (shape,), np.ones)
native("np.zeros_like", np.zeros_like, None)
native("np.ones_like", np.ones_like, None)


@operation(lambda d, out, x: unbroadcast(d, x), name="np.array")
def _array(x: Any) -> Any:
    return np.array(x)


def _converted(d: Any, out: Any, x: Any, dtype: Any) -> Any:
    return keep_if(unbroadcast(d, x), not truncates(out, x))


@operation(_converted)
def astype(x: Any, dtype: Any) -> Any:
    """`x` as a new array of this dtype; a NumPy scalar stays one."""
    return x.astype(dtype or x.dtype) if isinstance(x, np.generic) else np.array(x, dtype)


@operation(_converted, name="np.array_as")
def _array_as(x: Any, dtype: Any) -> Any:
    return np.array(x, dtype)


@operation(_converted, name="np.asarray")
def asarray(x: Any, dtype: Any) -> Any:
    return np.asarray(x, dtype)


@operation(_converted, name="np.scalar_as")
def _scalar_as(x: Any, dtype: Any) -> Any:
    return np.dtype(dtype).type(x)


def _conversion_to(dtype: str) -> Arrange:
    return lambda x, /: (x, dtype)


def _typed_array(object: Any, dtype: Any = None, *, copy: Any = True) -> tuple[Any, ...]:
    if getattr(copy, "value", copy) is not True:
        raise TypeError("compiled code supports np.array only with copy=True: use np.asarray")
    return object, dtype


expose(_array, 1, np.array, np.asarray)
expose(_array_as, _typed_array, np.array)
expose(asarray, lambda a, dtype=None: (a, dtype), np.asarray)
for _dtype in map(np.dtype, "?bhiqBHIQefd"):
    expose(_scalar_as, _conversion_to(_dtype.name), np.dtype(_dtype.name).type)


def _kept_shape(shape: tuple[int, ...], axis: Any) -> tuple[int, ...]:
    """The shape of a reduction with `keepdims`."""
    if axis is None or not shape:
        return (1,) * len(shape)
    kept = list(shape)
    for each in axis if isinstance(axis, tuple) else (axis,):
        kept[each] = 1
    return tuple(kept)


@operation(lambda g, out, d, x, axis: collapse(g, d, axis))
def spread(d: Any, x: Any, axis: Any) -> Any:
    """An array shaped like `x` that repeats `d`, the gradient of a reduction of `x` over `axis`."""
    if d is ZERO or x is ZERO:
        return ZERO
    if type(x) is np.ndarray and type(d) is np.float64 and x.dtype == d.dtype:
        result = np.empty(x.shape)
        result.fill(d)
        return result
    shape = np.shape(x)
    result = np.empty(shape, np.result_type(d, floating(x)))
    result[...] = d = d if axis is None else np.reshape(d, _kept_shape(shape, axis))
    return masked(result, picked_in(d))


@operation(lambda h, out, g, d, axis: spread(h, g, axis))
def collapse(g: Any, d: Any, axis: Any) -> Any:
    """The transpose of `spread`: `g` summed over `axis`, shaped like `d`."""
    return ZERO if g is ZERO or d is ZERO else np.reshape(np.sum(g, axis), np.shape(d))


@operation()
def reduced_count(x: Any, out: Any) -> int:
    """How many elements of `x` went into each element of `out`; at least 1."""
    sizes = (x.size, out.size) if type(x) is np.ndarray else (np.size(x), np.size(out))
    return max(int(sizes[0]) // max(int(sizes[1]), 1), 1)


@operation()
def winners(x: Any, out: Any, axis: Any) -> Any:
    """Shaped like `x`: 1/n at each of the n elements that equal `out`, its extreme over `axis`, else 0."""
    hits = np.equal(x, np.reshape(out, _kept_shape(np.shape(x), axis)))
    shares = np.divide(hits, np.sum(hits, axis, keepdims=True), dtype=floating(out))
    return masked(shares, shares != 0)


def _reduction(name: str, rule: Rule, *functions: Any) -> None:
    function = functions[0]
    method = getattr(np.ndarray, name.removeprefix("np."))

    def run(x: Any, axis: Any, keepdims: Any) -> Any:
        # For a small array, the way from the function to the method takes longer than the work.
        return (method if type(x) is np.ndarray else function)(x, axis, keepdims=keepdims)

    reduce = Operation(name, run, (rule,))
    expose(define(reduce), lambda a, axis=None, *, keepdims=False: (a, axis, keepdims), *functions)


def _sum(d: Any, out: Any, x: Any, axis: Any, keepdims: Any) -> Any:
    return unbroadcast(spread(d, x, axis), x)


def _mean(d: Any, out: Any, x: Any, axis: Any, keepdims: Any) -> Any:
    # Not `d / count`: a count may be too large for float16.
    return unbroadcast(spread(d * (1.0 / reduced_count(x, out)), x, axis), x)


def _extreme(d: Any, out: Any, x: Any, axis: Any, keepdims: Any) -> Any:
    return unbroadcast(spread(d, x, axis) * winners(x, out, axis), x)


_reduction("np.sum", _sum, np.sum)
_reduction("np.mean", _mean, np.mean)
_reduction("np.max", _extreme, np.max, np.amax)
_reduction("np.min", _extreme, np.min, np.amin)


@operation(lambda d, out, x, shape: unbroadcast(reshape_like(d, x), x), name="np.reshape")
def _reshape(x: Any, shape: Any) -> Any:
    return np.reshape(x, shape)


@operation(lambda d, out, x, axes: unbroadcast(np.transpose(d, inverse_axes(axes)), x), name="np.transpose")
def _transpose(x: Any, axes: Any) -> Any:
    return np.transpose(x, axes)


@operation()
def inverse_axes(axes: Any) -> tuple[int, ...] | None:
    """The axes of the transposition that undoes the one by `axes`; None for None."""
    if axes is None:
        return None
    order = np.ravel(axes).tolist()
    return tuple(sorted(range(len(order)), key=lambda position: order[position] % len(order)))


@operation(lambda d, out, parts, axis: split(d, parts, axis), name="np.concatenate")
def _concatenate(parts: Any, axis: Any) -> Any:
    return np.concatenate(parts, axis)


@operation(lambda g, out, d, parts, axis: join(g, parts, axis))
def split(d: Any, parts: Any, axis: Any) -> Any:
    """The gradient of `parts`, given the gradient `d` of their concatenation."""
    if d is ZERO:
        return ZERO
    shapes = [np.shape(part) for part in parts]
    ends = np.cumsum([math.prod(shape) if axis is None else shape[axis] for shape in shapes])
    before = (slice(None),) * ((axis or 0) % d.ndim)
    cuts = [d[(*before, slice(start, end))] for start, end in pairwise([0, *ends])]
    pieces = zip(cuts, shapes, parts, strict=True)
    return conform(tuple([conform(np.reshape(cut, shape), part) for cut, shape, part in pieces]), parts)


@operation(lambda h, out, g, parts, axis: split(h, parts, axis))
def join(g: Any, parts: Any, axis: Any) -> Any:
    """The transpose of `split`: the concatenation of `g`, a gradient of `parts`."""
    if g is ZERO:
        return ZERO
    blanks = [np.zeros(np.shape(x), floating(x)) for x in parts]
    return joined(lambda each: np.concatenate(each, axis), list(map(dense, g)), blanks)


expose(_reshape, lambda a, shape: (a, shape), np.reshape)
expose(_transpose, lambda a, axes=None: (a, axes), np.transpose)
expose(_concatenate, lambda arrays, /, axis=0: (arrays, axis), np.concatenate)
