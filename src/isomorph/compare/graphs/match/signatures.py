"""Hashes of each vertex with more and more of its surroundings."""

from collections.abc import Hashable, Mapping
from functools import cached_property

from isomorph import ir
from isomorph.compare.graphs.index import GraphIndex
from isomorph.ir.graph import primitive_of


class Signatures:
    """Each attribute has an item for each vertex. `identities` gives paired vertices a common label."""

    def __init__(self, index: GraphIndex, identities: Mapping[int, Hashable]) -> None:
        self._index = index
        self.op: list[int] = []
        self.local: list[int] = []  # With attributes and constants, but not the contents of weights.
        self.exact: list[int] = []
        self.weights: dict[int, int] = {}  # Of the calls that take weights.
        self.plain: list[bool] = []  # Whether equal `exact` hashes leave no constant to look at.
        for number in range(len(index.nodes)):
            self._label(index, number, identities.get(number))

        # An edit changes `whole` for everything downstream, and the others only nearby.
        whole = self.whole = self.exact.copy()
        for number, below in enumerate(index.below):
            whole[number] = hash((whole[number], *[whole[child] for child in below]))
        self.down = [self.op]
        level = self.local
        for _ in range(3):
            get = level.__getitem__
            level = [
                hash((own, *map(get, below))) for own, below in zip(self.local, index.below, strict=True)
            ]
            self.down.append(level)
        self.up = [self.op]
        level = self.local
        for _ in range(2):
            get = level.__getitem__
            level = [
                hash((own, sum(map(get, above)))) for own, above in zip(self.local, index.above, strict=True)
            ]
            self.up.append(level)

    @cached_property
    def operators_around(self) -> list[int]:
        """The operators up to two edges away, with no attributes and no constants."""
        level = self.op
        for _ in range(2):
            get = level.__getitem__
            edges = zip(self.op, self._index.below, self._index.above, strict=True)
            level = [hash((op, sum(map(get, above)), *map(get, below))) for op, below, above in edges]
        return level

    def _label(self, index: GraphIndex, number: int, identity: Hashable) -> None:
        vertex = index.nodes[number]
        primitive = primitive_of(vertex)
        op: Hashable = type(vertex) if primitive is None else primitive.name
        callee = None if primitive is None else index.constants.of(primitive)
        own = hash((op, identity)) if callee is None else callee.exact
        plain = callee is not None and not callee.is_open
        rough, exact = [own], [own]
        for source, port in index.operands[number]:
            if isinstance(source, ir.ValueNode):
                constant, plain = index.constant(source), False
                rough.append(constant.rough)
                exact.append(constant.exact)
            else:
                rough.append(port)
                exact.append(port)
        self.plain.append(plain)
        self.op.append(hash(op))
        self.local.append(hash(tuple(rough)))
        self.exact.append(hash(tuple(exact)))
        if rough != exact:
            self.weights[number] = self.exact[-1]
