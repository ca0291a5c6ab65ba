"""The comparison of two indexed graphs: label their vertices, match them, and classify what differs."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from isomorph import ir
from isomorph.compare.alignment import align
from isomorph.compare.graphs.builtins import as_operators
from isomorph.compare.graphs.classify import Classifier, Matched
from isomorph.compare.graphs.dialect import Vertex
from isomorph.compare.graphs.edits import GraphEdits
from isomorph.compare.graphs.index import GraphIndex
from isomorph.compare.graphs.labels import label
from isomorph.compare.graphs.match._passes import disturbed
from isomorph.compare.graphs.match.matcher import Matcher
from isomorph.compare.graphs.match.repair import Repair
from isomorph.compare.graphs.match.scoring import UNMATCHED, Half, unmatched
from isomorph.compare.graphs.match.signatures import Signatures
from isomorph.compare.pairing import Pairing
from isomorph.structure import structural_hash


class Hints(NamedTuple):
    """What is known of a matching beforehand, by the vertices' numbers."""

    pairs: Sequence[tuple[int, int]] = ()
    # For each side. A vertex that has a sort pairs only with one of the same sort.
    sorts: Sequence[Mapping[int, Hashable]] = ({}, {})


class Matching:
    """The matching of two graphs. `run` may be repeated with better hints, and `edits` ends it."""

    def __init__(
        self,
        left: GraphIndex,
        right: GraphIndex,
        pairing: Pairing,
        map_free_vars: bool,
        progress: Callable[[int], object] | None,
    ) -> None:
        self.left, self.right, self._pairing, self._progress = left, right, pairing, progress
        self.given = _given_pairs(left, right, pairing, map_free_vars)
        self._halves = []
        for side, index in enumerate((left, right)):
            graph = label(
                index, {pair[side]: ("given", i) for i, pair in enumerate(self.given)}, map_free_vars
            )
            self._halves.append(Half(graph, Signatures(graph), []))
        self._finished = True

    def run(self, hints: Hints = Hints()) -> None:
        ours, theirs = self._halves
        for half, sorts in zip(self._halves, hints.sorts, strict=True):
            half.mates[:] = [UNMATCHED] * len(half.graph.op)
            half.graph.sorts = sorts
        fixed, taken = list(self.given), {member for x, y in self.given for member in (x, ~y)}
        for x, y in hints.pairs:
            if x in ours.graph.calls and y in theirs.graph.calls and taken.isdisjoint((x, ~y)):
                fixed.append((x, y))
                taken.update((x, ~y))
        matcher = Matcher(ours, theirs, self._inner_parameters, self._progress)
        self._finished = matcher.run(fixed)
        if self._finished:
            Repair(ours, theirs, matcher, fixed).run()

    def mates(self) -> dict[int, int]:
        return {x: y for x, y in enumerate(self._halves[0].mates) if y != UNMATCHED}

    def has_rewrites(self) -> bool:
        """Whether some added or removed vertex has a neighbour that was added, removed or replaced too."""
        for (graph, _, mates), (other, _, _) in zip(self._halves, self._halves[::-1], strict=True):
            for vertex in unmatched(mates):
                for near in graph.below[vertex] + graph.above[vertex]:
                    if mates[near] == UNMATCHED or graph.op[near] != other.op[mates[near]]:
                        return True
        return False

    def edits(self, same: Callable[[object, object], bool]) -> GraphEdits:
        """Add the matched vertices to the comparison's pairing, and list the edits."""
        left, right = self.left, self.right
        pairs = {left.nodes[x]: right.nodes[y] for x, y in self.mates().items()}
        for (source, port), projection in left.projections.items():
            if source in pairs and (pairs[source], port) in right.projections:
                pairs[projection] = right.projections[pairs[source], port]
        for a, b in pairs.items():
            self._pairing.pair(a, b)
        ours, theirs = self._halves
        sides = Matched(left, *ours[1:]), Matched(right, *theirs[1:])
        edits = as_operators(Classifier(*sides, same, disturbed(ours, theirs)).edits(), left, right, pairs)
        return GraphEdits(left, right, pairs, edits, exhausted=not self._finished)

    def _inner_parameters(self, x: int, y: int) -> Iterator[tuple[int, int]]:
        a, b = self.left.nodes[x], self.right.nodes[y]
        assert isinstance(a, ir.FuncGraph) and isinstance(b, ir.FuncGraph)
        return (
            (self.left.numbers[p], self.right.numbers[q]) for p, q in _pair_parameters(a, b, by_name=False)
        )


def _given_pairs(
    left: GraphIndex, right: GraphIndex, pairing: Pairing, map_free_vars: bool
) -> list[tuple[int, int]]:
    """The pairs that need no search: the roots, their parameters, earlier pairs, and free variables."""
    pairs: dict[Vertex, Any] = {left.root: right.root}
    by_name = left.dialect.named_inputs and right.dialect.named_inputs
    pairs.update(_pair_parameters(left.root, right.root, by_name))
    for node in map(left.nodes.__getitem__, sorted(set(left.representatives))):  # The others are plain calls.
        if node in left.outside:
            pairs[node] = pairing.partners[0][id(node)]
        elif not map_free_vars and isinstance(node, ir.Parameter) and left.owner(node) is None:
            pairs[node] = node
    numbers = {b: right.numbers[b] for b in pairs.values() if b in right.numbers}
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
