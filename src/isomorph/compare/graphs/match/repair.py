"""Improves a matching by large-neighbourhood search.

Among look-alikes, one wrong choice drags a whole stretch of pairs along with it. So the pairs around each
edit are released and matched again with perturbed scores. Where the new pairs leave fewer edits, they stay.

That relies on the matcher's scores, which see only an edge or two. What they get wrong, beside other edits or
at the seam of a removed block, is then mended by variable-depth search, after Kernighan and Lin.
"""

from collections.abc import Iterable, Iterator
from itertools import islice

from isomorph.compare.graphs.match._passes import disturbed
from isomorph.compare.graphs.match.costs import BYPASS, EXCHANGE, REPLACEMENT, Costs
from isomorph.compare.graphs.match.matcher import Matcher
from isomorph.compare.graphs.match.scoring import UNMATCHED, Half, unmatched
from isomorph.structure.traversal import reachable

# How far from an edit each round reaches, in edges.
_RADII = (4, 24, 10, 40, 6, 16)
_MOST_RELEASED = 20_000
_HUB = 16  # A vertex with more neighbours, such as a shared mask, does not make them near to each other.
# A chain of new pairs starts among so many nearest vertices, and ends at this length or this loss.
_NEAREST, _LONGEST_CHAIN, _LOSS = 48, 24, 4
# Any two calls cost less as a replacement. To gain this much, they must agree in their operands and users.
_REPLACEMENT_GAIN = 2 - REPLACEMENT + EXCHANGE - 3 * BYPASS
_MOST_TROUBLED, _MOST_TRIES = 2000, 1500


class Repair:
    """One search over a finished matching, in which the `given` pairs stay as they are.

    A member is a vertex of either side: `x` for a left one, and `~y` for a right one.
    """

    def __init__(self, left: Half, right: Half, matcher: Matcher, given: Iterable[tuple[int, int]]) -> None:
        self._halves, self._matcher = (left, right), matcher
        self._costs = Costs(left, right)
        self._cost = self._costs.of
        self._fixed = {member for x, y in given for member in (x, ~y)}
        self._tries = _MOST_TRIES

    def run(self) -> None:
        left, right = self._halves
        troubled = [~y for y in reversed(unmatched(right.mates))] + disturbed(left, right)
        for seed, radius in enumerate(_RADII):
            region = self._around(troubled, radius)
            if len(region) > _MOST_RELEASED or sum(map(self._cost, troubled)) < 2:
                continue
            old = {member: self._mate(member) for member in region}
            self._assign(dict.fromkeys(region))
            border = {
                near for member in region for near in self._neighbours(member) if self._mate(near) is not None
            }
            self._matcher.regrow([x for x in sorted(border) if x >= 0], seed)
            new = {member: self._mate(member) for member in region}
            self._assign(old)
            for part in self._disputes(old, new):
                affected = part.union(*map(self._neighbours, part))
                before = sum(map(self._cost, affected))
                self._assign({member: new[member] for member in part})
                if sum(map(self._cost, affected)) >= before - BYPASS / 2:
                    self._assign({member: old[member] for member in part})
            troubled = [member for member in {*troubled, *region} if self._cost(member)]
        if len(troubled) <= _MOST_TROUBLED and sum(map(self._cost, troubled)) >= 2:
            self._search_chains(troubled)

    def _search_chains(self, troubled: list[int]) -> None:
        pending, tried = sorted(troubled), set()
        for member in pending:
            for pair in self._openings(member):
                if self._tries <= 0:
                    return
                if pair not in tried:
                    tried.add(pair)
                    if moved := self._try_chain(*pair):
                        pending += sorted(moved.union(*map(self._neighbours, moved)))
                        tried.clear()
                        break

    def _openings(self, member: int) -> Iterator[tuple[int, int]]:
        """Other partners for a member that is out of place: troubled calls of the other side, close by."""
        if not self._is_releasable(member) or not self._is_out_of_place(member):
            return
        mate = self._mate(member)
        for start in (member,) if mate is None else (member, mate):
            near, seen = [start], {start}
            for each in islice(near, _NEAREST):
                further = self._neighbours(each)
                for far in (self._mate(each), *(further if len(further) <= _HUB else ())):
                    if far is not None and far not in seen:
                        seen.add(far)
                        near.append(far)
            for other in near[:_NEAREST]:
                x, y = max(start, other), min(start, other)
                if not (self._may_pair(x, y) and self._pair_cost(other)):
                    continue
                if self._have_one_operator(x, y) or self._mate(x) is self._mate(y) is None:
                    yield x, y

    def _try_chain(self, x: int, y: int) -> set[int]:
        """Pair the two, then their like neighbours, and so on, and keep the chain as far as it pays most.

        Gives the members that have another partner now.
        """
        undo: list[dict[int, int | None]] = []
        loss, least, best = 0.0, -BYPASS / 2 if self._have_one_operator(x, y) else -_REPLACEMENT_GAIN, 0
        chain, taken = [(x, y)], {x, y}
        for x, y in islice(chain, _LONGEST_CHAIN):
            self._tries -= 1
            new = dict.fromkeys(each for each in (self._mate(x), self._mate(y)) if each is not None)
            new |= {x: y, y: x}
            undo.append({member: self._mate(member) for member in new})
            affected = set(new).union(*(self._neighbours(each) for each in new))
            affected.update(
                [mate for each in affected if each < 0 and (mate := self._mate(each)) is not None]
            )
            loss -= sum(map(self._cost, affected))
            self._assign(new)
            loss += sum(map(self._cost, affected))
            if loss < least:
                least, best = loss - BYPASS / 2, len(undo)
            elif loss > _LOSS:
                break
            for p, q in self._like_neighbours(x, y):
                if p not in taken and q not in taken and self._may_pair(p, q):
                    taken.update((p, q))
                    chain.append((p, q))
        for step in reversed(undo[best:]):
            self._assign(step)
        return {member for step in undo[:best] for member in step}

    def _like_neighbours(self, x: int, y: int) -> Iterator[tuple[int, int]]:
        (left, ours, _), (right, theirs, _) = self._halves
        for p, q in zip(left.below[x][:_HUB], right.below[~y], strict=False):
            if ours.op[p] == theirs.op[q]:
                yield p, ~q
        users = [(p, q) for p in left.above[x][:_HUB] for q in right.above[~y][:_HUB]]
        yield from ((p, ~q) for p, q in users if ours.exact[p] == theirs.exact[q])
        yield from ((p, ~q) for p, q in users if ours.op[p] == theirs.op[q])

    def _may_pair(self, x: int, y: int) -> bool:
        """Whether these are a left and a right call that could be partners, but are not."""
        if x < 0 or y >= 0 or self._mate(x) == y or not (self._is_releasable(x) and self._is_releasable(y)):
            return False
        left, right = (half.graph for half in self._halves)
        # Where a tool has rewritten the graph, two calls with one operator have mostly nothing in common.
        is_alike = x not in left.sorts or left.local[x] == right.local[~y]
        return is_alike and left.sorts.get(x) == right.sorts.get(~y)

    def _have_one_operator(self, x: int, y: int) -> bool:
        return self._halves[0].signatures.op[x] == self._halves[1].signatures.op[~y]

    def _is_out_of_place(self, member: int) -> bool:
        """Whether it lacks a partner, or differs from it in more than attributes and constants."""
        mate = self._mate(member)
        if mate is None:
            return True
        x, y = max(member, mate), min(member, mate)
        (left, _, mates), (right, _, _) = self._halves
        return not self._have_one_operator(x, y) or [mates[p] for p in left.below[x]] != right.below[~y]

    def _pair_cost(self, member: int) -> float:
        mate = self._mate(member)
        return self._cost(member if mate is None else max(member, mate))

    def _mate(self, member: int) -> int | None:
        mate = self._halves[member < 0].mates[member if member >= 0 else ~member]
        return None if mate == UNMATCHED else ~mate if member >= 0 else mate

    def _assign(self, mates: dict[int, int | None]) -> None:
        self._costs.reassigned += mates
        for member, mate in mates.items():
            number = UNMATCHED if mate is None else max(mate, ~mate)
            self._halves[member < 0].mates[max(member, ~member)] = number

    def _neighbours(self, member: int) -> list[int]:
        graph, vertex = self._halves[member < 0].graph, max(member, ~member)
        near = graph.below[vertex] + graph.above[vertex]
        return near if member >= 0 else [~each for each in near]

    def _is_releasable(self, member: int) -> bool:
        """Only calls are matched again. Graphs and their parameters keep their partners."""
        return max(member, ~member) in self._halves[member < 0].graph.calls and member not in self._fixed

    def _around(self, troubled: list[int], radius: int) -> set[int]:
        """The region to release: the members within `radius` edges of a troubled one.

        It holds their partners and every unmatched vertex too, so no new pair can reach out of it.
        """
        region: set[int] = set()
        edge = troubled
        for _ in range(radius):
            edge = [
                member
                for member in set(edge) - region
                if self._is_releasable(member) or self._mate(member) is None
            ]
            edge += [mate for mate in map(self._mate, edge) if mate is not None]
            region.update(edge)
            if len(region) > _MOST_RELEASED:
                break
            edge = [far for member in edge if len(near := self._neighbours(member)) <= _HUB for far in near]
        return region

    def _disputes(self, old: dict[int, int | None], new: dict[int, int | None]) -> Iterator[set[int]]:
        """The connected parts in which two matchings disagree. Each can be settled alone."""
        disputed = {member for member in old if old[member] != new[member]}

        def linked(member: int) -> Iterator[int]:
            parameters = self._halves[member < 0].graph.parameters.get(max(member, ~member), [])
            near = [old[member], new[member], *self._neighbours(member)]
            near += parameters if member >= 0 else [~each for each in parameters]
            return (each for each in near if each is not None and each in disputed)

        for start in sorted(disputed):
            if start in disputed:
                part = set(reachable([start], linked))
                disputed -= part
                yield part
