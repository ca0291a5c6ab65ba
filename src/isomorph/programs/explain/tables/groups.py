"""Joins many changes to a table that are alike into one entry of the report."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from isomorph.compare.differ import Differ
from isomorph.report.diff import Change
from isomorph.report.modules import dotted
from isomorph.report.records import Group, Line, Side

_GROUPED_FROM = 4  # Fewer changes that are alike read better one by one.


def grouped_values(changes: Iterable[Change], differ: Differ) -> Iterator[Change]:
    """The changes to a table's other values. All the parts of an added or removed entry form one group."""
    by_entry: dict[tuple[str, object], list[Change]] = defaultdict(list)
    for position, each in enumerate(changes):
        view = each._view
        entry = f"{view.subject} {dotted(view.a.name or view.b.name or '').partition('.')[0]}"
        is_alone = each.kind == "changed" or view.subject == "file"
        by_entry[each.kind, position if is_alone else entry].append(each)
    for (_, name), found in by_entry.items():
        lines = [each.message for each in found]
        yield from grouped(found, f"{name}, with {len(found):,} parts", lines, differ.group_numbers)


def grouped(changes: list[Change], words: str, lines: list[str], numbers: Iterator[int]) -> Iterator[Change]:
    """The changes, which read as one if they are many. The `lines` list them, on the side that has them."""
    if len(changes) < _GROUPED_FROM:
        yield from changes
        return
    kind, listed = changes[0].kind, Side(partial(list, list(map(Line, lines))))
    sides = listed if kind == "removed" else Side(), listed if kind == "added" else Side()
    group = Group(next(numbers), words, *sides)
    for each in changes:
        yield replace(each, _view=each._view._replace(group=group, likeness=group.number))
