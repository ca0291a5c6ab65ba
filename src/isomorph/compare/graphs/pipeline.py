"""The steps of a graph comparison, in order."""

from collections.abc import Callable, Hashable

from isomorph import ir
from isomorph.compare.graphs.classify import Classifier
from isomorph.compare.graphs.constants import Constants
from isomorph.compare.graphs.edits import Dialect, GraphEdits, Vertex
from isomorph.compare.graphs.index import GraphIndex
from isomorph.compare.graphs.match.matcher import Matcher, pair_parameters
from isomorph.compare.graphs.match.repair import Repair
from isomorph.compare.graphs.match.scoring import UNMATCHED, Half
from isomorph.compare.graphs.match.signatures import Signatures
from isomorph.compare.pairing import Pairing
from isomorph.structure import AccessPath


def find_edits(
    roots: tuple[ir.FuncGraph, ir.FuncGraph],
    paths: tuple[AccessPath, AccessPath],
    dialect: Dialect,
    *,
    constants: Constants,
    pairing: Pairing,
    map_free_vars: bool,
    same: Callable[[object, object], bool],
    progress: Callable[[int], object] | None,
) -> GraphEdits:
    """Match two graphs, add their vertices to `pairing`, and list the edits."""
    left, right = (
        GraphIndex(root, path, dialect, constants, outside)
        for root, path, outside in zip(roots, paths, pairing.partners, strict=True)
    )
    given = _given_pairs(left, right, dialect, pairing, map_free_vars)
    halves = []
    for side, index in enumerate((left, right)):
        identities = _positions(index) | {pair[side]: ("given", i) for i, pair in enumerate(given)}
        halves.append(Half(index, Signatures(index, identities), [UNMATCHED] * len(index.nodes)))
    matcher = Matcher(halves[0], halves[1], map_free_vars, progress)
    finished = matcher.run(given)
    if finished:
        Repair(halves[0], halves[1], matcher, given).run()

    mates = halves[0].mates
    pairs: dict[Vertex, Vertex] = {
        left.nodes[x]: right.nodes[y] for x, y in enumerate(mates) if y != UNMATCHED
    }
    for (source, port), projection in left.projections.items():
        if source in pairs and (pairs[source], port) in right.projections:
            pairs[projection] = right.projections[pairs[source], port]
    for a, b in pairs.items():
        pairing.pair(a, b)
    edits = Classifier(halves[0], halves[1], same).edits()
    return GraphEdits(left, right, pairs, edits, exhausted=not finished)


def _given_pairs(
    left: GraphIndex, right: GraphIndex, dialect: Dialect, pairing: Pairing, map_free_vars: bool
) -> list[tuple[int, int]]:
    """The roots, their parameters, what was paired before, and free variables, which go by identity."""
    pairs: dict[Vertex, object] = {left.root: right.root}
    pairs.update(pair_parameters(left.root, right.root, dialect.named_inputs))
    for node in left.nodes:
        if left.is_outside(node):
            pairs[node] = pairing.partners[0][id(node)]
        elif not map_free_vars and isinstance(node, ir.Parameter) and left.owner(node) is None:
            pairs[node] = node
    numbers: dict[object, int] = dict(right.numbers.items())
    return [(left.numbers[a], numbers.pop(b)) for a, b in pairs.items() if b in numbers]


def _positions(index: GraphIndex) -> dict[int, Hashable]:
    graphs = (node for node in index.nodes if isinstance(node, ir.FuncGraph) and not index.is_outside(node))
    return {index.numbers[p]: position for graph in graphs for position, p in enumerate(graph.parameters)}
