"""Turns an indexed graph into the integers that the matcher works on."""

from collections.abc import Hashable, Iterator, Mapping

from isomorph import ir
from isomorph.compare.graphs.index import GraphIndex
from isomorph.compare.graphs.match.graph import MANY, ConstantLabel, LabelledGraph, OnDemand
from isomorph.ir.graph import primitive_of


def label(index: GraphIndex, identities: Mapping[int, Hashable], map_free_vars: bool) -> LabelledGraph:
    """`identities` gives the vertices that are paired already a label that they share with their partners."""
    graph = LabelledGraph(index.below, index.above, pinned={index.numbers[each] for each in index.outside})
    positions: dict[int, Hashable] = {}
    nodes = index.nodes
    graph.names = OnDemand(lambda number: hash(nodes[number].name) if nodes[number].name else 0)
    graph.calls = set(range(len(nodes)))
    representatives = sorted(set(index.representatives))
    for number in representatives:
        vertex = nodes[number]
        if isinstance(vertex, ir.CNode):
            continue
        graph.calls.remove(number)
        if isinstance(vertex, ir.FuncGraph):
            own = () if vertex in index.outside else vertex.parameters
            graph.parameters[number] = [index.numbers[parameter] for parameter in own]
            positions.update((each, position) for position, each in enumerate(graph.parameters[number]))
        elif not (map_free_vars and index.owner(vertex) is None):
            graph.pinned.add(number)
    positions |= identities
    labels = {number: _label(graph, index, number, positions.get(number)) for number in representatives}
    graph.op, graph.local, graph.exact, graph.plain = (
        list(map(dict(zip(labels, column, strict=True)).__getitem__, index.representatives))
        for column in zip(*labels.values(), strict=True)
    )
    graph.roles.update(_roles(index, graph))
    return graph


def _roles(index: GraphIndex, graph: LabelledGraph) -> Iterator[tuple[int, int]]:
    """The vertices of a branch have its number among its call's graphs. A named output has its name."""
    branches: dict[object, int] = {}
    for user in {graph.above[number][0] for number in graph.parameters if len(graph.above[number]) == 1}:
        held = [index.nodes[number] for number in graph.below[user] if number in graph.parameters]
        branches.update(zip(held, range(len(held)), strict=True) if len(held) > 1 else ())
    for number, vertex in enumerate(index.nodes if branches else ()):
        if (role := branches.get(vertex if number in graph.parameters else index.owner(vertex))) is not None:
            yield number, role
    if names := index.dialect.output_names:
        [results] = graph.below[index.numbers[index.root]]
        for (source, _), name in zip(index.operands[results], names, strict=False):
            if isinstance(source, int):
                yield source, hash(name)


def _label(
    graph: LabelledGraph, index: GraphIndex, number: int, identity: Hashable
) -> tuple[int, int, int, bool]:
    """A vertex's `op`, `local`, `exact` and `plain`. Its constants are added to the graph."""
    vertex = index.nodes[number]
    primitive = primitive_of(vertex)
    op: Hashable = type(vertex) if primitive is None else primitive.name
    callee = None if primitive is None else index.constants.of(primitive)
    own = hash((op, identity)) if callee is None else callee.exact
    plain = callee is not None and not callee.is_open
    rough, exact = [own], [own]
    for source, port in index.data_operands(number):
        if isinstance(source, ir.ValueNode):
            constant, plain = index.constant(source), False
            if len(rough) <= MANY:
                constants = graph.constants.setdefault(number, [])
                constants.append(ConstantLabel(hash(constant), constant.rough, constant.is_large_tensor))
            rough.append(constant.rough)
            exact.append(constant.exact)
        else:
            rough.append(port)
            exact.append(port)
    return hash(op), hash(tuple(rough)), hash(tuple(exact)), plain
