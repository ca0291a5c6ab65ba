"""`Log`: what one call has read and written, and the manifest that this gives."""

import os
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import PurePath
from typing import Literal, NamedTuple

import msgspec

from isomorph.caching.recording.facts import (
    ABSENT,
    FOLDER,
    PATH_KINDS,
    Fact,
    below,
    changes,
    confirmed,
    observe,
    title,
)

# "replace" leaves nothing of what was there, "change" may, "tree" may put files below a folder, and "clear"
# removes a folder with all that is in it.
How = Literal["replace", "change", "remove", "folder", "tree", "clear"]

_LONGEST_PATH = 4096
_MOST_UNSEEN_FILES = 10_000  # A larger folder is seldom read whole, and hashing it would take too long.
_QUOTED = re.compile(r"'([^'\n]+)'|\"([^\"\n]+)\"")  # As SQL names a file.


class _Input(NamedTuple):
    fact: Fact
    is_incidental: bool  # A library's look at a file, which does not count if it then reads or writes that.


class _Output(NamedTuple):
    kind: str
    name: str
    how: How
    was_absent: bool
    thread: int
    counts: bool

    def is_temporary(self) -> bool:
        return self.was_absent and self.how not in ("remove", "clear") and not os.path.lexists(self.name)


class Log:
    """Any thread may call it. `problems` maps each refusal to the word of `allow=` that lifts it."""

    def __init__(self) -> None:
        self.problems: dict[str, str] = {}
        self.unpickled: set[tuple[str, str]] = set()  # The modules and names that pickles have asked for.
        self._cwd = observe("cwd", "")
        self._start = _current_folder()
        # By a place, which is a real path, or a kind and a name. An input also by how it was asked for.
        self._inputs: dict[str, dict[tuple[str, str], _Input]] = {}
        self._outputs: dict[str, _Output] = {}
        self._made_folders: set[str] = set()
        # What it has seen of its own work, by kind and name, each with the place of the output that made it.
        self._products: dict[tuple[str, str], str] = {}
        self._texts: set[str] = set()
        self._named: dict[str, Fact] = {}
        self._named_folders: set[str] = set()

    def read(self, kind: str, name: str, is_incidental: bool = False, known: Fact | None = None) -> None:
        """`known` is what an earlier call saw there, if its result is being used."""
        name, place = self._located(kind, name)
        if maker := self._maker(kind, place):
            if self._outputs[maker].how == "change" and kind == "file" and place not in self._inputs:
                self.problems[f"it reads {name} after adding to it"] = ""
            if not (is_incidental and place in self._outputs):
                self._products[kind, name] = maker
            return
        asked = self._inputs.setdefault(place, {})
        if (earlier := asked.get((kind, name))) is None:
            fact = self._cwd if kind == "cwd" else known or observe(kind, name)
            asked[kind, name] = _Input(msgspec.structs.replace(fact, name=name), is_incidental)
        elif not is_incidental:
            asked[kind, name] = earlier._replace(is_incidental=False)

    def write(self, kind: str, name: str, how: How, counts: bool = True) -> None:
        """Called before the write. One that does not count is a log's, or a library's own variable."""
        name, place = self._located(kind, name)
        was_absent = kind == "file" and not os.path.lexists(name)
        output = _Output(kind, name, how, was_absent, threading.get_ident(), counts)
        if (earlier := self._outputs.setdefault(place, output)) is not output and counts:
            how_now = how if how == "tree" and earlier.how != "clear" else earlier.how
            self._outputs[place] = earlier._replace(how=how_now) if earlier.counts else output
            self._products[kind, name] = place  # One place may have several names.
        if how == "clear" or (was_absent and how in ("folder", "tree")):
            self._made_folders.add(place)

    def inherit(self, facts: Iterable[Fact]) -> None:
        """Take over the manifest of a result that this call uses. Library state is watched anew."""
        for fact in facts:
            if fact.is_output:
                self.write(fact.kind, fact.name, "replace")
            elif fact.kind not in ("settings", "generator"):
                self.read(fact.kind, fact.name, known=fact)

    def name(self, texts: Iterable[str], paths: Iterable[PurePath] = (), with_folders: bool = False) -> None:
        """Count the files that these name, which code that cannot be watched may read or write."""
        words = {text for text in texts if len(text) < _LONGEST_PATH}
        words.update(x or y for text in list(words) for x, y in _QUOTED.findall(text))
        self._texts |= words
        found = [*_among(words), *[x for x in map(os.fspath, paths) if "\0" not in x]]
        if with_folders:  # As in `folder / "model.bin"`.
            folders = [
                *filter(os.path.isdir, found),
                *_among((x for x in words if x.strip("/.")), os.path.isdir),
            ]
            found += _files_in(folders, words)
        for path in found:
            name, place = self._located("file", path)
            if place not in self._named:
                self._named[place] = observe("file", name)
            if with_folders and self._named[place].value == FOLDER:
                self._named_folders.add(place)

    def manifest(self) -> tuple[list[Fact], list[str]]:
        """The facts, and a line for each input that has changed since it was read."""
        self._settle_named()
        inputs, changed = list[Fact](), list[str]()
        for place, asked in list(self._inputs.items()):
            is_written = place in self._outputs
            is_read = any(kind == "file" for kind, _ in list(asked))
            for fact, is_incidental in list(asked.values()):
                if is_incidental and (is_written or is_read):
                    continue
                if (now := confirmed([fact])) is None:
                    changed += changes([fact])
                elif fact.stamp not in (None, now[0].stamp) and not is_written:
                    changed.append(f"{title(fact)}: written to")  # It may have read what stood there between.
                inputs += now or ()
        return [*inputs, *self._left()], changed

    def _maker(self, kind: str, place: str) -> str | None:
        """The place of the output through which the call itself has made what is there."""
        output = self._outputs.get(place)
        is_own = output and output.thread == threading.get_ident() and (output.counts or kind == "variable")
        if output and is_own and (output.how != "folder" or kind != "listing"):
            return place
        while self._made_folders and place not in self._made_folders:
            if place == (place := os.path.dirname(place)):
                return None
        return place if self._made_folders else None

    def _left(self) -> Iterator[Fact]:
        """Its products count as they are now, since a later call would find there what others have added."""
        lasting = {place: x for place, x in list(self._outputs.items()) if x.counts and not x.is_temporary()}
        facts = [fact for fact, maker in list(self._products.items()) if maker in lasting]
        for each in lasting.values():
            facts += below(each.name) if each.how in ("tree", "clear") else [(each.kind, each.name)]
        return (observe(kind, name, is_output=True) for kind, name in dict.fromkeys(facts))

    def _settle_named(self) -> None:
        """A file that has appeared was written, and any other was read."""
        for path in _among(list(self._texts)):
            name, place = self._located("file", path)
            self._named.setdefault(place, Fact("file", name, ABSENT))
        seen = [*self._inputs, *self._outputs]
        for place in list(self._named_folders):
            if not any(f"{each}{os.sep}".startswith(place + os.sep) for each in seen):
                facts = list(islice(below(self._named[place].name), _MOST_UNSEEN_FILES))
                if len(facts) == _MOST_UNSEEN_FILES:
                    words = f"a library may have read any of the many files in {self._named[place].name}"
                    self.problems[f"{words}; pass a string, and name those that count in files="] = ""
                    continue
                for kind, name in facts:
                    self.read(kind, name)
        for place, fact in list(self._named.items()):
            if (output := self._outputs.get(place)) and not output.counts:
                continue
            if fact.value == ABSENT and os.path.lexists(fact.name):
                self.write("file", fact.name, "tree")
            elif not output:
                self.read("file", fact.name, known=msgspec.structs.replace(fact, stamp=None))

    def _located(self, kind: str, name: str) -> tuple[str, str]:
        """The name for the manifest, and the place. A relative path stays so, unless the call has moved."""
        if kind not in PATH_KINDS:
            return name, f"{kind} {name}"
        cwd = self._start if os.path.isabs(name) else _current_folder()
        whole = os.path.join(cwd, name)
        return name if cwd == self._start else whole, os.path.realpath(whole)


def _current_folder() -> str:
    try:
        return os.getcwd()
    except OSError:
        return os.devnull  # It has been removed, and nothing lies below this either.


def _among(texts: Iterable[str], is_wanted: Callable[[str], bool] = os.path.isfile) -> list[str]:
    """Those that name a regular file. Most are no path, which a listing shows faster than `stat`."""
    try:
        starts = {"", ".", "..", *map(str.casefold, os.listdir())}
    except OSError:
        return list(filter(is_wanted, texts))
    likely = (x for x in texts if x.partition("/")[0].casefold() in starts or "\\" in x or x[1:2] == ":")
    return list(filter(is_wanted, likely))


def _files_in(folders: list[str], texts: Iterable[str]) -> list[str]:
    """The regular files that the texts name, if they are taken to start at one of these folders."""
    by_start, found = defaultdict[str, list[str]](list), list[str]()
    for text in texts if folders else ():
        by_start[(text := text.lstrip("/")).partition("/")[0]].append(text)
    for folder in folders:
        with suppress(OSError):
            found += [os.path.join(folder, x) for name in os.listdir(folder) for x in by_start.get(name, ())]
    return list(filter(os.path.isfile, found))
