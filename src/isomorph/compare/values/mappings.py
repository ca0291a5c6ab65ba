"""Decides which key of one mapping or set is which of another."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from isomorph.compare.pairing import LEFT, RIGHT, Pairing
from isomorph.compare.values.summaries import Summaries


def pair_keys(
    ours: Sequence[object],
    theirs: Sequence[object],
    summaries: tuple[Summaries, Summaries],
    pairing: Pairing,
    mates: dict[int, int],
) -> dict[int, int]:
    """Map the positions of keys on the left to those on the right. `mates` is such a map to go on from.

    A first round pairs keys that are equal as they stand. In a second, unpaired variables match anything.
    """

    def known_by(key: object, side: int, wild: bool) -> Hashable:
        summary = summaries[side].of(key)
        known: list[Hashable] = []
        for blank in summary.blanks:
            if (mate := pairing.partner(blank, side)) is None:
                known.append(None if wild else id(blank))
                continue
            known.append((id(blank if side == LEFT else mate),))
            if blank is key:  # A paired key is itself, even if its fields have changed.
                return tuple(known)
        return summary.shape, *known

    for wild in (False, True):
        spare: defaultdict[Hashable, list[int]] = defaultdict(list)
        taken = set(mates.values())
        for j in reversed(range(len(theirs))):
            if j not in taken:
                spare[known_by(theirs[j], RIGHT, wild)].append(j)
        for i, key in enumerate(ours):
            if i not in mates and (others := spare.get(known_by(key, LEFT, wild))):
                mates[i] = others.pop()
    return mates
