"""The outline of a report: its heading, its summary and the entries to show.

The text and the page both follow it, so they rank, fold and cut alike.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from isomorph.report.modules import condensed
from isomorph.report.records import ChangeKind, ChangeRecord, Findings, Line, Side, Tier, View

KINDS: tuple[ChangeKind, ...] = ("changed", "added", "removed")
_SUBJECTS = 12
_MANY_ALIKE = 4  # Fewer changes that are alike read better one by one.
_WEIGHTS_SHOWN = 4  # Of many changed weights, the others share one entry.

# A change, or a group of changes.
_Occurrence = list[ChangeRecord]


class Entry(NamedTuple):
    """One numbered item of a report: a change or a group of changes, with the others that are alike."""

    occurrences: Sequence[_Occurrence]

    @property
    def first(self) -> _Occurrence:
        return self.occurrences[0]

    @property
    def view(self) -> View:
        return self.first[0]._view

    @property
    def times(self) -> int:
        return len(self.occurrences)

    @property
    def size(self) -> int:
        """How many changes it stands for."""
        return sum(map(len, self.occurrences))

    @property
    def grouped(self) -> bool:
        return self.view.group is not None

    @property
    def kind(self) -> ChangeKind:
        kinds = {change.kind for change in self.first}
        return kinds.pop() if len(kinds) == 1 and self.view.tier < Tier.KNOWN else "changed"

    @property
    def message(self) -> str:
        """Its first line, which starts with the module if there is one."""
        view = self.view
        if self._is_many_weights:
            errors = [percent(each[0]._view.error) for each in (self.occurrences[-1], self.first)]
            return f"{self.times:,} more weights, with errors of {' to '.join(dict.fromkeys(errors))}"
        message = view.group.pattern if view.group else view.title or self.first[0].message
        module = _module(self.first) if self.times == 1 and view.tier < Tier.ROUTINE else ""
        is_key = view.subject == "weight" and not (view.group or view.a.op or view.b.op)  # It has its module.
        has_module = is_key or (view.group and view.group.is_module)
        return f"{module}, {message}" if module and not has_module else message

    @property
    def remark(self) -> str:
        """Its second line: more about a weight, or where all the occurrences are."""
        if self.times == 1:
            return self.view.remark
        places = "" if self.view.tier >= Tier.KNOWN else condensed(map(_place, self.occurrences))
        return places and ("namely " if self.view.tier == Tier.INTERFACE else "in ") + places

    @property
    def sides(self) -> tuple[Side, Side]:
        if self._is_many_weights:
            return Side(), Side()
        return (
            (self.view.a, self.view.b) if self.view.group is None else (self.view.group.a, self.view.group.b)
        )

    @property
    def repeats(self) -> str:
        return f"{self.times:,} times" if self.times > 1 and not self._is_many_weights else ""

    @property
    def _is_many_weights(self) -> bool:
        return self.view.tier == Tier.WEIGHT and self.times > 1

    def paths(self) -> list[str]:
        """The paths to print: none if the message says where, one if the two agree, or else both."""
        change = self.first[0]
        if self.grouped or not change._view.show_path:
            return []
        return list(dict.fromkeys(p._abridged() for p in (change.left, change.right) if p is not None))

    def scope(self) -> str:
        """What encloses the change, unless the message says so, and its line of code."""
        a, b = self.sides
        scope = a.scope or b.scope
        parts = () if all(part in self.message for part in scope) else scope
        here, there = a.source_line or b.source_line, b.source_line or a.source_line
        line = here if here == there else f"{here} (a), {there} (b)"
        line = "" if self.view.tier == Tier.WEIGHT else line  # No line of code has changed a weight.
        return " > ".join(filter(None, (self.view.within, *parts, line)))

    def lines(self) -> tuple[Sequence[Line], Sequence[Line]]:
        """Both sides' lines of the first occurrence, unless they only repeat the message or each other."""
        a, b = (side.lines() for side in self.sides)
        message = self.message
        if [x.text for x in a] == [y.text for y in b] or all(line.text in message for line in (*a, *b)):
            return (), ()
        return a, b

    def members(self) -> list[ChangeRecord]:
        """The changes in a group that its lines may not show: a weight's content, say."""
        return [change for change in self.first if change.kind == "changed"] if self.grouped else []


class Outline(NamedTuple):
    """What a report says, in order. With a `verdict`, that takes the place of the entries."""

    heading: str
    verdict: str
    summary: Sequence[tuple[str, str]]
    counts: list[tuple[str, Counter[ChangeKind]]]  # By subject, for a long report that has no summary.
    entries: list[Entry]
    omitted: str  # Says what was cut or folded, if anything was.


def outline(findings: Findings, limit: int | None) -> Outline:
    if limit is not None and limit < 0:
        raise ValueError(f"limit is a number of entries or None, not {limit}")
    changes, verdict, summary = findings.changes, findings.verdict, findings.summary
    heading = counted(len(changes), "change") if changes else "same"
    if verdict and limit is not None:
        omitted = f"{heading} not listed" if changes else ""
        return Outline(heading, verdict, (), [], [], omitted)
    entries = _entries(changes, fold=limit is not None)
    if summary:
        heading = f"different: {heading}"
        entries.sort(key=_rank)
    elif len(entries) < len(changes):
        heading += f" in {counted(len(entries), 'entry', 'entries')}"
    if limit is None or len(entries) <= limit:
        is_folded = limit is not None and any(e.times > 1 or e.view.tier == Tier.ROUTINE for e in entries)
        footer = "repeated groups are shown once" if is_folded else ""
        return Outline(heading, verdict, summary, [], entries, footer)
    shown = _varied(entries, limit)
    hidden = len(changes) - sum(entry.size for entry in shown)
    counts = [] if summary else _counts(changes)
    return Outline(heading, "", summary, counts, shown, f"{counted(hidden, 'more change')} not listed")


def counted(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def first_few(words: Sequence[str], most: int) -> str:
    return ", ".join([*words[:most], "..."] if len(words) > most else words)


def percent(error: float | None) -> str:
    """An error to two digits: as a percentage, unless it is too small or too large to read as one."""
    if error is None or not math.isfinite(error):
        return "no finite size"
    if 1e-4 <= error < 100:
        return f"{float(f'{100 * error:.2g}'):,g}%"
    return f"{error:.2g}".replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")


def _module(occurrence: _Occurrence) -> str:
    view = occurrence[0]._view
    return view.group.module if view.group else view.module


def _place(occurrence: _Occurrence) -> str:
    view = occurrence[0]._view
    return _module(occurrence) or ("" if view.group else view.a.name or view.b.name or "")


def _entries(changes: Sequence[ChangeRecord], fold: bool) -> list[Entry]:
    occurrences: dict[object, _Occurrence] = {}
    for position, change in enumerate(changes):
        group = change._view.group
        occurrences.setdefault(position if group is None else ("group", group.number), []).append(change)
    keys: dict[object, object] = (
        {key: _likeness(each[0]) for key, each in occurrences.items()} if fold else {}
    )
    times = Counter(keys.values())
    weights = [
        key
        for key, each in occurrences.items()
        if fold and each[0]._view.tier == Tier.WEIGHT and each[0].kind == "changed"
    ]
    weights.sort(key=lambda key: -occurrences[key][0]._view.error)
    rest = weights[_WEIGHTS_SHOWN:] if len(weights) > _WEIGHTS_SHOWN + 1 else []
    entries: dict[object, list[_Occurrence]] = {"weights": [occurrences.pop(key) for key in rest]}
    for key, each in occurrences.items():
        like = keys.get(key)
        is_folded = like is not None and (each[0]._view.group or times[like] >= _MANY_ALIKE)
        entries.setdefault(like if is_folded else key, []).append(each)
    return [Entry(each) for each in entries.values() if each]


def _likeness(change: ChangeRecord) -> object:
    view = change._view
    if view.group is None and view.likeness is None:
        return None
    return view.group and view.group.pattern, view.likeness, view.tier, view.within, view.a.scope[:1]


def _rank(entry: Entry) -> tuple[object, ...]:
    """The interface, the weights by falling error, what happens once, and then what repeats."""
    tier = entry.view.tier
    is_edit = tier in (Tier.EDIT, Tier.MINOR)
    return Tier.EDIT if is_edit else tier, entry.times > 1, tier, -entry.view.error


def _varied(entries: list[Entry], limit: int) -> list[Entry]:
    """Choose `limit` entries with some of each sort, so that many weights cannot hide one operator."""
    seen: Counter[tuple[object, ...]] = Counter()
    ranks = []
    for position, entry in enumerate(entries):
        view = entry.view
        sort = (entry.kind, view.tier, view.group.pattern if view.group else view.subject)
        again = 0 if view.tier == Tier.WEIGHT else seen[sort]
        ranks.append((view.tier > Tier.EDIT, again, view.tier, -entry.size, position))
        seen[sort] += 1
    return [entries[position] for position in sorted(rank[-1] for rank in sorted(ranks)[:limit])]


def _counts(changes: Sequence[ChangeRecord]) -> list[tuple[str, Counter[ChangeKind]]]:
    subjects: dict[str, Counter[ChangeKind]] = {}
    for (subject, kind), count in Counter((c._view.subject or "other", c.kind) for c in changes).items():
        subjects.setdefault(subject, Counter())[kind] = count
    rows = sorted(subjects.items(), key=lambda row: -row[1].total())
    if len(rows) > _SUBJECTS + 1:
        rest = [counts for _, counts in rows[_SUBJECTS:]]
        rows[_SUBJECTS:] = [(f"{len(rest):,} others", sum(rest, Counter()))]
    return rows
