"""`GraphIndex`: a graph, and the graphs that it mentions, as numbered vertices."""

from collections.abc import Container, Sequence
from functools import lru_cache, partial
from typing import Any

from isomorph import ir
from isomorph.compare.graphs._numbering import Numbering
from isomorph.compare.graphs.constants import Constant, Constants
from isomorph.compare.graphs.dialect import Dialect, Vertex
from isomorph.compare.graphs.match.graph import Edges, OnDemand
from isomorph.ir.graph import primitive_of
from isomorph.structure import AccessKind, AccessPath, AccessStep
from isomorph.structure.terms.walking import walk

# A vertex's number or a constant, and which result of the vertex is meant: 0 if it has only one.
Operand = tuple[int | ir.ValueNode, int]

_INPUTS = AccessStep(AccessKind.ATTR, "inputs")
_item = lru_cache(partial(AccessStep, AccessKind.ARRAY_ITEM))


class GraphIndex:
    """The vertices of a graph, numbered so that operands come before their users, with edges both ways.

    A call's operands are its inputs, less the callee if that is a primitive; a graph's is its output.
    A vertex whose address is in `paired` lies outside the comparison, and is not looked into.
    """

    def __init__(
        self,
        root: ir.FuncGraph,
        path: AccessPath,
        dialect: Dialect,
        constants: Constants,
        paired: Container[int],
    ) -> None:
        self.root, self.dialect, self.constants = root, dialect, constants
        self._projection, self._paired = dialect.projection, paired
        self.outside: set[Vertex] = set()
        self.operands = OnDemand(self._operands)
        self.constant_operands: list[ir.ValueNode] = []  # Of all vertices, once for each use.
        self.projections: dict[tuple[Vertex, int], ir.CNode] = {}
        self._paths: dict[Vertex, AccessPath] = {root: path}
        self._owners: dict[Vertex, ir.FuncGraph] = {}
        walked = Numbering(root, self._open, self._projection, constants, paired)
        self.nodes, self.numbers, self.owners_of_calls = walked.nodes, walked.numbers, walked.owners_of_calls
        # For each vertex, the first that differs from it only in which vertices it takes, or else itself.
        self.representatives = walked.representatives
        self._finders = walked.finders  # For each vertex, the one from which the walk first came to it.
        # The vertices among the operands, then the graphs inside constants.
        self.below = Edges(walked.starts, walked.targets)
        self.above = self.below.reversed()  # Once for each use.

    def first_position(self, vertex: Vertex) -> int:
        """Where in its inputs a vertex's operands begin."""
        return 0 if primitive_of(vertex) is None else 1

    def operator(self, number: int) -> str:
        """What the dialect calls a vertex's operator, or "" if it has none."""
        vertex = self.nodes[number]
        return (isinstance(vertex, ir.CNode) and self.dialect.operator(vertex)) or ""

    def followed(self, number: int) -> int | None:
        """The call with an effect after which a vertex runs. That is the last of its operands."""
        vertex = self.nodes[number]
        if type(vertex) is not ir.CNode or not self.dialect.follows(vertex):
            return None
        effect, _ = self.operands[number][-1]
        assert isinstance(effect, int)
        return effect

    def data_operands(self, number: int) -> list[Operand]:
        operands = self.operands[number]
        return operands if self.followed(number) is None else operands[:-1]

    def constant(self, node: ir.ValueNode) -> Constant:
        return self.constants.of(node.value)

    def users(self, vertex: Vertex) -> list[Vertex]:
        return [self.nodes[user] for user in dict.fromkeys(self.above[self.numbers[vertex]])]

    def sources(self, vertex: Vertex) -> list[Vertex | ir.ValueNode]:
        """The arguments of a call, or the output of a graph, seen through projections."""
        operands = self.data_operands(self.numbers[vertex])
        if isinstance(vertex, ir.CNode) and primitive_of(vertex) is None:
            operands = operands[1:]
        return [self.nodes[source] if isinstance(source, int) else source for source, _ in operands]

    def module(self, item: object) -> str:
        """The path of the module that made a call, or "" for anything else."""
        return self.dialect.module(item) if isinstance(item, ir.CNode) else ""

    def owner(self, vertex: Vertex) -> ir.FuncGraph | None:
        return vertex.graph if isinstance(vertex, ir.CNode) else self._owners.get(vertex)

    def holder(self, graph: ir.FuncGraph) -> tuple[Vertex, int] | None:
        """The vertex that first mentions a graph, and the position of that input."""
        if graph is self.root or graph not in self.numbers:
            return None
        user = self._finders[self.numbers[graph]]
        return user, self._position(user, graph)

    def path(self, vertex: Vertex) -> AccessPath:
        paths, numbers, finders = self._paths, self.numbers, self._finders
        pending = []
        while vertex not in paths:
            pending.append(vertex)
            vertex = finders[numbers[vertex]]
        path = paths[vertex]
        for child in reversed(pending):
            path = paths[child] = self._path_from(vertex, path, child)
            vertex = child
        return path

    def input_path(self, user: Vertex, position: int) -> AccessPath:
        path = self.path(user)
        return path.attr("inputs").array_item(position) if isinstance(user, ir.CNode) else path.attr("output")

    def constant_path(self, user: Vertex, constant: ir.ValueNode) -> AccessPath:
        position = next(i for i, node in enumerate(_inputs(user)) if node is constant)
        return self.input_path(user, position).attr("value")

    def _path_from(self, user: Vertex, path: AccessPath, child: Vertex) -> AccessPath:
        if type(user) is ir.CNode and child in user.inputs:  # The usual case, by far.
            return path._then(_INPUTS)._then(_item(user.inputs.index(child)))
        if isinstance(user, ir.FuncGraph) and self._owners.get(child) is user:
            return path.attr("parameters").array_item(user.parameters.index(child))
        position = self._position(user, child)
        path, node = self.input_path(user, position), _inputs(user)[position]
        if isinstance(node, ir.ValueNode):
            if node.value is child:
                return path.attr("value")
            return path.attr("value")._extended(_path_inside(node.value, child))
        return path if node is child else path.attr("inputs").array_item(1)

    def _position(self, user: Vertex, child: Vertex) -> int:
        for position, node in enumerate(_inputs(user)):
            source, _ = self._source(node)
            if source is child or (
                isinstance(source, ir.ValueNode) and child in self.constant(source).graphs
            ):
                return position
        raise LookupError(child)

    def _source(self, node: Any) -> tuple[Any, int]:
        """The vertex or constant that an input stands for, and which of its results is meant."""
        if type(node) is ir.ValueNode:
            return (node.value if type(node.value) is ir.FuncGraph else node), 0
        return (type(node) is ir.CNode and self._projection(node)) or (node, 0)

    def _operands(self, number: int) -> list[Operand]:
        vertex = self.nodes[number]
        inputs = () if vertex in self.outside else _inputs(vertex)[self.first_position(vertex) :]
        return [(self.numbers.get(source, source), port) for source, port in map(self._source, inputs)]

    def _open(self, vertex: Vertex) -> tuple[Sequence[Vertex], Sequence[Vertex]]:
        """The parameters of a vertex, and the vertices below it."""
        if id(vertex) in self._paired and vertex is not self.root:
            self.outside.add(vertex)
            return (), ()
        parameters = vertex.parameters if type(vertex) is ir.FuncGraph else ()
        self._owners.update(dict.fromkeys(parameters, vertex))  # type: ignore[arg-type]
        below = []
        inside: tuple[Vertex, ...] = ()
        first = self.first_position(vertex)
        for position, node in enumerate(_inputs(vertex)):
            source, _ = picked = self._source(node)
            if type(source) is ir.ValueNode:
                inside += self.constants.of(source.value).graphs
                if position >= first:
                    self.constant_operands.append(source)
            else:
                below.append(source)
                if source is not node and type(node) is ir.CNode:
                    self.projections[picked] = node
        return parameters, [*below, *inside]


def _inputs(vertex: Vertex) -> tuple[ir.GraphNode, ...]:
    if isinstance(vertex, ir.CNode):
        return vertex.inputs
    return (vertex.output,) if isinstance(vertex, ir.FuncGraph) else ()


def _path_inside(value: object, graph: Vertex) -> AccessPath:
    found = walk(value, of=ir.FuncGraph, prune=lambda node: isinstance(node, Vertex), paths=True)
    return next((path for path, each in found if each is graph), AccessPath.root())
