"""The words for a fact, and for how one has changed."""

from collections.abc import Sequence

from isomorph.compare.values.describe import both_shown, shown
from isomorph.programs.named.values import JsonFile, RawFile, Typed
from isomorph.report.outline import counted

_SHORT = 6  # A longer list would not fit on a line, so only its first difference is shown.


def fact_text(value: object) -> str:
    if isinstance(value, JsonFile | RawFile):
        return "JSON" if isinstance(value, JsonFile) else counted(len(value.data), "byte")
    if isinstance(value, Typed):
        return f"{value.type} {shown(value.plain)}"
    return "(none)" if value is None else shown(value)


def fact_change(a: object, b: object) -> str:
    """The words for how two unequal values differ."""
    if isinstance(a, Typed) and isinstance(b, Typed) and a.type == b.type:
        a, b = a.plain, b.plain
    if isinstance(a, list | tuple) and isinstance(b, type(a)) and _is_long(a, b):
        # Their texts tell 1 from 1.0, and find NaN equal to NaN.
        unequal = [i for i, (x, y) in enumerate(zip(a, b, strict=False)) if repr(x) != repr(y)]
        words = [] if len(a) == len(b) else [f"{len(a):,} -> {counted(len(b), 'item')}"]
        if unequal:
            at, total = unequal[0], min(len(a), len(b))
            words.append(f"{len(unequal):,} of {total:,} items, first at [{at}]: {both_shown(a[at], b[at])}")
        elif words:
            words.append(f"from {shown(max(a, b, key=len)[min(len(a), len(b))])} on")
        return "; ".join(words) if unequal else ", ".join(words)
    if isinstance(a, str | bytes) and b is not None:
        return both_shown(a, b)
    return f"{fact_text(a)} -> {fact_text(b)}"


def _is_long(a: Sequence[object], b: Sequence[object]) -> bool:
    """Whether two lists have many items, or are cut off before they differ."""
    return max(len(a), len(b)) > _SHORT or shown(a) == shown(b)
