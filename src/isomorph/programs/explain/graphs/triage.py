"""Sorts the edits between two graphs into those that are known to keep the meaning, and the others."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from isomorph import ir
from isomorph.compare.graphs.describe.lines import Printer
from isomorph.compare.graphs.describe.patterns import Cluster, listed, operators, pattern
from isomorph.compare.graphs.edits import Edit, GraphEdits, replaces_operator
from isomorph.programs.canonical.correspondence import Correspondence
from isomorph.programs.canonical.regions import Equivalence, Region
from isomorph.programs.canonical.steps import CallRef, Edge
from isomorph.programs.canonical.table import Pair
from isomorph.programs.explain.graphs.routine import routine, stored
from isomorph.report.records import Tier
from isomorph.weights.relation import Verdict, relate

# Outside a conversion, one or two edits of a routine kind are short enough to list in full.
_ROUTINE_FROM = 3
# If a call's operands come through several kinds of auxiliary operator, the first of these is named.
_CAUSES = ("quantisation", "constants", "cast", "identity", "shapes")


class Triage:
    """Puts edits into clusters, each of which is one entry of the report.

    An edit that gets no cluster is grouped with its neighbours later, as in any graph.
    """

    def __init__(self, edits: GraphEdits, found: Correspondence, verdicts: Mapping[Pair, Verdict]) -> None:
        self._found, self._verdicts = found, verdicts
        self._sides = Printer(edits.left), Printer(edits.right)
        self._checked = found.regions.checked_layout_calls()

    def clusters(self, edits: Sequence[Edit]) -> list[Cluster]:
        places: dict[Region | str | Tier | None, list[Edit]] = defaultdict(list)
        for edit in edits:
            places[self._place(edit)].append(edit)
        clusters = []
        requantised: list[Region] = []
        for region in [each for each in places if isinstance(each, Region)]:
            members = places.pop(region)
            if region.equivalence != Equivalence.SOUND:
                # Outside a conversion the default grouping is as good, unless a remark says what differs.
                if self._found.is_conversion or (
                    region.remarks and len(members) > 1 and not self._found.is_spelled_alike(region)
                ):
                    clusters.append(self._unsound(region, members))
            elif self._changes_quantisation(region):
                requantised.append(region)
                places["quantisation"] += members
            elif any(edit.kind != "changed" or replaces_operator(edit.details) for edit in members):
                clusters.append(self._known(region, members))
            else:
                for edit in members:
                    places[self._cause(edit)].append(edit)
        for place, members in places.items():
            if isinstance(place, Tier):
                clusters.append(Cluster(members, None, place))
            elif isinstance(place, str) and len(members) >= (
                1 if self._found.is_conversion else _ROUTINE_FROM
            ):
                clusters.append(routine(place, members, self._found, requantised))
        return clusters

    def _place(self, edit: Edit) -> Region | str | Tier | None:
        """Where an edit is listed: with a region, under a routine kind, or by itself in a tier.

        None leaves it without a cluster.
        """
        if isinstance(edit.left or edit.right, ir.Parameter):
            return None
        if edit.users and (kind := self._rounding(edit)):
            return kind
        refs = list(self._refs(edit))
        regions = [self._found.regions.of[each] for each in refs if each in self._found.regions.of]
        region = max(regions, key=lambda each: each.equivalence, default=None)
        aspects = {detail.aspect for detail in edit.details}
        if region and region.equivalence != Equivalence.SOUND:
            return region
        if not self._found.regions.rerouted.isdisjoint(refs) and self._takes_other_data(edit, refs):
            return None
        alone = Tier.MINOR if self._found.is_conversion else Tier.EDIT
        if region is None:
            return self._place_of_auxiliary(edit, refs, alone)
        if aspects & {"attribute", "owner", "sequence"}:
            return alone
        if aspects == {"order"}:
            return "order"
        return region if self._found.is_conversion or edit.kind != "changed" else None

    def _place_of_auxiliary(self, edit: Edit, refs: list[CallRef], alone: Tier) -> str | Tier | None:
        """`_place` for an edit of auxiliary operators."""
        kinds = {self._auxiliary_kind(each) for each in refs}
        if None in kinds or len(kinds) > 1:
            return None
        aspects = {each.aspect for each in edit.details}
        is_retyping = kinds == {"cast"} and aspects == {"attribute"}
        if edit.kind == "changed" and not (self._found.is_conversion or is_retyping):
            return alone
        # A changed attribute or constant of a node that stays may well be the fault. It is summed up as
        # routine only if its effect has been checked.
        operator = self._found.operators(0, [refs[0].call])[0] if aspects == {"order"} else None
        is_reordered = operator not in (None, "Add", "Mul")
        is_telling = edit.users or is_reordered or aspects - {"operand", "order"}
        is_known = self._checked.issuperset(refs)
        if edit.users:
            is_known &= self._found.regions.vague_layout_calls.isdisjoint(refs)
        else:
            is_known |= kinds == {"cast"}
        return alone if is_telling and not is_known else kinds.pop()

    def _auxiliary_kind(self, ref: CallRef) -> str | None:
        return self._found.graphs[ref.side].auxiliary.get(ref.call)

    def _refs(self, edit: Edit) -> Iterator[CallRef]:
        for left, right in edit.ends:
            for side, vertex in enumerate((left, right)):
                if vertex is not None:
                    yield CallRef(side, self._sides[side].index.numbers[vertex])

    def _rounding(self, edit: Edit) -> str | None:
        """The routine kind of a constant that has only been cast, quantised, or rounded otherwise."""
        verdict = self._verdicts.get((edit.left, edit.right))
        a, b = stored(self._found, edit)
        if verdict and verdict.relation == "folded" and a.shape == b.shape and self._is_refolded(edit):
            return "refolded"
        if a.dtype == b.dtype:
            return None
        if a.tensor is None and b.tensor is None and a.shape == b.shape and a.is_float and b.is_float:
            return "cast"  # Their contents were skipped.
        return {"cast": "cast", "quantised": "quantisation"}.get((verdict or relate(a, b)).relation)

    def _is_refolded(self, edit: Edit) -> bool:
        regions = [self._found.regions.of.get(each) for each in self._refs(edit)]
        return all(region and self._found.is_spelled_alike(region) for region in regions)

    def _takes_other_data(self, edit: Edit, refs: list[CallRef]) -> bool:
        """Whether the edit changes an operand that is data, and not a constant."""
        for aspect, *positions in edit.details:
            for ref, position in zip(refs, positions, strict=False) if aspect == "operand" else ():
                operands = self._found.graphs[ref.side].operands[ref.call]
                if isinstance(position, int) and isinstance(operands[position - 1], Edge):
                    return True
        return False

    def _cause(self, edit: Edit) -> str:
        """The routine kind of a call that does what it did, but gets an operand by another way."""
        kinds = {
            self._found.graphs[ref.side].auxiliary.get(below)
            for ref in self._refs(edit)
            for below in self._sides[ref.side].index.below[ref.call]
        }
        return next((each for each in _CAUSES if each in kinds), "constants")

    def _changes_quantisation(self, region: Region) -> bool:
        """Whether one side of a region has a quantised operator, and the other has none, or another."""
        ours, theirs = (
            set(filter(side.dialect.is_quantised, self._found.operators(i, self._proper_calls(region, i))))
            for i, side in enumerate(self._sides)
        )
        return ours != theirs

    def _proper_calls(self, region: Region, side: int) -> list[int]:
        """The region's calls, less any quantisation that is in it only because its range acts as a ReLU."""
        return [
            call for call in region.calls[side] if self._auxiliary_kind(CallRef(side, call)) != "quantisation"
        ]

    def _unsound(self, region: Region, members: list[Edit]) -> Cluster:
        is_minor = region.equivalence == Equivalence.OTHER_LAYOUT and self._found.is_conversion
        is_lone = len(members) == 1 and not (is_minor and members[0].kind != "changed")
        words = None if is_lone else pattern(members, *self._sides)
        if (
            region.remarks
            and not self._found.is_spelled_alike(region)
            and (words or self._found.is_conversion)
        ):
            old, new = (listed(self._found.operators(side, calls)) for side, calls in enumerate(region.calls))
            if not (words and any(region.unmatched)):
                words = f"replaced {old} with {new}" if old and new else old or new
            words = f"{words} ({'; '.join(region.remarks[:2])})"
        return Cluster(members, words, Tier.MINOR if is_minor else Tier.EDIT)

    def _known(self, region: Region, members: list[Edit]) -> Cluster:
        removed, added = operators(members, *self._sides)
        old, new = (self._found.operators(side, calls) for side, calls in enumerate(region.calls))
        if not self._found.is_conversion and len(members) == 1:
            return Cluster(members, None)
        if not (old and new):
            return Cluster(members, f"{listed(old or new)}, without effect", Tier.KNOWN, "without effect")
        if not self._proper_calls(region, 1):
            return Cluster(members, f"folded {listed(old)} into the range of {new[0]}", Tier.KNOWN, "folded")
        if set(old) == set(new):
            verb, label = ("merged", "merged") if len(old) > len(new) else ("added", "repeated")
            return Cluster(
                members, f"{verb} repeats of {listed(sorted(set(removed or added)))}", Tier.KNOWN, label
            )
        if not added and set(new) < set(old):
            return Cluster(members, f"folded {listed(removed)} into {listed(new)}", Tier.KNOWN, "folded")
        # What both sides have, such as the MatMul before a fused bias, is no part of the pattern.
        old, new = (removed, added) if removed and added else (old, new)
        if len(old) == len(new):
            return Cluster(members, f"rewrote {listed(old)} as {listed(new)}", Tier.KNOWN, "rewritten")
        verb = "fused" if len(old) > len(new) else "expanded"
        return Cluster(members, f"{verb} {listed(old)} into {listed(new)}", Tier.KNOWN, verb)
