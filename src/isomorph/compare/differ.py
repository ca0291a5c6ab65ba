"""`diff`: the engine gives the verdict, and the differ looks for the causes."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from isomorph.compare.pairing import LEFT, RIGHT, Pairing
from isomorph.compare.values.places import Place, both_shown
from isomorph.compare.values.sequences import Aligner
from isomorph.compare.values.summaries import Summaries
from isomorph.compare.values.walk import Walk
from isomorph.report.records import Change, Diff
from isomorph.structure import (
    AccessKind,
    AccessPath,
    StructuralKey,
    StructureError,
    get_first_structural_mismatch,
    structural_equal,
    structural_hash,
)
from isomorph.structure.collector import collector_paused

if TYPE_CHECKING:
    from isomorph.compare.graphs.constants import Constants
    from isomorph.compare.graphs.edits import Dialect, GraphEdits
    from isomorph.ir import FuncGraph

# Keys and graphs are compared by nested calls. Deeper ones are described more coarsely.
_MAX_NESTING = 16


class Differ:
    """One comparison: its options, and the pairing of variables that all its parts share."""

    def __init__(
        self,
        map_free_vars: bool = False,
        skip_tensor_content: bool = False,
        *,
        progress: Callable[[int], object] | None = None,
    ) -> None:
        self.map_free_vars, self.skip_tensor_content = map_free_vars, skip_tensor_content
        self.pairing = Pairing()
        self.summaries = Summaries(skip_tensor_content), Summaries(skip_tensor_content)
        self.aligner = Aligner(self.summaries, self.pairing)
        self.notes: list[str] = []
        self._progress = progress
        self._constants: Constants | None = None
        self._nesting = 0

    def compare(
        self,
        left: object,
        right: object,
        left_path: AccessPath,
        right_path: AccessPath,
        binding: bool = False,
    ) -> list[Change]:
        binding = binding or self.map_free_vars
        self._nesting += 1
        try:
            return Walk(self).run(Place(left, left_path, binding), Place(right, right_path, binding))
        finally:
            self._nesting -= 1

    def match_graphs(
        self,
        left: FuncGraph,
        right: FuncGraph,
        left_path: AccessPath,
        right_path: AccessPath,
        dialect: Dialect | None = None,
    ) -> GraphEdits:
        from isomorph.compare.graphs.constants import Constants
        from isomorph.compare.graphs.edits import Dialect
        from isomorph.compare.graphs.pipeline import find_edits

        self._constants = self._constants or Constants(self.skip_tensor_content)
        return find_edits(
            (left, right),
            (left_path, right_path),
            dialect or Dialect(),
            constants=self._constants,
            pairing=self.pairing,
            map_free_vars=self.map_free_vars,
            same=self._same,
            progress=self._progress,
        )

    def _same(self, a: object, b: object) -> bool:
        return a is b is None or not self.compare(a, b, AccessPath.root(), AccessPath.root(), binding=True)

    def compare_specially(self, a: Place, b: Place) -> list[Change] | None:
        """The changes between two keys or two graphs; None for anything else."""
        x, y = a.value, b.value
        if type(x) is not type(y) or self._nesting > _MAX_NESTING or a.entry is not None:
            return None
        if type(x) is StructuralKey:
            options = x.map_free_vars, x.skip_tensor_content
            if options != (y.map_free_vars, y.skip_tensor_content):
                return None
            inner = Differ(*options)
            inner._nesting = self._nesting
            return inner.compare(x.key, y.key, a.path.attr("key"), b.path.attr("key"))
        ir = sys.modules.get("isomorph.ir")  # Without it there are no graphs.
        if ir is None or type(x) is not ir.FuncGraph:
            return None
        if self.pairing.partner(x, LEFT) is not None or self.pairing.partner(y, RIGHT) is not None:
            return None
        from isomorph.compare.graphs.describe.changes import describe

        edits = self.match_graphs(x, y, a.path, b.path)
        if edits.exhausted:
            self.notes.append(
                "the work budget ran out, so some changed calls may be listed as removed and added"
            )
        return describe(edits)


def diff(lhs: object, rhs: object, map_free_vars: bool = False, skip_tensor_content: bool = False) -> Diff:
    """Every difference between two values, by its cause. Empty exactly when they are structurally equal."""
    return diff_with(Differ(map_free_vars, skip_tensor_content), lhs, rhs)


def diff_with(differ: Differ, lhs: Any, rhs: Any) -> Diff:
    options = differ.map_free_vars, differ.skip_tensor_content
    if structural_equal(lhs, rhs, *options):
        return Diff(())
    try:
        with collector_paused():
            if (
                type(lhs) is type(rhs)
                and type(lhs).__module__.startswith("isomorph.")
                and hasattr(lhs, "_diff")
            ):
                found: Diff = lhs._diff(rhs, differ)
            else:
                changes = differ.compare(lhs, rhs, AccessPath.root(), AccessPath.root())
                found = Diff(changes, differ.notes)
    except (StructureError, AttributeError):
        # The engine stopped at the first difference. Let it go on to the fault, whose place it knows.
        structural_hash(lhs, *options)
        structural_hash(rhs, *options)
        raise
    return found or Diff([_first_mismatch(lhs, rhs, options)], found.notes)


def _first_mismatch(lhs: object, rhs: object, options: tuple[bool, bool]) -> Change:
    """For a difference that the differ has no eye for, such as one in the order of binding."""
    paths = get_first_structural_mismatch(lhs, rhs, *options)
    if paths is None:
        raise RuntimeError("a value changed while it was being compared")
    left, right = paths
    if left.step is not None and left.step.kind >= AccessKind.ATTR_MISSING:
        return Change("added", None, right, "only on the right")
    if right.step is not None and right.step.kind >= AccessKind.ATTR_MISSING:
        return Change("removed", left, None, "only on the left")
    return Change("changed", left, right, both_shown(left.resolve(lhs), right.resolve(rhs)))
