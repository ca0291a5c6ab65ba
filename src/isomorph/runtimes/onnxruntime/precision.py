"""Two rewritings of a model's nodes: one takes its rounding away, and one makes sure that it happens.

Neither needs the types of inner values, so both work inside loops and functions.
"""

from collections.abc import Container, Mapping
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from isomorph.formats.onnx.operators.traits import Trait
from isomorph.formats.onnx.read.tensors import ENCODINGS
from isomorph.formats.onnx.read.wire.protos import pb
from isomorph.runtimes.onnxruntime.graphs import attribute, copied, name_of, subgraphs, traits_of
from isomorph.weights.dtypes import is_float, limits, value_range
from isomorph.weights.lazy import Array

_FLOAT = pb.TensorProto.FLOAT
_NARROW_TYPES = {
    number
    for number, encoding in ENCODINGS.items()
    if is_float(encoding.dtype) and encoding.dtype not in ("float32", "float64")
}
_LEAST_SCALE = 1e-12  # For a tensor of zeros.
_TYPE_ATTRIBUTES = "to", "dtype", "output_dtype", "precision"
# These may give sequences, optionals or maps, which Identity does not take in every opset.
_CONTAINERS = {"Identity", "If", "Loop", "Optional", "OptionalGetElement", "SplitToSequence", "ZipMap"}
_CONTAINERS |= {f"Sequence{each}" for each in ("Construct", "Empty", "Erase", "Insert", "Map")}
# The float operator behind each quantised one whose operands all stand with their scales and zero points.
_COUNTERPARTS = {
    "QLinearMatMul": "MatMul",
    **{
        f"com.microsoft::QLinear{name}": name
        for name in [
            "Add",
            "AveragePool",
            "Concat",
            "GlobalAveragePool",
            "LeakyRelu",
            "Mul",
            "Sigmoid",
            "Softmax",
            "Where",
        ]
    },
}


def rounding(node: pb.NodeProto, functions: Container[str]) -> list[pb.NodeProto]:
    """The node, with each result really stored in its type.

    onnxruntime's CPU runs a chain of float16 operators in float32, and so hides their overflows. It takes a
    lone Identity into such a chain, but not two in a row.
    """
    rounds_nothing = node.op_type in ("Constant", "QuantizeLinear") or traits_of(node).has(Trait.LAYOUT)
    if rounds_nothing or node.op_type in _CONTAINERS or name_of(node) in functions:
        return [node]
    nodes = [node]
    for position, name in enumerate(node.output):
        if name:
            node.output[position] = f"{name}:computed"
            nodes.append(helper.make_node("Identity", [f"{name}:computed"], [f"{name}:stored"]))
            nodes.append(helper.make_node("Identity", [f"{name}:stored"], [name]))
    return nodes


def widen_type(proto: pb.TypeProto) -> None:
    while (kind := proto.WhichOneof("value")) in ("sequence_type", "optional_type"):
        proto = getattr(proto, kind).elem_type
    if kind == "tensor_type" and proto.tensor_type.elem_type in _NARROW_TYPES:
        proto.tensor_type.elem_type = _FLOAT


class Widening:
    """The rule that makes a node compute in float32.

    A quantised activation stays in levels, but as floats that are neither rounded nor clipped. So a scale
    that is misread still shows. Only a range that starts at zero stays, since quantisers drop a ReLU for it.

    `constants` are the stored tensors by name, `fixed` the names of all values that follow from those alone,
    and `taken` other numbers for some of them.
    """

    def __init__(
        self, constants: Mapping[str, Array], fixed: Container[str], taken: Mapping[str, Array]
    ) -> None:
        self._constants, self._fixed, self._taken = constants, fixed, taken
        self._nodes: list[pb.NodeProto] = []
        self._stem = ""

    def __call__(self, node: pb.NodeProto) -> list[pb.NodeProto]:
        self._retype(node)
        self._nodes, self._stem = [], next(filter(None, node.output), "")
        if attribute(node, "channels_last", 0) or (result := self._expand(node)) is None:
            return [node]
        return [*self._nodes, helper.make_node("Identity", [result], node.output[:1])]

    def keeps_rounding(self, node: pb.NodeProto) -> bool:
        """Whether a quantised operator still rounds activations after this rule."""
        copy = copied(node)
        only_weights = "DequantizeLinear", "GatherBlockQuantized", "MatMulBnb4", "MatMulNBits"
        return not (
            node.op_type in only_weights or node.output[0] in self._fixed or self(copy)[0] is not copy
        )

    def _retype(self, node: pb.NodeProto) -> None:
        for each in node.attribute:
            if each.name in _TYPE_ATTRIBUTES and each.i in _NARROW_TYPES and node.op_type != "QuantizeLinear":
                each.i = _FLOAT
            elif each.name == "accuracy_level":  # A higher one lets MatMulNBits quantise its activations.
                each.i = 1
            elif each.HasField("t"):
                self._retype_tensor(each.t, node.output[0])
        for graph in subgraphs(node):
            del graph.value_info[:]
            for info in (*graph.input, *graph.output):
                widen_type(info.type)
            for tensor in graph.initializer:
                self._retype_tensor(tensor, tensor.name)

    def _retype_tensor(self, tensor: pb.TensorProto, name: str) -> None:
        array = self._taken.get(name)
        if array is None and tensor.data_type in (pb.TensorProto.FLOAT16, pb.TensorProto.BFLOAT16):
            array = self._constants[name] if tensor.external_data else numpy_helper.to_array(tensor)
        if array is not None:
            tensor.CopyFrom(numpy_helper.from_array(array.astype(np.float32), tensor.name))

    def _expand(self, node: pb.NodeProto) -> str | None:
        """Emit the float nodes for a quantised operator, and give the name of their result."""
        x = [*node.input, *[""] * 9]  # Operands that are left out have no name.
        operands: tuple[str, ...]
        settings = [each for each in node.attribute if each.name not in ("channels_last", "opset")]
        match name_of(node).removeprefix("com.microsoft::"):
            case "QuantizeLinear" if x[0] not in self._fixed and not attribute(node, "block_size", 0):
                dtype = ENCODINGS[attribute(node, "output_dtype", 0) or 2].dtype
                return self._levels(x[0], x[1], x[2], dtype, axis=attribute(node, "axis", 1))
            case "DequantizeLinear" if x[0] not in self._fixed and not attribute(node, "block_size", 0):
                scale, zero = (self._along(each, x[0], attribute(node, "axis", 1)) for each in x[1:3])
                return self._values(x[0], scale, zero)
            case "DynamicQuantizeLinear":
                scale, zero = self._dynamic_parameters(x[0])
                for name, value in zip(node.output[1:], (scale, zero), strict=True):
                    self._nodes += [helper.make_node("Identity", [value], [name])] if name else []
                return self._emit("Add", self._emit("Div", x[0], scale), zero)
            case "MatMulInteger":
                return self._emit("MatMul", self._values(x[0], "", x[2]), self._values(x[1], "", x[3]))
            case "ConvInteger":
                kernel = self._values(x[1], "", x[3], by_rows=True)
                return self._emit("Conv", self._values(x[0], "", x[2]), kernel, settings=settings)
            case "DynamicQuantizeMatMul":
                return self._biased(self._emit("MatMul", x[0], self._values(*x[1:4])), x[4])
            case "MatMulIntegerToFloat":
                product = self._emit("MatMul", self._values(*x[0:6:2]), self._values(*x[1:6:2]))
                return self._biased(product, x[6])
            case "QLinearConv":
                operands = (
                    self._values(*x[:3]),
                    self._values(x[3], x[4], x[5], by_rows=True),
                    self._bias(x[8], x[1], x[4]),
                )
                return self._levels(self._emit("Conv", *operands, settings=settings), x[6], x[7])
            case "QGemm":
                kernel = self._values(x[3], x[4], x[5], by_rows=bool(attribute(node, "transB", 0)))
                settings += [
                    helper.make_attribute("beta", each.f) for each in settings if each.name == "alpha"
                ]
                operands = self._values(*x[:3]), kernel, self._bias(x[6], x[1], x[4])
                result = self._emit("Gemm", *operands, settings=settings)
                return self._levels(result, x[7], x[8]) if x[7] else result
            case "QAttention":
                operands = self._values(x[0], x[3], x[6]), self._values(x[1], x[4], x[7]), x[2], x[5], x[8]
                result = self._emit("Attention", *operands, settings=settings, domain=node.domain)
                self._nodes[-1].output.extend(node.output[1:])
                return result
        if (operator := _COUNTERPARTS.get(name_of(node))) is None:
            return None
        row = traits_of(node)
        taken = [
            self._values(*x[i : i + 3]) if i in row.levels else name
            for i, name in enumerate(node.input)
            if i in row.levels or i in row.indices
        ]
        return self._levels(self._emit(operator, *taken, settings=settings), *(x[i] for i in row.parameters))

    def _dynamic_parameters(self, values: str) -> tuple[str, str]:
        """A scale and a zero point that follow the values, so that a lost one or another tensor's shows.

        The zero point comes from the mean of the negative parts. The real one comes from the least value,
        and adding that would round the small values away where it is an outlier.
        """
        whole = [helper.make_attribute("keepdims", 0)]
        above, below = self._emit("Relu", values), self._emit("Relu", self._emit("Neg", values))
        span = self._emit("Add", *(self._emit("ReduceMax", each, settings=whole) for each in (above, below)))
        scale = self._emit("Max", self._emit("Div", span, self._float(255)), self._float(_LEAST_SCALE))
        return scale, self._emit("Div", self._emit("ReduceMean", below, settings=whole), scale)

    def _along(self, name: str, tensor: str, axis: int) -> str:
        """Scales or zero points, shaped to go along an axis of a tensor whose rank is not known.

        One that is no stored tensor comes from dynamic quantisation, and is a scalar.
        """
        if name not in self._constants or self._constants[name].size == 1:
            return name
        ones = self._emit("Add", self._emit("Mul", self._emit("Shape", tensor), self._list(0)), self._list(1))
        start = self._list(axis + 1 if axis >= 0 else axis)  # One 1 for each later axis.
        end = self._list(np.iinfo(np.int64).max if axis >= 0 else -1)
        rest = self._emit("Slice", ones, start, end)
        shape = self._emit("Concat", self._list(-1), rest, settings=[helper.make_attribute("axis", 0)])
        return self._emit("Reshape", self._floats(name), shape)

    def _list(self, number: int) -> str:
        value = helper.make_attribute("value", numpy_helper.from_array(np.array([number], np.int64)))
        return self._emit("Constant", settings=[value])

    def _float(self, number: float) -> str:
        value = helper.make_attribute("value", numpy_helper.from_array(np.array(number, np.float32)))
        return self._emit("Constant", settings=[value])

    def _emit(self, operator: str, *operands: str, settings: Any = (), domain: str = "") -> str:
        result = f"{self._stem}:{len(self._nodes)}"
        given = list(operands)
        while given and not given[-1]:
            given.pop()
        self._nodes.append(
            pb.NodeProto(op_type=operator, domain=domain, input=given, output=[result], attribute=settings)
        )
        return result

    def _floats(self, name: str) -> str:
        return self._emit("Cast", name, settings=[helper.make_attribute("to", _FLOAT)])

    def _values(self, levels: str, scale: str, zero: str, *, by_rows: bool = False) -> str:
        """Dequantise. Several scales go along the last axis, or with `by_rows` along the first."""
        name = self._emit("Transpose", self._floats(levels)) if by_rows else self._floats(levels)
        name = self._emit("Sub", name, self._floats(zero)) if zero else name
        name = self._emit("Mul", name, scale) if scale else name
        return self._emit("Transpose", name) if by_rows else name

    def _levels(self, values: str, scale: str, zero: str, dtype: str = "uint8", *, axis: int = 1) -> str:
        point = self._constants.get(zero) if zero else np.zeros((), dtype)
        if (
            point is not None
            and limits(point.dtype.name)
            and (point == value_range(point.dtype.name)[0]).all()
        ):
            values = self._emit("Relu", values)
        scale, zero = (self._along(each, values, axis) for each in (scale, zero))
        return self._biased(self._emit("Div", values, scale), zero and self._floats(zero))

    def _bias(self, levels: str, *scales: str) -> str:
        return levels and self._values(levels, self._emit("Mul", *scales), "")

    def _biased(self, name: str, bias: str) -> str:
        return self._emit("Add", name, bias) if bias else name
