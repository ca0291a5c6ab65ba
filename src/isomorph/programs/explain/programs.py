"""Every difference between two models, whatever their format."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from isomorph import ir
from isomorph.compare.differ import OUT_OF_BUDGET, Differ
from isomorph.compare.graphs.describe.messages import value_change
from isomorph.compare.graphs.edits import GraphEdits
from isomorph.programs.explain.facts import fact_text
from isomorph.programs.explain.files import fact_changes
from isomorph.programs.explain.graphs.alike import rows_in_step
from isomorph.programs.explain.graphs.changes import GraphChanges
from isomorph.programs.explain.graphs.unrelated import unrelated
from isomorph.programs.explain.interface import Interface
from isomorph.programs.explain.records import change
from isomorph.programs.explain.summary import summary
from isomorph.programs.explain.tables.changes import TableChanges
from isomorph.programs.explain.tables.groups import grouped_values
from isomorph.programs.explain.tables.summary import summary_of_table
from isomorph.programs.notes import what_does_not_count
from isomorph.programs.program import Dialect, Fact, Function, Place, Program
from isomorph.programs.tolerance import ToleranceCheck
from isomorph.report.diff import Change
from isomorph.report.records import Findings, Side, WeightRow
from isomorph.structure import Map, structural_equal

_Facts = Mapping[tuple[str, str], Fact]


def explain(
    left: Program, right: Program, differ: Differ, tolerance: ToleranceCheck | None = None
) -> Findings:
    """The changes between models that are known to differ, less the weights that `tolerance` allows."""
    return _Explainer(left, right, differ, tolerance).run()


class _Explainer:
    """Goes through the parts of two programs: facts, inputs, graph, outputs, functions, weights and flags."""

    def __init__(
        self, left: Program, right: Program, differ: Differ, tolerance: ToleranceCheck | None
    ) -> None:
        self._left, self._right, self._differ, self._tolerance = left, right, differ, tolerance
        self._facts = _all_facts(left), _all_facts(right)
        self._matches: list[GraphEdits] = []  # The main graphs' first.
        self._graphs: list[GraphChanges] = []
        self._rows: list[WeightRow] = []
        self._notes: list[str] = []

    def run(self) -> Findings:
        left, right = self._left, self._right
        facts = self._fact_changes(*self._facts)
        if not (left.graph or right.graph):
            facts = grouped_values(facts, self._differ)
        changes = [*facts, *self._graph(), *self._functions()]
        named = TableChanges(left, right, skip=self._differ.options[1])
        changes += named.changes(self._differ, self._tolerance)
        self._notes += named.hints()
        for flag, (was_set, here) in left.flags.items():
            is_set, there = right.flags[flag]
            if was_set != is_set:
                changes.append(change("option", f"only one model was loaded with {flag}", here, there))
        changes = changes or [self._differ.first_mismatch(left.root, right.root)]
        if any(match.exhausted for match in self._matches):
            self._notes.append(OUT_OF_BUDGET)
        # Inlining a function changes most of the main graph.
        comparable = left.graph and right.graph and left.functions.keys() == right.functions.keys()
        verdict = (
            unrelated(self._matches[0], changes) if comparable and not self._graphs[0].is_related else ""
        )
        rest = what_does_not_count(left, right, self._pairs())
        notes = (*self._notes, *(self._tolerance.notes() if self._tolerance else ()), *rest.notes)
        short_labels = {
            each.pattern: each.short_label
            for compared in self._graphs
            for each in compared.clusters
            if each.pattern
        }
        tolerated = self._tolerance.allowed if self._tolerance else 0
        rows = (*self._rows, *named.rows)
        return Findings(
            tuple(changes),
            notes,
            "" if verdict else rest.ignored,
            verdict,
            Map(named.names | dict(rest.names)) if named.names else rest.names,
            weights=rows,
            summary=summary(changes, short_labels, rows, tolerated)
            if left.graph or right.graph
            else summary_of_table(changes, rows, tolerated),
        )

    def _graph(self) -> Iterator[Change]:
        left, right = self._left, self._right
        if left.graph and right.graph:
            compared = self._compare_graphs(left.graph, right.graph, (left.dialect, right.dialect))
            interface = Interface(left, right, compared.edits, self._differ)
            self._matches.append(interface.other_edits)
            yield from interface.inputs(self._tolerance)
            yield from compared.changes(interface.other_edits)
            yield from interface.outputs()
        elif left.graph or right.graph:
            yield change("graph", "the graph", left.graph, right.graph)

    def _compare_graphs(self, a: Place, b: Place, dialects: tuple[Dialect, Dialect]) -> GraphChanges:
        compared = GraphChanges((self._left, self._right), (a, b), dialects, self._differ, self._tolerance)
        self._graphs.append(compared)
        self._rows += compared.rows
        return compared

    def _fact_changes(self, ours: _Facts, theirs: _Facts, *scope: str) -> Iterator[Change]:
        for key, fact in {**ours, **theirs}.items():
            a, b = (facts[key].place if key in facts else None for facts in (ours, theirs))
            label = fact.label or fact.name
            if a is None or b is None:
                # An empty text says that the fact's name is all there is to it.
                value = fact.place.value
                found = [] if fact.implied else ["" if value == "" else fact_text(value)]
            elif structural_equal(a.value, b.value) or (scope and self._repeats_the_models(key, a, b)):
                found = []
            else:
                found = list(fact_changes(a.value, b.value))
            for words in found:
                message = f"{fact.kind} {label}: {words}" if words else f"{fact.kind} {label}"
                side = Side(name=label, scope=scope)
                yield change(fact.kind, message, a, b, side, is_interface=fact.is_interface)

    def _repeats_the_models(self, key: tuple[str, str], a: Place, b: Place) -> bool:
        """Whether a change of a function's fact is listed already, as a change of the model's."""
        return structural_equal([a.value, b.value], [facts[key].place.value for facts in self._facts])

    def _functions(self) -> Iterator[Change]:
        left, right = self._left, self._right
        for name, either in sorted({**left.functions, **right.functions}.items()):
            a, b = left.functions.get(name), right.functions.get(name)
            if a and b:
                yield from self._fact_changes(_by_key(a.facts), _by_key(b.facts), a.label)
                yield from self._attributes(a, b)
                if structural_equal(a.graph.value, b.graph.value):
                    self._rows += rows_in_step(left, right, only=name)
                else:
                    compared = self._compare_graphs(a.graph, b.graph, (a.dialect, b.dialect))
                    self._matches.append(compared.edits)
                    yield from compared.changes(compared.edits)
            elif name in (right if a else left).operators:
                label, places = either.label, (a.place if a else None, b.place if b else None)
                yield change("function", f"definition of function {label}", *places, Side(name=label))
            else:  # The function came or went with its calls, which are listed.
                self._notes.append(f"only {'a' if a else 'b'} uses the function {either.label}")

    def _attributes(self, ours: Function, theirs: Function) -> Iterator[Change]:
        """The attributes that a function declares, and their defaults."""
        for key in sorted({*ours.attributes.value, *theirs.attributes.value}):
            a, b = (f.attributes.lookup(key) if key in f.attributes.value else None for f in (ours, theirs))
            side = Side(name=key, scope=(ours.label,))
            if a is None or b is None:
                yield change("function", f"attribute {key}", a, b, side)
            elif not self._differ.same(a.value, b.value):
                words = value_change(a.value, b.value, ours.dialect)
                yield change("function", f"default of attribute {key}: {words}", a, b, side)

    def _pairs(self) -> Iterator[tuple[Any, Any]]:
        """The matched vertices, and the constants that stand at one place in them."""
        for match, compared in zip(self._matches, self._graphs, strict=True):
            results = compared.results()
            taken = set(results.values())
            yield from ((a, b) for a, b in results.items() if b is not None)
            rewired = {e.left for e in match.edits if any(d.aspect != "attribute" for d in e.details)}
            left = match.left
            # The index merges some vertices into others. Only those that remain can take a constant.
            takers = {left.nodes[number] for number in set(left.representatives)}
            takers.update(left.projections.values())
            for a, b in match.pairs.items():
                if not results or (a not in results and b not in taken):
                    yield a, b
                if a in takers and isinstance(a, ir.CNode) and isinstance(b, ir.CNode) and a not in rewired:
                    for x, y in zip(a.inputs[1:], b.inputs[1:], strict=False):
                        if _is_constant(x) and _is_constant(y):
                            yield x, y
            yield from ((e.left, e.right) for e in match.edits if isinstance(e.left, ir.ValueNode))


def _by_key(facts: Sequence[Fact]) -> dict[tuple[str, str], Fact]:
    return dict(sorted({(fact.kind, fact.name): fact for fact in facts}.items()))


def _all_facts(program: Program) -> _Facts:
    """The model's own facts, and those that only its functions state."""
    return _by_key([*(fact for each in program.functions.values() for fact in each.facts), *program.facts])


def _is_constant(node: ir.GraphNode) -> bool:
    return isinstance(node, ir.ValueNode) and not isinstance(node.value, ir.FuncGraph)
