"""Reading the rows of a flat table."""

from collections.abc import Iterator

from isomorph.structure._engine import Flat


def rows_of(flat: Flat) -> Iterator[tuple[int, int, list[int]]]:
    """The id, the kind and the refs of each row."""
    words = memoryview(flat.codes).cast("I").tolist()
    at = 0
    while at < len(words):
        end = at + 3 + words[at + 2]
        yield words[at], words[at + 1], words[at + 3 : end]
        at = end
