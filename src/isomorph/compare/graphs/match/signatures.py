"""Weisfeiler-Lehman hashing: each vertex gets hashes of itself with more and more of its surroundings."""

from isomorph.compare.graphs.match.graph import LabelledGraph
from isomorph.structure.locks import cached_property


class Signatures:
    """The hashes of one graph. Each list of hashes has an item for each vertex.

    `down[k]` covers a vertex and its operands to depth k, and `up[k]` its users. Level 0 is the operator
    alone. An edit changes these only nearby, whereas it changes `whole` for everything downstream.
    """

    def __init__(self, graph: LabelledGraph) -> None:
        self._graph = graph
        self.op, self.local, self.exact, self.plain = graph.op, graph.local, graph.exact, graph.plain
        # The exact labels of the calls that take weights.
        self.weights = {v: exact for v, exact in enumerate(self.exact) if exact != self.local[v]}
        whole = self.whole = self.exact.copy()  # A Merkle hash of all that a vertex is computed from.
        for number, below in enumerate(graph.below):
            whole[number] = hash((whole[number], *[whole[child] for child in below]))
        self.down = [self.op]
        level = self.local
        for _ in range(3):
            get = level.__getitem__
            level = [
                hash((own, *map(get, below))) for own, below in zip(self.local, graph.below, strict=True)
            ]
            self.down.append(level)
        self.up = [self.op]
        level = self.local
        for _ in range(2):
            get = level.__getitem__
            level = [  # Users have no order, hence the sum.
                hash((own, sum(map(get, above)))) for own, above in zip(self.local, graph.above, strict=True)
            ]
            self.up.append(level)

    @cached_property
    def operators_around(self) -> list[int]:
        """A hash of the operators up to two edges away, with no attributes and no constants."""
        level = self.op
        for _ in range(2):
            get = level.__getitem__
            edges = zip(self.op, self._graph.below, self._graph.above, strict=True)
            level = [hash((op, sum(map(get, above)), *map(get, below))) for op, below, above in edges]
        return level
