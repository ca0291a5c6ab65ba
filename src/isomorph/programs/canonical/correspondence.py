"""`Correspondence`: what two canonical graphs say about the weights, calls and values of their originals."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from isomorph import ir
from isomorph.compare.graphs.pipeline import Hints
from isomorph.programs.canonical.matching import pair_steps
from isomorph.programs.canonical.regions import Equivalence, Region, Regions
from isomorph.programs.canonical.steps import CanonicalGraph, CanonicalStep, Edge
from isomorph.programs.canonical.table import WeightTable
from isomorph.report.records import Relation
from isomorph.weights.relation import Verdict
from isomorph.weights.weight import Weight

# Two graphs count as a conversion, whose routine edits are summed up, if their counts of operators differ by
# this much. It is a rule of thumb: a person edits a few nodes, and an optimiser some in every layer. Lower,
# and the report would sum up edits made by hand; higher, and it would list a small model's clean-up in full.
_REWRITTEN = 48
# They also count as one if this many weights were cast or quantised: more than one layer has.
_ROUNDED = 3


class Correspondence:
    """Matches two canonical graphs, which gives hints for matching the original graphs.

    The pairs of original calls then account for the remaining weights, in `settle`.
    """

    def __init__(self, left: CanonicalGraph, right: CanonicalGraph, given: Iterable[tuple[int, int]]) -> None:
        self.graphs = left, right
        self.steps = pair_steps(left, right, given)
        self.table = WeightTable((left.stored, right.stored))
        self.regions = Regions(left, right, self.steps, self.table)
        self._operators = [
            [side.original.operator(number) for number in range(len(side.operands))] for side in self.graphs
        ]
        ours, theirs = (Counter(self.operators(side, self._outside_new_layers(side))) for side in (0, 1))
        relations = Counter(verdict.relation for verdict in self.table.verdicts().values())
        # Whether a tool has rewritten the graph: then most of the edits keep the meaning.
        self.is_conversion = relations["cast"] + relations["quantised"] >= _ROUNDED
        self.is_conversion |= ((ours - theirs) + (theirs - ours)).total() >= _REWRITTEN or any(
            map(self._is_respelled, self.regions.all)
        )

        if self.is_conversion and left.weights():
            self.regions.join_weightless()

    def _is_respelled(self, region: Region) -> bool:
        """Whether a region computes the same in another way, as after a fusion.

        An edit may keep the meaning by chance, as an Abs after a Relu does, or Add in the place of Sum.
        """
        if region.equivalence != Equivalence.SOUND or not all(region.calls) or self.is_spelled_alike(region):
            return False
        ours, theirs = (Counter(self.operators(side, region.calls[side])) for side in (0, 1))
        has_weights = any(
            isinstance(operand, Weight)
            for canonical, calls in zip(self.graphs, region.calls, strict=True)
            for call in calls
            for operand in canonical.operands[call]
        )
        return has_weights or not (ours <= theirs or theirs <= ours or self._is_one_for_one(region))

    def _outside_new_layers(self, side: int) -> set[int]:
        """The calls, less those of added or removed layers, which are no sign of a tool however many."""
        inside = {
            call
            for region in self.regions.all
            if not region.unmatched[1 - side]
            and any(step.kind == "linear" for step in region.unmatched[side])
            for call in region.calls[side]
        }
        return set(range(len(self._operators[side]))) - inside

    @property
    def share_alike(self) -> float:
        """The share of the larger graph's steps that have a partner which computes the same."""
        alike = sum(self.regions.at(0, step).equivalence != Equivalence.DIFFERENT for step in self.steps)
        return alike / max(len(side.steps) for side in self.graphs)

    def operators(self, side: int, calls: Iterable[int]) -> list[str]:
        return [self._operators[side][call] for call in calls]

    def is_spelled_alike(self, region: Region) -> bool:
        return Counter(self.operators(0, region.calls[0])) == Counter(self.operators(1, region.calls[1]))

    def hints(self) -> Hints:
        """The pairs that the graph matcher starts from, and classes (`sorts`) that it may not pair across.

        After a conversion, a call may pair only with one that has the same job.
        """
        pairs: list[tuple[int, int]] = []
        sorts: tuple[dict[int, object], dict[int, object]] = {}, {}
        if self.is_conversion:
            for side, canonical in enumerate(self.graphs):
                for call, kind in canonical.auxiliary.items():
                    sorts[side][call] = kind == "quantisation", self._operators[side][call]
            for region in self.regions.all:
                for side, calls in enumerate(region.calls if region.equivalence == Equivalence.SOUND else ()):
                    for call in calls:
                        sorts[side][call] = region, self._operators[side][call]
                pairs += self._sole_calls(region)
            for ours, theirs in self.regions.moves:
                if self.operators(0, ours) == self.operators(1, theirs):
                    pairs += zip(ours, theirs, strict=True)
        else:
            for x, y in self._distinctive_steps().items():
                if x.weights and y.weights and self.regions.at(0, x).equivalence == Equivalence.SOUND:
                    pairs += self._sole_calls(self.regions.at(0, x))
        return Hints(pairs, sorts)

    def _distinctive_steps(self) -> dict[CanonicalStep, CanonicalStep]:
        """The paired steps whose weights are unique. The graph matcher pairs the others better by itself."""
        ours, theirs = (
            Counter(step.weights[0][1].recipe for step in side.steps if step.weights) for side in self.graphs
        )
        return {
            x: y
            for x, y in self.steps.items()
            if not (x.weights and ours[x.weights[0][1].recipe] > 1)
            and not (y.weights and theirs[y.weights[0][1].recipe] > 1)
        }

    def _is_one_for_one(self, region: Region) -> bool:
        """Whether one call stands for another that takes the same operands, as Add may for Sum."""
        if not all(len(calls) == 1 for calls in region.calls):
            return False
        ours, theirs = (side.operands[call] for side, [call] in zip(self.graphs, region.calls, strict=True))
        return len(ours) == len(theirs) and all(isinstance(each, Edge) for each in (*ours, *theirs))

    def _sole_calls(self, region: Region) -> Iterator[tuple[int, int]]:
        """The pairs of calls whose operator each side of a region has once."""
        by_operator: dict[str, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for side, calls in enumerate(region.calls if not any(region.unmatched) else ()):
            for call in calls:
                by_operator[self._operators[side][call]][side].append(call)
        return (
            (ours[0], theirs[0]) for ours, theirs in by_operator.values() if len(ours) == len(theirs) == 1
        )

    def settle(self, mates: Mapping[int, int]) -> None:
        """Give a row to each weight that no pair of steps has accounted for. `mates` are the paired calls."""
        left, right = self.graphs
        table = self.table
        live = left.sources(), right.sources()
        for x, y in mates.items():
            ours, theirs = (
                [
                    each
                    for each in operands
                    if isinstance(each, Weight) and not sources.isdisjoint(each.sources)
                ]
                for operands, sources in zip((left.operands[x], right.operands[y]), live, strict=True)
            )
            for a, b in zip(ours, theirs, strict=False):
                if table.lacks(0, a) or table.lacks(1, b):
                    table.compare(a, b)
        table.pair_equal_bits(left.weights(), right.weights())
        for side, canonical in enumerate(self.graphs):
            for step in canonical.steps:
                for weight in [each for _, each in step.weights if table.lacks(side, each)]:
                    self._add_lone(side, weight, self.regions.at(side, step))

    def _add_lone(self, side: int, weight: Weight, region: Region) -> None:
        # What took its place may hold the same numbers, or compute them, in a way that we do not follow.
        others = region.unmatched[1 - side]
        is_replaced = any(not step.operands or step.weights for step in others)
        relation: Relation = "unchecked" if is_replaced else "added" if side else "removed"
        for source in weight.sources:
            if self.table.lacks(side, weight._replace(sources=(source,))):
                self.table.add((None, source) if side else (source, None), Verdict(relation))

    def results(self, mates: Mapping[int, int]) -> dict[ir.CNode, ir.CNode | None]:
        """For each left call of a rewritten region: the right call that gives the same value, or None."""
        found: dict[ir.CNode, ir.CNode | None] = {}
        left, right = (side.original.nodes for side in self.graphs)
        for region in self.regions.all:
            ours, theirs = region.calls
            if (
                not (ours and theirs)
                or region.equivalence == Equivalence.OTHER_LAYOUT
                or any(region.unmatched)
            ):
                continue
            is_settled = not self.is_conversion or mates.get(ours[-1]) == theirs[-1]
            if is_settled and self.is_spelled_alike(region):
                continue
            own: dict[int, int | None] = dict.fromkeys(ours)
            for x, y in zip(reversed(ours), reversed(theirs), strict=False):
                own[x] = y
                if mates.get(x) != y:  # Earlier calls give intermediate values that the other side lacks.
                    break
            for x, heir in own.items():
                a, b = left[x], None if heir is None else right[heir]
                if isinstance(a, ir.CNode):
                    found[a] = b if isinstance(b, ir.CNode) else None
        return found
