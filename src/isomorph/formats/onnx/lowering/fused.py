"""The definitions of the fused operators that onnxruntime's optimisers write."""

from functools import partial
from itertools import pairwise

import numpy as np

from isomorph.formats.onnx.lowering import standard
from isomorph.formats.onnx.lowering.call import Definition, OnnxCall, data, padded, weight
from isomorph.formats.onnx.lowering.standard import ACTIVATIONS, Operand, biased, scaled, swapped
from isomorph.programs.canonical import functions
from isomorph.programs.canonical.builder import number, shape_of
from isomorph.programs.canonical.layouts import Move, transpose
from isomorph.programs.canonical.shapes import size_at, with_size
from isomorph.programs.canonical.steps import CanonicalStep, Edge, ShapeValue

_HEADS = 0, 2, 1, 3  # Swaps the positions and the heads.
_OPTIONS = "do_rotary", "past_present_share_buffer", "unidirectional"  # Of Attention. Each is off at 0.
_EPSILON = 1e-12  # The default of the fused norms.


def _activated(call: OnnxCall, x: Edge, name: str | None, parameters: tuple[float, ...]) -> Edge:
    if name is None:
        return x
    if name == "Clip":
        return standard.clip(call, x, *map(number, parameters))
    function, defaults = ACTIVATIONS[name]
    if len(parameters) != len(defaults):
        raise ValueError("the activation's parameters are not all given")
    return call.build.apply(function, name, x, *map(number, parameters))


def _conv(call: OnnxCall, x: Operand, kernel: Operand, bias: Operand = None, added: Operand = None) -> Edge:
    activation = call.get("activation"), call.get("activation_params", ())
    return _activated(call, biased(call, standard.conv(call, x, kernel, bias), added), *activation)


def _gemm(call: OnnxCall, a: Operand, b: Operand, c: Operand = None) -> Edge:
    given = (call.get(f"activation_{name}") for name in ("alpha", "beta", "gamma"))
    parameters = tuple(each for each in given if each is not None)
    return _activated(call, standard.gemm(call, a, b, c), call.get("activation"), parameters)


def _matmul(call: OnnxCall, a: Operand, b: Operand) -> Edge:
    call.expect(transBatchA=0, transBatchB=0)
    product = standard.matmul(call, swapped(call, a, "transA"), swapped(call, b, "transB"))
    return scaled(call, product, call.get("alpha", 1))


def _gelu(call: OnnxCall, x: Operand, bias: Operand = None) -> Edge:
    return standard.gelu(call, biased(call, x, bias))


def _fast_gelu(call: OnnxCall, x: Operand, bias: Operand = None) -> Edge:
    return call.build.apply(functions.tanh_gelu, "tanh", biased(call, x, bias))


def _quick_gelu(call: OnnxCall, x: Operand) -> Edge:
    return call.build.apply(ACTIVATIONS["Swish"][0], "Swish", x, call.number("alpha", 1.702))


def _skip_norm(
    call: OnnxCall,
    x: Operand,
    skip: Operand,
    scale: Operand,
    shift: Operand = None,
    bias: Operand = None,
    *,
    centred: bool = True,
) -> list[Operand]:
    total = call.build.arithmetic("add", biased(call, x, bias), skip)
    return [standard.norm(call, total, scale, shift, centred=centred, epsilon=_EPSILON), None, None, total]


def _skip_rms_norm(
    call: OnnxCall, x: Operand, skip: Operand, scale: Operand, bias: Operand = None
) -> list[Operand]:
    return _skip_norm(call, x, skip, scale, None, bias, centred=False)


def _embedding(call: OnnxCall, ids: Operand, segments: Operand, *operands: Operand) -> list[Operand]:
    words, positions, kinds, scale, shift, mask, position_ids = padded(operands, 7)
    # Read first, or the Gather steps below would take them for their own attributes.
    mask_type, epsilon = call.get("mask_index_type"), call.get("epsilon", _EPSILON)
    if position_ids is None:
        length = size_at(shape_of(ids), 1)
        if length is None or length > weight(positions).shape[0]:
            raise ValueError("the positions are not known")
        position_ids = ShapeValue(np.arange(length, dtype=np.float64)[None])
    total = standard.plain("Gather", call, words, ids)
    for table, indices in ((kinds, segments), (positions, position_ids)):
        if table is not None:
            total = call.build.arithmetic("add", total, standard.plain("Gather", call, table, indices))
    result = standard.norm(call, total, scale, shift, centred=True, epsilon=epsilon)
    # The second output counts the ones in each row. That equals the mask only with padding on the right.
    lengths = call.build.step("lengths of a mask", [mask], mask_type)
    return [result, lengths._replace(shape=(size_at(shape_of(ids), 0),), integers="int32"), total]


def attention(
    call: OnnxCall, x: Operand, kernel: Operand, bias: Operand = None, *others: Operand
) -> list[Operand]:
    projected = biased(call, standard.matmul(call, x, kernel), bias)
    lengths = call.get("qkv_hidden_sizes") or (weight(kernel).shape[1] // 3,) * 3
    split = CanonicalStep("split", [projected], [call.build.call], -1, sizes=[lengths])
    query, key, value = (
        Edge(split, port, shape=with_size(projected.shape, -1, lengths[port])) for port in range(3)
    )
    # An option that is not at its default counts as unread, which makes the attention opaque.
    call.unread |= {name for name in _OPTIONS if call.get(name, 0)}
    if call.get("mask_filter_value", functions.MASKING) > functions.MASKING:
        call.unread.add("mask_filter_value")
    mask = others[0] if others else None
    if any(others[1:]) or call.unread - {"num_heads", "scale"}:
        return _any_attention(call, query, key, value, *others)
    build, heads = call.build, call.get("num_heads")
    query, key, value = (
        build.move(build.move(edge, Move("reshape", (0, 0, heads, length // heads))), transpose(order))
        for edge, length, order in zip(
            (query, key, value), lengths, (_HEADS, (0, 2, 3, 1), _HEADS), strict=True
        )
    )
    scores = scaled(call, build.matmul(query, key), call.get("scale") or (lengths[0] // heads) ** -0.5)
    if mask is not None:
        scores = build.arithmetic("add", scores, _as_bias(call, data(mask)))
    result = build.matmul(build.step("Softmax", [scores], (-1,))._replace(shape=scores.shape), value)
    return [build.move(build.move(result, transpose(_HEADS)), Move("reshape", (0, 0, lengths[2])))]


def _as_bias(call: OnnxCall, mask: Edge) -> Edge:
    """The mask as a bias on the scores.

    At rank 2 it masks keys, and at rank 3 pairs of a query and a key. At any other, it holds lengths.
    """
    axes = {2: (1, 2), 3: (1,)}.get(len(mask.shape or ()))
    if axes is None:
        return call.build.step("mask of lengths", [mask])._replace(shape=(1,))
    return call.build.move(mask, Move("unsqueeze", axes))._replace(
        layout_calls=mask.layout_calls, is_mask=True
    )


def _multi_head(
    call: OnnxCall, query: Operand, key: Operand, value: Operand, bias: Operand = None, *others: Operand
) -> list[Operand]:
    parts = [data(query), data(key), data(value)]
    if bias is not None:
        # The query and the key are equally wide, and the value may be wider.
        whole, width = weight(bias).shape[0], size_at(parts[0].shape, 2)
        if width is None or len(parts[0].shape or ()) != 3 or 2 * width >= whole:
            raise ValueError("it is not known where the parts of the bias end")
        bounds = pairwise((0, width, 2 * width, whole))
        parts = [
            biased(call, x, weight(bias).sliced(0, *each)) for x, each in zip(parts, bounds, strict=True)
        ]
    return _any_attention(call, *parts, *others)


def _any_attention(
    call: OnnxCall, query: Operand, key: Operand, value: Operand, *others: Operand
) -> list[Operand]:
    """An opaque form of attention, which only lets the weights before it be paired.

    It never agrees with attention that is spelled out.
    """
    build, first = call.build, shape_of(query)
    query, key, value = (build.move(data(each), Move("transpose", None)) for each in (query, key, value))
    scores = build.step("matmul", [query, key])
    settings = call.name.replace("QAttention", "Attention"), call.settings()
    weights = build.step("attention", [scores, *others], settings, pure=False)
    return [build.step("matmul", [weights, value])._replace(shape=with_size(first, -1, None))]


_FUSED: dict[str, Definition] = {
    "Attention": attention,
    "BiasGelu": _gelu,
    "EmbedLayerNormalization": _embedding,
    "FastGelu": _fast_gelu,
    "FusedConv": _conv,
    "FusedGemm": _gemm,
    "FusedMatMul": _matmul,
    "Gelu": standard.gelu,
    "GroupQueryAttention": _any_attention,
    "MultiHeadAttention": _multi_head,
    "QuickGelu": _quick_gelu,
    "SkipLayerNormalization": _skip_norm,
    "SkipSimplifiedLayerNormalization": _skip_rms_norm,
}
FUSED: dict[str, Definition] = {
    f"com.microsoft::{name}": definition for name, definition in _FUSED.items()
} | {
    "Attention": _any_attention,
    "SimplifiedLayerNormalization": partial(standard.norm, centred=False),
}
