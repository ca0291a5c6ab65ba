"""The definitions of the standard operators on data."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial, reduce
from typing import Any

import numpy as np

from isomorph.formats.onnx.lowering.call import Definition, OnnxCall, data, weight
from isomorph.formats.onnx.lowering.results import typed
from isomorph.formats.onnx.read.tensors import ENCODINGS
from isomorph.programs.canonical import functions
from isomorph.programs.canonical.builder import integer_type, integers, number, shape_of
from isomorph.programs.canonical.layouts import Move, transpose
from isomorph.programs.canonical.shapes import Integers, from_end, size_at, with_size
from isomorph.programs.canonical.steps import CHANNELS, CanonicalStep, Edge, Lowered, ShapeValue
from isomorph.weights.dtypes import is_float
from isomorph.weights.lazy import Array, elementwise
from isomorph.weights.weight import Weight, computed

Operand = Lowered | None
Axes = tuple[int, ...] | str  # Such as "from 2", where the rank is not known.

WINDOW_DEFAULTS = {"auto_pad": "NOTSET", "dilations": 1, "group": 1, "pads": 0, "strides": 1}
LAST_TWO = transpose([1, 0])
# A Slice that ends here or later goes to the end, whichever large number its exporter chose.
_END = 2**31 - 1
_HIGHEST_RANK = 32  # Beyond any real model. A file's axis of -10**9 must not become a tuple that long.
_WIDE_FLOATS = "float64", "float32", "float16", "bfloat16"
_COMPARISONS = "And Equal Greater GreaterOrEqual IsInf IsNaN Less LessOrEqual Not Or Xor".split()  # noqa: SIM905

# Each function takes the operand, and then the attributes that are named here with their defaults.
ACTIVATIONS: dict[str, tuple[Callable[..., Array], dict[str, float]]] = {
    "Abs": (np.abs, {}),
    "Elu": (lambda x, alpha: np.where(x < 0, alpha * np.expm1(x), x), {"alpha": 1}),
    "Erf": (functions.erf, {}),
    "Exp": (np.exp, {}),
    "HardSigmoid": (lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1), {"alpha": 0.2, "beta": 0.5}),
    "HardSwish": (lambda x: x * np.clip(x / 6 + 0.5, 0, 1), {}),
    "LeakyRelu": (lambda x, alpha: np.where(x < 0, alpha * x, x), {"alpha": 0.01}),
    "Log": (np.log, {}),
    "Mish": (lambda x: x * np.tanh(np.logaddexp(x, 0)), {}),
    "Neg": (np.negative, {}),
    "Reciprocal": (np.reciprocal, {}),
    "Relu": (lambda x: np.maximum(x, 0), {}),
    "Sigmoid": (functions.sigmoid, {}),
    "Softplus": (lambda x: np.logaddexp(x, 0), {}),
    "Sqrt": (np.sqrt, {}),
    "Swish": (lambda x, alpha: x * functions.sigmoid(alpha * x), {"alpha": 1}),
    "Tanh": (np.tanh, {}),
}


def activation(name: str, call: OnnxCall, x: Operand) -> Edge:
    function, defaults = ACTIVATIONS[name]
    return call.build.apply(function, name, x, *(call.number(*each) for each in defaults.items()))


def gelu(call: OnnxCall, x: Operand) -> Edge:
    form = call.get("approximate", "none")
    return call.build.apply({"none": functions.gelu, "tanh": functions.tanh_gelu}[form], form, x)


def clip(call: OnnxCall, x: Operand, low: Operand = None, high: Operand = None) -> Edge:
    bounds = low or call.number("min", -np.inf), high or call.number("max", np.inf)
    return call.build.apply(np.clip, "Clip", x, *bounds)


def scaled(call: OnnxCall, x: Edge, factor: float) -> Edge:
    return x if factor == 1 else call.build.arithmetic("multiply", x, number(factor))


def biased(call: OnnxCall, x: Operand, bias: Operand, axis: int | None = None) -> Edge:
    if bias is None or axis is not None:
        return call.build.affine(data(x), "shift", bias, axis)
    return call.build.arithmetic("add", x, bias)


def matmul(call: OnnxCall, a: Operand, b: Operand) -> Edge:
    if isinstance(a, Edge) and isinstance(b, Weight) and len(b.shape) == 2:
        return call.build.linear(a, b.transposed(1, 0))
    return call.build.matmul(a, b)


def swapped(call: OnnxCall, x: Operand, flag: str) -> Operand:
    """The operand with its last two axes swapped, if the attribute `flag` is set."""
    if not call.get(flag, 0):
        return x
    return (
        x.transposed(1, 0)
        if isinstance(x, Weight) and len(x.shape) == 2
        else call.build.move(data(x), LAST_TWO)
    )


def gemm(call: OnnxCall, a: Operand, b: Operand, c: Operand = None) -> Edge:
    if (beta := call.get("beta", 1)) != 1 and c is not None:
        c = (
            computed(partial(elementwise, np.multiply), "Mul", [c, number(beta)])
            if isinstance(c, Weight)
            else scaled(call, data(c), beta)
        )
    if isinstance(a, Edge) and a.shape is None:
        a = a._replace(shape=(None, None))
    product = matmul(call, swapped(call, a, "transA"), swapped(call, b, "transB"))
    return biased(call, scaled(call, product, call.get("alpha", 1)), c)


def conv(call: OnnxCall, x: Operand, kernel: Operand, bias: Operand = None) -> Edge:
    shape = weight(kernel).shape[2:]
    call.expect(kernel_shape=shape)
    layer = call.build.linear(x, weight(kernel), call.settings(**WINDOW_DEFAULTS))
    return biased(call, _with_channels(typed("Conv", call, [x, kernel], layer)), bias, len(shape))


def _with_channels(layer: Edge) -> Edge:
    """The result of a convolution, whose kernel gives its rank and its channels, whatever its input."""
    channels, _, *space = layer.step.weights[0][1].shape
    spatial = (size_at(layer.shape, axis) for axis in range(-len(space), 0))
    return layer._replace(shape=(size_at(layer.shape, 0), channels, *spatial))


def conv_transpose(call: OnnxCall, x: Operand, kernel: Operand, bias: Operand = None) -> Edge:
    shape = weight(kernel).shape[2:]
    call.expect(kernel_shape=shape, group=1)
    by_output = weight(kernel).transposed(1, 0, *range(2, 2 + len(shape)))
    layer = call.build.linear(x, by_output, ("transposed", call.settings(**WINDOW_DEFAULTS)))
    return biased(call, _with_channels(typed("ConvTranspose", call, [x, kernel], layer)), bias, len(shape))


def batch_norm(
    call: OnnxCall, x: Operand, scale: Operand, bias: Operand, mean: Operand, variance: Operand
) -> Edge:
    call.expect(is_test=1, spatial=1, training_mode=0)
    if call.outputs > 1:
        raise ValueError("it is in training mode")
    result = data(x)
    axis = CHANNELS if result.shape is None else max(len(result.shape) - 2, 0)
    for role, each in (("mean", mean), ("variance", variance), ("scale", scale), ("shift", bias)):
        result = call.build.affine(result, role, weight(each), axis)
        if role == "variance":
            result.step.constants.append(call.number("epsilon", 1e-5))
    return result


def norm(
    call: OnnxCall, x: Operand, scale: Operand, bias: Operand = None, *, centred: bool, epsilon: float = 1e-5
) -> Edge:
    """Layer normalisation, or without `centred` the root mean square kind."""
    build, axes = call.build, _axes_from(call.get("axis", -1), shape_of(x))
    if centred:
        x = build.arithmetic("subtract", x, _reduced("mean", call, x, axes))
    variance = _reduced("mean", call, build.apply(np.power, "Pow", x, number(2)), axes)
    deviation = build.apply(
        np.sqrt, "Sqrt", build.arithmetic("add", variance, call.number("epsilon", epsilon))
    )
    return biased(call, build.arithmetic("multiply", build.arithmetic("divide", x, deviation), scale), bias)


def softmax(
    name: str, call: OnnxCall, x: Operand, *, opset: int | None = None, axis: int | None = None
) -> Edge:
    """Softmax, LogSoftmax or Hardmax. Before opset 13, they work on their axis and all later ones at once."""
    shape, opset = shape_of(x), opset or call.opset
    if opset is None:
        raise ValueError("the opset is not known")
    first = call.get("axis", axis or (1 if opset < 13 else -1))
    axes = _axes_from(first, shape) if opset < 13 else (from_end(first, shape),)
    return call.build.step(name, [x], axes)._replace(shape=shape)


def _axes_from(axis: int, shape: Integers) -> Axes:
    axis = from_end(axis, shape)
    return tuple(range(axis, 0)) if -_HIGHEST_RANK <= axis < 0 else f"from {axis}"


def reduction(name: str, call: OnnxCall, x: Operand, axes: Operand = None) -> Edge:
    call.expect(noop_with_empty_axes=0)
    given, shape = call.known("axes", axes), shape_of(x)
    chosen = tuple(sorted(from_end(axis, shape) for axis in given)) if given else _axes_from(0, shape)
    return _reduced(name, call, x, chosen, call.get("keepdims", 1))


def _reduced(kind: str, call: OnnxCall, x: Operand, axes: Axes, keep: int = 1) -> Edge:
    shape = None if isinstance(axes, str) else shape_of(x)
    # From the front, so that the later ones stay in place.
    for axis in () if isinstance(axes, str) else axes:
        shape = with_size(shape, axis, 1) if keep else with_size(shape, axis)
    return call.build.step(kind, [x], (axes, keep))._replace(shape=shape, integers=integer_type(x))


def global_average(call: OnnxCall, x: Operand) -> Edge:
    return _reduced("mean", call, x, _axes_from(2, shape_of(x)))


def plain(name: str, call: OnnxCall, *operands: Operand, on: str = "") -> Edge:
    """An operator that only its attributes and operands decide, so that equal calls give one result.

    `on` is the type of the operands, where that decides too.
    """
    kind = f"{name} on {on}" if on else name
    return typed(name, call, operands, call.build.step(kind, operands, call.settings(**WINDOW_DEFAULTS)))


def pad(
    call: OnnxCall, x: Operand, pads: Operand = None, value: Operand = None, axes: Operand = None
) -> Edge:
    """Pad, with its constant as an explicit operand, so that all opsets give one form."""
    sizes = _as_sizes(call.integers("pads", pads))
    mode, value = call.get("mode", "constant"), value or call.number("value", 0)
    operands = x, sizes, value if mode == "constant" else None, axes
    return typed("Pad", call, operands, call.build.step("Pad", operands, mode))


def _as_sizes(numbers: Integers) -> ShapeValue:
    return ShapeValue(None if numbers is None else np.array(numbers, np.float64))


def _binary(function: Callable[..., Array], name: str, call: OnnxCall, *operands: Operand) -> Edge:
    if len(operands) == 2:
        with suppress(ValueError):
            return call.build.apply(function, name, *operands)
    return plain(name, call, *operands)


def _cast(call: OnnxCall, x: Operand) -> Edge:
    x, dtype = data(x), ENCODINGS[call.get("to")].dtype
    if x.step.kind == "integer":
        call.build.mark_auxiliary("quantisation")
        return x
    whole = "" if is_float(dtype) else dtype
    # Without a scale, a type of 8 bits or fewer does more to data than round it.
    if dtype in _WIDE_FLOATS or (dtype == x.integers and not x.encoding):
        call.build.cast(dtype)
        return x._replace(integers=whole)
    return call.build.step(f"cast to {dtype}", [x])._replace(shape=x.shape, integers=whole)


def _identity(call: OnnxCall, x: Lowered) -> Lowered:
    call.build.mark_auxiliary("identity")
    return x


def _dropout(call: OnnxCall, x: Lowered, ratio: Operand = None, training: Operand = None) -> Lowered:
    if training is not None and weight(training).numbers().any():
        raise ValueError("it is in training mode")
    call.get("ratio"), call.get("seed")
    return _identity(call, x)


def _move(call: OnnxCall, x: Operand, kind: Any, numbers: Integers) -> Edge:
    call.build.mark_auxiliary("shapes")
    return call.build.move(data(x), Move(kind, numbers))


def _transpose(call: OnnxCall, x: Operand) -> Edge:
    return _move(call, x, *transpose(call.get("perm")))


def _reshape(call: OnnxCall, x: Operand, shape: Operand = None) -> Edge:
    sizes = call.integers("shape", shape)
    if call.get("allowzero", 0) and 0 in (sizes or ()):
        raise ValueError("the result is empty")
    return _move(call, x, "reshape", sizes)


def _expand(call: OnnxCall, x: Operand, shape: Operand) -> Edge:
    return (
        _move(call, x, "expand", integers(shape)) if isinstance(x, Edge) else plain("Expand", call, x, shape)
    )


def _slice(
    call: OnnxCall,
    x: Operand,
    starts: Operand = None,
    ends: Operand = None,
    axes: Operand = None,
    steps: Operand = None,
) -> Edge:
    first, last = call.integers("starts", starts), call.integers("ends", ends)
    count = len(first or last or ())
    bounds = [
        first,
        last and tuple(None if end is None else min(end, _END) for end in last),
        call.integers("axes", axes) or tuple(range(count)),
        call.integers("steps", steps) or (1,) * count,
    ]
    operands = [x, *map(_as_sizes, bounds)]
    return typed("Slice", call, operands, call.build.step("Slice", operands))


def _split(call: OnnxCall, x: Operand, split: Operand = None) -> list[Edge]:
    axis, count = call.get("axis", 0), call.get("num_outputs", call.outputs)
    if count != call.outputs:
        raise ValueError("the outputs are miscounted")
    lengths: tuple[int | None, ...] = tuple(call.known("split", split)) or (None,) * count
    axis = from_end(axis, shape_of(x))
    # Only a split of the last axis, the channels, gets the kind that can divide a dense layer.
    step = CanonicalStep(
        "split" if axis == -1 else "Split", [data(x)], [call.build.call], axis, sizes=[lengths]
    )
    return [typed("Split", call, [x, split], Edge(step, port)) for port in range(count)]


def _filled(call: OnnxCall, shape: Operand) -> Edge:
    value = call.get("value")
    result = call.build.step("ConstantOfShape", [shape, value])
    return result._replace(shape=integers(shape), integers=integer_type(value))


_PLAIN = """AveragePool Concat Cos CumSum DepthToSpace Gather GatherElements GatherND MaxPool Range Resize Sin
    SpaceToDepth Trilu Where"""
_REDUCTIONS = "ReduceL1 ReduceL2 ReduceLogSumExp ReduceMax ReduceMin ReduceProd ReduceSum ReduceSumSquare"
_ARITHMETIC = {"Add": "add", "Sub": "subtract", "Mul": "multiply", "Div": "divide"}


def _arithmetic(name: str, call: OnnxCall, x: Operand, y: Operand) -> Edge:
    return call.build.arithmetic(name, x, y)


STANDARD: dict[str, Definition] = {
    **{name: partial(activation, name) for name in ACTIVATIONS},
    **{name: partial(_arithmetic, operation) for name, operation in _ARITHMETIC.items()},
    **{name: partial(plain, name) for name in (*_PLAIN.split(), *_COMPARISONS)},
    **{name: partial(reduction, name) for name in _REDUCTIONS.split()},
    **{name: partial(softmax, name) for name in ("Hardmax", "LogSoftmax", "Softmax")},
    "BatchNormalization": batch_norm,
    "Cast": _cast,
    "Clip": clip,
    "ConstantOfShape": _filled,
    "Conv": conv,
    "ConvTranspose": conv_transpose,
    "Dropout": _dropout,
    "Expand": _expand,
    "Flatten": lambda call, x: _move(call, x, "flatten", (call.get("axis", 1),)),
    "Gelu": gelu,
    "Gemm": gemm,
    "GlobalAveragePool": global_average,
    "Identity": _identity,
    "LayerNormalization": partial(norm, centred=True),
    "MatMul": matmul,
    "Max": partial(_binary, np.maximum, "Max"),
    "Min": partial(_binary, np.minimum, "Min"),
    "Pad": pad,
    "Pow": partial(_binary, np.power, "Pow"),
    "RMSNormalization": partial(norm, centred=False),
    "ReduceMean": partial(reduction, "mean"),
    "Reshape": _reshape,
    "Slice": _slice,
    "Split": _split,
    "Squeeze": lambda call, x, axes=None: _move(call, x, "squeeze", call.integers("axes", axes)),
    "Sum": lambda call, *terms: reduce(partial(call.build.arithmetic, "add"), terms),
    "Transpose": _transpose,
    "Unsqueeze": lambda call, x, axes=None: _move(call, x, "unsqueeze", call.integers("axes", axes)),
}
