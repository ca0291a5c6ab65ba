"""Every difference between two models."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from isomorph import ir
from isomorph.compare.differ import Differ
from isomorph.compare.graphs.describe.changes import describe
from isomorph.compare.graphs.describe.lines import Speller
from isomorph.compare.graphs.describe.messages import value_change
from isomorph.compare.graphs.edits import Dialect, GraphEdits
from isomorph.formats.onnx.dialect import OnnxSpelling, operator_text, projection
from isomorph.formats.onnx.model import Model
from isomorph.programs.interface import Interface, change, path_to
from isomorph.programs.lockstep import lockstep
from isomorph.programs.notes import remarks
from isomorph.programs.tolerance import Judge, Tolerance
from isomorph.programs.unrelated import unrelated
from isomorph.report.records import Change, Diff, Side
from isomorph.structure import AccessPath, get_first_structural_mismatch, structural_equal

# For each domain, its version and where that stands.
_Versions = dict[str, tuple[int | None, AccessPath]]


class ModelDiff(Diff):
    """A diff that also holds the engine's verdict and the name map."""

    equal = False
    within_tolerance = False
    names: Mapping[str, str]


def diff_models(left: Model, right: Model, differ: Differ, tolerance: Tolerance | None = None) -> ModelDiff:
    """The verdict comes from the engine, and the matcher only explains it."""
    equal = structural_equal(left, right)
    judge = Judge(left, right, tolerance) if tolerance and not equal else None
    if not equal and not (judge and judge.allows_all()):
        return explain(left, right, differ, judge)
    names, ignored, notes = remarks(left, right, lockstep(left, right))
    diff = ModelDiff((), [*(judge.notes() if judge else ()), *notes], _ignored=ignored)
    diff.equal, diff.within_tolerance, diff.names = equal, not equal, names
    return diff


def explain(left: Model, right: Model, differ: Differ, judge: Judge | None = None) -> ModelDiff:
    """The changes between models that are known to differ, less the weights that `judge` allows."""
    return _Explainer(left, right, differ, judge).run()


class _Explainer:
    def __init__(self, left: Model, right: Model, differ: Differ, judge: Judge | None) -> None:
        self._left, self._right, self._differ, self._judge = left, right, differ, judge
        self._weights = frozenset(left.source.weights), frozenset(right.source.weights)
        self._imported = _imported(left), _imported(right)
        self._matches: list[GraphEdits] = []
        self._notes: list[str] = []
        self._groups = 0

    def run(self) -> ModelDiff:
        left, right = self._left, self._right
        named = left.input_names is not None and right.input_names is not None
        edits = self._match(left.graph, right.graph, path_to("graph"), named)
        a, b = self._spellings("")
        sides = Speller(edits.left, a), Speller(edits.right, b)
        interface = Interface((left, right), edits, sides, self._differ)
        changes = [
            *self._opsets(*self._imported, ""),
            *interface.inputs(self._judge),
            *self._describe(edits, ""),
            *interface.outputs(),
            *self._functions(),
        ]
        if (left.input_names is None) != (right.input_names is None):
            place = path_to("input_names"), Side()
            changes.append(change("option", "only one model was loaded with ignore_io_names", place, place))
        if not changes and (paths := get_first_structural_mismatch(left, right)):
            changes.append(Change("changed", *paths, "the models differ here"))
        if any(match.exhausted for match in self._matches):
            self._notes.append(
                "matching ran out of time, so a changed node may be listed as removed and added"
            )
        names, ignored, notes = remarks(left, right, self._pairs())
        # Inlining a function changes most of the main graph.
        verdict = unrelated(edits, changes) if left.functions.keys() == right.functions.keys() else ""
        notes = [*self._notes, *(self._judge.notes() if self._judge else ()), *notes]
        diff = ModelDiff(changes, notes, _ignored="" if verdict else ignored, _verdict=verdict)
        diff.names = names
        return diff

    def _spellings(self, function: str) -> tuple[OnnxSpelling, OnnxSpelling]:
        return (
            OnnxSpelling(self._left, self._weights[0], function),
            OnnxSpelling(self._right, self._weights[1], function),
        )

    def _match(self, a: ir.FuncGraph, b: ir.FuncGraph, path: AccessPath, named: bool) -> GraphEdits:
        edits = self._differ.match_graphs(a, b, path, path, Dialect(projection, named))
        if judge := self._judge:
            edits.edits = [
                edit
                for edit in edits.edits
                if not (isinstance(edit.left, ir.ValueNode) and isinstance(edit.right, ir.ValueNode))
                or not judge.allows(edit.left, edit.right)
            ]
        self._matches.append(edits)
        return edits

    def _describe(self, edits: GraphEdits, function: str) -> Iterator[Change]:
        """Numbers the groups from 1 across the model: the matcher starts anew in each function."""
        groups = {}
        for each in describe(edits, *self._spellings(function)):
            group = each._view.group
            if group is None:
                yield each
                continue
            if group.number not in groups:
                self._groups += 1
                groups[group.number] = group._replace(number=self._groups)
            yield replace(each, _view=each._view._replace(group=groups[group.number]))

    def _opsets(self, a: _Versions, b: _Versions, function: str) -> Iterator[Change]:
        """A domain that only one side uses is left out: the nodes that use it are the cause."""
        for domain in sorted(a.keys() & b.keys()):
            versions, paths = (a[domain][0], b[domain][0]), (a[domain][1], b[domain][1])
            inherited = function and versions == tuple(each[domain][0] for each in self._imported)
            if versions[0] != versions[1] and not inherited:
                name = domain or "ai.onnx"
                side = Side(name=name, scope=(function,) if function else ())
                before, after = ("(none)" if version is None else version for version in versions)
                yield change(
                    "opset", f"opset {name}: {before} -> {after}", (paths[0], side), (paths[1], side)
                )

    def _functions(self) -> Iterator[Change]:
        left, right = self._left.functions, self._right.functions
        called = [set().union(*model.source.defaults.values()) for model in (self._left, self._right)]
        for name in sorted({*left, *right}):
            path, label = path_to("functions").map_item(name), operator_text(name)
            if name in left and name in right:
                a, b = left[name], right[name]
                yield from self._opsets(_versions(a.opsets, path), _versions(b.opsets, path), label)
                yield from self._declarations(name, path.attr("attributes"))
                if not structural_equal(a.graph, b.graph):
                    yield from self._describe(self._match(a.graph, b.graph, path.attr("graph"), False), name)
            elif name in called[name in left]:
                place = path, Side(name=label)
                sides = (place, None) if name in left else (None, place)
                yield change("function", f"definition of function {label}", *sides)
            else:  # The changes to its calls are the cause.
                self._notes.append(f"only {'a' if name in left else 'b'} uses the function {label}")

    def _declarations(self, function: str, path: AccessPath) -> Iterator[Change]:
        """The attributes that a function declares, and their defaults."""
        a, b = self._left.functions[function].attributes, self._right.functions[function].attributes
        spelling, _ = self._spellings(function)
        for key in sorted({*a, *b}):
            place = path.map_item(key), Side(name=key, scope=spelling.outer_scope())
            x, y = a.get(key), b.get(key)
            if key not in a or key not in b:
                sides = (place, None) if key in a else (None, place)
                yield change("function", f"attribute {key}", *sides)
            elif self._differ.compare(x, y, place[0], place[0], binding=True):
                if x is not None and y is not None:
                    words = value_change(x, y, spelling)
                else:
                    words = " -> ".join("(none)" if each is None else spelling.value(each) for each in (x, y))
                yield change("function", f"default of attribute {key}: {words}", place, place)

    def _pairs(self) -> Iterable[tuple[Any, Any]]:
        """The matched vertices, and the constants that stand at one place in them."""
        for match in self._matches:
            rewired = {e.left for e in match.edits if any(d.aspect != "attribute" for d in e.details)}
            for a, b in match.pairs.items():
                yield a, b
                if isinstance(a, ir.CNode) and isinstance(b, ir.CNode) and a not in rewired:
                    for x, y in zip(a.inputs[1:], b.inputs[1:], strict=False):
                        if _is_constant(x) and _is_constant(y):
                            yield x, y
            yield from ((e.left, e.right) for e in match.edits if isinstance(e.left, ir.ValueNode))


def _versions(opsets: Mapping[str, int | None], owner: AccessPath) -> _Versions:
    return {domain: (version, owner.attr("opsets").map_item(domain)) for domain, version in opsets.items()}


def _imported(model: Model) -> _Versions:
    """A domain that only functions use stands in `opsets` only if the model's version is not theirs."""
    found: _Versions = {}
    for name, function in model.functions.items():
        found |= _versions(function.opsets, path_to("functions").map_item(name))
    return found | _versions(model.opsets, path_to())


def _is_constant(node: ir.GraphNode) -> bool:
    return isinstance(node, ir.ValueNode) and not isinstance(node.value, ir.FuncGraph)
