"""Compares many mapped arrays at once, ahead of the engine.

The engine takes one tensor after another, so small ones get neither a second thread nor a long read. Here,
neighbours in a file are compared as one stretch, and the stretches are shared among threads.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from isomorph.structure._engine import same_bytes
from isomorph.structure.tensors.content import KNOWN_EQUAL
from isomorph.structure.tensors.mapped import HUGE_PAGE, check_unchanged, position_in_map, release
from isomorph.structure.tensors.threads import holds_for_all, thread_count

Ids = tuple[int, int]

_STRETCH_BYTES = 1 << 23
_PAGES_HELD = 8  # A thread touches about so many huge pages before it gives them back.


class _Stretch(NamedTuple):
    """Bytes of two mapped files, with the start and end of each pair of arrays that has a part in them."""

    a: Any
    b: Any
    a_start: int
    b_start: int
    parts: list[tuple[Ids, int, int]]

    @property
    def size(self) -> int:
        return self.parts[-1][2]

    def is_same(self, start: int, end: int) -> bool:
        a, b, i, j, _ = self
        return same_bytes(a[i + start : i + end], b[j + start : j + end])


class _Batch(NamedTuple):
    stretches: list[_Stretch]
    pages: dict[tuple[int, int], Any]  # By the id of a file and the number of a huge page: the file.


class Bulk:
    """Finds which pairs hold the same bytes. Any but two mapped arrays of one type are left to the engine.

    With `stop_early`, no more is read once a pair differs. `unequal` has the pairs whose bytes differ.
    """

    def __init__(self, pairs: Iterable[tuple[Any, Any]], stop_early: bool = False) -> None:
        known = KNOWN_EQUAL.get()
        self._pairs = {ids: pair for pair in pairs if (ids := (id(pair[0]), id(pair[1]))) not in known}
        self._stop_early = stop_early
        self._outcomes: list[tuple[Ids, bool]] = []
        stretches = _stretches(self._pairs)
        holds_for_all(self._compare, _batches(stretches), thread_count(sum(each.size for each in stretches)))
        wanted = Counter(ids for stretch in stretches for ids, _, _ in stretch.parts)
        passed = Counter(ids for ids, is_same in self._outcomes if is_same)
        self._equal = known | {ids for ids, count in passed.items() if count == wanted[ids]}
        self.unequal = list(
            {ids: self._pairs[ids] for ids, is_same in self._outcomes if not is_same}.values()
        )

    def has(self, a: Any, b: Any) -> bool:
        """Whether the two are known to be equal."""
        return (id(a), id(b)) in self._equal

    @contextmanager
    def remembered(self) -> Iterator[None]:
        """Inside the block, neither the engine nor another `Bulk` reads the equal pairs again."""
        token = KNOWN_EQUAL.set(self._equal)
        try:
            yield
        finally:
            KNOWN_EQUAL.reset(token)

    def _compare(self, batch: _Batch) -> bool:
        for file in {id(file): file for file in batch.pages.values()}.values():
            check_unchanged(file)
        all_same = True
        for stretch in batch.stretches:
            all_same &= (is_same := stretch.is_same(0, stretch.size))
            is_alone = len(stretch.parts) == 1
            self._outcomes += [
                (ids, is_same or (not is_alone and stretch.is_same(start, end)))
                for ids, start, end in stretch.parts
            ]
        for (owner, first), file in batch.pages.items():
            if (owner, first - 1) not in batch.pages:
                end = first + 1
                while (owner, end) in batch.pages:
                    end += 1
                release(file[first * HUGE_PAGE : end * HUGE_PAGE])
        return all_same or not self._stop_early


def _stretches(pairs: dict[Ids, tuple[Any, Any]]) -> list[_Stretch]:
    """In the order of the left files."""
    spans = []
    files: dict[int, tuple[Any, int]] = {}
    for ids, (x, y) in pairs.items():
        here, there = position_in_map(x, files), position_in_map(y, files)
        if here and there and x.dtype == y.dtype and x.shape == y.shape:
            spans.append((id(here[0]), here[1], ids, here[0], there, x.nbytes))
    found: list[_Stretch] = []
    for _, i, ids, a, (b, j), size in sorted(spans):
        while size:
            last = found[-1] if found else None
            at = last.size if last else 0
            is_next = (
                last and last.a is a and last.b is b and (last.a_start + at, last.b_start + at) == (i, j)
            )
            if not is_next or at == _STRETCH_BYTES:
                found.append(_Stretch(a, b, i, j, []))
                at = 0
            length = min(size, _STRETCH_BYTES - at)
            found[-1].parts.append((ids, at, at + length))
            i, j, size = i + length, j + length, size - length
    return found


def _batches(stretches: list[_Stretch]) -> Iterator[_Batch]:
    batch = _Batch([], {})
    for stretch in stretches:
        batch.stretches.append(stretch)
        for file, start in ((stretch.a, stretch.a_start), (stretch.b, stretch.b_start)):
            for page in range(start // HUGE_PAGE, (start + stretch.size - 1) // HUGE_PAGE + 1):
                batch.pages[id(file), page] = file
        if len(batch.pages) >= _PAGES_HELD:
            yield batch
            batch = _Batch([], {})
    yield batch
