"""What `diff` returns."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, NamedTuple, overload

from isomorph.structure import AccessPath

ChangeKind = Literal["changed", "added", "removed"]
SHOWN = 20  # Entries in a report that nobody asked to see whole.


class Line(NamedTuple):
    """One line of a program. `mark` is the span of the changed token."""

    text: str
    mark: tuple[int, int] | None = None


class Box(NamedTuple):
    """One node in the drawing of a change. `inputs` are the positions of other boxes in the same drawing."""

    title: str
    detail: str
    state: Literal["same", "changed", "added", "removed"]
    inputs: tuple[int, ...] = ()


class Side(NamedTuple):
    """How one of the two programs spells a change. A report may be cut, so the costly parts are lazy."""

    lines: Callable[[], Sequence[Line]] = tuple
    boxes: Callable[[], Sequence[Box]] = tuple
    # For a change in a graph: the node's name and operator, and what encloses it, outermost first.
    name: str | None = None
    op: str | None = None
    scope: tuple[str, ...] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        # The lazy parts are closures over both programs, so a copy takes their results.
        lines, boxes = partial(tuple, tuple(self.lines())), partial(tuple, tuple(self.boxes()))
        return Side, (lines, boxes, *self[2:])


class Group(NamedTuple):
    """Connected changes that read as one, such as a fusion. Groups of one `pattern` differ only in names."""

    number: int
    pattern: str
    a: Side
    b: Side


class View(NamedTuple):
    """What the reports show of a change. A side that lacks the change may still draw its neighbours."""

    a: Side = Side()
    b: Side = Side()
    # What a long report is summed up by: an operator, "weight", or a class.
    subject: str = ""
    # Whether the message needs the path beside it. In a graph the names say more than a path would.
    show_path: bool = True
    group: Group | None = None


@dataclass(frozen=True, slots=True)
class Change:
    """One difference. `left` and `right` lead to it, and are None on the side that lacks it."""

    kind: ChangeKind
    left: AccessPath | None
    right: AccessPath | None
    message: str
    _view: View = field(default=View(), repr=False, compare=False)

    def __str__(self) -> str:
        from isomorph.report.text import render_change

        return render_change(self)


class Diff(Sequence[Change]):
    """The changes from one value to another. `str` gives the report."""

    def __init__(
        self, changes: Iterable[Change], notes: Iterable[str] = (), *, _ignored: str = "", _verdict: str = ""
    ) -> None:
        self._changes = tuple(changes)
        self.notes = tuple(notes)
        self._ignored = _ignored  # For the heading: "738 renamed values, node order".
        self._verdict = _verdict  # If set, a short report says this and lists no changes: "unrelated".

    def __len__(self) -> int:
        return len(self._changes)

    @overload
    def __getitem__(self, index: int) -> Change: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Change]: ...
    def __getitem__(self, index: int | slice) -> Change | Sequence[Change]:
        return self._changes[index]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Diff | list | tuple):
            return NotImplemented
        return self._changes == tuple(other)

    def report(self, limit: int | None = SHOWN) -> str:
        """The report, with at most `limit` entries. With None, nothing is folded or cut."""
        from isomorph.report.text import render

        return render(self, limit=limit)

    def __str__(self) -> str:
        return self.report()

    def __repr__(self) -> str:
        # What a prompt, a debugger and a failed `assert not diff(a, b)` show.
        return f"<Diff: {self.report()}>"

    def _repr_html_(self) -> str:
        from isomorph.report.html import fragment

        return fragment(self)
