"""Which variable or dag node on the left is which on the right."""

from collections.abc import Iterable
from typing import Any

LEFT, RIGHT = 0, 1


class Pairing:
    """A one-to-one map between objects of the left value and of the right one.

    Each side has a table by address. Holding a partner keeps both addresses from being reused.
    """

    def __init__(self) -> None:
        self.partners: tuple[dict[int, Any], dict[int, Any]] = ({}, {})

    def pair(self, left: object, right: object) -> None:
        self.partners[LEFT][id(left)] = right
        self.partners[RIGHT][id(right)] = left

    def part(self, pairs: Iterable[tuple[object, object]]) -> None:
        forth, back = self.partners
        for left, right in pairs:
            forth.pop(id(left), None)
            back.pop(id(right), None)

    def partner(self, value: object, side: int) -> Any:
        return self.partners[side].get(id(value))
