"""The steps of a graph comparison, in order: label, match, repair and classify."""

from collections.abc import Callable, Iterator

from isomorph import ir
from isomorph.compare.alignment import align
from isomorph.compare.graphs.classify import Classifier, Matched
from isomorph.compare.graphs.dialect import Vertex
from isomorph.compare.graphs.edits import GraphEdits
from isomorph.compare.graphs.index import GraphIndex
from isomorph.compare.graphs.labels import label
from isomorph.compare.graphs.match.matcher import Matcher
from isomorph.compare.graphs.match.repair import Repair
from isomorph.compare.graphs.match.scoring import UNMATCHED, Half
from isomorph.compare.graphs.match.signatures import Signatures
from isomorph.compare.pairing import Pairing
from isomorph.structure import structural_hash


def find_edits(
    left: GraphIndex,
    right: GraphIndex,
    pairing: Pairing,
    map_free_vars: bool,
    same: Callable[[object, object], bool],
    progress: Callable[[int], object] | None,
) -> GraphEdits:
    """Match two graphs, add their vertices to `pairing`, and list the edits."""
    given = _given_pairs(left, right, pairing, map_free_vars)
    halves = []
    for side, index in enumerate((left, right)):
        graph = label(index, {pair[side]: ("given", i) for i, pair in enumerate(given)}, map_free_vars)
        halves.append(Half(graph, Signatures(graph), [UNMATCHED] * len(index.nodes)))

    def inner_parameters(x: int, y: int) -> Iterator[tuple[int, int]]:
        a, b = left.nodes[x], right.nodes[y]
        assert isinstance(a, ir.FuncGraph) and isinstance(b, ir.FuncGraph)
        return ((left.numbers[p], right.numbers[q]) for p, q in _pair_parameters(a, b, by_name=False))

    matcher = Matcher(halves[0], halves[1], inner_parameters, progress)
    finished = matcher.run(given)
    if finished:
        Repair(halves[0], halves[1], matcher, given).run()

    pairs = {left.nodes[x]: right.nodes[y] for x, y in enumerate(halves[0].mates) if y != UNMATCHED}
    for (source, port), projection in left.projections.items():
        if source in pairs and (pairs[source], port) in right.projections:
            pairs[projection] = right.projections[pairs[source], port]
    for a, b in pairs.items():
        pairing.pair(a, b)
    edits = Classifier(Matched(left, *halves[0][1:]), Matched(right, *halves[1][1:]), same).edits()
    return GraphEdits(left, right, pairs, edits, exhausted=not finished)


def _given_pairs(
    left: GraphIndex, right: GraphIndex, pairing: Pairing, map_free_vars: bool
) -> list[tuple[int, int]]:
    """The pairs that need no search: the roots, their parameters, earlier pairs, and free variables."""
    pairs: dict[Vertex, object] = {left.root: right.root}
    by_name = left.dialect.named_inputs and right.dialect.named_inputs
    pairs.update(_pair_parameters(left.root, right.root, by_name))
    for node in left.nodes:
        if node in left.outside:
            pairs[node] = pairing.partners[0][id(node)]
        elif not map_free_vars and isinstance(node, ir.Parameter) and left.owner(node) is None:
            pairs[node] = node
    numbers: dict[object, int] = dict(right.numbers.items())
    return [(left.numbers[a], numbers.pop(b)) for a, b in pairs.items() if b in numbers]


def _pair_parameters(
    a: ir.FuncGraph, b: ir.FuncGraph, by_name: bool
) -> list[tuple[ir.Parameter, ir.Parameter]]:
    """By name if asked and possible, else by position. Lists of different lengths are aligned."""
    ours, theirs = a.parameters, b.parameters
    names = {parameter.name: parameter for parameter in theirs}
    if by_name and len(names) == len(theirs) and sorted(names) == sorted(p.name for p in ours):
        return [(parameter, names[parameter.name]) for parameter in ours]
    if len(ours) == len(theirs):
        return list(zip(ours, theirs, strict=True))
    left, right = (
        [(p.name, structural_hash(p.abstract, True, True)) for p in side] for side in (ours, theirs)
    )
    parts = slice(2), slice(1), slice(1, 2), slice(0)  # By name and type, by name, by type, and in order.
    levels = [([key[part] for key in left], [key[part] for key in right]) for part in parts]
    return [(ours[i], theirs[j]) for i, j in align(levels)]
