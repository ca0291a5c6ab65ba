from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

from isomorph.compare.pairing import Pairing
from isomorph.compare.values.summaries import Summaries
from isomorph.structure._engine import Summary

class Agreement:
    def __init__(
        self,
        summaries: tuple[Summaries, Summaries],
        pairing: Pairing,
        scopes: Mapping[int, Any],
        one_sided: tuple[Container[int], Container[int]],
    ) -> None: ...
    def passes(self, x: object, y: object) -> bool: ...
    def passes_below(self, x: object, y: object) -> bool: ...

def plainly_same(x: object, y: object) -> bool: ...
def cost_of(
    steps: Iterable[tuple[int | None, int | None]],
    items: tuple[Sequence[Summary], Sequence[Summary]],
    known: tuple[dict[int, Any], dict[int, Any]],
    met: tuple[dict[int, Any], dict[int, Any]],
) -> float: ...
