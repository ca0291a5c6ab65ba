"""Changes to a model's inputs and outputs."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from isomorph import ir
from isomorph.compare.differ import Differ
from isomorph.compare.graphs.describe.changes import vertex_side
from isomorph.compare.graphs.describe.lines import Speller
from isomorph.compare.graphs.describe.messages import constant_message, type_change
from isomorph.compare.graphs.edits import Detail, GraphEdits
from isomorph.formats.onnx.dialect import first_few
from isomorph.formats.onnx.model import Model
from isomorph.programs.tolerance import Judge
from isomorph.report.records import Change, ChangeKind, Side, View
from isomorph.structure import AccessPath

_NAMES_SHOWN = 8
Place = tuple[AccessPath, Side] | None


def path_to(*steps: str | int) -> AccessPath:
    path = AccessPath.root()
    for step in steps:
        path = path.attr(step) if isinstance(step, str) else path.array_item(step)
    return path


def change(subject: str, message: str, left: Place, right: Place) -> Change:
    kind: ChangeKind = "added" if left is None else "removed" if right is None else "changed"
    (here, a), (there, b) = left or (None, Side()), right or (None, Side())
    return Change(kind, here, there, message, View(a, b, subject, show_path=False))


class Interface:
    """Takes over the main graph's edits to its outputs, which the matcher knows only by position."""

    def __init__(
        self, models: tuple[Model, Model], edits: GraphEdits, sides: tuple[Speller, Speller], differ: Differ
    ) -> None:
        self._models, self._edits, self._sides, self._differ = models, edits, sides, differ
        self._details: list[Detail] = []
        taken = set()
        for edit in edits.edits:
            if edit.kind == "changed" and edit.left in (models[0].graph, models[0].graph.output):
                if isinstance(edit.left, ir.CNode):
                    self._details += [each for each in edit.details if each.aspect != "attribute"]
                edit.details = [each for each in edit.details if each.aspect == "attribute"]
                if not edit.details:
                    taken.add(edit)
        edits.edits = [edit for edit in edits.edits if edit not in taken]

    def inputs(self, judge: Judge | None) -> Iterator[Change]:
        """Names, order and defaults. The matcher reports types, and inputs that one side lacks."""
        left, right = self._models
        places: dict[Any, int] = {parameter: j for j, parameter in enumerate(right.graph.parameters)}
        reported = {(edit.left, edit.right) for edit in self._edits.edits}
        order = []
        for i, mine in enumerate(left.graph.parameters):
            j = places.get(self._edits.pairs.get(mine))
            if j is None:
                continue
            order.append(j)
            theirs = right.graph.parameters[j]
            if left.input_names is not None and right.input_names is not None and mine.name != theirs.name:
                message = f"name of input {mine.name} -> {theirs.name}"
                yield change("input", message, *_both("input_names", i, j, mine.name, theirs.name))
            a, b = left.input_defaults[i], right.input_defaults[j]
            here, there = _both("input_defaults", i, j, mine.name, theirs.name)
            spelling = self._sides[0].spelling
            if a is not None and b is not None:
                differs = (a, b) not in reported and self._differ.compare(a, b, here[0], there[0])
                if differs and not (judge and judge.allows(a, b)):
                    yield change("input", constant_message(a, b, spelling, "default of input"), here, there)
            elif a is not b:
                before, after = ("(none)" if each is None else spelling.value(each.value) for each in (a, b))
                yield change("input", f"default of input {mine.name}: {before} -> {after}", here, there)
        if _is_shuffled(order):
            names = [[each.name for each in model.graph.parameters] for model in self._models]
            yield _reordered("input", path_to("graph", "parameters"), *names)

    def outputs(self) -> Iterator[Change]:
        left, right = self._models
        mine, theirs = left.source.output_names, right.source.output_names
        pairs = self._pair_outputs()
        rewired = {detail.left for detail in self._details if detail.aspect == "operand"}
        swapped = any(detail.aspect == "order" for detail in self._details)
        shuffled = _is_shuffled(list(pairs.values()))
        moved = []
        for i, j in pairs.items():
            if left.output_names is not None and right.output_names is not None and mine[i] != theirs[j]:
                message = f"name of output {mine[i]} -> {theirs[j]}"
                yield change("output", message, *_both("output_names", i, j, mine[i], theirs[j]))
            a, b = left.output_types[i], right.output_types[j]
            here, there = _both("output_types", i, j, mine[i], theirs[j])
            if self._differ.compare(a, b, here[0], there[0], binding=True):
                message = f"output {mine[i]}: {type_change(a, b, self._sides[0].spelling)}"
                yield change("output", message, here, there)
            if (i + 1 in rewired or swapped or (i != j and shuffled)) and not self._same_value(i, j):
                moved.append((i, j))
        if moved and swapped and not rewired:
            i, j = moved[0]
            message = f"outputs {_listed([mine[i] for i, _ in moved])} have exchanged their values"
            yield change("output", message, self._place(0, i), self._place(1, j))
        else:
            for i, j in moved:
                message = f"output {mine[i]}: {self._origin(0, i)} -> {self._origin(1, j)}"
                yield change("output", message, self._place(0, i), self._place(1, j))
        for i in sorted(set(range(len(mine))) - pairs.keys()):
            yield change("output", f"output {mine[i]}", self._place(0, i), None)
        for j in sorted(set(range(len(theirs))) - set(pairs.values())):
            yield change("output", f"output {theirs[j]}", None, self._place(1, j))
        if shuffled:
            yield _reordered("output", path_to("output_names"), mine, theirs)

    def _pair_outputs(self) -> dict[int, int]:
        """By name where names count; the rest in order, less those that the matcher found on one side."""
        left, right = self._models
        places: dict[str, list[int]] = {}
        for j, name in reversed(list(enumerate(right.output_names or ()))):
            places.setdefault(name, []).append(j)
        pairs = {i: places[name].pop() for i, name in enumerate(left.output_names or ()) if places.get(name)}
        taken = set(pairs.values())
        mine = [i for i in range(len(left.output_types)) if i not in pairs]
        theirs = [j for j in range(len(right.output_types)) if j not in taken]
        if len(mine) != len(theirs):
            removed = {detail.left for detail in self._details if detail.right is None}
            added = {detail.right for detail in self._details if detail.left is None}
            mine, theirs = (
                [i for i in mine if i + 1 not in removed],
                [j for j in theirs if j + 1 not in added],
            )
        return dict(sorted([*pairs.items(), *zip(mine, theirs, strict=False)]))

    def _value(self, side: int, position: int) -> Any:
        results: Any = self._models[side].graph.output
        return results.inputs[position + 1]

    def _same_value(self, i: int, j: int) -> bool:
        a, b = self._value(0, i), self._value(1, j)
        if isinstance(a, ir.ValueNode) and isinstance(b, ir.ValueNode):
            return not self._differ.compare(a, b, AccessPath.root(), AccessPath.root())
        return self._edits.pairs.get(a) is b

    def _origin(self, side: int, position: int) -> str:
        speller = self._sides[side]
        source = speller.index.sources(self._results(side))[position]
        if isinstance(source, ir.CNode):
            return speller.line(source).text
        return f"{speller.noun(source)} {speller.name(source)}"

    def _results(self, side: int) -> ir.CNode:
        results = self._models[side].graph.output
        assert isinstance(results, ir.CNode)
        return results

    def _place(self, side: int, position: int) -> Place:
        results = self._results(side)
        view = vertex_side(self._sides[side], results, None, {results: "changed"}, with_line=False)
        name = self._models[side].source.output_names[position]
        return path_to("graph", "output", "inputs", position + 1), view._replace(name=name, op=None)


def _both(
    field: str, i: int, j: int, mine: str, theirs: str
) -> tuple[tuple[AccessPath, Side], tuple[AccessPath, Side]]:
    return (path_to(field, i), Side(name=mine)), (path_to(field, j), Side(name=theirs))


def _is_shuffled(positions: list[int]) -> bool:
    return any(first > second for first, second in pairwise(positions))


def _listed(names: Sequence[str]) -> str:
    return first_few(names, _NAMES_SHOWN)


def _reordered(subject: str, path: AccessPath, mine: Sequence[str], theirs: Sequence[str]) -> Change:
    first = next((i for i, (a, b) in enumerate(zip(mine, theirs, strict=False)) if a != b), 0)
    start = first if first >= _NAMES_SHOWN else 0
    message = f"order of {subject}s: {_listed(mine[start:])} -> {_listed(theirs[start:])}"
    return change(subject, message, (path, Side(name=mine[first])), (path, Side(name=theirs[first])))
