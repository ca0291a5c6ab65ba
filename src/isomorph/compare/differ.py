"""`diff`: the engine gives the verdict, and the differ looks for the causes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count, islice

from isomorph import ir
from isomorph.compare.graphs.constants import Constants
from isomorph.compare.graphs.describe.changes import describe
from isomorph.compare.graphs.dialect import Dialect
from isomorph.compare.graphs.index import GraphIndex
from isomorph.compare.graphs.pipeline import Matching
from isomorph.compare.handlers import HANDLERS
from isomorph.compare.pairing import LEFT, RIGHT, Pairing
from isomorph.compare.tvmscript import in_tvmscript
from isomorph.compare.values.describe import both_shown
from isomorph.compare.values.places import Place
from isomorph.compare.values.summaries import Summaries
from isomorph.compare.values.walk import Walk
from isomorph.report.diff import Change, Diff
from isomorph.report.records import ChangeRecord, Findings
from isomorph.structure import (
    AccessKind,
    AccessPath,
    StructuralKey,
    StructureError,
    get_first_structural_mismatch,
    structural_equal,
    structural_hash,
)
from isomorph.structure._engine import KeptWrappers, take_apart
from isomorph.structure.collector import collector_paused
from isomorph.structure.locks import cached_property
from isomorph.structure.terms.walking import walk

# Handlers call back into the differ. Below this depth values go part by part, which takes no stack.
_MAX_NESTING = 16
_ROOT = AccessPath.root()
OUT_OF_BUDGET = "the work budget ran out, so some changed calls may be listed as removed and added"


def diff(lhs: object, rhs: object, map_free_vars: bool = False, skip_tensor_content: bool = False) -> Diff:
    """Every difference between two values, by its cause. Empty exactly when they are structurally equal.

    >>> import isomorph as iso
    >>> print(iso.diff({"passes": ["fold", "fuse"]}, {"passes": ["inline", "fold", "fuse"]}))
    1 change
    <BLANKLINE>
    1. added    <root>['passes'][0]: 'inline'
    """
    if structural_equal(lhs, rhs, map_free_vars, skip_tensor_content):
        return Diff(Findings(equal=True))
    with KeptWrappers():
        lhs, rhs = take_apart((lhs, rhs))[2]  # Either may be a wrapper itself.
        found = Differ(lhs, rhs, map_free_vars, skip_tensor_content).explain()
    return Diff(in_tvmscript(found, lhs, rhs))


class Differ:
    """One comparison of two unequal values: its options, and the state that all its parts share.

    That state is chiefly the pairing of variables and dag nodes, so that one which is bound in one part
    is recognised in the next. `progress` is called with the number of nodes matched since its last call.
    """

    def __init__(
        self,
        lhs: object,
        rhs: object,
        map_free_vars: bool = False,
        skip_tensor_content: bool = False,
        *,
        progress: Callable[[int], object] | None = None,
    ) -> None:
        self._roots = lhs, rhs
        self.options = map_free_vars, skip_tensor_content
        self.pairing = Pairing()
        self.group_numbers = count(1)
        self._summaries = Summaries(skip_tensor_content), Summaries(skip_tensor_content)
        self._constants = Constants(skip_tensor_content)
        self._progress = progress
        self._handled: list[Findings] = []
        self._nesting = 0

    def explain(self) -> Findings:
        """The findings for the two values, with at least one change."""
        a, b = (Place(root, _ROOT) for root in self._roots)
        try:
            with collector_paused():
                changes = self.compare(a, b)
                # Freed before the collector resumes, or it would first walk through them all.
                self._summaries = Summaries(self.options[1]), Summaries(self.options[1])
        except (StructureError, AttributeError):
            # The engine stopped at the first difference. Let it go on to the fault, whose place it knows.
            for root in self._roots:
                structural_hash(root, *self.options)
            raise
        return self._merged(tuple(changes or [self.first_mismatch(a, b)]))

    def compare(self, a: Place, b: Place, binding: bool = False) -> list[ChangeRecord]:
        """The changes between two parts. With `binding`, variables that are new there are paired."""
        if binding or self.options[0]:
            a, b = a._replace(binding=True), b._replace(binding=True)
        self._nesting += 1
        try:
            return Walk(self.pairing, self._summaries, self._handle).run(a, b)
        finally:
            self._nesting -= 1

    def same(self, x: object, y: object) -> bool:
        """Whether two parts are equal under the pairing so far, which their new variables join."""
        return x is y is None or not self.compare(Place(x, _ROOT), Place(y, _ROOT), binding=True)

    def is_unpaired(self, x: object, y: object) -> bool:
        return self.pairing.partner(x, LEFT) is None and self.pairing.partner(y, RIGHT) is None

    def matching(self, a: Place, b: Place, dialects: tuple[Dialect, Dialect]) -> Matching:
        left, right = (
            GraphIndex(root.value, root.path, dialect, self._constants, paired)
            for root, dialect, paired in zip((a, b), dialects, self.pairing.partners, strict=True)
        )
        return Matching(left, right, self.pairing, self.options[0], self._progress)

    def separate(self, x: object, y: object, options: tuple[bool, bool]) -> "Differ":
        """A differ for two parts that starts with no pairs, and whose changes join this one's."""
        inner = Differ(x, y, *options, progress=self._progress)
        inner._nesting, inner.group_numbers = self._nesting, self.group_numbers
        return inner

    def first_mismatch(self, a: Place, b: Place) -> Change:
        """The fallback: where the engine stopped. It covers what the differ misses, such as binding order."""
        paths = get_first_structural_mismatch(a.value, b.value, *self.options)
        if paths is None:
            raise RuntimeError("a value changed while it was being compared")
        left, right = a.path._extended(paths[0]), b.path._extended(paths[1])
        if left.step is not None and left.step.kind >= AccessKind.ATTR_MISSING:
            return Change("added", None, right, "only on the right")
        if right.step is not None and right.step.kind >= AccessKind.ATTR_MISSING:
            return Change("removed", left, None, "only on the left")
        message = both_shown(paths[0].resolve(a.value), paths[1].resolve(b.value))
        return Change("changed", left, right, message)

    def _handle(self, a: Place, b: Place) -> Sequence[ChangeRecord] | None:
        """The changes that the handler of their class finds between two parts, if there is one."""
        handler = HANDLERS.get(type(a.value))
        if handler is None or type(a.value) is not type(b.value):
            return None
        # No path leads into the key of a mapping, so a handler could not place its changes there.
        if self._nesting > _MAX_NESTING or a.entry is not None:
            return None
        handled, self._handled = self._handled, []  # What the handler finds on its way, it reports itself.
        found: Findings | None = handler(a, b, self)
        self._handled = handled
        if found is None:
            return None
        if found.changes and a.path.depth and self._holds_several:
            found = _placed(found, a.path._abridged())
        self._handled.append(found)
        return found.changes

    @cached_property
    def _holds_several(self) -> bool:
        """Whether a value holds more than one graph or model, so that the report must say which it means."""
        classes = tuple(cls for cls in HANDLERS if cls is not StructuralKey)
        walks = (walk(root, "pre", of=classes, prune=lambda x: type(x) in classes) for root in self._roots)
        return any(len(list(islice(each, 2))) > 1 for each in walks)

    def _merged(self, changes: tuple[ChangeRecord, ...]) -> Findings:
        """A model that holds all the changes speaks for the whole, wherever it stands."""
        parts = [part for part in self._handled if part.changes]
        if len(parts) == 1 and len(parts[0].changes) == len(changes):
            return parts[0]
        notes = [note for part in parts for note in (part.verdict, *part.notes) if note]
        ignored = "; ".join({part.ignored: 0 for part in parts if part.ignored})
        return Findings(
            changes, tuple(notes), ignored, weights=tuple(row for part in parts for row in part.weights)
        )


def _placed(found: Findings, path: str) -> Findings:
    """The findings with the path of their graph or model, for the changes that print no path of their own."""
    changes = list(found.changes)
    for i, change in enumerate(changes):
        if not (change._view.show_path or change._view.within):
            changes[i] = replace(change, _view=change._view._replace(within=path))
    notes = tuple(f"{path}: {note}" for note in found.notes)
    verdict = found.verdict and f"{path}: {found.verdict}"
    return found._replace(changes=tuple(changes), notes=notes, verdict=verdict)


def _compare_keys(a: Place, b: Place, differ: Differ) -> Findings | None:
    """A `StructuralKey` has options and variables of its own, so its contents get a differ of their own."""
    x, y = a.value, b.value
    options = x.map_free_vars, x.skip_tensor_content
    if options != (y.map_free_vars, y.skip_tensor_content):
        return None
    inner = differ.separate(x.key, y.key, options)
    return inner._merged(tuple(inner.compare(a.attr("key"), b.attr("key"))))


def _compare_graphs(a: Place, b: Place, differ: Differ) -> Findings | None:
    if not differ.is_unpaired(a.value, b.value):
        return None
    matching = differ.matching(a, b, (Dialect(), Dialect()))
    matching.run()
    edits = matching.edits(differ.same)
    notes = (OUT_OF_BUDGET,) if edits.exhausted else ()
    return Findings(tuple(describe(edits, differ.group_numbers).values()), notes)


HANDLERS.update({StructuralKey: _compare_keys, ir.FuncGraph: _compare_graphs})
