"""Reads many arrays at once.

Taken one by one, small tensors get no second thread, and checking their file and giving back their pages
costs more than reading them. Here, neighbours in a file form a batch, and threads share the batches.
"""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from isomorph.structure.tensors._sums import are_same, extent
from isomorph.structure.tensors.content import KNOWN_EQUAL
from isomorph.structure.tensors.mapped import HUGE_PAGE, check_unchanged, mapped_file, release
from isomorph.structure.tensors.threads import holds_for_all, thread_count

T = TypeVar("T")
Row = tuple[Any, ...]  # NumPy arrays that are read together.
# The huge pages that a batch touches. For the address of a file and the number of a page: that file's bytes.
_Pages = dict[tuple[int, int], Any]

_PAGES_HELD = 8  # A thread touches about so many huge pages before it gives them back.
_COMPARED = 1 << 20  # The elements of a large array that are compared at a time.


class _Batch(NamedTuple):
    numbers: list[int]  # Of its rows.
    read: list[Any]  # Arrays that cover what the rows hold.


class _Files(dict[int, tuple[Any, int]]):
    """Remembers the mapped file of each array, as its bytes and their address. Unmapped gives None and 0."""

    def of(self, array: Any) -> tuple[Any, int]:
        if (found := self.get(id(array.base))) is None:
            file = None if array.base is None else mapped_file(array)
            found = self[id(array.base)] = file, 0 if file is None else extent(file)[0]
        return found


def in_batches(
    work: Callable[[list[Row]], Sequence[T]], rows: Sequence[Row], go_on: Callable[[Any], bool] = bool
) -> dict[int, T]:
    """What `work` gives for each row, by its number. Reading stops if `go_on` refuses a batch's results."""
    found: dict[int, T] = {}

    def take(batch: _Batch) -> bool:
        for each in batch.read:
            check_unchanged(each)
        results = work([rows[number] for number in batch.numbers])
        found.update(zip(batch.numbers, results, strict=True))
        for each in batch.read:
            release(each)
        return go_on(results)

    size = sum([array.nbytes for row in rows for array in row])
    threads = thread_count(size)
    holds_for_all(take, _batches(rows, min(size / threads, _PAGES_HELD * HUGE_PAGE)), threads)
    return found


def _batches(rows: Sequence[Row], most_bytes: float) -> Iterator[_Batch]:
    """In the order of the first arrays' addresses."""
    files, starts = _Files(), [extent(row[0])[0] for row in rows]
    batch, size = _Batch([], []), 0
    pages: _Pages = {}
    for number in sorted(range(len(rows)), key=starts.__getitem__):
        batch.numbers.append(number)
        for array in rows[number]:
            file, origin = files.of(array)
            size += array.nbytes
            if file is None:
                batch.read.append(array)
            start, end = extent(array)
            page = (start - origin) // HUGE_PAGE
            while origin + page * HUGE_PAGE < end:
                pages[origin, page] = file
                page += 1
        if len(pages) >= _PAGES_HELD or size >= most_bytes:
            yield _with_pages(batch, pages)
            batch, size, pages = _Batch([], []), 0, {}
    if batch.numbers:
        yield _with_pages(batch, pages)


def _with_pages(batch: _Batch, pages: _Pages) -> _Batch:
    """Adds to `batch.read` one array for each run of neighbouring pages."""
    for (origin, first), file in pages.items():
        if file is not None and (origin, first - 1) not in pages:
            end = first + 1
            while (origin, end) in pages:
                end += 1
            batch.read.append(file[first * HUGE_PAGE : end * HUGE_PAGE])
    return batch


def in_pieces(pairs: Iterable[Row], most: int) -> tuple[list[int], list[Row]]:
    """Cuts pairs of contiguous arrays to `most` elements: the number of each piece's pair, and the pieces."""
    owners: list[int] = []
    pieces: list[Row] = []
    for number, pair in enumerate(pairs):
        if pair[0].size <= most:
            pieces.append(pair)
            owners.append(number)
        else:
            a, b = (each.reshape(-1) for each in pair)
            pieces += [(a[at : at + most], b[at : at + most]) for at in range(0, a.size, most)]
            owners += [number] * (len(pieces) - len(owners))
    return owners, pieces


class Bulk:
    """Finds which pairs hold the same bytes. It reads only mapped arrays of one type and shape.

    With `stop_early`, no more is read once a pair differs. `unequal` has the pairs whose bytes differ.
    """

    def __init__(self, pairs: Iterable[tuple[Any, Any]], stop_early: bool = False) -> None:
        known, files = KNOWN_EQUAL.get(), _Files()
        array: Any = getattr(sys.modules.get("numpy"), "ndarray", None)

        def is_mapped(x: Any) -> bool:
            return type(x) is array and x.flags.c_contiguous and files.of(x)[0] is not None

        self._pairs = [
            (x, y)
            for x, y in pairs
            if (id(x), id(y)) not in known
            and is_mapped(x)
            and is_mapped(y)
            and (x.dtype, x.dtype.metadata, x.shape) == (y.dtype, y.dtype.metadata, y.shape)
        ]
        owners, pieces = in_pieces(self._pairs, _COMPARED)
        outcomes = in_batches(are_same, pieces, all if stop_early else bool)
        doubted = {owner for number, owner in enumerate(owners) if not outcomes.get(number)}
        self._equal = known | {(id(x), id(y)) for i, (x, y) in enumerate(self._pairs) if i not in doubted}
        unequal = {owners[number] for number, is_same in outcomes.items() if not is_same}
        self.unequal = [self._pairs[number] for number in sorted(unequal)]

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
