"""Graphs in A-normal form. Inputs are direct references, so there is no order of statements.

``==`` and ``hash`` go by identity here; `structural_equal` compares graphs up to renaming.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from isomorph.ir import types
from isomorph.ir.abstract import Abstract, as_abstract
from isomorph.ir.base import Piece, Uniform, Value, render
from isomorph.ir.checks import as_str, as_tuple, put, wrong
from isomorph.ir.values import Primitive, make_value
from isomorph.structure import Node, field


class GraphNode(Node, name="isomorph.ir.GraphNode"):
    """The base of `Parameter`, `ValueNode` and `CNode`: what a call can take as an input."""

    def __str__(self) -> str:
        return self._text(False)

    def dump_text(self) -> str:
        """The dump form, which spells out widths and quotes strings."""
        return self._text(True)

    def _text(self, dump: bool) -> str:
        return self._operand(dump)

    def _operand(self, dump: bool) -> str:
        """How a call that uses this node shows it."""
        raise NotImplementedError


class Parameter(GraphNode, kind="var", name="isomorph.ir.Parameter"):
    """A parameter of a graph. Structural equality compares its abstract value and ignores its name."""

    name: str = field(role="ignore")
    abstract: Abstract | None = None

    def __post_init__(self) -> None:
        as_str(self.name, "the name of a Parameter")
        if self.abstract is not None:
            as_abstract(self.abstract, "the abstract of a Parameter")

    def _text(self, dump: bool) -> str:
        return (
            f"{self.name}: {self.abstract.dump_text()}" if dump and self.abstract is not None else self.name
        )

    def _operand(self, dump: bool) -> str:
        return self.name


class ValueNode(GraphNode, name="isomorph.ir.ValueNode"):
    """A constant. Equal constants are interchangeable; the name is only a label."""

    value: Value
    name: str = field(default="", role="ignore")

    if TYPE_CHECKING:

        def __init__(self, value: object, name: str = "") -> None: ...

    def __post_init__(self) -> None:
        if not isinstance(self.value, Value):
            put(self, "value", make_value(self.value))
        if type(self.name) is not str:
            raise wrong("the name of a ValueNode", "a str", self.name)

    def _operand(self, dump: bool) -> str:
        return render(self.value, dump)


class CNode(GraphNode, kind="dag", name="isomorph.ir.CNode"):
    """A call of ``inputs[0]`` with the other inputs. An input that is a value is put in a `ValueNode`.

    Structural equality tells one call used twice from two equal calls, and compares the owner, `graph`. That
    field comes first so that a walk that starts here binds the owner's parameters before it meets them.
    """

    graph: FuncGraph
    inputs: tuple[GraphNode, ...]
    name: str = field(default="", role="ignore")

    if TYPE_CHECKING:

        def __init__(self, graph: FuncGraph, inputs: Iterable[object], name: str = "") -> None: ...

    def __post_init__(self) -> None:
        if not isinstance(self.graph, FuncGraph):
            raise wrong("the graph of a CNode", "a FuncGraph", self.graph)
        if type(self.name) is not str:
            raise wrong("the name of a CNode", "a str", self.name)
        inputs = self.inputs
        if type(inputs) is not tuple:
            inputs = as_tuple(inputs, "the inputs of a CNode")
            put(self, "inputs", inputs)
        if not inputs:
            raise ValueError("the inputs of a CNode are (), but must start with the callee")
        for item in inputs:
            if type(item) not in _NODE_CLASSES:
                put(self, "inputs", tuple(map(as_node, inputs)))
                break

    def _text(self, dump: bool) -> str:
        callee, *arguments = [item._operand(dump) for item in self.inputs]
        call = f"{callee}({', '.join(arguments)})"
        return f"%{self.name} = {call}" if self.name else call

    def _operand(self, dump: bool) -> str:
        return f"%{self.name or '_'}"


# Looking a class up here is quicker than `isinstance`, which goes through the metaclass.
_NODE_CLASSES = frozenset({Parameter, ValueNode, CNode})


def primitive_of(node: object) -> Primitive | None:
    """The callee, if `node` is a call of a primitive."""
    if type(node) is CNode:
        callee = node.inputs[0]
        if type(callee) is ValueNode and type(callee.value) is Primitive:
            return callee.value
    return None


def as_node(item: object) -> GraphNode:
    return item if isinstance(item, GraphNode) else ValueNode(item)


def _as_output(item: object) -> GraphNode:
    # None could mean "not yet" as well as the constant.
    if item is None:
        raise TypeError("the output of a FuncGraph is None: leave it out to set it later, or use NoneValue()")
    return as_node(item)


class FuncGraph(Uniform, kind="dag", name="isomorph.ir.FuncGraph"):
    """A function: parameters and one output node. Its body is the calls that the output depends on.

    A call needs its graph when it is made, so the output is usually assigned later, and only once.

    >>> from isomorph import ir
    >>> x = ir.Parameter("x")
    >>> graph = ir.FuncGraph([x], name="f")
    >>> graph.output = ir.CNode(graph, [ir.Primitive("neg"), x], "y")
    >>> print(graph)
    graph @f(%x) {
      %y = neg(%x)
      return %y
    }
    """

    parameters: tuple[Parameter, ...] = field(role="def")
    output: GraphNode = field(late=True)
    name: str = field(default="", role="ignore")

    # The generic function type: finding the signature takes inference.
    _type_class = types.Function

    if TYPE_CHECKING:

        def __init__(self, parameters: Iterable[Parameter], output: object = ..., name: str = "") -> None: ...

    def __post_init__(self) -> None:
        as_str(self.name, "the name of a FuncGraph")
        parameters = as_tuple(self.parameters, "the parameters of a FuncGraph")
        seen: set[Parameter] = set()
        for parameter in parameters:
            if not isinstance(parameter, Parameter):
                raise wrong("a parameter of a FuncGraph", "a Parameter", parameter)
            if parameter in seen:
                raise ValueError(f"the parameter {parameter.name!r} stands twice in one FuncGraph")
            seen.add(parameter)
        put(self, "parameters", parameters)
        if hasattr(self, "output") and not isinstance(self.output, GraphNode):
            put(self, "output", _as_output(self.output))

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, _as_output(value) if name == "output" else value)

    def __eq__(self, other: object) -> bool:
        return self is other

    def __hash__(self) -> int:
        return object.__hash__(self)

    def __str__(self) -> str:
        """The text form, one call a line; or ``@name`` if the graph is unfinished or has none."""
        from isomorph.ir.text import to_text

        try:
            return to_text(self).removesuffix("\n") if hasattr(self, "output") else render(self)
        except ValueError:
            return render(self)

    def _pieces(self, dump: bool) -> Sequence[Piece]:
        return [f"@{self.name or '_'}"]


def as_graph(value: object, what: str) -> FuncGraph:
    if not isinstance(value, FuncGraph):
        raise wrong(what, "a FuncGraph", value)
    return value


def new_value_node(x: object) -> ValueNode:
    """A fresh `ValueNode` that holds ``make_value(x)``.

    >>> from isomorph import ir
    >>> ir.new_value_node(2.5).dump_text()
    'F64(2.5)'
    """
    return ValueNode(x)
