"""What each rule of graphs.lark builds."""

from __future__ import annotations

import math
from typing import Any

from isomorph.ir import types
from isomorph.ir.abstract import Abstract, AbstractNone, AbstractScalar, AbstractTensor, as_abstract
from isomorph.ir.abstract_containers import AbstractList, AbstractTuple
from isomorph.ir.base import Value
from isomorph.ir.graph import CNode, FuncGraph, GraphNode, Parameter, ValueNode
from isomorph.ir.immediates import FloatImm, IntImm, UIntImm
from isomorph.ir.shapes import Dim, as_size
from isomorph.ir.tensors import ElidedTensor
from isomorph.ir.text.registry import ClassRegistry
from isomorph.ir.text.tensors import read_tensor
from isomorph.ir.types.base import as_type
from isomorph.ir.types.parsing import Grammar, unquoted
from isomorph.ir.types.reader import GRAMMAR, TypeReader
from isomorph.ir.values import Primitive, make_value
from isomorph.structure import Map
from isomorph.structure.locks import cached_property
from isomorph.structure.printing import brief

GRAPH_GRAMMAR = Grammar((*GRAMMAR.files, "text/graphs.lark"), ("text", "value", "callee", "abstract"))

# A budget for the padding of fixed-width strings, or a short text with a huge width would fill the memory.
_PADDING, _PADDING_PER_CHARACTER = 1 << 26, 64


class Rules(TypeReader):
    """A method for each rule. Literals stay plain Python until a constructor takes them.

    A subclass decides what each name means.
    """

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._padding_left = _PADDING + _PADDING_PER_CHARACTER * len(text)
        self._dims: dict[str, Dim] = {}
        # A `const` is built as a bare value, since other values may hold it. A call that takes it directly
        # gets this labelled node instead, found by the `id` of the value.
        self._labelled: dict[int, ValueNode] = {}

    @cached_property
    def _classes(self) -> ClassRegistry:
        return ClassRegistry()

    def _input(self, item: Any) -> GraphNode:
        return item if isinstance(item, GraphNode) else self._labelled.get(id(item)) or ValueNode(item)

    def format(self, version: str) -> None:
        if version != "1":
            raise ValueError(f"expected format 1, found {version}, which needs a newer Isomorph")

    def const(self, name: str, item: Any) -> Value:
        node = ValueNode(item, unquoted(name[1:]))
        if not isinstance(item, FuncGraph):
            self._labelled.setdefault(id(node.value), node)
        return node.value

    def graph(self, name: str, parameters: tuple[Parameter, ...]) -> FuncGraph:
        return FuncGraph(parameters, name=unquoted(name[1:]))

    def parameter(self, name: str, abstract: Abstract | None = None) -> Parameter:
        return Parameter(unquoted(name[1:]), abstract)

    def call(self, owner: FuncGraph, name: str, *inputs: Any) -> CNode:
        return CNode(owner, tuple(map(self._input, inputs)), unquoted(name[1:]))

    def result(self, *output: Any) -> GraphNode | None:
        return self._input(output[0]) if output else None

    parameters = attribute = entry = shape = TypeReader.tuple_of

    def list_of(self, *items: Any) -> list[Any]:
        return list(items)

    elements = list_of

    def dict_of(self, *entries: tuple[Any, Any]) -> dict[Any, Any]:
        result = {_flat(key): item for key, item in entries}
        if len(result) != len(entries):
            raise ValueError("expected distinct keys")
        return result

    def map_of(self, *entries: tuple[Any, Any]) -> Map[Any, Any]:
        return Map(self.dict_of(*entries))

    def set_of(self, *items: Any) -> frozenset[Any]:
        return frozenset(map(_flat, items))

    def primitive(self, name: str, *attributes: Any) -> Primitive:
        return Primitive(unquoted(name), attributes)  # type: ignore[arg-type]

    def generic(self, name: str, *fields: Any) -> Any:
        return self._classes.find(name)(*fields)

    def wrapped(self, item: Any) -> Value:
        return make_value(item)

    def type_value(self, item: Any) -> types.Type:
        return as_type(item, "what follows `type`")

    string = encoded = TypeReader.label

    def byte_string(self, text: str) -> bytes:
        return unquoted(text[1:]).encode("latin-1")

    def true(self) -> bool:
        return True

    def false(self) -> bool:
        return False

    def none(self) -> None:
        return None

    elided = none

    def number(self, text: str) -> int | float:
        if text.lstrip("+-").isdigit():
            return int(text)
        if math.isinf(float(text)) and "inf" not in text:
            raise ValueError(f"{brief(str(text))} is out of range for Float64")
        return float(text)

    def sized(self, name: str, number: Any) -> Value:
        match self.named_type(name):
            case types.Int(bits=int(bits)):
                return IntImm(number, bits)
            case types.UInt(bits=int(bits)):
                return UIntImm(number, bits)
            case types.Float(bits=int(bits)):
                return FloatImm(number, bits)
        raise ValueError(f"expected an integer or float type with a width, such as I32, found {name}")

    def summary(self, digest: str) -> None:
        raise ValueError("expected a tensor's elements, found only its summary: write it with full=True")

    def tensor(self, name: str, shape: Any, content: Any, form: str = '""') -> Value:
        if shape is None:
            raise ValueError("expected a constant's shape to be known, found [...]")
        element, sizes = self.named_type(name), tuple(map(as_size, shape))
        if content is None:
            return ElidedTensor(element, sizes)
        return read_tensor(element, sizes, content, unquoted(form), self._pad)

    def _pad(self, count: int) -> None:
        if count > self._padding_left:
            raise ValueError(f"expected at most {self._padding_left} characters of padding, found {count}")
        self._padding_left -= count

    def dim(self, name: str) -> Dim:
        label = unquoted(name[1:])
        return self._dims.setdefault(label, Dim(label))

    def abstract(self, item: Any) -> Abstract:
        match item:
            case types.NoneType():
                return AbstractNone()
            case types.Tensor():
                return AbstractTensor(item.element or types.Anything())
            case types.Type():
                return AbstractScalar(item)
        return as_abstract(item, "this")

    def abstract_tensor(self, name: str, shape: Any) -> Abstract:
        return AbstractTensor(self.named_type(name), shape)

    def abstract_tuple(self, *items: Abstract) -> Abstract:
        return AbstractTuple(items)

    def abstract_list(self, *items: Abstract) -> Abstract:
        return AbstractList(items)


def _flat(key: Any) -> Any:
    """Refuse a tuple of tuples as a key: hashing a deeply nested one would overflow the C stack."""
    if type(key) is tuple and any(type(item) is tuple for item in key):
        raise ValueError("expected a key, found a tuple of tuples")
    return key
