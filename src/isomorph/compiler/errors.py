"""Where a call came from, and the error that points there."""

import linecache
from typing import NamedTuple
from weakref import WeakKeyDictionary

from isomorph import ir


class Location(NamedTuple):
    file: str
    line: int
    column: int = 0  # In characters, from 0.
    width: int = 1


# Kept beside the graphs, so that a place in the source is no part of a program's structure.
locations: WeakKeyDictionary[ir.CNode, Location] = WeakKeyDictionary()


class CompileError(Exception):
    """The function uses something outside the language, or cannot run on what it is given."""

    def __init__(self, message: str, location: Location | None = None) -> None:
        super().__init__(message, location)
        self.message = message
        self.file = location.file if location else None
        self.line = location.line if location else None
        self._excerpt = _excerpt(location) if location else ""

    def __str__(self) -> str:
        return (
            self.message if self.file is None else f"{self.file}:{self.line}: {self.message}{self._excerpt}"
        )


def _excerpt(location: Location) -> str:
    text = linecache.getline(location.file, location.line).rstrip().replace("\t", " ")
    indent = len(text) - len(text.lstrip())
    if not text:
        return ""
    width = max(min(location.width, len(text) - location.column), 1)
    return f"\n    {text[indent:]}\n    {' ' * (location.column - indent)}{'^' * width}"
