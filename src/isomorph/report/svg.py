"""Draws a few boxes and the edges between them as SVG, with values flowing downward.

It is a layered layout after Sugiyama: boxes get rows, a long edge gets a dummy place in each row that it
crosses, and sweeps move each place toward the mean of its neighbours.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from html import escape
from statistics import fmean

from isomorph.report.cells import cells, clipped, shortened
from isomorph.report.outline import counted
from isomorph.report.records import Box
from isomorph.structure.printing import escaped
from isomorph.structure.traversal import post_order

_BOXES = 40
_TITLE = 34  # In cells.
_DETAILS = (40, 30, 24, 20, 16, 13)  # The longest with which the drawing fits is used.
_FITS = 680  # Pixels: half a page, when scaled down a little.
_TITLE_CELL, _DETAIL_CELL = 7.9, 6.7  # Pixels a cell, at the font sizes of the style sheet.
_HEIGHT, _ROW, _GAP, _MARGIN = 38, 62, 14, 10
# So that colour is not the only sign of a change.
_SIGNS = {"changed": "~", "added": "+", "removed": "\N{MINUS SIGN}"}


@dataclass(eq=False)
class _Place:
    """A box, or the spot where a long edge crosses a row."""

    box: Box | None
    row: int
    title: str = ""
    detail: str = ""
    width: float = 0
    x: float = 0
    above: list[_Place] = field(default_factory=list)
    below: list[_Place] = field(default_factory=list)

    @property
    def top(self) -> int:
        return _MARGIN + self.row * _ROW

    def label(self, room: int) -> None:
        if self.box is not None:
            self.title = shortened(self.box.title, _TITLE)
            # Neighbours that are named like files share their folders, and differ at the end.
            self.detail = clipped(escaped(self.box.detail), room, keep_end="/" in self.box.detail)
            self.width = max(cells(self.title) * _TITLE_CELL, cells(self.detail) * _DETAIL_CELL, 40) + 20


def draw(boxes: Sequence[Box]) -> str:
    if not boxes:
        return ""
    kept = _kept(boxes)
    rows = _rows(boxes, kept)
    places = [place for row in rows for place in row]
    for room in _DETAILS:
        for place in places:
            place.label(room)
        _arrange(rows)
        left = min(place.x - place.width / 2 for place in places) - _MARGIN
        width = max(place.x + place.width / 2 for place in places) + _MARGIN - left
        if width <= _FITS:
            break
    height = (len(rows) - 1) * _ROW + _HEIGHT + 2 * _MARGIN
    shapes = [shape for place in places for shape in _edges(place)]
    shapes += [_box(place, place.box) for place in places if place.box is not None]
    hidden = len(boxes) - len(kept)
    return (
        f'<div class="iso-drawing"><svg role="img" viewBox="{left:.0f} 0 {width:.0f} {height}" '
        f'width="{width:.0f}" style="min-width:{width * 0.6:.0f}px">{"".join(shapes)}</svg></div>'
        + (f'<p class="iso-dim">{counted(hidden, "more node")} not drawn</p>' if hidden else "")
    )


def _kept(boxes: Sequence[Box]) -> list[int]:
    """The positions of the boxes to draw. Unchanged ones are the first to go."""
    return sorted(sorted(range(len(boxes)), key=lambda at: boxes[at].state == "same")[:_BOXES])


def _rows(boxes: Sequence[Box], kept: list[int]) -> list[list[_Place]]:
    places = {at: _Place(boxes[at], 0) for at in kept}
    inputs: dict[int, list[int]] = {}
    for at in post_order(kept, lambda user: filter(places.__contains__, boxes[user].inputs)):
        # An edge that closes a cycle is left out.
        inputs[at] = [source for source in boxes[at].inputs if source in inputs][:_BOXES]
        places[at].row = 1 + max((places[source].row for source in inputs[at]), default=-1)
    for at in reversed(inputs):  # A weight belongs just above its first user, not in the top row.
        users = [places[user].row for user in inputs if at in inputs[user]]
        places[at].row = min(users, default=places[at].row + 1) - 1

    rows: list[list[_Place]] = [[] for _ in range(1 + max(place.row for place in places.values()))]
    for place in places.values():
        rows[place.row].append(place)
    crossings: dict[tuple[int, int], _Place] = {}  # The edges from one box share a line.
    for at, sources in inputs.items():
        for source in sources:
            last = places[source]
            for row in range(last.row + 1, places[at].row):
                if (source, row) not in crossings:
                    crossings[source, row] = _Place(None, row)
                    rows[row].append(crossings[source, row])
                    _link(last, crossings[source, row])
                last = crossings[source, row]
            _link(last, places[at])
    return [row for row in rows if row]


def _link(source: _Place, user: _Place) -> None:
    source.below.append(user)
    user.above.append(source)


def _port(user: _Place, operand: int) -> float:
    """The x at which an operand's edge enters its user. They go from left to right, so that a swap shows."""
    return user.x + user.width * ((operand + 1) / (len(user.above) + 1) - 0.5)


def _arrange(rows: list[list[_Place]]) -> None:
    """Sweeps up and down, moving each place towards its neighbours in the row that was just settled."""
    for row in rows:
        _settle(row, [0.0] * len(row))
    for sweep in range(5):
        upward = sweep % 2 == 0
        for row in reversed(rows) if upward else rows:
            wishes = []
            for place in row:
                ports = [_port(user, user.above.index(place)) for user in place.below]
                wishes.append(fmean((ports if upward else [s.x for s in place.above]) or [place.x]))
            _settle(row, wishes)


def _settle(row: list[_Place], wishes: list[float]) -> None:
    """Puts each place as near to its wish as it can be without overlap: runs that collide move as one."""
    runs: list[list[float]] = []
    offsets: dict[_Place, float] = {}
    end = 0.0
    for wish, place in sorted(zip(wishes, row, strict=True), key=lambda pair: pair[0]):
        offsets[place] = end + place.width / 2
        end += place.width + _GAP
        runs.append([wish - offsets[place]])
        while len(runs) > 1 and fmean(runs[-2]) > fmean(runs[-1]):
            runs[-2:] = [runs[-2] + runs[-1]]
    shifts = [shift for run in runs for shift in [fmean(run)] * len(run)]
    for (place, offset), shift in zip(offsets.items(), shifts, strict=True):
        place.x = offset + shift


def _edges(user: _Place) -> Iterator[str]:
    for operand, source in enumerate(user.above):
        x, start, end = _port(user, operand), source.top + _HEIGHT, user.top - (5 if user.box else 0)
        middle = (start + end) // 2
        curve = f"M{source.x:.0f} {start}C{source.x:.0f} {middle} {x:.0f} {middle} {x:.0f} {end}"
        ending = "m-3 -1l3 5l3 -5z" if user.box else f"v{_HEIGHT}"
        yield f'<path d="{curve}{ending}"/>'


def _box(place: _Place, box: Box) -> str:
    x, top, left = f"{place.x:.0f}", place.top, f"{place.x - place.width / 2:.0f}"
    title, detail = escape(place.title), escape(place.detail)
    tip = escape(shortened(f"{box.title} {box.detail}".strip(), 300))
    parts = [
        f"<title>{tip}</title>",
        f'<rect x="{left}" y="{top}" width="{place.width:.0f}" height="{_HEIGHT}" rx="6"/>',
        f'<text x="{x}" y="{top + (16 if detail else 23)}">{title}</text>',
    ]
    if detail:
        parts.append(f'<text class="iso-detail" x="{x}" y="{top + 31}">{detail}</text>')
    if box.state in _SIGNS:
        parts.append(f'<circle cx="{left}" cy="{top}" r="7"/>')
        parts.append(f'<text class="iso-sign" x="{left}" y="{top + 4}">{_SIGNS[box.state]}</text>')
    return f'<g class="iso-{box.state}">{"".join(parts)}</g>'
