"""`Outside`: what a walk has met that leads out of the program, such as libraries, paths and the clock."""

import re
import sys
from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import PurePath
from types import BuiltinFunctionType, FunctionType
from typing import Any

from isomorph.caching.libraries import (
    NOW,
    PARSES_ARGUMENTS,
    PARSES_TIMES,
    READS_CALLER,
    UNDERSTOOD,
    UNSEEN,
    WATCHED,
    loaded,
)
from isomorph.caching.snapshot.bytecode import CALLS_NOW, Form, form_of
from isomorph.caching.snapshot.guard import CLOCK, FILES, UNWATCHED
from isomorph.caching.snapshot.inputs import Declared
from isomorph.structure.naming import qualified_name

Use = tuple[str, str]  # The name of what is used, and the guard's reason.


class Outside:
    """The walk fills it, and a recording reads it."""

    __slots__ = ("forms", "installed", "long_runs", "memos", "paths", "spaces", "strings")

    def __init__(self) -> None:
        self.paths: list[PurePath] = []
        self.memos: list[Any] = []  # What `lru_cache` has made.
        self.spaces: dict[int, dict[str, Any]] = {}  # The globals of the user's code.
        self.forms: list[Form] = []
        self.installed: list[str] = []
        self.strings: list[str] = []
        self.long_runs: list[Sequence[Any]] = []  # Of atoms, which the snapshot has only a digest of.

    def texts(self) -> Iterator[str]:
        """The strings in the data and in the code."""
        yield from self.strings
        yield from (each for items in self.long_runs for each in items if type(each) is str)
        for form in self.forms:
            for constant in form.body.constants:
                items = constant if type(constant) in (tuple, frozenset) else (constant,)
                yield from (each for each in items if type(each) is str)

    def packages(self) -> set[str]:
        """The installed ones, and the modules of the standard library."""
        return {name.partition(".")[0] for name in self.installed}

    def has_unknown_library(self) -> bool:
        """Whether it reaches one whose use of files cannot be watched."""
        return any(x not in sys.stdlib_module_names or "ctypes" in x for x in self.packages() - UNDERSTOOD)

    def read_for(self, function: FunctionType, declared: Declared) -> dict[str, object]:
        """What libraries may read on a function's behalf: its variables, and the command line."""
        found: dict[str, object] = {}
        form, space = form_of(function.__code__), function.__globals__
        if not form.mentions.isdisjoint(PARSES_ARGUMENTS):
            found["sys.argv"] = sys.argv
        reads_all = any(name.startswith(READS_CALLER) for name in self.installed)
        if reads_all or "query" in form.mentions or "eval" in form.mentions:
            texts = list(self.texts())
            reads_all |= any(text.endswith(("@", "@{}", "@%s")) for text in texts)
            words = {x for text in texts for x in re.findall(r"\w+" if reads_all else r"(?<=@)\w+", text)}
            found |= {x: space[x] for x in sorted(words & space.keys()) if not declared.ignores(space, x)}
            found |= {"local names": form.names} if words else {}
        return found

    def reads_now(self, mentions: frozenset[str], classes: list[type]) -> bool:
        """Whether code parses such a word, or calls `now` on something when only dates have that method."""
        if CALLS_NOW in mentions:
            owners = [cls for cls in classes if any("now" in vars(base) for base in cls.__mro__)]
            if owners and all(issubclass(cls, date) for cls in owners):
                return True
        return not (mentions.isdisjoint(PARSES_TIMES) or NOW.isdisjoint(self.texts()))


def use_of(value: Any, declared: Declared) -> Use | None:
    """If a value is a way out that the guard must hear of."""
    if not declared.is_recorded:
        reader = None if declared.files else loaded().readers.get(id(value))
        return reader and (reader.name, FILES)
    if place := loaded().natives.get(id(value)):  # Here it is no global, so nothing can stand in for it.
        action = WATCHED[place.name].action
        return None if action == "seed" else (place.name, CLOCK if action == "clock" else UNWATCHED)
    if type(value) is BuiltinFunctionType and reads_date(value.__self__, value.__name__):
        return value.__qualname__, CLOCK
    if type(value) is FunctionType and value.__name__ in NOW:  # A library's, such as `arrow.now`.
        return qualified_name(value), CLOCK
    if issubclass(type(value), type) and (name := qualified_name(value)) in UNSEEN:
        return name, UNWATCHED
    return None


def reads_date(owner: object, attribute: str) -> bool:
    """These classes are written in C, so their methods cannot be watched."""
    return attribute in NOW and isinstance(owner, type) and issubclass(owner, date)
