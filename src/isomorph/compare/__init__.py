"""Every difference between two values or graphs, and the reports."""

from isomorph.compare.assertion import assert_structural_equal
from isomorph.compare.differ import diff
from isomorph.report.records import Change, Diff

__all__ = ["Change", "Diff", "assert_structural_equal", "diff"]
