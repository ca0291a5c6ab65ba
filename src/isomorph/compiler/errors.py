"""Source locations, and the error that points at one. Users' pickles name this module."""

import linecache
from typing import NamedTuple
from weakref import WeakKeyDictionary

from isomorph import ir


class Location(NamedTuple):
    """A span within one line of source."""

    file: str
    line: int
    column: int = 0  # In characters, from 0.
    width: int = 1


# Kept beside the graphs, so that a place in the source is no part of a program's structure.
locations: WeakKeyDictionary[ir.CNode, Location] = WeakKeyDictionary()


class CompileError(Exception):
    """The function uses something outside the language, or cannot run on what it is given.

    `message` says what is wrong. `file` and `line` say where, or are None.

    >>> from isomorph import compiler
    >>> try:
    ...     compiler.parse(lambda xs: {x for x in xs})
    ... except compiler.CompileError as error:
    ...     print(error.message)
    a set is not supported in compiled code
    """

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
    """The line of source, with carets under the span."""
    text = linecache.getline(location.file, location.line).rstrip().replace("\t", " ")
    indent = len(text) - len(text.lstrip())
    if not text:
        return ""
    width = max(min(location.width, len(text) - location.column), 1)
    return f"\n    {text[indent:]}\n    {' ' * (location.column - indent)}{'^' * width}"
