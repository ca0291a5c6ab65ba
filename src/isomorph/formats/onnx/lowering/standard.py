"""The definitions of the standard operators on data."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from isomorph.formats.onnx.lowering.call import Call, Definition, data, weight
from isomorph.formats.onnx.read.tensors import ENCODINGS
from isomorph.programs.skeleton import curves
from isomorph.programs.skeleton.builder import integers, number
from isomorph.programs.skeleton.layouts import Integers, Move, transpose
from isomorph.programs.skeleton.steps import CHANNELS, Edge, Sizes, Step, Value
from isomorph.programs.weights.lazy import Array, elementwise
from isomorph.programs.weights.weight import Weight, computed

Operand = Value | None

WINDOW_DEFAULTS = {"auto_pad": "NOTSET", "dilations": 1, "group": 1, "pads": 0, "strides": 1}
LAST_TWO = transpose([1, 0])
# A Slice that ends here or later goes to the end, whichever large number its exporter chose.
_END = 2**31 - 1
_WIDE_FLOATS = "float64", "float32", "float16", "bfloat16"
_COMPARISONS = "And Equal Greater GreaterOrEqual IsInf IsNaN Less LessOrEqual Not Or Xor".split()  # noqa: SIM905

# Each function takes the operand, and then the attributes that are named here with their defaults.
ACTIVATIONS: dict[str, tuple[Callable[..., Array], dict[str, float]]] = {
    "Abs": (np.abs, {}),
    "Elu": (lambda x, alpha: np.where(x < 0, alpha * np.expm1(x), x), {"alpha": 1}),
    "Erf": (curves.erf, {}),
    "Exp": (np.exp, {}),
    "HardSigmoid": (lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1), {"alpha": 0.2, "beta": 0.5}),
    "HardSwish": (lambda x: x * np.clip(x / 6 + 0.5, 0, 1), {}),
    "LeakyRelu": (lambda x, alpha: np.where(x < 0, alpha * x, x), {"alpha": 0.01}),
    "Log": (np.log, {}),
    "Mish": (lambda x: x * np.tanh(np.logaddexp(x, 0)), {}),
    "Neg": (np.negative, {}),
    "Reciprocal": (np.reciprocal, {}),
    "Relu": (lambda x: np.maximum(x, 0), {}),
    "Sigmoid": (curves.sigmoid, {}),
    "Softplus": (lambda x: np.logaddexp(x, 0), {}),
    "Sqrt": (np.sqrt, {}),
    "Swish": (lambda x, alpha: x * curves.sigmoid(alpha * x), {"alpha": 1}),
    "Tanh": (np.tanh, {}),
}


def activation(name: str, call: Call, x: Operand) -> Edge:
    function, defaults = ACTIVATIONS[name]
    return call.build.apply(function, name, x, *(call.number(*each) for each in defaults.items()))


def gelu(call: Call, x: Operand) -> Edge:
    form = call.get("approximate", "none")
    return call.build.apply({"none": curves.gelu, "tanh": curves.tanh_gelu}[form], form, x)


def clip(call: Call, x: Operand, low: Operand = None, high: Operand = None) -> Edge:
    bounds = low or call.number("min", -np.inf), high or call.number("max", np.inf)
    return call.build.apply(np.clip, "Clip", x, *bounds)


def scaled(call: Call, x: Edge, factor: float) -> Edge:
    return x if factor == 1 else call.build.arithmetic("multiply", x, number(factor))


def biased(call: Call, x: Operand, bias: Operand, axis: int | None = None) -> Edge:
    if bias is None or axis is not None:
        return call.build.affine(data(x), "shift", bias, axis)
    return call.build.arithmetic("add", x, bias)


def matmul(call: Call, a: Operand, b: Operand) -> Edge:
    if isinstance(a, Edge) and isinstance(b, Weight) and len(b.shape) == 2:
        return call.build.linear(a, b.transposed(1, 0))
    return call.build.multilinear("matmul", [a, b])


def swapped(call: Call, x: Operand, flag: str) -> Operand:
    """The operand with its last two axes swapped, if the attribute `flag` is set."""
    if not call.get(flag, 0):
        return x
    return (
        x.transposed(1, 0)
        if isinstance(x, Weight) and len(x.shape) == 2
        else call.build.move(data(x), LAST_TWO)
    )


def gemm(call: Call, a: Operand, b: Operand, c: Operand = None) -> Edge:
    if (beta := call.get("beta", 1)) != 1 and c is not None:
        c = (
            computed(partial(elementwise, np.multiply), "Mul", [c, number(beta)])
            if isinstance(c, Weight)
            else scaled(call, data(c), beta)
        )
    product = matmul(call, swapped(call, a, "transA"), swapped(call, b, "transB"))
    return biased(call, scaled(call, product, call.get("alpha", 1)), c)


def conv(call: Call, x: Operand, kernel: Operand, bias: Operand = None) -> Edge:
    shape = weight(kernel).shape[2:]
    call.expect(kernel_shape=shape)
    layer = call.build.linear(x, weight(kernel), call.settings(**WINDOW_DEFAULTS))
    return biased(call, layer, bias, len(shape))


def conv_transpose(call: Call, x: Operand, kernel: Operand, bias: Operand = None) -> Edge:
    shape = weight(kernel).shape[2:]
    call.expect(kernel_shape=shape, group=1)
    by_output = weight(kernel).transposed(1, 0, *range(2, 2 + len(shape)))
    layer = call.build.linear(x, by_output, ("transposed", call.settings(**WINDOW_DEFAULTS)))
    return biased(call, layer, bias, len(shape))


def batch_norm(
    call: Call, x: Operand, scale: Operand, bias: Operand, mean: Operand, variance: Operand
) -> Edge:
    call.expect(is_test=1, spatial=1, training_mode=0)
    if call.outputs > 1:
        raise ValueError("it is in training mode")
    result = data(x)
    for role, each in (("mean", mean), ("variance", variance), ("scale", scale), ("shift", bias)):
        result = call.build.affine(result, role, weight(each), CHANNELS)
        if role == "variance":
            result.step.constants.append(call.number("epsilon", 1e-5))
    return result


def norm(
    call: Call, x: Operand, scale: Operand, bias: Operand = None, *, centred: bool, epsilon: float = 1e-5
) -> Edge:
    """Layer normalisation, or without `centred` the root mean square kind."""
    build, axis = call.build, call.get("axis", -1)
    axes = tuple(range(axis, 0)) if -32 <= axis < 0 else f"from {axis}"
    if centred:
        x = build.arithmetic("subtract", x, build.step("mean", [x], (axes, 1)))
    variance = build.step("mean", [build.apply(np.power, "Pow", x, number(2))], (axes, 1))
    deviation = build.apply(
        np.sqrt, "Sqrt", build.arithmetic("add", variance, call.number("epsilon", epsilon))
    )
    return biased(call, build.arithmetic("multiply", build.arithmetic("divide", x, deviation), scale), bias)


def reduction(kind: str, call: Call, x: Operand, axes: Operand = None) -> Edge:
    call.expect(noop_with_empty_axes=0)
    return call.build.step(kind, [x], (tuple(sorted(call.known("axes", axes))), call.get("keepdims", 1)))


def global_average(call: Call, x: Operand) -> Edge:
    return call.build.step("mean", [x], "spatial")


def plain(kind: str, call: Call, *operands: Operand) -> Edge:
    """An operator that only its attributes and operands decide, so that equal calls give one result."""
    return call.build.step(kind, operands, call.settings(**WINDOW_DEFAULTS))


def _binary(function: Callable[..., Array], name: str, call: Call, *operands: Operand) -> Edge:
    try:
        return (
            call.build.apply(lambda *each: function(*each), name, *operands)
            if len(operands) == 2
            else plain(name, call, *operands)
        )
    except ValueError:
        return plain(name, call, *operands)


def _cast(call: Call, x: Operand) -> Edge:
    dtype, source = ENCODINGS[call.get("to")].dtype, data(x).step
    if source.kind == "Gather" and source.operands and not source.weights:  # It keeps its operand's type.
        source = source.operands[0].step
    is_same = source.kind == f"cast to {dtype}" or (dtype == "bool" and source.kind in _COMPARISONS)
    if source.kind == "integer":
        call.build.chore("quantisation")
        return data(x)
    # Without a scale, a type of 8 bits or fewer does more to data than round it.
    if dtype in _WIDE_FLOATS or (is_same and not data(x).calls):
        call.build.cast(dtype)
        return data(x)
    return call.build.step(f"cast to {dtype}", [x])


def _identity(call: Call, x: Value) -> Value:
    call.build.chore("identity")
    return x


def _dropout(call: Call, x: Value, ratio: Operand = None, training: Operand = None) -> Value:
    if training is not None and weight(training).numbers().any():
        raise ValueError("it is in training mode")
    call.get("ratio"), call.get("seed")
    return _identity(call, x)


def _move(call: Call, x: Operand, kind: Any, numbers: Integers) -> Edge:
    call.build.chore("shapes")
    return call.build.move(data(x), Move(kind, numbers))


def _transpose(call: Call, x: Operand) -> Edge:
    return _move(call, x, *transpose(call.get("perm")))


def _reshape(call: Call, x: Operand, shape: Operand = None) -> Edge:
    sizes = call.integers("shape", shape)
    if call.get("allowzero", 0) and 0 in (sizes or ()):
        raise ValueError("the result is empty")
    return _move(call, x, "reshape", sizes and tuple(size if size and size > 0 else None for size in sizes))


def _expand(call: Call, x: Operand, shape: Operand) -> Edge:
    sizes = integers(shape)  # A 1 keeps the operand's size, whatever that is.
    if not isinstance(x, Edge):
        return plain("Expand", call, x, shape)
    return _move(call, x, "expand", sizes and tuple(None if size == 1 else size for size in sizes))


def _slice(
    call: Call,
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
    sizes = [Sizes(None if each is None else np.array(each, np.float64)) for each in bounds]
    return call.build.step("Slice", [x, *sizes])


def _split(call: Call, x: Operand, split: Operand = None) -> list[Edge]:
    axis, count = call.get("axis", 0), call.get("num_outputs", call.outputs)
    if count != call.outputs:
        raise ValueError("the outputs are miscounted")
    lengths: Integers = tuple(call.known("split", split)) or (None,) * count
    # The channels come last, and in a transformer that is axis 2.
    step = Step("split" if axis in (-1, 2) else "Split", [data(x)], [call.build.call], axis, sizes=[lengths])
    return [Edge(step, port) for port in range(count)]


def _filled(call: Call, shape: Operand) -> Edge:
    return call.build.step("ConstantOfShape", [shape, call.get("value")])


_PLAIN = """AveragePool Concat Cos CumSum DepthToSpace Gather GatherElements GatherND MaxPool Pad Range Resize
    Sin Softmax SpaceToDepth Trilu Where"""
_REDUCTIONS = "ReduceL1 ReduceL2 ReduceLogSumExp ReduceMax ReduceMin ReduceProd ReduceSum ReduceSumSquare"
_ARITHMETIC = {"Add": "add", "Sub": "subtract", "Mul": "multiply", "Div": "divide"}


def _arithmetic(name: str, call: Call, x: Operand, y: Operand) -> Edge:
    return call.build.arithmetic(name, x, y)


STANDARD: dict[str, Definition] = {
    **{name: partial(activation, name) for name in ACTIVATIONS},
    **{name: partial(_arithmetic, operation) for name, operation in _ARITHMETIC.items()},
    **{name: partial(plain, name) for name in (*_PLAIN.split(), *_COMPARISONS)},
    **{name: partial(reduction, name) for name in _REDUCTIONS.split()},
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
