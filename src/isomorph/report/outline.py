"""The outline of a report: its heading, its summary and the entries to show.

The text and the page both follow it, so they fold and cut alike.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from isomorph.report.records import ChangeKind, ChangeRecord, Findings, Line, Side

KINDS: tuple[ChangeKind, ...] = ("changed", "added", "removed")
_SUBJECTS = 12


class Entry(NamedTuple):
    """One numbered item of a report: a change, a group of changes, or all the groups of one pattern."""

    first: Sequence[ChangeRecord]  # The change or the group that is shown.
    times: int  # How many groups it stands for.
    size: int  # How many changes it stands for.

    @property
    def grouped(self) -> bool:
        return self.first[0]._view.group is not None

    @property
    def kind(self) -> ChangeKind:
        kinds = {change.kind for change in self.first}
        return kinds.pop() if len(kinds) == 1 else "changed"

    @property
    def message(self) -> str:
        group = self.first[0]._view.group
        return self.first[0].message if group is None else group.pattern

    @property
    def sides(self) -> tuple[Side, Side]:
        view = self.first[0]._view
        return (view.a, view.b) if view.group is None else (view.group.a, view.group.b)

    @property
    def repeats(self) -> str:
        return f"{self.times:,} times, the first shown" if self.times > 1 else ""

    def paths(self) -> list[str]:
        """The paths to print: none if the message says where, one if the two agree, or else both."""
        change = self.first[0]
        if self.grouped or not change._view.show_path:
            return []
        return list(dict.fromkeys(p._abridged() for p in (change.left, change.right) if p is not None))

    def scope(self) -> str:
        """What encloses the change, unless the message says so."""
        a, b = self.sides
        scope = a.scope or b.scope
        parts = () if all(part in self.message for part in scope) else scope
        return " > ".join([within, *parts] if (within := self.first[0]._view.within) else parts)

    def lines(self) -> tuple[Sequence[Line], Sequence[Line]]:
        """Both sides' lines, unless they only repeat the message or each other."""
        a, b = (side.lines() for side in self.sides)
        if [x.text for x in a] == [y.text for y in b] or all(line.text in self.message for line in (*a, *b)):
            return (), ()
        return a, b

    def members(self) -> list[ChangeRecord]:
        """The changes in a group that its lines may not show: a weight's content, say."""
        return [change for change in self.first if change.kind == "changed"] if self.grouped else []


class Outline(NamedTuple):
    """What a report says, in order. With a `verdict`, that takes the place of the entries."""

    heading: str
    verdict: str
    summary: list[tuple[str, Counter[ChangeKind]]]
    entries: list[Entry]
    omitted: str  # Says what was cut or folded, if anything was.


def outline(findings: Findings, limit: int | None) -> Outline:
    if limit is not None and limit < 0:
        raise ValueError(f"limit is a number of entries or None, not {limit}")
    changes, verdict = findings.changes, findings.verdict
    heading = counted(len(changes), "change") if changes else "same"
    if verdict and limit is not None:
        omitted = f"{heading} not listed" if changes else ""
        return Outline(heading, verdict, [], [], omitted)
    entries = _entries(changes, fold=limit is not None)
    if len(entries) < len(changes):
        heading += f" in {counted(len(entries), 'entry', 'entries')}"
    if limit is None or len(entries) <= limit:
        omitted = "repeated groups are shown once" if any(entry.times > 1 for entry in entries) else ""
        return Outline(heading, verdict, [], entries, omitted)
    shown = _varied(entries, limit)
    hidden = len(changes) - sum(entry.size for entry in shown)
    return Outline(heading, "", _summary(changes), shown, f"{counted(hidden, 'more change')} not listed")


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def first_few(words: Sequence[str], most: int) -> str:
    return ", ".join([*words[:most], "..."] if len(words) > most else words)


def _entries(changes: Iterable[ChangeRecord], fold: bool) -> list[Entry]:
    patterns: dict[object, dict[int, list[ChangeRecord]]] = {}
    for position, change in enumerate(changes):
        group = change._view.group
        if group is None:
            patterns[position] = {0: [change]}
        else:
            key = (group.pattern, change._view.within if fold else group.number)
            patterns.setdefault(key, {}).setdefault(group.number, []).append(change)
    return [
        Entry(next(iter(groups.values())), len(groups), sum(map(len, groups.values())))
        for groups in patterns.values()
    ]


def _varied(entries: list[Entry], limit: int) -> list[Entry]:
    """Choose `limit` entries with some of each sort, so that many weights cannot hide one operator."""
    seen: Counter[tuple[str, str]] = Counter()
    ranks = []
    for position, entry in enumerate(entries):
        sort = (entry.kind, entry.message if entry.grouped else entry.first[0]._view.subject)
        ranks.append((seen[sort], -entry.size, position))
        seen[sort] += 1
    return [entries[position] for position in sorted(rank[-1] for rank in sorted(ranks)[:limit])]


def _summary(changes: Iterable[ChangeRecord]) -> list[tuple[str, Counter[ChangeKind]]]:
    subjects: dict[str, Counter[ChangeKind]] = {}
    for (subject, kind), count in Counter((c._view.subject or "other", c.kind) for c in changes).items():
        subjects.setdefault(subject, Counter())[kind] = count
    rows = sorted(subjects.items(), key=lambda row: -row[1].total())
    if len(rows) > _SUBJECTS + 1:
        rest = [counts for _, counts in rows[_SUBJECTS:]]
        rows[_SUBJECTS:] = [(f"{len(rest):,} others", sum(rest, Counter()))]
    return rows
