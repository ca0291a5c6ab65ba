"""ONNX's dialect: it hides how the importer encodes a model in the IR (see `model.py`)."""

import re
from collections.abc import Mapping, Sequence
from urllib.parse import unquote

from isomorph import ir
from isomorph.compare.graphs.dialect import LONG_LIST, Dialect, Vertex, is_small
from isomorph.formats.onnx.model import Model
from isomorph.formats.onnx.modules import from_name
from isomorph.formats.onnx.names import (
    ATTRIBUTE_REF,
    DENOTED_TYPE,
    EMPTY_LIST,
    GRAPHS,
    MAKE_TUPLE,
    OUTPUTS,
    SPARSE_TENSOR,
    TUPLE_GETITEM,
)
from isomorph.formats.onnx.operators.traits import Trait, traits
from isomorph.ir.graph import primitive_of
from isomorph.ir.shapes import shape_text
from isomorph.report.outline import counted
from isomorph.structure.locks import cached_property
from isomorph.structure.tensors.labels import tensor_label

_ITEMS_SHOWN = 12
_RETURN_LABELS = {"types": "types of outputs", "input_defaults": "inputs with a default"}
# A `dim_param` of "?" is not an unset dimension, which is printed so.
_QUESTION, _QUOTED = ir.DimExpr(("?",)), ir.DimExpr(('"?"',))
_WIDTH_NAMES = {"Float": "f", "BFloat": "bf", "Int": "i", "UInt": "u"}


def _short_type(text: str) -> str:
    """`f32[2,3]` for `Float32[2,3]`, as tensors are labelled."""
    return re.sub(r"\b(B?Float|U?Int)(\d+)(?=\[)", lambda found: _WIDTH_NAMES[found[1]] + found[2], text)


def operator_text(name: str) -> str:
    return unquote(name.removeprefix("::"), errors="surrogateescape")


class OnnxDialect(Dialect):
    """The dialect of one model's main graph, or of its function of the given name."""

    sigil = ""
    parameter_noun = "input"
    names_graphs_by_role = True

    def __init__(self, model: Model, weights: frozenset[ir.ValueNode], function: str = "") -> None:
        self._defaults = model.source.defaults[function]
        self._source, self._weights = model.source, weights
        self._function, self._functions = function, model.functions
        self.named_inputs = not function and model.input_names is not None
        self.output_names = () if function else model.output_names or ()

    def projection(self, call: ir.CNode) -> tuple[ir.CNode, int] | None:
        if len(call.inputs) != 3 or type(call.inputs[2]) is not ir.ValueNode:  # Far quicker than the pattern.
            return None
        match call.inputs:
            case (
                ir.ValueNode(value=ir.Primitive(name=name)),
                ir.CNode() as producer,
                ir.ValueNode(value=ir.IntImm(value=position)),
            ) if name == TUPLE_GETITEM:
                return producer, position
        return None

    def module(self, call: ir.CNode) -> str:
        recorded = self._source.modules.get(call.name)
        if recorded is not None:
            return recorded
        return from_name(self._node_names.get(call.name, "")) or from_name(
            call.name if call.name.startswith("/") else ""
        )

    @cached_property
    def _node_names(self) -> dict[str, str]:
        return {output: name for nodes in self._source.nodes.values() for output, name in nodes}

    def value(self, value: ir.Value) -> str:
        match value:
            case ir.TensorValue(value=array):
                if not is_small(value):
                    return tensor_label(array)
                items = ", ".join(str(item)[:40] for item in array.reshape(-1))
                return f"[{items}]" if value.shape else items
            case ir.ElidedTensor():
                return _short_type(str(value).removesuffix("{elided}"))
            case ir.ValueTuple(value=parts):
                if len(parts) > LONG_LIST:
                    return _short_type(f"{parts[0].type}[{len(parts)}]")
                return f"[{', '.join(map(self.value, parts))}]"
            case ir.StringImm():
                return f'"{super().value(value)}"'
            case ir.Abstract():
                return self.abstract(value)
            case ir.Primitive(name=name, attributes=held):
                if name == ATTRIBUTE_REF:
                    return f"@{held['name']}"
                if name == EMPTY_LIST:
                    return f"[] of {held['type']}"
                if name == SPARSE_TENSOR:
                    return f"sparse {self.value(held['shape'])}"
                if name == DENOTED_TYPE:
                    return f"{self.value(held['type'])} denoting {self.value(held['denotations'])}"
        return super().value(value)

    def type(self, value: ir.Value) -> str:
        return self.value(value) if isinstance(value, ir.ElidedTensor) else super().type(value)

    def constant(self, node: ir.ValueNode) -> str:
        if isinstance(node.value, ir.NoneValue):
            return '""'
        # An exporter's name for an axis or a shape says less than its value.
        is_literal = isinstance(node.value, ir.TensorValue) and is_small(node.value)
        return self.value(node.value) if is_literal and node not in self._weights else super().constant(node)

    def is_weight(self, node: ir.ValueNode) -> bool:
        return node in self._weights

    def abstract(self, abstract: ir.Abstract | None) -> str:
        if isinstance(abstract, ir.AbstractTensor) and not isinstance(abstract, ir.AbstractSparseTensor):
            shape = abstract.shape and tuple(
                _QUOTED if size == _QUESTION else size for size in abstract.shape
            )
            return _short_type(f"{abstract.element}{shape_text(shape)}")
        return super().abstract(abstract)

    def operator(self, call: ir.CNode) -> str:
        return "return" if self.returns(call) else operator_text(_primitive(call).name)

    def attributes(self, call: ir.CNode) -> Mapping[str, ir.Value]:
        if self.returns(call):
            return {}
        return {key: value for key, value in _primitive(call).attributes.items() if key not in _MARKERS}

    def attribute(self, call: ir.CNode, key: str) -> tuple[str, str | None]:
        value = _primitive(call).attributes.get(key)
        if key == OUTPUTS:
            present = _present(call)
            absent = [str(i + 1) for i, each in enumerate(present) if not each]
            return "outputs", str(len(present)) + (f" without number {', '.join(absent)}" if absent else "")
        label = _RETURN_LABELS.get(key, key) if self.returns(call) else "subgraphs" if key == GRAPHS else key
        shown = self.default(call, key) if value is None else value
        return label, self.value(shown) if isinstance(shown, ir.Value) else shown

    def default(self, call: ir.CNode, key: str) -> ir.Value | str | None:
        return self._defaults.get(_primitive(call).name, {}).get(key)

    def digest(self, call: ir.CNode) -> str | None:
        attributes = _primitive(call).attributes
        nodes = attributes.get("nodes_featureids")
        roots = attributes.get("tree_roots", attributes.get("nodes_treeids"))
        if not (isinstance(nodes, ir.ValueTuple) and isinstance(roots, ir.ValueTuple)):
            return None
        trees = {each.value for each in roots if isinstance(each, ir.IntImm)}
        return f"{counted(len(trees), 'tree')} with {counted(len(nodes), 'node')}"

    def results(self, call: ir.CNode, users: Sequence[Vertex]) -> list[str] | None:
        present = _present(call)
        if len(present) <= 1:
            return None
        # Only the first output and those in use have kept their names.
        names = ["_" if each else '""' for each in present]
        if any(present):
            names[present.index(True)] = call.name
        for user in users[: 4 * _ITEMS_SHOWN]:
            for operand in user.inputs if isinstance(user, ir.CNode) else ():
                if (
                    isinstance(operand, ir.CNode)
                    and (picked := self.projection(operand))
                    and picked[0] is call
                ):
                    names[picked[1]] = operand.name
        return [*names[:_ITEMS_SHOWN], "..."] if len(names) > _ITEMS_SHOWN else names

    def returns(self, call: ir.CNode) -> bool:
        return _primitive(call).name == MAKE_TUPLE

    def outer_scope(self) -> tuple[str, ...]:
        return (operator_text(self._function),) if self._function else ()

    def is_quantised(self, operator: str) -> bool:
        return traits(operator).has(Trait.QUANTISED) and operator not in self._functions


_MARKERS = (OUTPUTS, GRAPHS)


def _primitive(call: ir.CNode) -> ir.Primitive:
    primitive = primitive_of(call)
    assert primitive is not None
    return primitive


def _present(call: ir.CNode) -> list[bool]:
    flags = _primitive(call).attributes.get(OUTPUTS)
    return [flag == ir.BoolImm(True) for flag in flags] if isinstance(flags, ir.ValueTuple) else [True]
