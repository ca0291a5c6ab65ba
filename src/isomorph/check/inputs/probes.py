"""The probes, which each aim at one kind of fault, and the smallest sizes at which one still fails."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping

import numpy as np

from isomorph.check.inputs.draws import Generator, Probe
from isomorph.check.inputs.sizes import MOST_ELEMENTS, Choice, Sizes
from isomorph.check.options import PROBES
from isomorph.weights.lazy import Array

# Many models are traced or tested at 128 or less. Image models want a multiple of their strides.
_LONG, _STRIDE = 128, 32
_LONGEST = 1 << 14  # A larger constant is seldom a length, and attention over it would not fit in memory.
# In elements. Rows seldom interact, so a long batch is only worth it if cheap.
_MOST_IN_A_LONG_BATCH = 1 << 16
_OTHER_BATCH = 3
_BEYOND = 4  # So many positions at least lie past a constant.


def probes(
    generator: Generator,
    ordinary: Probe,
    thresholds: Collection[int],
    tables: Collection[int],
    changed_rows: Mapping[int, Array],
) -> list[list[Probe]]:
    """Each probe, as the forms to try until A takes one.

    `tables` are the lengths of the models' tables, and `changed_rows` the rows in which those differ.
    """
    free, sizes = generator.sizes, ordinary.sizes
    limits = {port.limit for port in generator.ports if port.limit}

    def resized(name: str, *changes: Choice) -> list[Probe]:
        # Padding would hide the end of a long row.
        return [
            Probe({**sizes, **each}, name, padding="none" if name == "long" else "right") for each in changes
        ]

    one_row = dict.fromkeys(free.batches, 1)
    ends = {limit: np.array([0, limit - 1]) for limit in limits}
    found = [
        resized("ones", dict.fromkeys(sizes, 1), one_row | dict.fromkeys(free.tokens, 1), one_row),
        resized("batch", dict.fromkeys(free.batches, _OTHER_BATCH)),
        resized("empty-cache", dict.fromkeys(free.pasts, 0)),
        [Probe(sizes, "changed-rows", "with the rows in which a table differs", rows=changed_rows)],
        [Probe(sizes, "full-mask", "with no padding", padding="none")],
        [Probe(sizes, "left-padding", "with left padding", padding="left")],
        [Probe(sizes, "masked-row", "with a whole row masked", padding="row")],
        [Probe(sizes, "short-length", "with a length that leaves padding", padding="lengths")],
        [Probe(sizes, "table-ends", "with the first and last rows of a table", rows=ends)],
        [Probe(sizes, "large", "with large values", values="large")],
        [Probe(sizes, "zeros", "with rows of zeros", values="zeros")],
        [Probe(sizes, "ties", "with ties", values="ties")],
        [Probe(sizes, "negative", "with negative integers", values="negative")],
        [Probe(sizes, "defaults", "with other values for the inputs that have defaults", values="defaults")],
    ]
    switches = generator.switches(sizes)
    for name in switches:
        for state, on in (("on", {name}), ("off", {*switches} - {name})):
            found.append([Probe(sizes, "switches", f"with {name} alone {state}", switches=on)])
    # A table that no input indexes holds positions, so only a length reaches its rows.
    far = [int(rows.min()) for length, rows in changed_rows.items() if length not in limits]
    numbers = {each for each in (*thresholds, *far) if _LONG < each <= _LONGEST} | {_LONG}
    for length in sorted({((each + _BEYOND) // _STRIDE + 1) * _STRIDE for each in numbers}):
        found.append(resized("long", *_long(free, sizes, length, tables)))
    found = [[each._replace(highest_index=ordinary.highest_index) for each in forms] for forms in found]
    return sorted(filter(None, found), key=lambda forms: PROBES.index(forms[0].name))


def _long(free: Sizes, sizes: Choice, length: int, tables: Collection[int]) -> Iterator[Choice]:
    """All lengths at once, or else one of them; and if A's tables are shorter, as long as those allow."""
    keys = free.lengths or free.batches
    most = MOST_ELEMENTS if free.lengths else _MOST_IN_A_LONG_BATCH
    base = dict.fromkeys(free.batches, 1) if free.lengths else {}
    # Some tables keep two rows for padding, and a past takes up others.
    spare = {0, 2, free.past(sizes), *(sizes[key] for key in free.tokens if free.pasts)}
    shorter = sorted({rows - n for rows in tables for n in spare if rows <= length + _STRIDE}, reverse=True)
    for size in [length, *shorter[: 2 * len(spare)]]:
        alone = [[key] for key in sorted(keys, key=lambda key: key != free.current)]
        for group in alone if free.pasts or len(keys) == 1 else [keys, *alone]:
            change = base | {key: 2 * sizes[key] if sizes[key] >= size == length else size for key in group}
            is_longer = all(change[key] > sizes[key] for key in group)
            if is_longer and max(map(math.prod, free.shapes({**sizes, **change})), default=0) <= most:
                yield change


def narrowed(probe: Probe, sizes: Choice, free: Sizes, fails: Callable[[Probe], bool]) -> str:
    """For a probe of sizes that fails: words for those changes from the ordinary `sizes` that it needs."""
    for group in (free.batches, *([key] for key in free.lengths)):
        back = probe._replace(sizes={**probe.sizes, **{key: sizes[key] for key in group}})
        if back.sizes not in (sizes, probe.sizes) and fails(back):
            probe = back
    longer = [key for key, size in probe.sizes.items() if size > sizes[key] and probe.name == "long"]
    if longer:
        probe = _bisected(probe, longer, max(sizes[key] for key in longer), fails)
    words = free.words({key: size for key, size in probe.sizes.items() if size != sizes[key]})
    return f"only at {words} and above" if longer else f"at {words}"


def smallest(probe: Probe, free: Sizes, fails: Callable[[Probe], bool]) -> Probe:
    """A probe that fails, at the least sizes at which it still does."""
    for group in filter(None, (free.batches, *([key] for key in free.lengths))):
        probe = _bisected(probe, group, 0, fails)
    return probe


def _bisected(probe: Probe, keys: list[int], passing: int, fails: Callable[[Probe], bool]) -> Probe:
    while (middle := (passing + min(probe.sizes[key] for key in keys)) // 2) > passing:
        shorter = probe._replace(sizes={**probe.sizes, **dict.fromkeys(keys, middle)})
        if fails(shorter):
            probe = shorter
        else:
            passing = middle
    return probe
