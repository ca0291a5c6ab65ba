"""The files of a cache.

The entries of a function lie in a folder with its name. Each is a saved file that holds its own name, who
wrote it, the snapshot that explains later misses, and the result. It is named by a digest of the arguments
and then by its key. Its time of modification is that of its last use.
"""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from glob import escape, glob
from typing import Any, NamedTuple

from isomorph.caching.variables import MISSING
from isomorph.structure.storage import load, save
from isomorph.structure.storage.frame import read_sections, view_sections
from isomorph.structure.storage.table import from_sections, plain_leaves

_ENTRY = re.compile(r"[0-9a-f]{16}-[0-9a-f]{64}\.iso")
_SMALL = 1 << 16  # A file under this size is read in one go. A larger one is read straight into its tensors.
_ABANDONED = 3600  # Seconds without a write.
_NEAREST = 8  # How many entries with the same arguments, and how many others, are tried to explain a miss.


class Header(NamedTuple):
    """What can be read of an entry without the classes of its result."""

    name: str
    module: str
    body: str  # The fingerprint of the function's own bytecode.
    snapshot: bytes


def read(path: str, classes: list[type], is_use: bool = True) -> Any:
    """The result in an entry, or `MISSING` if there is none that can be trusted."""
    try:
        descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))  # A stream would add a tenth.
        try:
            data = os.read(descriptor, _SMALL)
        finally:
            os.close(descriptor)
        is_whole = len(data) < _SMALL
        name, _, _, _, result = (
            from_sections(view_sections(data), classes) if is_whole else load(path, types=classes)
        )
    except (OSError, ValueError, TypeError):
        return MISSING
    if name != path.rpartition(os.sep)[2]:
        return MISSING
    if is_use:
        _touch(path)
    return result


def write(path: str, header: Header, result: object) -> None:
    save((*header, result), path)
    _touch(path)


def _touch(path: str) -> None:
    now = time.time_ns()  # The file system's own clock may stand still for milliseconds.
    try:  # noqa: SIM105 (`suppress` would take as long as the call)
        os.utime(path, ns=(now, now))
    except OSError:
        pass


def header_of(path: str) -> Header | None:
    try:
        with open(path, "rb") as stream:
            return Header(*plain_leaves(read_sections(stream))[: len(Header._fields)])
    except (OSError, ValueError, TypeError):
        return None


def listing(folder: str, below: str = "") -> list[tuple[str, int]]:
    """The path and size of each entry, the last used first. Other files are none of ours."""
    found = []
    for path in glob(os.path.join(escape(folder), below, "*.iso")):
        if _ENTRY.fullmatch(os.path.basename(path)):
            with suppress(OSError):  # Another process may evict it meanwhile.
                status = os.stat(path)
                found.append((status.st_mtime_ns, path, status.st_size))
    return [(path, size) for _, path, size in sorted(found, reverse=True)]


def neighbours(path: str) -> Iterator[Header]:
    """The entries that are likeliest to resemble the one that would be at `path`."""
    paths = [each for each, _ in listing(os.path.dirname(path))]
    alike = [each for each in paths if each.startswith(path.rpartition("-")[0])]
    return filter(None, map(header_of, dict.fromkeys(alike[:_NEAREST] + paths[:_NEAREST])))


def remove(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)


def remove_leftovers(folder: str) -> None:
    """Remove the temporary files of writers that were killed."""
    for path in glob(os.path.join(escape(folder), ".isomorph-*.tmp")):
        with suppress(OSError):
            if os.stat(path).st_mtime < time.time() - _ABANDONED:
                os.unlink(path)


def evict(folder: str, max_bytes: int) -> None:
    """Remove the least recently used entries of all functions, until the rest fit."""
    total = 0
    for path, size in listing(folder, "*"):
        total += size if size <= max_bytes else 0  # One that can never fit does not push out the others.
        if total > max_bytes or size > max_bytes:
            remove(path)
