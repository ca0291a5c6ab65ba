"""Changes to a model's inputs and outputs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from isomorph import ir
from isomorph.compare.alignment import is_shuffled
from isomorph.compare.differ import Differ
from isomorph.compare.graphs.describe.changes import vertex_side
from isomorph.compare.graphs.describe.lines import Printer
from isomorph.compare.graphs.describe.messages import constant_message, fixes_sizes, type_change, value_change
from isomorph.compare.graphs.edits import Detail, Edit, GraphEdits
from isomorph.programs.explain.records import change
from isomorph.programs.program import Place, Program
from isomorph.programs.tolerance import ToleranceCheck
from isomorph.report.diff import Change
from isomorph.report.outline import first_few
from isomorph.report.records import Side
from isomorph.structure.locks import cached_property

_NAMES_SHOWN = 8


class Interface:
    """Compares the inputs and outputs of two programs, given the edits between their main graphs.

    The matcher knows outputs only as the operands of the last call. So its edits to those are reported here,
    by name, and `other_edits` holds the rest.
    """

    def __init__(self, left: Program, right: Program, edits: GraphEdits, differ: Differ) -> None:
        self._left, self._right, self._differ = left, right, differ
        self._sides = Printer(edits.left), Printer(edits.right)
        self._details: list[Detail] = []
        self.other_edits = edits
        if left.outputs or right.outputs:
            self.other_edits = edits._replace(edits=tuple(filter(None, map(self._take_outputs, edits.edits))))

    def _take_outputs(self, edit: Edit) -> Edit | None:
        """What is left of an edit once its changes to the outputs are taken out."""
        graph = self._sides[0].index.root
        if edit.kind != "changed" or edit.left not in (graph, graph.output):
            return edit
        if edit.left is not graph:
            self._details += [each for each in edit.details if each.aspect != "attribute"]
        rest = [each for each in edit.details if each.aspect == "attribute"]
        return replace(edit, details=rest) if rest else None

    def inputs(self, tolerance: ToleranceCheck | None) -> Iterator[Change]:
        """Changes to the inputs' names, defaults and order. The matcher reports types, and lone inputs."""
        edits, dialect = self.other_edits, self._left.dialect
        parameters = edits.left.root.parameters, edits.right.root.parameters
        positions: dict[Any, int] = dict(zip(parameters[1], range(len(self._right.inputs)), strict=False))
        reported = {(edit.left, edit.right) for edit in edits.edits}
        order = []
        for mine, ours in zip(parameters[0], self._left.inputs, strict=False):
            if (j := positions.get(edits.pairs.get(mine))) is None:
                continue
            order.append(j)
            theirs, sides = self._right.inputs[j], (Side(name=mine.name), Side(name=parameters[1][j].name))
            yield from _renamed("input", ours.name, theirs.name)
            a, b = (each.default.value if each.default else None for each in (ours, theirs))
            if a is None or b is None:
                words = value_change(a and a.value, b and b.value, dialect)
                message = None if a is b else f"default of {dialect.noun(mine)} {mine.name}: {words}"
            elif (a, b) in reported or self._differ.same(a, b) or (tolerance and tolerance.allows(a, b)):
                message = None
            else:
                message = constant_message(a, b, dialect, f"default of {dialect.noun(mine)}")
            if message:
                yield change(dialect.noun(mine), message, ours.default, theirs.default, *sides)
        if is_shuffled(order):
            lists = [each.graph.attr("parameters") for each in (self._left, self._right) if each.graph]
            yield _reordered("input", [[each.name for each in side] for side in parameters], lists)

    def outputs(self) -> Iterator[Change]:
        left, right = self._left.outputs, self._right.outputs
        mine, theirs = [each.label for each in left], [each.label for each in right]
        pairs = self._pair_outputs()
        rewired = {detail.left for detail in self._details if detail.aspect == "operand"}
        swapped = any(detail.aspect == "order" for detail in self._details)
        shuffled = is_shuffled(list(pairs.values()))
        moved = []  # The outputs that have another value.
        for i, j in pairs.items():
            yield from _renamed("output", left[i].name, right[j].name)
            a, b = left[i].type, right[j].type
            if not self._differ.same(a.value, b.value):
                message = f"output {mine[i]}: {type_change(a.value, b.value, self._left.dialect)}"
                sides = Side(name=mine[i]), Side(name=theirs[j])
                yield change("output", message, a, b, *sides, fixes_sizes=fixes_sizes(a.value, b.value))
            if (i + 1 in rewired or swapped or (i != j and shuffled)) and not self._same_value(i, j):
                moved.append((i, j))
        if moved and swapped and not rewired:
            names = first_few([mine[i] for i, _ in moved], _NAMES_SHOWN)
            yield self._output_change(f"outputs {names} have exchanged their values", *moved[0])
        else:
            for i, j in moved:
                message = f"output {mine[i]}: {self._origin(0, i)} -> {self._origin(1, j)}"
                yield self._output_change(message, i, j)
        for i in sorted(set(range(len(mine))) - pairs.keys()):
            yield self._output_change(f"output {mine[i]}", i, None)
        for j in sorted(set(range(len(theirs))) - set(pairs.values())):
            yield self._output_change(f"output {theirs[j]}", None, j)
        if shuffled:  # Only named outputs can be out of order.
            paths = [side[0].name.path.parent for side in (left, right) if side[0].name]
            yield _reordered("output", [mine, theirs], [Place(None, path) for path in paths if path])

    def _pair_outputs(self) -> dict[int, int]:
        """Pairs outputs by name where names count. The rest pair in order, unless added or removed."""
        left, right = self._left.outputs, self._right.outputs
        named: dict[str, list[int]] = {}
        for j, output in reversed(list(enumerate(right))):
            if output.name:
                named.setdefault(output.name.value, []).append(j)
        names = [each.name.value if each.name else "" for each in left]
        pairs = {i: named[name].pop() for i, name in enumerate(names) if named.get(name)}
        taken = set(pairs.values())
        mine = [i for i in range(len(left)) if i not in pairs]
        theirs = [j for j in range(len(right)) if j not in taken]
        if len(mine) != len(theirs):
            removed = {detail.left for detail in self._details if detail.right is None}
            added = {detail.right for detail in self._details if detail.left is None}
            mine = [i for i in mine if i + 1 not in removed]
            theirs = [j for j in theirs if j + 1 not in added]
        return dict(sorted([*pairs.items(), *zip(mine, theirs, strict=False)]))

    def _results(self, side: int) -> Any:
        """The call that gathers the outputs."""
        return self._sides[side].index.root.output

    def _same_value(self, i: int, j: int) -> bool:
        a, b = self._results(0).inputs[i + 1], self._results(1).inputs[j + 1]
        if isinstance(a, ir.ValueNode) and isinstance(b, ir.ValueNode):
            return self._differ.same(a, b)
        return self.other_edits.pairs.get(a) is b

    @cached_property
    def _outputs(self) -> list[list[Any]]:
        return [printer.index.sources(self._results(side)) for side, printer in enumerate(self._sides)]

    def _origin(self, side: int, position: int) -> str:
        printer = self._sides[side]
        source = self._outputs[side][position]
        if isinstance(source, ir.CNode):
            return printer.line(source).text
        return f"{printer.noun(source)} {printer.name(source)}"

    def _output_change(self, message: str, i: int | None, j: int | None) -> Change:
        (a, here), (b, there) = self._output(0, i), self._output(1, j)
        return change("output", message, a, b, here, there)

    def _output(self, side: int, position: int | None) -> tuple[Place | None, Side]:
        if position is None:
            return None, Side()
        printer, results = self._sides[side], self._results(side)
        look = vertex_side(printer, results, {results: "changed"})
        label = (self._left, self._right)[side].outputs[position].label
        place = Place(results, printer.index.path(results)).attr("inputs").item(position + 1)
        return place, look._replace(name=label, op=None)


def _renamed(subject: str, a: Place | None, b: Place | None) -> Iterator[Change]:
    if a and b and a.value != b.value:
        message = f"name of {subject} {a.value} -> {b.value}"
        yield change(subject, message, a, b, Side(name=a.value), Side(name=b.value))


def _reordered(subject: str, names: list[list[str]], places: Sequence[Place]) -> Change:
    mine, theirs = names
    first = next((i for i, (a, b) in enumerate(zip(mine, theirs, strict=False)) if a != b), 0)
    start = first if first >= _NAMES_SHOWN else 0
    before, after = (first_few(each[start:], _NAMES_SHOWN) for each in names)
    sides = Side(name=mine[first]), Side(name=theirs[first])
    return change(subject, f"order of {subject}s: {before} -> {after}", places[0], places[1], *sides)
