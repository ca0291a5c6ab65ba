"""The definitions of quantised operators: each is its float counterpart, on dequantised weights."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from isomorph.formats.onnx.lowering import fused, standard
from isomorph.formats.onnx.lowering.call import Definition, OnnxCall, data, padded, weight
from isomorph.formats.onnx.lowering.results import typed
from isomorph.formats.onnx.lowering.standard import STANDARD, Operand, biased
from isomorph.formats.onnx.read.tensors import ENCODINGS
from isomorph.programs.canonical.shapes import from_end, size_at
from isomorph.programs.canonical.steps import CanonicalStep, Clamp, Edge, LevelEncoding, Lowered
from isomorph.weights.dtypes import is_float, spacing, value_range
from isomorph.weights.lazy import elementwise, unpacked
from isomorph.weights.weight import Weight, computed

_DYNAMIC = "DynamicQuantizeLinear"
_ZERO = Weight.of(np.zeros((), np.int64), "zero")


def _spread(parameter: Weight, over: Weight, axis: int, block: int) -> Weight:
    """A scale or a zero point for a tensor, a channel or a block, as one for each element."""
    if np.prod(parameter.shape) == 1 and (not block or parameter is _ZERO):
        parameter = parameter.reshaped(())
    elif block:
        axis = range(len(over.shape))[axis]
        how = "repeated", axis, block
        parameter = parameter.moved(lambda each: each.repeated(axis, block, over.shape[axis]), how)
    else:
        parameter = parameter.reshaped(parameter.shape + (1,) * len(over.shape[axis:][1:]))
    return parameter


def dequantised(levels: Operand, scale: Operand, zero: Operand, axis: int, block: int = 0) -> Weight:
    levels = weight(levels)
    scale, zero = (_spread(weight(each), levels, axis, block) for each in (scale, zero or _ZERO))
    result = computed(partial(elementwise, lambda q, s, z: (q - z) * s), "dequantised", [levels, scale, zero])
    if result.shape != levels.shape:
        raise ValueError("the scales do not fit")
    step = scale.tensor and scale.tensor.broadcast(levels.shape)
    if levels.is_float and step and levels.tensor:  # The levels of an 8-bit float are not evenly spaced.
        relative, absolute = spacing(levels.dtype)
        step = elementwise(lambda q, s: (relative * np.abs(q) + absolute) * s, levels.tensor, step)
    return result._replace(
        dtype=scale.dtype,
        sources=levels.sources,
        step=step,
        levels=levels.dtype,
        is_computed=levels.is_computed,
    )


def _encoding(call: OnnxCall, x: Edge, scale: Operand, zero: Operand, axis: int, block: int) -> LevelEncoding:
    number, axis = call.build.call, from_end(axis, x.shape)
    if isinstance(scale, Edge) and isinstance(zero, Edge):
        key = *((each.step, each.port, each.calls, each.layout) for each in (scale, zero)), block
        return LevelEncoding(key, "a computed scale", number, None if scale.shape == () else axis)
    scale, zero = weight(scale), weight(zero or _ZERO)
    if not (scale.tensor and zero.tensor):
        return LevelEncoding((), "a scale that was skipped", number)
    scales, zeros = np.broadcast_arrays(scale.numbers(), zero.numbers())
    if not (np.isfinite(scales).all() and (scales > 0).all()):
        raise ValueError("these levels do not keep the order of their values")
    if scales.size != 1:
        numbers = scales.shape, scales.tobytes(), zeros.tobytes(), block
        return LevelEncoding(numbers, f"{scales.size} scales along an axis", number, axis, (scale, zero))
    words = f"scale {scales.item():.6g} and zero point {zeros.item():g}"
    return LevelEncoding(words, words, number, None, (scale, zero))


def _output(call: OnnxCall, x: Edge, scale: Operand, zero: Operand, axis: int = 1, block: int = 0) -> Edge:
    """Quantises data. That leaves its values alone, up to rounding, but a range from zero acts as a ReLU."""
    if scale is None:
        return x
    x = x._replace(encoding=_encoding(call, x, scale, zero, axis, block))
    if not (isinstance(scale, Weight) and isinstance(zero, Weight) and scale.tensor and zero.tensor):
        return x
    low, high = value_range(zero.dtype)
    if x.clamp or scale.tensor.size != 1 or zero.numbers().item() != low:
        return x
    return x._replace(clamp=Clamp((high - low) * scale.numbers().item(), call.build.call))


def _quantize(call: OnnxCall, x: Lowered, scale: Operand, zero: Operand = None) -> Lowered:
    call.build.mark_auxiliary("quantisation")
    axis, block = call.get("axis", 1), call.get("block_size", 0)
    dtype = ENCODINGS[call.get("output_dtype", 2)].dtype if zero is None else weight(zero).dtype
    call.get("output_dtype"), call.get("precision")
    if not isinstance(x, Weight):
        return _output(call, data(x), scale, zero or _ZERO._replace(dtype=dtype), axis, block)
    (low, high), rounded = value_range(dtype), np.asarray if is_float(dtype) else np.rint
    parameters = [_spread(weight(each), x, axis, block) for each in (scale, zero or _ZERO)]
    levels = partial(elementwise, lambda x, s, z: np.clip(rounded(x / s) + z, low, high))
    result = computed(levels, ("quantised", dtype), [x, *parameters])
    return result._replace(dtype=dtype, sources=x.sources, is_computed=x.is_computed)


def _input(
    call: OnnxCall, x: Operand, scale: Operand, zero: Operand, axis: int = -1, block: int = 0
) -> Lowered:
    """Dequantises a weight, or data, which must be read with the scales that it was quantised with."""
    if isinstance(x, Weight):
        return dequantised(x, scale, zero, axis, block)
    x = data(x)
    lookup = x.step
    if lookup.kind == "Gather" and lookup.weights and not (x.encoding or lookup.weights[0][1].step):
        # A table is dequantised only after its rows are picked.
        [(role, table)] = lookup.weights
        if weight(scale).shape not in ((), (1,)):
            raise ValueError("the scales follow the rows that were picked")
        table = dequantised(table, scale, zero, 0)
        return x._replace(step=replace(lookup, weights=[(role, table)]), integers="")
    encoding, values = _encoding(call, x, scale, zero, axis, block), x._replace(encoding=None, integers="")
    made = x.encoding
    if made and (made.key, made.axis) == (encoding.key, encoding.axis):
        return values
    # The levels come from elsewhere, or are misread. Either way this changes the numbers.
    settings = encoding.key if encoding.constants else None, encoding.axis, made and made.words
    misread = call.build.step("dequantisation", [values], settings, pure=False)
    if made and made.key == encoding.key:
        misread.step.remark = (
            f"its scales belong to axis {made.axis}, but are read along axis {encoding.axis}"
        )
    elif made:
        misread.step.remark = f"quantised with {made.words}, but read with {encoding.words}"
    return misread._replace(shape=x.shape)


def padded_levels(
    call: OnnxCall, x: Edge, pads: Operand = None, level: Operand = None, axes: Operand = None
) -> Edge:
    """Pad on quantised data. Its constant is a level, by default the level 0, and not the value 0."""
    encoding = x.encoding
    if encoding is None or encoding.constants is None or encoding.axis is not None:
        raise ValueError("it is not known what value the level stands for")
    value = dequantised(level or _ZERO, *encoding.constants, 0)
    return standard.pad(call, x._replace(encoding=None), pads, value, axes)._replace(encoding=encoding)


def _dequantize(call: OnnxCall, x: Operand, scale: Operand, zero: Operand = None) -> Lowered:
    call.build.mark_auxiliary("quantisation")
    call.get("output_dtype")
    return _input(call, x, scale, zero, call.get("axis", 1), call.get("block_size", 0))


def _dynamic(call: OnnxCall, x: Operand) -> list[Edge]:
    call.build.mark_auxiliary("quantisation")
    parameters = call.build.step(_DYNAMIC, [x], pure=False)
    scale, zero = parameters._replace(port=1, shape=()), parameters._replace(port=2, shape=())
    return [_output(call, data(x), scale, zero), scale, zero]


def _integer(
    call: OnnxCall, x: Operand, levels: Operand, x_zero: Operand = None, zero: Operand = None
) -> Edge:
    """MatMulInteger or ConvInteger. It becomes a layer in `_rescaled`, once the scales are known."""
    x, levels, settings = data(x), weight(levels), ""
    if call.name == "ConvInteger":
        call.expect(kernel_shape=levels.shape[2:])
        settings = call.settings(**standard.WINDOW_DEFAULTS)
    step = CanonicalStep("integer", [x, data(x_zero)], [call.build.call], settings, [(1, levels)])
    step.constants.append(weight(zero or _ZERO))
    return Edge(step, shape=typed(call.name, call, [x, levels], Edge(step)).shape)


def _multiply(call: OnnxCall, a: Operand, b: Operand) -> Lowered:
    """Mul, which dynamic quantisation uses to join the two scales, and then to apply them."""
    for x, y in ((a, b), (b, a)):
        if not isinstance(x, Edge) or x.calls:
            continue
        if (x.step.kind, x.port) == (_DYNAMIC, 1) and isinstance(y, Weight):
            call.build.mark_auxiliary("quantisation")
            return Edge(CanonicalStep("scales", [x], [call.build.call], constants=[y]))
        if x.step.kind == "integer" and isinstance(y, Edge) and y.step.kind == "scales" and not y.calls:
            return _rescaled(call, x, y.step)
    return call.build.arithmetic("multiply", a, b)


def _rescaled(call: OnnxCall, product: Edge, scales: CanonicalStep) -> Edge:
    (x, x_zero), [(_, levels)] = product.step.operands, product.step.weights
    if product.layout:
        raise ValueError("the channels have moved")
    settings, [scale], [zero] = product.step.settings, scales.constants, product.step.constants
    # The scales broadcast against the result, so they are the channels' only if they have that shape.
    spatial = len(levels.shape) - 2 if settings else 0
    if math.prod(scale.shape) not in (1, size_at(scale.shape, -1 - spatial)):
        raise ValueError("the scales vary along another axis than that of the channels")
    kernel = dequantised(levels, scale.reshaped((math.prod(scale.shape),)), zero, 0 if settings else -1)
    values = _input(call, x, scales.operands[0], x_zero)
    layer = call.build.linear(values, kernel, settings) if settings else standard.matmul(call, values, kernel)
    layer.step.calls[:0] = product.step.calls
    return layer._replace(shape=product.shape)


def _bias(levels: Operand, x_scale: Operand, scale: Operand) -> Weight | None:
    if levels is None:
        return None
    both = computed(partial(elementwise, np.multiply), "Mul", [weight(x_scale), weight(scale)])
    return dequantised(levels, both, None, -1)


def _conv(call: OnnxCall, *operands: Operand) -> Edge:
    x, x_scale, x_zero, levels, scale, zero, y_scale, y_zero, *bias = operands
    call.expect(channels_last=0)
    x = _input(call, x, x_scale, x_zero)
    layer = standard.conv(
        call, x, dequantised(levels, scale, zero, 0), *(_bias(each, x_scale, scale) for each in bias)
    )
    return _output(call, layer, y_scale, y_zero)


def _gemm(call: OnnxCall, *operands: Operand) -> Edge:
    a, a_scale, a_zero, levels, scale, zero, bias, y_scale, y_zero = padded(operands, 9)
    call.expect(alpha=1)
    a = _input(call, a, a_scale, a_zero)
    kernel = dequantised(levels, scale, zero, 0 if call.get("transB", 0) else 1)
    return _output(call, standard.gemm(call, a, kernel, _bias(bias, a_scale, scale)), y_scale, y_zero)


def _linear(name: str, count: int, call: OnnxCall, *operands: Operand) -> Edge:
    """A QLinear operator: `count` operands and then the result, each with its scale and its zero point."""
    call.expect(channels_last=0)
    *inputs, y_scale, y_zero = padded(operands, 3 * count + 2)
    values = [_input(call, inputs[i], inputs[i + 1], inputs[i + 2]) for i in range(0, len(inputs), 3)]
    if name == "Softmax":  # Its default axis is the last, whichever opset it follows.
        result: object = standard.softmax(name, call, values[0], opset=call.get("opset"), axis=-1)
    else:
        result = STANDARD[name](call, *values)
    assert isinstance(result, Edge)
    return _output(call, result, y_scale, y_zero)


def _concat(call: OnnxCall, y_scale: Operand, y_zero: Operand, *inputs: Operand) -> Edge:
    return _linear("Concat", len(inputs) // 3, call, *inputs, y_scale, y_zero)


def _dynamic_matmul(
    call: OnnxCall, a: Operand, levels: Operand, scale: Operand, zero: Operand = None, bias: Operand = None
) -> Edge:
    return biased(call, standard.matmul(call, a, dequantised(levels, scale, zero, 1)), bias)


def _matmul_to_float(
    call: OnnxCall,
    a: Operand,
    levels: Operand,
    a_scale: Operand,
    scale: Operand,
    a_zero: Operand = None,
    *rest: Operand,
) -> Edge:
    return _dynamic_matmul(call, _input(call, a, a_scale, a_zero), levels, scale, *rest)


def _attention(call: OnnxCall, *operands: Operand) -> list[Operand]:
    x, levels, bias, x_scale, scale, mask, x_zero, zero, past = padded(operands, 9)
    kernel = dequantised(levels, scale, zero, 1)
    return fused.attention(call, _input(call, x, x_scale, x_zero), kernel, bias, mask, past)


def _lstm(call: OnnxCall, *operands: Operand) -> list[Edge]:
    """DynamicQuantizeLSTM as an opaque step, with weights that can be compared with an LSTM's.

    They are stored transposed, a matrix for each direction.
    """
    x, w, r, *others, w_scale, w_zero, r_scale, r_zero = padded(operands, 12)
    kernels = []
    for levels, *parameters in ((w, w_scale, w_zero), (r, r_scale, r_zero)):
        scale, zero = (weight(each) for each in parameters)
        shape = scale.shape[0], 1, int(np.prod(scale.shape[1:]))
        kernel = dequantised(levels, scale.reshaped(shape), zero.reshaped(shape), -1)
        kernels.append(kernel.transposed(0, 2, 1))
    result = call.build.step("LSTM", [x, *kernels, *others], ("quantised", call.settings()), pure=False)
    return [result._replace(port=port) for port in range(call.outputs)]


def _unpacked(packed: Weight, rows: int, bits: int, length: int) -> Weight:
    flat = packed.reshaped((rows, int(np.prod(packed.shape)) // rows))
    levels = flat.moved(lambda each: unpacked(each, bits, length), ("unpacked", bits, length))
    return levels._replace(dtype=f"uint{bits}")


def _blocked(levels: Weight, scale: Operand, zero: Operand, bits: int, block: int) -> Weight:
    """Rows of unsigned levels, with a scale for each block, and zero points that may be packed too."""
    rows, blocks = levels.shape[0], -(-levels.shape[1] // block)
    if zero is None:
        zero = Weight.of(np.broadcast_to(1 << bits - 1, (rows, blocks)), ("middle", bits))
    elif not weight(zero).is_float:
        zero = _unpacked(weight(zero), rows, bits, blocks)
    scale, zero = (weight(each).reshaped((rows, blocks)) for each in (scale, zero))
    return dequantised(levels, scale, zero, 1, block)


def _matmul_bits(
    call: OnnxCall,
    a: Operand,
    packed: Operand,
    scale: Operand,
    zero: Operand = None,
    order: Operand = None,
    bias: Operand = None,
) -> Edge:
    call.expect(weight_prepacked=0)
    if order is not None:
        raise ValueError("the blocks are not contiguous")
    bits = call.get("bits", 4)
    levels = _unpacked(weight(packed), call.get("N"), bits, call.get("K"))
    return biased(
        call, call.build.linear(a, _blocked(levels, scale, zero, bits, call.get("block_size"))), bias
    )


def _gather_blocks(
    call: OnnxCall, levels: Operand, indices: Operand, scale: Operand, zero: Operand = None
) -> Edge:
    call.expect(gather_axis=0)
    levels, bits, block = weight(levels), call.get("bits", 4), call.get("block_size", 128)
    if levels.dtype == "uint8":
        call.expect(quantize_axis=1)
        rows, width = levels.shape
        table = _blocked(_unpacked(levels, rows, bits, width * 8 // bits), scale, zero, bits, block)
    else:
        table = dequantised(levels, scale, zero, call.get("quantize_axis", 1), block)
    return standard.plain("Gather", call, table, indices)


_UNARY = "AveragePool", "GlobalAveragePool", "LeakyRelu", "Sigmoid", "Softmax"
_IN_ONNXRUNTIME: dict[str, Definition] = {
    **{f"QLinear{name}": partial(_linear, name, 1) for name in _UNARY},
    **{f"QLinear{name}": partial(_linear, name, 2) for name in ("Add", "Mul")},
    "DequantizeLinear": _dequantize,
    "DynamicQuantizeLSTM": _lstm,
    "DynamicQuantizeMatMul": _dynamic_matmul,
    "GatherBlockQuantized": _gather_blocks,
    "MatMulIntegerToFloat": _matmul_to_float,
    "MatMulNBits": _matmul_bits,
    "QAttention": _attention,
    "QGemm": _gemm,
    "QLinearConcat": _concat,
    "QLinearConv": _conv,
    "QuantizeLinear": _quantize,
}
QUANTISED: dict[str, Definition] = {
    **{f"com.microsoft::{name}": definition for name, definition in _IN_ONNXRUNTIME.items()},
    "ConvInteger": _integer,
    "DequantizeLinear": _dequantize,
    _DYNAMIC: _dynamic,
    "MatMulInteger": _integer,
    "Mul": _multiply,
    "QLinearConv": _conv,
    "QLinearMatMul": partial(_linear, "MatMul", 2),
    "QuantizeLinear": _quantize,
}
