"""The digests of files. As in git, one is taken again only if a file's size, times or inode change."""

import os
import time
from collections.abc import Iterator

from blake3 import blake3

Stamp = tuple[int, int, int, int]

# Two writes within one tick of a file system's clock get the same time. Linux ticks at least every 10 ms,
# Windows every 16, and FAT, whose times have no fraction, every two seconds.
_FINE_TICK, _COARSE_TICK = 20_000_000, 2_000_000_000
_BLOCK = 1 << 20
_MOST_KNOWN = 1 << 17
_known: dict[tuple[int, Stamp], str] = {}


def digest(*parts: object) -> str:
    return blake3(ascii(parts).encode()).hexdigest(16)


def stamp_of(status: os.stat_result) -> Stamp:
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def stamped_digest(path: str | os.PathLike[str]) -> tuple[str, Stamp | None]:
    """The digest, and a stamp that vouches for it, unless a write might leave that stamp as it is."""
    status = os.stat(path)
    stamp = stamp_of(status)
    if known := _known.get((status.st_dev, stamp)):
        return known, stamp
    wait = _time_to_next_tick(status)
    if 0 < wait <= _FINE_TICK and status.st_size >= _BLOCK:  # Which is cheaper than reading it again.
        time.sleep(wait / 1e9)
        wait = 0
    hasher, size = blake3(), 0
    with open(path, "rb", buffering=0) as stream:
        while block := stream.read(_BLOCK):
            hasher.update(block)
            size += len(block)
        is_steady = stamp_of(os.fstat(stream.fileno())) == stamp
    digest = hasher.hexdigest(16)
    if wait > 0 or not is_steady or size != status.st_size:  # The size is false in /proc and /sys.
        return digest, None
    if len(_known) > _MOST_KNOWN:
        _known.clear()
    _known[status.st_dev, stamp] = digest
    return digest, stamp


def file_digest(path: str | os.PathLike[str]) -> str:
    return stamped_digest(path)[0]


def walk(top: str) -> Iterator[tuple[str, list[str]]]:
    """Each folder with the names of its files. It follows links, but not around a circle."""
    above: dict[str, tuple[str, ...]] = {}
    for folder, inner, names in os.walk(top, followlinks=True):
        chain = (*above.pop(folder, ()), os.path.realpath(folder))
        inner[:] = [x for x in inner if os.path.realpath(os.path.join(folder, x)) not in chain]
        above |= {os.path.join(folder, x): chain for x in inner}
        yield folder, names


def _time_to_next_tick(status: os.stat_result) -> int:
    now = time.time_ns()
    changed = max(status.st_ctime_ns, status.st_mtime_ns if status.st_mtime_ns <= now else 0)
    return changed + (_FINE_TICK if changed % 1_000_000_000 else _COARSE_TICK) - now
