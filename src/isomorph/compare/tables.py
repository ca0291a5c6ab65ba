"""Says how two frames, series or indexes of pandas differ, by column and row."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from isomorph.compare.tensors import differing_elements
from isomorph.structure import structural_equal
from isomorph.structure._engine import layout_of
from isomorph.structure.naming import is_instance_of
from isomorph.structure.printing import brief
from isomorph.structure.tensors.labels import shortest


def is_table(value: object) -> bool:
    return layout_of(type(value)).name.startswith("pandas.") and hasattr(value, "shape")


def table_label(table: Any) -> str:
    return f"{type(table).__name__}[{','.join(map(str, table.shape))}]"


def table_messages(a: Any, b: Any) -> list[str]:
    """A message for each cause, given that the engine finds the two different."""
    if type(a) is not type(b):
        return [f"{table_label(a)} -> {table_label(b)}"]
    if not hasattr(a, "attrs"):
        return _index_messages(a, b) or ["the indexes are stored otherwise"]
    found = [f"index: {each}" for each in _index_messages(a.index, b.index)]
    if a.ndim == 1:
        found += [*_changed("name", a.name, b.name), *_column_messages(a, b, a.index)]
    else:
        ours, theirs = _columns(a), _columns(b)
        found += [f"column {key[0]} removed" for key in ours if key not in theirs]
        found += [f"column {key[0]} added" for key in theirs if key not in ours]
        if [key for key in ours if key in theirs] != [key for key in theirs if key in ours]:
            found.append("the columns stand in another order")
        elif ours.keys() == theirs.keys():
            found += [f"columns: {each}" for each in _index_messages(a.columns, b.columns)]
        for key in filter(theirs.__contains__, ours):
            found += [
                f"column {key[0]}, {each}" for each in _column_messages(ours[key], theirs[key], a.index)
            ]
    return [*found, *_changed("attrs", a.attrs, b.attrs)] or ["the values are stored otherwise"]


def _columns(frame: Any) -> dict[tuple[str, int], Any]:
    """By label and, since labels may repeat, by occurrence."""
    columns, seen = {}, Counter[str]()
    for label, column in frame.items():
        seen[text := _shown(label)] += 1
        columns[text, seen[text]] = column
    return columns


def _shown(value: Any) -> str:
    """NumPy's scalars as Python's, also in the label of a row or column with several levels."""
    return brief(tuple(map(_plain, value)) if type(value) is tuple else _plain(value), 60)


def _plain(value: Any) -> object:
    if not (is_instance_of(value, "numpy", "generic") and value.dtype.kind in "biufU"):
        return value
    return shortest(value.item(), value.dtype.name) if value.dtype.char in "ef" else value.item()


def _changed(what: str, a: object, b: object) -> Iterator[str]:
    if not structural_equal(a, b):
        yield f"{what} {_shown(a)} -> {_shown(b)}"


def _index_messages(a: Any, b: Any) -> list[str]:
    if structural_equal(a, b):
        return []
    found = [
        *_changed("class", type(a).__name__, type(b).__name__),
        *_changed("names", [*a.names], [*b.names]),
    ]
    found += _changed("freq", getattr(a, "freqstr", None), getattr(b, "freqstr", None))
    if len(a) != len(b):
        found.append(f"{len(a):,} -> {len(b):,} rows")
    if a.nlevels == b.nlevels:
        for level in range(a.nlevels):
            found += _column_messages(a.get_level_values(level), b.get_level_values(level), range(len(a)))
    return found


def _column_messages(a: Any, b: Any, rows: Any) -> Iterator[str]:
    """For two series or flat indexes, of which the rows that both have are compared by position."""
    import numpy as np

    if str(a.dtype) != str(b.dtype):
        yield f"dtype {a.dtype} -> {b.dtype}"
        return
    if str(a.dtype) == "category":
        yield from (f"categories: {each}" for each in _index_messages(a.dtype.categories, b.dtype.categories))
        yield from _changed("ordered", a.dtype.ordered, b.dtype.ordered)
    count = min(len(a), len(b))
    ours, theirs = a.array[:count], b.array[:count]
    if not isinstance(a.dtype, np.dtype):
        where = np.flatnonzero([repr(x) != repr(y) for x, y in zip(ours, theirs, strict=True)])
    else:
        where = np.flatnonzero(differing_elements(np.asarray(ours), np.asarray(theirs)))
        if a.dtype.kind == "f":
            where = where[~(ours.isna() & theirs.isna())[where]]
    if len(where):
        more = f" ({len(where):,} of {count:,} rows differ)" if len(where) > 1 else ""
        yield f"row {_shown(rows[where[0]])}: {_shown(ours[where[0]])} -> {_shown(theirs[where[0]])}{more}"
