"""Summaries of subtrees: a hash that leaves out variables and dag nodes, and a list of those.

The parts that are left out are called blanks. So a summary does not depend on where its subtree stands, and
two subtrees that differ only by renaming have the same shape.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from isomorph.compare.handlers import HANDLERS
from isomorph.structure import CycleError, structural_hash
from isomorph.structure._engine import Layout, layout_of, take_apart
from isomorph.structure.parts import KEYED, is_leaf

NUMBERED = ("var", "dag")
_KEPT = 16  # Of a subtree's blanks and of its parts, so that a summary has a bounded size.


class Summary(NamedTuple):
    """What is known of one subtree, in bounded space."""

    shape: int  # The hash.
    size: int = 1
    blanks: tuple[Any, ...] = ()  # The first variables and dag nodes in it, in order, with repeats.
    parts: tuple[int, ...] = ()  # The shapes of its first children.
    head: int = 0  # The shape without the largest child.


class Summaries:
    """The summaries of one side of a comparison, each computed once.

    The walk is written out, since `fold` would cost several calls for each leaf.
    """

    def __init__(self, skip_tensor_content: bool) -> None:
        self._skip = skip_tensor_content
        self._known: dict[int, Summary | None] = {}  # None while in progress.
        self._held: list[object] = []
        self.uses: Counter[int] = Counter()  # By the address of a variable or dag node.

    def of(self, value: object) -> Summary:
        """The summary of `value` itself, even if it is a variable or a dag node."""
        known = self._known.get(id(value))
        if known is not None:
            return known
        if is_leaf(layout_of(type(value))):
            return self._of_leaf(value)
        stack = [self._open(value)]
        while True:
            item, layout, pending, parts = stack[-1]
            for child in pending:
                inner = layout_of(type(child))
                if inner.kind in NUMBERED:
                    self.uses[id(child)] += 1
                    self._held.append(child)
                    parts.append(Summary(0, blanks=(child,)))
                elif is_leaf(inner):
                    parts.append(self._of_leaf(child))
                elif id(child) not in self._known:
                    stack.append(self._open(child))
                    break
                elif (known := self._known[id(child)]) is not None:
                    parts.append(known)
                else:
                    raise CycleError(f"a {type(child).__name__} contains itself")
            else:
                summary = self._known[id(item)] = _combined(item, layout, parts)
                stack.pop()
                if not stack:
                    return summary
                stack[-1][3].append(summary)

    def of_item(self, value: object) -> Summary:
        """The summary by which to align an item. A model's graph is a blank, so its hash must tell it."""
        summary = self.of(value)
        if type(value) in HANDLERS and summary.blanks and layout_of(type(value)).kind == "tree":
            return summary._replace(shape=structural_hash(value, True, self._skip))
        return summary

    def _of_leaf(self, value: object) -> Summary:
        if type(value) in (int, str, float):
            return Summary(structural_hash(value))
        known = self._known.get(id(value))
        if known is None:
            known = self._known[id(value)] = Summary(structural_hash(value, True, self._skip))
            self._held.append(value)
        return known

    def _open(self, value: object) -> tuple[object, Layout, Iterator[Any], list[Summary]]:
        self._known[id(value)] = None
        self._held.append(value)
        layout, fields, items = take_apart(value)
        return value, layout, iter([fields[i] for i in layout.compared] + list(items)), []


def _combined(value: object, layout: Layout, parts: list[Summary]) -> Summary:
    shapes = [part.shape for part in parts]
    if layout.shape in KEYED and layout.shape != "ordered":
        start = len(layout.compared)
        items = shapes[start:]
        shapes[start:] = sorted(
            items if layout.shape == "set" else map(hash, zip(items[::2], items[1::2], strict=True))
        )
    blanks: tuple[Any, ...] = (value,) if layout.kind in NUMBERED else ()
    size, largest, largest_at = 1, 0, 0
    for at, part in enumerate(parts):
        size += part.size
        if part.size >= largest:
            largest, largest_at = part.size, at
        if part.blanks and len(blanks) < _KEPT:
            blanks += part.blanks
    own = (id(type(value)), layout.description)
    head = hash((own, *shapes[:largest_at], *shapes[largest_at + 1 :]))
    # A shared subtree counts at each place, so the size is capped.
    return Summary(hash((own, *shapes)), min(size, 1 << 62), blanks[:_KEPT], tuple(shapes[:_KEPT]), head)
