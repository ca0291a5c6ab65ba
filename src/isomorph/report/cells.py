"""Users' text made safe to show, and measured in the cells of a fixed-width font."""

import html
import re
from collections.abc import Iterable
from itertools import groupby
from unicodedata import category, east_asian_width

from isomorph.report.records import Line
from isomorph.structure.printing import escaped

_DOTS = "..."
_LONGEST = 500
# Exporters name values like files. This is all but the last folder of a name.
_FOLDERS = re.compile(r"(?<![^( ])/?(?:[\w.]++/){2,}(?=[\w.]++/)")
_NUMBERED = re.compile(r"\d$")


def cells(text: str) -> int:
    """The width of text that is escaped already."""
    if text.isascii():
        return len(text)
    return sum(0 if category(c) in ("Mn", "Me") else 2 if east_asian_width(c) in "WF" else 1 for c in text)


def shortened(text: str, width: int | None) -> str:
    """Escape text, and cut out its middle if it is too wide: the ends of a name tell most."""
    text = escaped(text)
    if width is None or cells(text) <= width:
        return text
    room = width - len(_DOTS)
    return _take(text, room // 2) + _DOTS + _take(reversed(text), room - room // 2)[::-1]


def as_html(text: str) -> str:
    return html.escape(shortened(text, _LONGEST))


def without_folders(text: str) -> str:
    """Text with fewer folders in its names.

    Those with a number stay, since they tell which layer is meant.
    """

    def cut(found: re.Match[str]) -> str:
        kept = [folder if _NUMBERED.search(folder) else _DOTS for folder in found[0].strip("/").split("/")]
        return "".join(f"{folder}/" for folder, _ in groupby(kept))

    return _FOLDERS.sub(cut, text)


def clipped(text: str, width: int, *, keep_end: bool = False) -> str:
    """Cut text that is escaped already to `width`, keeping its start or its end."""
    if cells(text) <= width:
        return text
    room = width - len(_DOTS)
    return _DOTS + _take(reversed(text), room)[::-1] if keep_end else _take(text, room) + _DOTS


def windowed(line: Line, width: int | None) -> tuple[str, str, str]:
    """What is before, in and after the mark, escaped, and cut around the mark to fit `width`."""
    start, end = line.mark or (0, 0)
    before, token, after = map(escaped, (line.text[:start], line.text[start:end], line.text[end:]))
    if width is None or cells(before + token + after) <= width:
        return before, token, after
    before, after = without_folders(before), without_folders(after)
    if line.mark is None and (at := after.find(" = ")) > width // 3:  # Keep the operator in sight.
        after = shortened(after[:at], max(width // 3, width - cells(after[at:]))) + after[at:]
    token = shortened(token, max(width // 2, width - cells(before + after)))
    room = width - cells(token)
    before = clipped(before, max(room - cells(after), room * 2 // 3), keep_end=True)
    return before, token, clipped(after, room - cells(before))


def _take(characters: Iterable[str], width: int) -> str:
    taken = []
    for character in characters:
        width -= cells(character)
        if width < 0:
            break
        taken.append(character)
    return "".join(taken)
