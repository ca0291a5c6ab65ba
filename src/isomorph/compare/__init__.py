"""Every difference between two values or graphs, and the reports."""

from isomorph.compare.assertion import assert_structural_equal
from isomorph.compare.changes import Change, Diff
from isomorph.compare.values import diff

__all__ = ["Change", "Diff", "assert_structural_equal", "diff"]
