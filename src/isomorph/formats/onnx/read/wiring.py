"""A model with its names resolved: the form between the protos and the `ir` graphs.

Nothing here refers to a proto or forms a reference cycle, so the file's copy of the weights is freed as
soon as the import ends.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from isomorph import ir
from isomorph.formats.onnx.read.operators import Operator
from isomorph.formats.onnx.read.tensors import Dense, Sparse
from isomorph.formats.onnx.read.types import Declared
from isomorph.programs.errors import ModelError
from isomorph.structure.traversal import post_order


@dataclass(slots=True, eq=False, repr=False)
class Constant:
    """An initializer, or the tensor of a Constant node."""

    name: str
    tensor: Dense | Sparse
    from_node: bool


@dataclass(slots=True, eq=False, repr=False)
class Value:
    """A graph's input, a call's output, or one use of a constant (each use has a `Value` of its own)."""

    name: str
    call: "Call | None" = None
    index: int = 0
    constant: Constant | None = None
    node: ir.GraphNode | None = None


@dataclass(slots=True, eq=False, repr=False)
class Graph:
    """The main graph, a function or a subgraph: its inputs and outputs. Its calls are in the `Body`."""

    # Has its parameters; the output is set once the calls are built.
    func_graph: ir.FuncGraph
    inputs: list[Value]
    input_types: list[Declared]
    defaults: list[Value | None]
    outputs: list[Value]
    output_types: list[Declared]


@dataclass(slots=True, eq=False, repr=False)
class Call:
    """One ONNX node, named after its first output. An absent input is None."""

    name: str
    operator: Operator
    callee: ir.ValueNode
    owner: ir.FuncGraph
    gives_tuple: bool
    inputs: list[Value | None] = field(default_factory=list)
    subgraphs: tuple[tuple[str, Graph], ...] = ()

    @property
    def attributes(self) -> Mapping[str, ir.Value]:
        assert isinstance(self.callee.value, ir.Primitive)
        return self.callee.value.attributes

    def dependencies(self) -> list["Call"]:
        values = self.inputs
        if self.subgraphs:
            values = values + [output for _, graph in self.subgraphs for output in graph.outputs]
        return [value.call for value in values if value and value.call]


@dataclass(slots=True, eq=False, repr=False)
class Body:
    """The main graph or a function, with the live calls of all its scopes, operands before users."""

    graph: Graph
    calls: list[Call]
    dead_calls: list[Call]
    constants: list[Constant]
    operators: list[Operator]  # Of the live calls, each once.
    is_function: bool

    def graphs(self) -> list[Graph]:
        return [self.graph, *(graph for call in self.calls for _, graph in call.subgraphs)]

    def uses(self) -> Iterator[Value]:
        """Each value, as often as it is an operand, an output or an input's default."""
        for call in self.calls:
            yield from filter(None, call.inputs)
        for graph in self.graphs():
            yield from filter(None, (*graph.outputs, *graph.defaults))


def sort_calls(roots: list[Call], finished: dict[Call, bool]) -> list[Call]:
    """The calls that `roots` need and `finished` does not have yet, each after its operands."""

    def refuse(call: Call) -> None:
        raise ModelError(f"the graph has a cycle through {call.name!r}")

    return post_order(roots, Call.dependencies, finished, refuse)
