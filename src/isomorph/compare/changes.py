"""The module that earlier pickles of diffs name."""

from isomorph.report.records import Box, Change, Diff, Group, Line, Side, View

__all__ = ["Box", "Change", "Diff", "Group", "Line", "Side", "View"]
