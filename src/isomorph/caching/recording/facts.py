"""`Fact`: one thing that a call has seen or left outside the program, and whether it still holds."""

import glob
import linecache
import os
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator

import msgspec

from isomorph.caching.digests import Stamp, digest, file_digest, stamp_of, stamped_digest, walk
from isomorph.caching.libraries import original
from isomorph.caching.recording import generators, settings
from isomorph.caching.snapshot.imports import spec_of

ABSENT, FOLDER, SPECIAL, UNSET = "absent", "a folder", "no regular file", "unset"
OWN_FILES = (".iso", ".iso.lock")  # With the prefix below, the names of a cache's files.
OWN_PREFIX = ".isomorph-"
_stat = original(os.stat)


class Fact(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """What `observe(kind, name)` gave. A `value` is a digest or a word of ours, and never the user's text."""

    kind: str
    name: str
    value: str
    stamp: Stamp | None = None
    is_output: bool = False


def _kind(path: str) -> str:
    mode = _stat(path).st_mode
    return FOLDER if stat.S_ISDIR(mode) else "a file" if stat.S_ISREG(mode) else SPECIAL


def _link(path: str) -> str:
    return digest(os.readlink(path)) if os.path.islink(path) else _kind(path)


def _status(path: str) -> str:
    status = _stat(path)
    return digest(status.st_mode, status.st_size, status.st_mtime_ns, status.st_uid, status.st_gid)


def _listing(path: str) -> str:
    with os.scandir(path) as entries:
        return digest(sorted((x.name, x.is_dir(), x.is_symlink()) for x in entries if not is_own(x.name)))


def _program(name: str) -> str:
    return file_digest(path) if (path := shutil.which(name)) else ABSENT


def _module(name: str) -> str:
    spec = spec_of(name)
    return digest(spec.origin) if spec else ABSENT


_OBSERVERS: dict[str, Callable[[str], str]] = {
    "file": _kind,  # And the content of a regular one.
    "journal": lambda path: _kind(path) if _stat(path).st_size else ABSENT,  # Opening a database makes one.
    "kind": _kind,
    "link": _link,
    "size": lambda path: str(_stat(path).st_size),
    "status": _status,
    "access": lambda path: digest([os.access(path, mode) for mode in (os.F_OK, os.R_OK, os.W_OK, os.X_OK)]),
    "listing": _listing,
    "pattern": lambda pattern: digest(sorted(glob.glob(pattern, recursive=True))),
    "program": _program,
    "variable": lambda name: digest(name, os.environ[name]) if name in os.environ else UNSET,
    "environment": lambda _: digest(sorted(os.environ.items())),
    "cwd": lambda _: digest(os.getcwd()),
    "module": _module,
    "lines": lambda path: digest(linecache.getlines(path)),
    **settings.OBSERVERS,
    "generator": lambda library: digest(generators.state(library)),
}
PATH_KINDS = frozenset(("file", "journal", "kind", "link", "size", "status", "access", "listing", "pattern"))
_TITLES = {
    "variable": "${}",
    "environment": "the environment",
    "cwd": "the current folder",
    "settings": "the settings of {}",
    "locale": "the locale",
    "zone": "the time zone",
    "dialect": "the CSV dialect {}",
    "logger": "the level of the logger {}",
    "module": "the module {}",
    "generator": "the global generator of {}",
    "listing": "the names in {}",
}


def observe(kind: str, name: str, is_output: bool = False) -> Fact:
    stamp = None
    try:
        value = _OBSERVERS[kind](name)
        if value == "a file" and kind in ("file", "journal"):
            value, stamp = stamped_digest(name)
    except (FileNotFoundError, NotADirectoryError):
        value = ABSENT
    except OSError as error:
        value = f"error {error.errno}"
    return Fact(kind, name, value, stamp, is_output)


def confirmed(facts: list[Fact]) -> list[Fact] | None:
    """None if one no longer holds. Else the same list, or a new one if a file has a better stamp by now."""
    found = facts
    for position, fact in enumerate(facts):
        if (read := settings.OBSERVERS.get(fact.kind)) is not None:  # Each hit has some, so skip `observe`.
            if read(fact.name) != fact.value:
                return None
            continue
        if (stamp := fact.stamp) is not None:
            try:
                now = stamp_of(_stat(fact.name))
            except OSError:
                return None
            if now == stamp:
                continue
            if now[0] != stamp[0]:
                return None
        again = observe(fact.kind, fact.name, fact.is_output)
        if again.value != fact.value:
            return None
        if again.stamp not in (None, stamp):
            found = facts.copy() if found is facts else found
            found[position] = again
    return found


def changes(facts: Iterable[Fact]) -> Iterator[str]:
    """A line for each that no longer holds, such as "words.txt: changed"."""
    for fact in facts:
        if confirmed([fact]) is None:
            before, now = fact.value, observe(fact.kind, fact.name).value
            words = "changed"
            if fact.is_output:
                words = "no longer as the call left it"
            elif UNSET in (before, now):
                words = "unset -> set" if before == UNSET else "set -> unset"
            elif ABSENT in (before, now):
                words = "added" if before == ABSENT else "removed"
            yield f"{title(fact)}: {words}"


def title(fact: Fact) -> str:
    return _TITLES.get(fact.kind, "{}").format(fact.name)


def is_own(name: str) -> bool:
    """Whether a file's name is one that a cache gives. Entries come and go, and no result depends on them."""
    return name.startswith(OWN_PREFIX) or (name.endswith(OWN_FILES) and name[16:17] == name[81:82] == "-")


def below(path: str) -> Iterator[tuple[str, str]]:
    """The kinds and names of the facts that cover a file, or a folder and all that is in it."""
    yield "file", path
    for folder, names in walk(path):
        yield "listing", folder
        yield from (("file", os.path.join(folder, name)) for name in names if not is_own(name))
