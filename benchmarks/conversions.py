"""Whether `diff` tells a broken conversion from a sound one, on the trial set.

`python -m benchmarks.conversions [FAMILY...]` also names each pair that misses a target.
"""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence

from benchmarks.timing import heading, row
from benchmarks.trial import GROUPS, Case, cases, folder
from isomorph import Diff, models

FIRST_SCREEN, LONGEST = 24, 40
MEASURES = (
    "Sound conversions with a `changed` weight",
    "Faulty twins whose first screen equals the sound twin's",
    "Only the spoilt weights are `changed`, and their modules are on the first screen",
    "Other faults whose module is on the first screen",
    "Sound conversions whose report fits in 40 lines, with no entry left out",
)


def first_screen(diff: Diff) -> str:
    """Without the heading, whose counts may differ by chance."""
    return "\n".join(str(diff).splitlines()[1:FIRST_SCREEN])


def scores(case: Case, diff: Diff, sound: Diff) -> Iterator[tuple[int, bool, bool]]:
    """For each measure that applies: its position, whether this pair counts in it, and whether it should."""
    changed = [each.module for each in diff.weights if each.relation == "changed"]
    screen = first_screen(diff)
    if case.fault is None:
        yield 0, bool(changed), False
        yield 4, len(str(diff).splitlines()) <= LONGEST and "not listed" not in str(diff), True
        return
    yield 1, screen == first_screen(sound), False
    # A spoilt batch norm that has been folded is a spoilt kernel and a spoilt bias of its convolution.
    expected = [sorted(case.modules), *([case.folded_into] * n for n in (1, 2) if case.folded_into)]
    if case.spoils_weights:
        yield 2, sorted(changed) in expected and all(module in screen for module in changed), True
    else:
        yield 3, any(all(module in screen for module in each) for each in expected), True


def measure(families: Sequence[str], verbose: bool = False) -> list[str]:
    hits, totals = Counter[int](), Counter[int]()
    twins: dict[tuple[str, str], Diff] = {}
    for case in sorted(cases(folder(), families), key=lambda case: case.fault is not None):
        diff = models.diff(case.a, case.b)
        sound = twins.setdefault((case.family, case.conversion), diff)
        for position, counts, should in scores(case, diff, sound):
            hits[position] += counts
            totals[position] += 1
            if verbose and counts != should:
                print(f"{case.name}: {'' if counts else 'not: '}{MEASURES[position]}", flush=True)
    return [f"{hits[position]} of {totals[position]}" for position in range(len(MEASURES))]


def main(families: Sequence[str] = ()) -> None:
    groups = {", ".join(families): families} if families else GROUPS
    columns = [measure(each, verbose=bool(families)) for each in groups.values()]
    heading("", *groups)
    for cells in zip(MEASURES, *columns, strict=True):
        row(*cells)


if __name__ == "__main__":
    main(sys.argv[1:])
