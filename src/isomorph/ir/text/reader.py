"""From text to graphs: names are resolved first, then each definition is built after what it needs."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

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
from isomorph.ir.types.parsing import Syntax, error_at, parse_tree, unquoted
from isomorph.ir.types.reader import GRAMMAR, TypeReader
from isomorph.ir.values import Primitive, make_value
from isomorph.structure import Map
from isomorph.structure.collector import collector_paused
from isomorph.structure.locks import cached_property
from isomorph.structure.printing import brief

if TYPE_CHECKING:
    from lark import Tree

_DEFINITIONS = ("graph", "call", "const", "parameter")
# A budget for the padding of fixed-width strings, or a short text with a huge width would fill the memory.
_PADDING, _PADDING_PER_CHARACTER = 1 << 26, 64


@collector_paused()
def from_text(text: str) -> FuncGraph:
    """Read the first graph of `text`. Bad text is a ValueError that gives the line and the column.

    >>> from isomorph import ir
    >>> f = ir.from_text("graph @f(%x) { %y = neg(%x) %z = add(%y, 1) return %z }")
    >>> print(f.output)
    %z = add(%y, 1)
    """
    tree = parse_tree(text, "text", GRAMMAR, "text/graphs.lark")
    return _GraphReader(text, tree).read()


def _key(token: str) -> str:
    """A name with its sigil and without quotes, so that ``%x`` and ``%"x"`` are one name."""
    try:
        return token[0] + unquoted(token[1:])
    except ValueError as error:
        raise error_at(token, str(error)) from None


def _defined_in(scope: Any) -> dict[str, Any]:
    """The definitions directly inside a graph or the whole text."""
    found: dict[str, Any] = {}
    for item in scope.children:
        if isinstance(item, str):
            continue
        for each in item.children if item.data in ("parameters", "free") else [item]:
            if each.data in _DEFINITIONS and found.setdefault(_key(each.children[0]), each) is not each:
                name, first = each.children[0], found[_key(each.children[0])].children[0]
                raise error_at(each, f"expected a new name, but {name} is defined on line {first.line}")
    return found


class _GraphReader(TypeReader):
    """Builds graphs from a parse tree, with a method for each rule of graphs.lark.

    Literals stay plain Python until a constructor takes them. Outputs are assigned last, so that graphs can
    be recursive.
    """

    def __init__(self, text: str, tree: Tree[Any]) -> None:
        super().__init__(text)
        self._tree = tree
        self._padding_left = _PADDING + _PADDING_PER_CHARACTER * len(text)
        self._dims: dict[str, Dim] = {}
        # By the `id` of a parse tree: for a name its definition, and for a definition its enclosing graph.
        self._links: dict[int, Any] = {}
        self._graphs: list[Any] = []
        self._definitions: list[Any] = []
        # A `const` is built as a bare value, since other values may hold it. A call that takes it directly
        # gets this labelled node instead, found by the `id` of the value.
        self._labelled: dict[int, ValueNode] = {}

    def read(self) -> FuncGraph:
        if self._tree.children[0].data == "format":
            self.transform(self._tree.children[0])
        self._resolve()
        for definition in self._definitions:
            self.transform(definition)
        for graph in self._graphs:
            output = self.transform(graph.children[-1])
            if output is not None:
                self.transform(graph).output = output
        first: FuncGraph = self.transform(self._graphs[0])
        return first

    def _resolve(self) -> None:
        """A name means the nearest enclosing definition or, failing that, the only one in the text."""
        visible: dict[str, list[Any]] = defaultdict(list)
        anywhere: dict[str, list[Any]] = defaultdict(list)
        distant: list[Any] = []
        stack: list[Any] = [self._tree]
        while stack:
            item = stack.pop()
            if isinstance(item, str):
                continue
            if isinstance(item, dict):
                for key in item:
                    visible[key].pop()
            elif item.data in ("node", "graph_name"):
                if enclosing := visible.get(_key(item.children[0])):
                    self._links[id(item)] = enclosing[-1]
                else:
                    distant.append(item)
            else:
                if item.data in ("graph", "text"):
                    defined = _defined_in(item)
                    for key, definition in defined.items():
                        visible[key].append(definition)
                        anywhere[key].append(definition)
                        self._links[id(definition)] = item
                    self._definitions += defined.values()
                    self._graphs += [item] if item.data == "graph" else []
                    stack.append(defined)
                stack += reversed(item.children)
        for item in distant:
            name = item.children[0]
            found = anywhere[_key(name)]
            if len(found) != 1:
                problem = "is defined in several other graphs" if found else "is not defined"
                raise error_at(item, f"expected a name with one definition, but {name} {problem}")
            self._links[id(item)] = found[0]

    def parts(self, tree: Tree[Any]) -> Iterable[Syntax]:
        match tree.data:
            case "node" | "graph_name":
                return [self._links[id(tree)]]
            case "call":
                return [self._links[id(tree)], *tree.children]
            case "graph":
                # Without its body, which may mention it.
                return tree.children[:2]
        return tree.children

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

    def node(self, definition: Any) -> Any:
        return definition

    graph_name = node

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
