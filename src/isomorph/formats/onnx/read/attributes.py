"""Attributes as `ir` values, and their defaults."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isomorph import ir
from isomorph.formats.onnx.names import ATTRIBUTE_REF, DENOTED_TYPE, EMPTY_LIST, attribute_name, text
from isomorph.formats.onnx.operators.schemas import Schema
from isomorph.formats.onnx.read.external import ExternalFiles
from isomorph.formats.onnx.read.tensors import Dense, Sparse, numpy_dtype, read_dense, read_sparse, wire_bytes
from isomorph.formats.onnx.read.types import TypeReader
from isomorph.formats.onnx.read.wire.protos import pb
from isomorph.programs.errors import ModelError, cannot_decide
from isomorph.structure import structural_equal

# By AttributeProto.AttributeType, the field that holds the value.
_ONE = {1: "f", 2: "i", 3: "s", 4: "t", 5: "g", 11: "sparse_tensor", 13: "tp"}
_LIST = {
    6: "floats",
    7: "ints",
    8: "strings",
    9: "tensors",
    10: "graphs",
    12: "sparse_tensors",
    14: "type_protos",
}
_FIELDS = _ONE | _LIST
_VALUE_FIELDS = frozenset(_FIELDS.values())
_LIST_FIELDS = frozenset(_LIST.values())

# The spellings of a Constant node, other than a whole tensor: the value's field and its element type.
_CONSTANTS = {
    "value_float": ("f", pb.TensorProto.FLOAT),
    "value_floats": ("floats", pb.TensorProto.FLOAT),
    "value_int": ("i", pb.TensorProto.INT64),
    "value_ints": ("ints", pb.TensorProto.INT64),
    "value_string": ("s", pb.TensorProto.STRING),
    "value_strings": ("strings", pb.TensorProto.STRING),
}

Attributes = dict[str, ir.Value]
# Each with its label: the attribute's name, and in a list of graphs also the position.
Subgraphs = list[tuple[str | tuple[str, int], pb.GraphProto]]


def _value_field(proto: pb.AttributeProto) -> str | None:
    """The field that holds the attribute's value; None for a reference to a function's attribute."""
    declared = _FIELDS.get(proto.type)
    if declared is None and proto.type:
        raise cannot_decide(f"attribute {text(proto.name)!r} has unknown type {proto.type}")
    if proto.ref_attr_name:
        return None
    present: list[str] = [field.name for field, _ in proto.ListFields() if field.name in _VALUE_FIELDS]
    if declared is None and len(present) == 1:  # IR version 1 had no `type`.
        return present[0]
    if declared is None or present not in ([], [declared]):
        raise ModelError(f"attribute {text(proto.name)!r} does not hold one value of its type")
    return declared


class AttributeReader:
    """Reads the attributes of one model's nodes and functions."""

    def __init__(self, files: ExternalFiles, types: TypeReader) -> None:
        self._files = files
        self._types = types

    def read(self, protos: Iterable[pb.AttributeProto], in_function: bool) -> tuple[Attributes, Subgraphs]:
        attributes: Attributes = {}
        subgraphs: Subgraphs = []
        previous: pb.AttributeProto | None = None
        for proto in sorted(protos, key=lambda proto: text(proto.name)):
            name, field = attribute_name(proto.name), _value_field(proto)
            if previous is not None and proto.name == previous.name:
                if proto.SerializeToString() == previous.SerializeToString():
                    continue
                raise ModelError(f"attribute {name!r} is given twice, with different values")
            previous = proto
            if field is None:
                if not in_function:
                    raise ModelError(f"attribute {name!r} has a ref_attr_name outside a function's body")
                target = {"name": attribute_name(proto.ref_attr_name), "type": _FIELDS.get(proto.type)}
                attributes[name] = ir.Primitive(ATTRIBUTE_REF, target)
            elif field == "g":
                subgraphs.append((name, proto.g))
            elif field not in _LIST_FIELDS:
                attributes[name] = self._item(getattr(proto, field))
            elif not (items := getattr(proto, field)):
                attributes[name] = ir.Primitive(EMPTY_LIST, {"type": field})
            elif field == "graphs":
                subgraphs += [((name, i), graph) for i, graph in enumerate(items)]
            else:
                attributes[name] = ir.ValueTuple(tuple(map(self._item, items)))
        return attributes, subgraphs

    def constant(self, proto: pb.AttributeProto) -> Dense | Sparse | None:
        """The tensor that a Constant node with this attribute stands for, if it is known here."""
        field = _value_field(proto)
        if (proto.name, field) == ("value", "t"):
            return read_dense(proto.t, self._files)
        if (proto.name, field) == ("sparse_value", "sparse_tensor"):
            return read_sparse(proto.sparse_tensor, self._files)
        expected, data_type = _CONSTANTS.get(proto.name, ("", 0))
        if field != expected:
            return None
        held = getattr(proto, expected)
        array = np.array(list(held) if field in _LIST_FIELDS else held, numpy_dtype(data_type))
        if array.dtype.kind == "f" and np.isnan(array).any():
            array = _float_bits(proto, expected).reshape(array.shape)
        return Dense(data_type, array.shape, array)

    def _item(self, item: Any) -> ir.Value:
        if isinstance(item, pb.TensorProto):
            return read_dense(item, self._files).value()
        if isinstance(item, pb.SparseTensorProto):
            return read_sparse(item, self._files).value()
        if isinstance(item, pb.TypeProto):
            abstract, denotations = self._types.read(item)
            if denotations:
                return ir.Primitive(DENOTED_TYPE, {"type": abstract, "denotations": denotations})
            return ir.make_value(abstract)
        return _plain_value(item)


def _float_bits(proto: pb.AttributeProto, field: str) -> NDArray[np.float32]:
    tagged = np.frombuffer(wire_bytes(proto, field), [("tag", "u1"), ("bits", "<f4")])
    return tagged["bits"].astype(np.float32)


def _plain_value(item: Any) -> ir.Value:
    if isinstance(item, list):
        return ir.ValueTuple(tuple(map(_plain_value, item)))
    if isinstance(item, float):
        return ir.FloatImm(item, bits=32)
    return ir.IntImm(item) if isinstance(item, int) else ir.StringImm(text(item))


def schema_defaults(schema: Schema) -> Attributes:
    return {name: _plain_value(default) for name, default in schema.defaults.items()}


def drop_defaults(attributes: Attributes, defaults: Attributes) -> None:
    for name in attributes.keys() & defaults.keys():
        if structural_equal(attributes[name], defaults[name]):
            del attributes[name]


def drop_default_activations(attributes: Attributes, schema: Schema) -> None:
    """Drop a recurrent operator's `activations` if they are the default ones for each of its directions."""
    direction = attributes.get("direction")
    if schema.activations and (direction is None or isinstance(direction, ir.StringImm)):
        directions = 2 if direction == ir.StringImm("bidirectional") else 1
        drop_defaults(attributes, {"activations": ir.make_value(schema.activations * directions)})
