"""From paired vertices to edits: one edit for each cause, and none for what merely follows from it."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

from isomorph import ir
from isomorph.compare.alignment import Level, align, with_gaps
from isomorph.compare.graphs.edits import Detail, Edit, replaces_operator
from isomorph.compare.graphs.index import GraphIndex, Operand
from isomorph.compare.graphs.match.scoring import UNMATCHED, unmatched
from isomorph.compare.graphs.match.signatures import Signatures
from isomorph.ir.graph import primitive_of
from isomorph.structure.locks import cached_property
from isomorph.structure.traversal import UnionFind

# How far into added or removed calls to look for the operand that they stand in for.
_REGION = 256
_ABSENT = object()


class Matched(NamedTuple):
    """One of the two graphs after matching, with the number of each vertex's partner."""

    index_: GraphIndex
    signatures: Signatures
    mates: list[int]


class Classifier:
    """Compares the paired vertices of two graphs, and lists those that changed and those without a partner.

    `same` compares two values that may hold variables, under the pairing of the whole comparison.
    `disturbed` has the left vertices whose partners have other labels or other operands.
    """

    def __init__(
        self, left: Matched, right: Matched, same: Callable[[object, object], bool], disturbed: list[int]
    ) -> None:
        self._disturbed = disturbed
        self._left, self._right, self._same = left, right, same
        self._changed: dict[int, list[Detail]] = {}
        # Uses at which the constants differ, by the pair of constants: (left user, position, position).
        self._replaced: dict[tuple[ir.ValueNode, ir.ValueNode], list[tuple[int, int, int]]] = {}
        self._kept: set[ir.ValueNode] = set()  # The left constants that are unchanged at some use.
        self._twins: dict[int, int] = {}  # From an unmatched call to the call of its side that it repeats.
        # Groups of edits. The members are the vertices of both sides, and `~y` is the right one numbered y.
        self._groups = UnionFind()

    def edits(self) -> tuple[Edit, ...]:
        (left, ours, left_mates), (right, theirs, right_mates) = self._left, self._right
        for x in self._suspects():
            y = left_mates[x]
            if y == UNMATCHED or left.nodes[x] in left.outside:
                continue
            alike = ours.plain[x] and theirs.plain[y] and ours.exact[x] == theirs.exact[y]
            if not alike or [left_mates[p] for p in left.below[x]] != right.below[y] or self._moved(x, y):
                self._compare(x, y)
        constants = self._changed_constants()  # Which may add to `_changed`.
        lone = []
        for side, half in enumerate((self._left, self._right)):
            for vertex in unmatched(half.mates):
                self._join_neighbours(vertex, side)
                if self._is_listed(half, vertex):
                    lone.append(~vertex if side else vertex)

        # An added call is placed by its nearest matched user.
        places, end = right_mates.copy(), len(left_mates)
        for y in reversed(unmatched(right_mates)):
            places[y] = min((places[user] if user > y else end for user in right.above[y]), default=end)
        # Each edit with its vertex: a changed constant's is its first user.
        placed: list[tuple[int, ir.ValueNode | None]] = [(users[0], p) for p, (_, users) in constants.items()]
        placed += [(member, None) for member in (*self._changed, *lone)]
        placed.sort(key=lambda pair: (pair[0], 0) if pair[0] >= 0 else (places[~pair[0]], -1))
        groups: dict[Hashable, int] = {}
        edits = []
        for member, p in placed:
            group = groups.setdefault(self._groups.find(member) if p is None else p, len(groups))
            if p is None:
                edits.append(self._vertex_edit(member, group))
            else:
                users = [(left.nodes[x], right.nodes[left_mates[x]]) for x in constants[p][1]]
                edits.append(Edit("changed", p, constants[p][0], users=users, group=group))
        return tuple(edits)

    def _suspects(self) -> Iterable[int]:
        """The left vertices, less many that surely equal their partners."""
        (left, ours, left_mates), (right, theirs, _) = self._left, self._right
        if any(index.owners_of_calls - {index.root} for index in (left, right)):  # A call may have moved.
            return range(len(left_mates))
        unsure = (x for x, y in enumerate(left_mates) if not (ours.plain[x] and theirs.plain[y]))
        return sorted({*self._disturbed, *unsure})

    def _vertex_edit(self, member: int, group: int) -> Edit:
        ours, theirs = self._left.index_.nodes, self._right.index_.nodes
        if member in self._changed:
            return Edit(
                "changed", ours[member], theirs[self._left.mates[member]], self._changed[member], group=group
            )
        twin: Any = (theirs if member < 0 else ours)[self._twins[member]] if member in self._twins else None
        if member < 0:
            return Edit("added", None, theirs[~member], twin=twin, group=group)
        return Edit("removed", ours[member], None, twin=twin, group=group)

    def _is_listed(self, half: Matched, vertex: int) -> bool:
        """Whether an unmatched vertex gets an edit of its own.

        An unmatched graph, with all that it owns, is part of the edit of the call that mentions it.
        """
        index, _, mates = half
        node = index.nodes[vertex]
        if isinstance(node, ir.FuncGraph) or node in index.outside:
            return False
        owner = index.owner(node)
        if owner not in index.numbers:
            return isinstance(node, ir.CNode)
        return mates[index.numbers[owner]] != UNMATCHED

    def _compare(self, x: int, y: int) -> None:
        left, right = self._left.index_, self._right.index_
        a, b = left.nodes[x], right.nodes[y]
        details: list[Detail] = []
        if isinstance(a, ir.Parameter) and isinstance(b, ir.Parameter):
            if not self._same(a.abstract, b.abstract):
                details.append(Detail("abstract"))
        else:
            self._compare_callees(primitive_of(a), primitive_of(b), details)
            self._compare_operands(x, y, details)
            self._compare_sequence(x, y, details)
        if self._moved(x, y):
            details.append(Detail("owner"))
        if details:
            self._changed[x] = details

    def _moved(self, x: int, y: int) -> bool:
        """Whether two paired calls belong to graphs that are not paired."""
        left, right = self._left.index_, self._right.index_
        a, b = left.nodes[x], right.nodes[y]
        if type(a) is not ir.CNode or type(b) is not ir.CNode:
            return False
        ours, theirs = left.numbers.get(a.graph), right.numbers.get(b.graph)
        return ours is not None and theirs is not None and self._left.mates[ours] != theirs

    def _compare_callees(self, a: ir.Primitive | None, b: ir.Primitive | None, details: list[Detail]) -> None:
        if a is None and b is None:
            return
        if a is None or b is None or a.name != b.name:
            details.append(Detail("operator"))
        elif not self._same_constant(a, b):
            for name in sorted({*a.attributes, *b.attributes}):
                ours, theirs = a.attributes.get(name), b.attributes.get(name)
                if ours is None or theirs is None or not self._same_constant(ours, theirs):
                    details.append(Detail("attribute", name, name))

    def _same_constant(self, a: ir.Value, b: ir.Value) -> bool:
        constants = self._left.index_.constants
        ours, theirs = constants.of(a), constants.of(b)
        return ours.exact == theirs.exact and (not (ours.is_open or theirs.is_open) or self._same(a, b))

    def _token(self, operand: Operand, side: int) -> Hashable:
        """A key for an operand, which is equal on the two sides if the operands correspond."""
        source, port = operand
        if not isinstance(source, int):
            return self._left.index_.constant(source).exact
        if side:
            return source, port
        mate = self._left.mates[source]
        return (~source if mate == UNMATCHED else mate), port

    def _compare_operands(self, x: int, y: int, details: list[Detail]) -> None:
        left, right = self._left.index_, self._right.index_
        ours, theirs = left.data_operands(x), right.data_operands(y)
        our_tokens = [self._token(operand, 0) for operand in ours]
        their_tokens = [self._token(operand, 1) for operand in theirs]
        our_start, their_start = left.first_position(left.nodes[x]), right.first_position(right.nodes[y])
        if our_tokens != their_tokens and Counter(our_tokens) == Counter(their_tokens):
            first = next(i for i, token in enumerate(our_tokens) if token != their_tokens[i])
            details.append(Detail("order", first + our_start, first + their_start))
            return
        places: list[tuple[int | None, int | None]] = [(i, i) for i in range(len(ours))]
        if len(ours) != len(theirs):
            levels: list[Level] = [(our_tokens, their_tokens), ([0] * len(ours), [0] * len(theirs))]
            places = list(with_gaps(align(levels), len(ours), len(theirs)))
        for i, j in places:
            p, q = (_ABSENT if i is None else ours[i][0]), (_ABSENT if j is None else theirs[j][0])
            at = (None if i is None else i + our_start), (None if j is None else j + their_start)
            if isinstance(p, ir.ValueNode) and isinstance(q, ir.ValueNode):
                if self._same_constant(p.value, q.value):
                    self._kept.add(p)
                else:
                    self._replaced.setdefault((p, q), []).append((x, at[0] or 0, at[1] or 0))
            elif (
                i is None
                or j is None
                or (our_tokens[i] != their_tokens[j] and not self._follows(ours[i], theirs[j]))
            ):
                self._join_user(x, p, q)
                details.append(Detail("operand", *at))

    def _compare_sequence(self, x: int, y: int, details: list[Detail]) -> None:
        """Whether two calls follow other effects, and not only because an effect was added or removed."""
        left, right = self._left.index_, self._right.index_
        followed = left.followed(x), right.followed(y)
        # A graph's results follow its last effect. If that is another, the effects themselves say why.
        if followed == (None, None) or self._returns(x):
            return
        ours, theirs = (self._shared_effect(effect, side) for side, effect in enumerate(followed))
        if (ours if ours is None else self._left.mates[ours]) == theirs:
            return
        # Effects form a chain. Other calls skip those that they cannot see, so walking back proves nothing.
        in_chain = x in self._effects[0] and y in self._effects[1]
        if in_chain or ((ours, theirs) == followed and (x in self._effects[0]) == (y in self._effects[1])):
            sides = zip((left, right), (x, y), followed, strict=True)
            at = (None if effect is None else len(index.operands[call]) for index, call, effect in sides)
            details.append(Detail("sequence", *at))

    def _returns(self, x: int) -> bool:
        index = self._left.index_
        return isinstance(call := index.nodes[x], ir.CNode) and index.dialect.returns(call)

    @cached_property
    def _effects(self) -> list[set[int | None]]:
        """For each side, the calls that have an effect: some vertex follows each."""
        indices = self._left.index_, self._right.index_
        return [set(map(index.followed, range(len(index.nodes)))) for index in indices]

    def _shared_effect(self, effect: int | None, side: int) -> int | None:
        """The last effect up to this one that the other side has too."""
        index, _, mates = (self._left, self._right)[side]
        while effect is not None and mates[effect] not in self._effects[1 - side]:
            effect = index.followed(effect)
        return effect

    def _lone(self, p: object, q: object) -> list[int]:
        """Those of two operands that are unmatched vertices, as members of `_groups`."""
        lone = [p] if isinstance(p, int) and self._left.mates[p] == UNMATCHED else []
        return [*lone, ~q] if isinstance(q, int) and self._right.mates[q] == UNMATCHED else lone

    def _join_user(self, x: int, p: object, q: object) -> None:
        for vertex in self._lone(p, q):
            self._groups.union(x, vertex)

    def _follows(self, ours: Operand, theirs: Operand) -> bool:
        """Whether two operands differ only because calls were added or removed on the way to them."""
        (p, _), (q, _) = ours, theirs
        lone = self._lone(p, q)
        halves = self._left, self._right
        if not lone or not all(self._is_listed(halves[v < 0], ~v if v < 0 else v) for v in lone):
            return False
        if len(lone) == 2:  # Something gave way to something else.
            self._groups.union(*lone)
            return True
        if isinstance(p, int) and isinstance(q, int):
            side = lone[0] < 0
            copy, original = (q, self._left.mates[p]) if side else (p, self._right.mates[q])
            is_shared = len(halves[not side].index_.above[p if side else q]) > 1
            if is_shared and halves[side].signatures.whole[copy] == halves[side].signatures.whole[original]:
                self._twins[lone[0]] = original
                return True
        near, far = self._origins(ours, 0), self._origins(theirs, 1)
        return near is None or far is None or not near.isdisjoint(far)

    def _origins(self, operand: Operand, side: int) -> set[Hashable] | None:
        """The matched vertices and the constants that an operand is made from; None if it is too far."""
        index, _, mates = (self._left, self._right)[side]
        origins: set[Hashable] = set()
        seen: set[int] = set()
        pending = [operand]
        for source, port in pending:
            if not isinstance(source, int) or mates[source] != UNMATCHED:
                origins.add(self._token((source, port), side))
            elif source not in seen:
                seen.add(source)
                pending += index.data_operands(source)
                if len(pending) > _REGION:
                    return None
        return origins

    def _changed_constants(self) -> dict[ir.ValueNode, tuple[ir.ValueNode, list[int]]]:
        """From each changed constant to its successor and its users.

        A constant has changed if all its uses agree on that. Otherwise some call has changed an operand.
        """
        constants = self._left.index_.constants
        successors: dict[ir.ValueNode, set[int]] = {}
        for p, q in self._replaced:
            successors.setdefault(p, set()).add(constants.of(q.value).exact)
        changed: dict[ir.ValueNode, tuple[ir.ValueNode, list[int]]] = {}
        for (p, q), uses in self._replaced.items():
            for x, i, j in uses:
                replaced = replaces_operator(self._changed.get(x, ()))
                if p in self._kept or len(successors[p]) > 1 or replaced:
                    self._changed.setdefault(x, []).append(Detail("operand", i, j))
                else:
                    changed.setdefault(p, (q, []))[1].append(x)
        return changed

    def _join_neighbours(self, vertex: int, side: int) -> None:
        """Group a lone vertex with lone neighbours, and with neighbours whose operator was replaced."""
        index, _, mates = (self._left, self._right)[side]
        member = ~vertex if side else vertex
        for neighbour in index.below[vertex] + index.above[vertex]:
            if mates[neighbour] == UNMATCHED:
                self._groups.union(member, ~neighbour if side else neighbour)
                continue
            x = mates[neighbour] if side else neighbour
            if replaces_operator(self._changed.get(x, ())):
                self._groups.union(member, x)
