"""The module that version 0.1.0 named in its pickles of diffs."""

from isomorph.report.diff import Change, Diff
from isomorph.report.records import Box, Group, Line, Side, View

__all__ = ["Box", "Change", "Diff", "Group", "Line", "Side", "View"]
