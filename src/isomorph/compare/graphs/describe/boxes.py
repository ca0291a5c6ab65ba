"""Chooses the boxes for the drawing of a change: the changed vertices and their neighbours."""

from collections.abc import Mapping, Sequence
from typing import Literal

from isomorph import ir
from isomorph.compare.graphs.describe.lines import Printer
from isomorph.compare.graphs.dialect import Vertex
from isomorph.report.records import Box

Item = Vertex | ir.ValueNode
State = Literal["same", "changed", "added", "removed"]

_CENTRE = 24
_NEIGHBOURS = 4


def neighbours(printer: Printer, vertex: Vertex) -> list[Item]:
    """A few of its operands and users: a value may have thousands."""
    return [*printer.index.sources(vertex)[:_NEIGHBOURS], *printer.index.users(vertex)[:_NEIGHBOURS]]


def draw(
    printer: Printer, centre: Sequence[Item], states: Mapping[Item, State], *, expand: bool = True
) -> list[Box]:
    """Boxes for `centre` and, with `expand`, for what it touches. Operands come before their users."""
    items = dict.fromkeys(centre[:_CENTRE])
    for item in list(items) if expand else ():
        if not isinstance(item, ir.ValueNode):
            items.update(dict.fromkeys(neighbours(printer, item)))
    numbers = printer.index.numbers
    shown = sorted(
        filter(_is_drawn, items), key=lambda item: -1 if isinstance(item, ir.ValueNode) else numbers[item]
    )
    places = {item: place for place, item in enumerate(shown)}
    boxes = []
    for item in shown:
        sources = () if isinstance(item, ir.ValueNode) else printer.index.sources(item)
        inputs = tuple(dict.fromkeys(places[source] for source in sources if source in places))
        boxes.append(Box(*_words(printer, item), states.get(item, "same"), inputs))
    return boxes


def _is_drawn(item: Item) -> bool:
    return not (isinstance(item, ir.ValueNode) and isinstance(item.value, ir.NoneValue))


def _words(printer: Printer, item: Item) -> tuple[str, str]:
    if isinstance(item, ir.ValueNode):
        return printer.dialect.value(item.value), item.name
    if isinstance(item, ir.CNode) and printer.dialect.returns(item):
        return "return", ""
    return printer.noun(item), printer.name(item)
