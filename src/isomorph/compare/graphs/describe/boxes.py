"""Changed vertices among their neighbours, as boxes."""

from collections.abc import Mapping, Sequence
from typing import Literal

from isomorph import ir
from isomorph.compare.graphs.describe.lines import Speller
from isomorph.compare.graphs.edits import Vertex
from isomorph.report.records import Box

Item = Vertex | ir.ValueNode
State = Literal["same", "changed", "added", "removed"]

_CENTRE = 24
_NEIGHBOURS = 4


def neighbours(speller: Speller, vertex: Vertex) -> list[Item]:
    """A few of its operands and users: a value may have thousands."""
    return [*speller.index.sources(vertex)[:_NEIGHBOURS], *speller.index.users(vertex)[:_NEIGHBOURS]]


def draw(
    speller: Speller, centre: Sequence[Item], states: Mapping[Item, State], *, expand: bool = True
) -> list[Box]:
    """Boxes for `centre` and, with `expand`, for what it touches. Operands come before their users."""
    items = dict.fromkeys(centre[:_CENTRE])
    for item in list(items) if expand else ():
        if not isinstance(item, ir.ValueNode):
            items.update(dict.fromkeys(neighbours(speller, item)))
    numbers = speller.index.numbers
    shown = sorted(
        filter(_is_drawn, items), key=lambda item: -1 if isinstance(item, ir.ValueNode) else numbers[item]
    )
    places = {item: place for place, item in enumerate(shown)}
    boxes = []
    for item in shown:
        sources = () if isinstance(item, ir.ValueNode) else speller.index.sources(item)
        inputs = tuple(dict.fromkeys(places[source] for source in sources if source in places))
        boxes.append(Box(*_words(speller, item), states.get(item, "same"), inputs))
    return boxes


def _is_drawn(item: Item) -> bool:
    return not (isinstance(item, ir.ValueNode) and isinstance(item.value, ir.NoneValue))


def _words(speller: Speller, item: Item) -> tuple[str, str]:
    if isinstance(item, ir.ValueNode):
        return speller.spelling.value(item.value), item.name
    if isinstance(item, ir.CNode) and speller.spelling.returns(item):
        return "return", ""
    return speller.noun(item), speller.name(item)
