"""`GraphChanges`: the changes between two graphs of two models, with a row for each of their weights."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from isomorph import ir
from isomorph.compare.differ import Differ
from isomorph.compare.graphs.describe.changes import describe, users, weight_side
from isomorph.compare.graphs.describe.lines import Printer
from isomorph.compare.graphs.describe.patterns import Cluster
from isomorph.compare.graphs.edits import Edit, GraphEdits
from isomorph.compare.graphs.index import GraphIndex
from isomorph.programs.canonical.correspondence import Correspondence
from isomorph.programs.canonical.lowering import lower
from isomorph.programs.canonical.shapes import Integers, example_shapes
from isomorph.programs.canonical.steps import CanonicalGraph
from isomorph.programs.canonical.table import Pair
from isomorph.programs.explain.graphs.blocks import blocks
from isomorph.programs.explain.graphs.hidden import hidden_edits
from isomorph.programs.explain.graphs.rows import Causes, rows
from isomorph.programs.explain.graphs.triage import Triage
from isomorph.programs.explain.records import with_remark
from isomorph.programs.program import Dialect, Place, Program
from isomorph.programs.tolerance import ToleranceCheck
from isomorph.report.diff import Change
from isomorph.report.records import ChangeKind, Tier, View, WeightRow


class GraphChanges:
    """Matches two graphs, by way of their canonical forms if they have weights or have been rewritten."""

    def __init__(
        self,
        programs: Sequence[Program],
        places: Sequence[Place],
        dialects: tuple[Dialect, Dialect],
        differ: Differ,
        tolerance: ToleranceCheck | None,
    ) -> None:
        self._tolerance, self._group_numbers = tolerance, differ.group_numbers
        matching = differ.matching(places[0], places[1], dialects)
        graphs = matching.left, matching.right
        self._found: Correspondence | None = None
        has_weights = any(map(_has_weights, programs, graphs))
        if not has_weights:
            matching.run()
        if has_weights or (programs[0].definitions and matching.has_rewrites()):
            left, right = map(canonical_graph, programs, graphs, example_shapes(graphs, matching.given))
            self._found = Correspondence(left, right, matching.given)
            if has_weights or self._found.is_conversion:
                matching.run(self._found.hints())
            self._found.settle(matching.mates())
        self._mates = matching.mates()
        self.edits = matching.edits(differ.same)
        if tolerance:
            self.edits = self.edits.without(lambda edit: tolerance.allows(edit.left, edit.right))
        self._verdicts = self._found.table.verdicts() if self._found else {}
        self._rows = rows(self._found.graphs, self._verdicts) if self._found else {}
        self.clusters: list[Cluster] = []

    @property
    def rows(self) -> list[WeightRow]:
        """The rows of the weights table, less those of weights whose contents were skipped."""
        nodes = {pair: pair[0] or pair[1] for pair in self._rows}
        return [row for pair, row in self._rows.items() if not _is_skipped(nodes[pair])]

    @property
    def is_related(self) -> bool:
        """Whether most of the two graphs does the same, however it is spelled."""
        return self._found is not None and self._found.share_alike >= 0.5

    def results(self) -> Mapping[ir.CNode, ir.CNode | None]:
        """For the calls that were rewritten: the call that now gives their value, or None if none does."""
        return self._found.results(self._mates) if self._found else {}

    def changes(self, edits: GraphEdits) -> list[Change]:
        """The changes for these of the edits, and for each changed weight that no edit is about."""
        found = self._found
        parameters = [edit for edit in edits.edits if _is_input(edit, edits)]
        self.clusters = [Cluster(parameters, None, Tier.INTERFACE)]
        if found is None:
            return list(describe(edits, self._group_numbers, self.clusters).values())
        changed = [
            pair
            for pair, verdict in self._verdicts.items()
            if verdict.relation == "changed"
            and pair in found.table.changed
            and not _is_skipped(pair[0] or pair[1])
            if not (self._tolerance and self._tolerance.allows(*pair))
        ]
        causes = Causes(found.graphs, found.table) if changed else None
        words = {pair: causes.words(pair) for pair in changed if causes}
        own = {edit: pair for edit in edits.edits for pair in _constant_pairs(edit) if pair in words}
        self.clusters.append(Cluster(list(own), None, Tier.WEIGHT))
        for side, canonical in enumerate(found.graphs):
            paired = set(found.steps.values() if side else found.steps)
            anchored = {
                pair[side] for pair, verdict in self._verdicts.items() if verdict.is_sound and all(pair)
            }
            self.clusters += blocks(canonical, side, paired, anchored, edits.edits)
        taken = {edit for cluster in self.clusters for edit in cluster.members}
        self.clusters += Triage(edits, found, self._verdicts).clusters(
            [e for e in edits.edits if e not in taken]
        )
        played_down = sum(len(each.members) for each in self.clusters if each.tier >= Tier.KNOWN)
        # If the graph has no edit, the difference is in the interface, which is listed.
        has_alarm = not edits.edits or played_down < len(edits.edits)
        hidden = dict(hidden_edits(found, self.edits, self._mates, has_alarm))
        edits = edits._replace(edits=(*edits.edits, *hidden))
        self.clusters.append(Cluster(list(hidden), None))

        given = {
            edit: with_remark(*words[pair]) + ("" if words[pair][1] else users(edit))
            for edit, pair in own.items()
        }
        changes = describe(edits, self._group_numbers, self.clusters, hidden | given)
        for edit, pair in own.items():
            changes[edit] = replace(
                changes[edit], _view=self._weight_view(pair, changes[edit]._view, *words[pair])
            )
        # The default of an input is compared with the rest of the interface.
        listed = set(own.values()) | {pair for pair in changed if self._are_defaults(pair)}
        unlisted = [pair for pair in changed if pair not in listed]
        return [
            *changes.values(),
            *(self._weight_change(pair, *words[pair]) for pair in unlisted),
        ]

    def _are_defaults(self, pair: Pair) -> bool:
        assert self._found is not None
        users = [
            node and each.original.nodes[each.users[node]]
            for each, node in zip(self._found.graphs, pair, strict=True)
        ]
        return all(isinstance(user, ir.Parameter) for user in users)

    def _weight_view(self, pair: Pair, view: View, title: str, remark: str) -> View:
        row = self._rows[pair]
        error = math.inf if row.error is None else row.error
        return view._replace(
            subject="weight",
            module=row.module or "",
            tier=Tier.WEIGHT,
            likeness=None,
            title=title if remark else "",
            remark=remark,
            error=error,
        )

    def _weight_change(self, pair: Pair, title: str, remark: str) -> Change:
        """The change for a weight whose nodes were replaced, so that no edit of the graph compares it."""
        assert self._found is not None
        (here, a), (there, b) = (
            weight_side(Printer(each.original), node, node and each.original.nodes[each.users[node]])
            for each, node in zip(self._found.graphs, pair, strict=True)
        )
        kind: ChangeKind = "changed" if all(pair) else "removed" if pair[0] else "added"
        view = self._weight_view(pair, View(a, b, show_path=False), title, remark)
        return Change(kind, here, there, with_remark(title, remark), view)


def canonical_graph(program: Program, graph: GraphIndex, shapes: Mapping[object, Integers]) -> CanonicalGraph:
    return lower(graph, program.definitions, _defaults(program, graph), shapes)


def _defaults(program: Program, graph: GraphIndex) -> dict[object, ir.ValueNode]:
    """The weight behind each input that has one as its default. Some exporters list all weights as inputs."""
    inputs = program.inputs if program.graph and graph.root is program.graph.value else ()
    defaults = zip(
        graph.root.parameters, (each.default and each.default.value for each in inputs), strict=False
    )
    return {parameter: node for parameter, node in defaults if node and graph.dialect.is_weight(node)}


def _has_weights(program: Program, graph: GraphIndex) -> bool:
    constants = graph.constant_operands
    is_weight = graph.dialect.is_weight
    return any(is_weight(node) or graph.constant(node).is_large_tensor for node in constants) or bool(
        _defaults(program, graph)
    )


def _is_skipped(node: ir.ValueNode) -> bool:
    return isinstance(node.value, ir.ElidedTensor)


def _is_input(edit: Edit, edits: GraphEdits) -> bool:
    side, end = (edits.right, edit.right) if edit.left is None else (edits.left, edit.left)
    if not isinstance(end, ir.Parameter) or side.owner(end) is not side.root or side.dialect.outer_scope():
        return False
    return edit.kind == "changed" or not side.dialect.is_of_module(end)


def _constant_pairs(edit: Edit) -> Iterator[Pair]:
    """The two constants that an edit is about, if it is about nothing else."""
    left, right = edit.left, edit.right
    if edit.users:
        yield left, right
    elif isinstance(left, ir.CNode) and isinstance(right, ir.CNode) and len(edit.details) == 1:
        aspect, i, j = edit.details[0]
        if aspect == "operand" and isinstance(i, int) and isinstance(j, int):
            yield left.inputs[i], right.inputs[j]
