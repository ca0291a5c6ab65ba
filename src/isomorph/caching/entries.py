"""The files of a cache.

The entries of a function lie in a folder with its name. One is named by a digest of the arguments, its key
and a slot, since calls with one key may have read different files. It holds a header, and then the result as
a saved file. Its time of modification is that of its last use.
"""

import os
import re
import shutil
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, BinaryIO

import msgspec
from xxhash import xxh3_64_intdigest

from isomorph.caching.recording.facts import Fact
from isomorph.caching.variables import MISSING
from isomorph.structure._engine import flatten
from isomorph.structure.storage import dumps
from isomorph.structure.storage.atomic import replacing
from isomorph.structure.storage.frame import read_sections, view_sections, write_sections
from isomorph.structure.storage.table import from_sections, to_sections

NAME = re.compile(r"[0-9a-f]{16}-[0-9a-f]{64}-\d\.iso")
SLOTS = 4  # Enough to go back and forth between branches or targets. The first is the latest.
_PREFIX = struct.Struct("<QQ")  # The header's size and checksum.
_FORMAT = 1  # Seeds the checksum. It goes up when calls record more, so that older entries are misses.
_SMALL = 1 << 16  # A file under this size is read in one go. A larger one is read straight into its tensors.
_MINUTE, _MOST_TOUCHED = 60 * 10**9, 1 << 14
_touched: dict[str, int] = {}
_FEW = 16  # Containers in a plain result. MessagePack repeats shared ones, so more could explode.
_READING = os.O_RDONLY | getattr(os, "O_BINARY", 0)


class Header(msgspec.Struct, array_like=True, gc=False):
    """What can be read of an entry without the classes of its result."""

    keys: list[str]  # Its own, and the one that the call has once its imports are loaded.
    module: str
    body: str  # The fingerprint of the function's own bytecode.
    facts: list[Fact]  # The manifest.
    generators: bytes  # Their states after the call, as a saved file, if it seeded any.
    imports: list[str]  # What a hit must import, for the result's classes or for what the import registers.
    snapshot: bytes  # Without secrets, to explain later misses.
    plain: bytes = b""  # A small result that MessagePack holds exactly, which loads twice as fast from here.
    is_escaped: bool = False  # Whether the names of the facts are stored by their bytes, as one is no UTF-8.


_decode, _encode = msgspec.msgpack.Decoder(Header).decode, msgspec.msgpack.Encoder().encode
_decode_plain = msgspec.msgpack.Decoder().decode


class Entry:
    """An entry whose header has been read. It raises OSError if there is none, and ValueError for damage."""

    __slots__ = ("_data", "_start", "header", "path")

    def __init__(self, path: str) -> None:
        descriptor = os.open(path, _READING)  # A stream would add a tenth to a hit.
        try:
            data = os.read(descriptor, _SMALL)
            size, checksum = _PREFIX.unpack_from(data.ljust(_PREFIX.size))
            start = _PREFIX.size + size
            if len(data) < start <= os.fstat(descriptor).st_size:
                data += os.read(descriptor, start - len(data))
        finally:
            os.close(descriptor)
        if xxh3_64_intdigest(packed := data[_PREFIX.size : start], _FORMAT) != checksum or len(data) < start:
            raise ValueError("the entry is damaged")
        self.path, self.header, self._data, self._start = path, _decode(packed), data, start
        if self.header.is_escaped:
            self.header = _renamed(self.header, lambda name: os.fsdecode(name.encode("latin-1")))

    def result(self, classes: list[type]) -> Any:
        """`MISSING` if it cannot be trusted, or does not load."""
        try:
            if self.header.plain and len(self._data) == self._start:
                return _decode_plain(self.header.plain)
            if len(self._data) < _SMALL:
                return from_sections(view_sections(self._data[self._start :]), classes)
            with self._reopened() as stream:
                sections = read_sections(stream, self._start)
            return from_sections(sections, classes)
        except (OSError, ValueError, TypeError):
            return MISSING

    def refresh(self, facts: list[Fact]) -> None:
        """Write it again with newer stamps, so that later processes need not read those files."""
        with suppress(OSError, ValueError), self._reopened() as source, replacing(self.path) as target:
            _write_header(target, msgspec.structs.replace(self.header, facts=facts))
            source.seek(self._start)
            shutil.copyfileobj(source, target)

    def _reopened(self) -> BinaryIO:
        stream = open(self.path, "rb")  # noqa: SIM115
        if stream.read(_PREFIX.size) != self._data[: _PREFIX.size]:
            stream.close()
            raise ValueError("another process has replaced it")
        return stream


def path_of(stem: str, slot: int = 0) -> str:
    return f"{stem}-{slot}.iso"


def read(path: str) -> Entry | None:
    try:
        return Entry(path)
    except (OSError, ValueError):
        return None


def variant(stem: str, slot: int) -> Entry | None:
    """If it is sound, and of this key."""
    entry = read(path_of(stem, slot))
    return entry if entry and stem[-64:] in entry.header.keys else None


def variants(stem: str) -> list[Entry]:
    return [entry for slot in range(SLOTS) if (entry := variant(stem, slot))]


def write(stems: list[str], header: Header, result: object) -> int:
    """Under each of these, as links to one file. Gives the bytes that the folder has grown by, at most."""
    first, *others = stems
    _make_room(first, header)
    header.plain = _plain(result)
    with replacing(path_of(first)) as stream:
        _write_header(stream, header)
        if not header.plain:
            write_sections(stream, to_sections(result))
        size = stream.tell()
    touch(path_of(first))
    for stem in others:
        _make_room(stem, header)
        with suppress(OSError):
            remove(path_of(stem))
            os.link(path_of(first), path_of(stem))
    return size * len(stems)


def _plain(result: object) -> bytes:
    flat = flatten(result)
    is_simple = not (flat.odd or flat.has_cycle) and all(x in (list, dict) for x, _ in flat.kinds)
    if is_simple and flat.count < _FEW:
        with suppress(TypeError, ValueError, OverflowError):
            if len(packed := _encode(result)) < _SMALL and dumps(_decode_plain(packed)) == dumps(result):
                return packed
    return b""


def _write_header(stream: BinaryIO, header: Header) -> None:
    try:
        packed = _encode(header)
    except UnicodeEncodeError:
        packed = _encode(_renamed(header, lambda name: os.fsencode(name).decode("latin-1")))
    stream.write(_PREFIX.pack(len(packed), xxh3_64_intdigest(packed, _FORMAT)) + packed)


def _renamed(header: Header, rename: Callable[[str], str]) -> Header:
    facts = [msgspec.structs.replace(each, name=rename(each.name)) for each in header.facts]
    return msgspec.structs.replace(header, facts=facts, is_escaped=not header.is_escaped)


def _make_room(stem: str, header: Header) -> None:
    """Move the latest aside, over the least recently used, unless it is of a call that read the same."""

    def inputs(facts: list[Fact]) -> set[tuple[str, str, str]]:
        return {(each.kind, each.name, each.value) for each in facts if not each.is_output}

    def last_use(path: str) -> int:
        return os.stat(path).st_mtime_ns if os.path.exists(path) else 0

    if (latest := read(path_of(stem))) and inputs(latest.header.facts) != inputs(header.facts):
        with suppress(OSError):
            os.replace(latest.path, min((path_of(stem, slot) for slot in range(1, SLOTS)), key=last_use))


def touch(path: str, is_exact: bool = True) -> None:
    """Unless it `is_exact`, at most once a minute, as a mount does with `relatime`."""
    now = time.time_ns()  # The file system's own clock may stand still for milliseconds.
    if is_exact or abs(now - _touched.get(path, 0)) > _MINUTE:
        if len(_touched) > _MOST_TOUCHED:
            _touched.clear()
        _touched[path] = now
        with suppress(OSError):
            os.utime(path, ns=(now, now))


def remove(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)
