"""Weisfeiler-Lehman hashing: each vertex gets hashes of itself with more and more of its surroundings."""

from array import array
from collections.abc import Sequence

from isomorph.compare.graphs.match._passes import combined, merkle, refined
from isomorph.compare.graphs.match.graph import LabelledGraph
from isomorph.structure.locks import cached_property


class Signatures:
    """The hashes of one graph. Each array of hashes has an item for each vertex.

    `down[k]` covers a vertex and its operands to depth k, and `up[k]` its users. Level 0 is the operator
    alone. An edit changes these only nearby, whereas it changes `whole` for everything downstream.
    """

    def __init__(self, graph: LabelledGraph) -> None:
        self._graph = graph
        self.op, self.local, self.exact, self.plain = graph.op, graph.local, graph.exact, graph.plain
        # The exact labels of the calls that take weights.
        self.weights = {v: exact for v, exact in enumerate(self.exact) if exact != self.local[v]}
        self.whole = merkle(array("q", self.exact), graph.below)  # Of all that a vertex is computed from.
        local, op = array("q", self.local), array("q", self.op)
        self.down, self.up = [op], [op]
        for levels, depth, edges in ((self.down, 3, (graph.below, None)), (self.up, 2, (None, graph.above))):
            level = local
            for _ in range(depth):
                levels.append(level := refined(local, level, *edges))
        self.around = combined(self.down[-1], self.up[-1])

    @cached_property
    def operators_around(self) -> Sequence[int]:
        """A hash of the operators up to two edges away, with no attributes and no constants."""
        level = op = self.down[0]
        for _ in range(2):
            level = refined(op, level, self._graph.below, self._graph.above)
        return level
