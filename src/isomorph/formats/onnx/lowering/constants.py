"""Constant folding: the operators that are followed when all their operands are constants or sizes."""

from collections.abc import Callable
from functools import partial, reduce
from itertools import accumulate
from math import prod
from typing import Any

import numpy as np

from isomorph.formats.onnx.lowering.call import Definition, OnnxCall
from isomorph.formats.onnx.read.tensors import ENCODINGS, numpy_dtype
from isomorph.weights.dtypes import is_float, is_integer, narrowest
from isomorph.weights.lazy import Array, Lazy, elementwise, joined, matrix_product, stored
from isomorph.weights.weight import Weight, computed

# The most elements of a result. A small file can declare a huge one, and comparing it would take hours.
_LARGEST = 1 << 32
# The results of Gather and Range are held in memory whole, so their limits are lower.
_LARGEST_GATHER, _LARGEST_RANGE = 1 << 24, 1 << 20


def _elementwise(function: Callable[..., Array], name: str, call: OnnxCall, *operands: Weight) -> Weight:
    on_terms = partial(elementwise, _ON_TERMS[name]) if name in _ON_TERMS else None
    result = computed(partial(elementwise, function), name, operands, on_terms)
    _check_size(result.shape)
    if name == "Div" and not result.is_float:
        return _elementwise(np.trunc, "trunc", call, result)
    # The type of an exponent or of a condition says nothing of the result's.
    return (
        result._replace(dtype=operands[-1 if name == "Where" else 0].dtype)
        if name in ("Pow", "Where")
        else result
    )


def _cast(call: OnnxCall, x: Weight) -> Weight:
    dtype = ENCODINGS[call.get("to")].dtype
    if is_float(dtype):
        call.build.cast(dtype)
        if narrowest(x.dtype, dtype) == x.dtype:  # A wider type holds the same numbers.
            return x
        rounding = partial(elementwise, partial(_rounded, numpy_dtype(call.get("to"))))
        return x.moved(rounding, dtype)._replace(dtype=dtype, step=x.step, terms=x.terms, lookup=x.lookup)
    if dtype not in ("bool", "int32", "int64"):
        raise ValueError("the cast may wrap around")
    return _elementwise(
        np.trunc if is_integer(dtype) else lambda a: np.abs(np.sign(a)), dtype, call, x
    )._replace(dtype=dtype)


def _rounded(dtype: Any, x: Array) -> Array:
    return x.astype(dtype).astype(np.float64)


def _transpose(call: OnnxCall, x: Weight) -> Weight:
    axes = call.get("perm", range(len(x.shape))[::-1])
    if sorted(axes) != list(range(len(x.shape))):
        raise ValueError("not a permutation")
    return x.transposed(*axes)


def _reshape(call: OnnxCall, x: Weight, shape: Weight | None = None) -> Weight:
    sizes = [size or x.shape[i] for i, size in enumerate(call.known("shape", shape))]
    sizes = [prod(x.shape) // -prod(sizes) if size == -1 else size for size in sizes]
    if prod(sizes) != prod(x.shape) or min(sizes, default=0) < 0:
        raise ValueError("the sizes do not fit")
    return x.reshaped(tuple(sizes))


def _flatten(call: OnnxCall, x: Weight) -> Weight:
    axis = call.get("axis", 1)
    return x.reshaped((prod(x.shape[:axis]), prod(x.shape[axis:])))


def _squeeze(call: OnnxCall, x: Weight, axes: Weight | None = None) -> Weight:
    return x.reshaped(_hollow(x).squeeze(tuple(call.known("axes", axes)) or None).shape)


def _unsqueeze(call: OnnxCall, x: Weight, axes: Weight | None = None) -> Weight:
    return x.reshaped(np.expand_dims(_hollow(x), call.known("axes", axes)).shape)


def _expand(call: OnnxCall, x: Weight, shape: Weight) -> Weight:
    whole = np.broadcast_shapes(x.shape, tuple(call.known("", shape)))
    _check_size(whole)
    result = x.moved(lambda tensor: tensor.broadcast(whole), ("expanded", whole))
    return result._replace(is_computed=x.is_computed or prod(whole) != prod(x.shape))


def _filled(call: OnnxCall, shape: Weight) -> Weight:
    value = call.get("value") or Weight.of(np.float32(0), "zero")
    return _expand(call, value.reshaped(()), shape)._replace(is_computed=True)


def _concat(call: OnnxCall, *parts: Weight) -> Weight:
    axis = range(len(parts[0].shape))[call.get("axis")]

    def join(*tensors: Lazy) -> Lazy:
        return joined(tensors, axis)

    result = computed(join, ("joined", axis), parts, join if any(part.terms for part in parts) else None)
    steps = [part.step for part in parts if part.step]
    if len(steps) == len(parts):
        result = result._replace(step=joined(steps, axis), levels=parts[0].levels)
    return result._replace(is_computed=any(part.is_computed for part in parts))


def _split(call: OnnxCall, x: Weight, split: Weight | None = None) -> list[Weight]:
    axis = range(len(x.shape))[call.get("axis", 0)]
    count = call.get("num_outputs", call.outputs)
    lengths = call.known("split", split) or [x.shape[axis] // count] * count
    if sum(lengths) != x.shape[axis] or min(lengths) < 0:
        raise ValueError("the parts do not add up")
    return [
        x.sliced(axis, end - length, end) for length, end in zip(lengths, accumulate(lengths), strict=True)
    ]


def _slice(call: OnnxCall, x: Weight, *bounds: Weight | None) -> Weight:
    names = "starts", "ends", "axes", "steps"
    starts, ends, axes, steps = (
        call.known(name, each) for name, each in zip(names, (*bounds, *[None] * 4), strict=False)
    )
    for i, (start, end) in enumerate(zip(starts, ends, strict=True)):
        axis = range(len(x.shape))[axes[i] if axes else i]
        taken = range(x.shape[axis])[start : end : steps[i] if steps else 1]
        x = (
            x.sliced(axis, taken.start, taken.start + len(taken))
            if taken.step == 1
            else _taken(x, np.array(taken), axis)
        )
    return x


def _gather(call: OnnxCall, x: Weight, indices: Weight) -> Weight:
    numbers = indices.numbers()
    if not np.isfinite(numbers).all():
        raise ValueError("the indices depend on a shape")
    axis = call.get("axis", 0)
    is_lookup = x.is_learned and len(x.shape) > 1 and axis == 0 and bool(indices.shape)
    return _taken(x, numbers.astype(np.int64), axis)._replace(lookup=(x, indices) if is_lookup else None)


def _taken(x: Weight, indices: Array, axis: int) -> Weight:
    _check_size((indices.size, prod(x.shape) // max(x.shape[axis], 1)), _LARGEST_GATHER)
    how = "taken", axis, indices.shape, indices.tobytes()
    return x.moved(lambda tensor: stored(np.asarray(tensor.whole().take(indices, axis))), how)._replace(
        is_computed=True
    )


def _range(call: OnnxCall, start: Weight, limit: Weight, delta: Weight) -> Weight:
    first, last, step = (each.numbers().item() for each in (start, limit, delta))
    _check_size((int((last - first) / step),), _LARGEST_RANGE)
    return Weight.of(np.arange(first, last, step), repr((first, last, step)))._replace(
        dtype=start.dtype, is_computed=True
    )


def _shape(call: OnnxCall, x: Weight) -> Weight:
    sizes = x.shape[call.get("start") : call.get("end")]
    return Weight.of(np.array(sizes, np.int64), repr(sizes))


def _hollow(x: Weight) -> Array:
    """An array that has the weight's shape and takes no room."""
    return np.broadcast_to(False, x.shape)


def _check_size(shape: tuple[int, ...], largest: int = _LARGEST) -> None:
    if prod(shape) > largest:
        raise ValueError("the result is too large")


def _unless_unknown(result: Array, *operands: Array) -> Array:
    """The result, with NaN wherever an operand is NaN, which stands for an unknown size."""
    return np.where(reduce(np.logical_or, map(np.isnan, operands)), np.nan, result)


# The lambdas refuse a further operand, which a ufunc would take as the place for its result.
_FUNCTIONS: dict[str, Any] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Pow": np.power,
    "Max": lambda *each: reduce(np.maximum, each),
    "Min": lambda *each: reduce(np.minimum, each),
    "Neg": lambda x: -x,
    "Abs": lambda x: np.abs(x),
    "Sqrt": lambda x: np.sqrt(x),
    "Reciprocal": lambda x: 1 / x,
    "Exp": lambda x: np.exp(x),
    "Log": lambda x: np.log(x),
    "Sin": lambda x: np.sin(x),
    "Cos": lambda x: np.cos(x),
    "Tanh": lambda x: np.tanh(x),
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Floor": lambda x: np.floor(x),
    "Ceil": lambda x: np.ceil(x),
    "Equal": lambda a, b: _unless_unknown(a == b, a, b),
    "Where": lambda condition, a, b: _unless_unknown(np.asarray(np.where(condition, a, b)), condition),
}

# How each operator carries over `Weight.terms`. A sine near zero is still off by a rounding of 1.
_ON_TERMS: dict[str, Any] = {
    **dict.fromkeys(("Add", "Sub"), np.add),
    **dict.fromkeys(("Cos", "Sin"), np.ones_like),
    "Mul": np.multiply,
    "Neg": np.abs,
}

FOLDED: dict[str, Definition] = {
    **{name: partial(_elementwise, function, name) for name, function in _FUNCTIONS.items()},
    "Cast": _cast,
    "Concat": _concat,
    "ConstantOfShape": _filled,
    "Expand": _expand,
    "Flatten": _flatten,
    "Gather": _gather,
    "MatMul": lambda call, a, b: computed(matrix_product, "MatMul", [a, b], matrix_product),
    "Range": _range,
    "Reshape": _reshape,
    "Shape": _shape,
    "Slice": _slice,
    "Split": _split,
    "Squeeze": _squeeze,
    "Transpose": _transpose,
    "Unsqueeze": _unsqueeze,
}
