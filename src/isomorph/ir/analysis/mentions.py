"""Finds the graphs and nodes that a constant mentions: those that it holds, at any depth.

Values are opened by the layouts of their classes, so this works for a user's classes too.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from isomorph.ir.environment import SymbolicKeyInstance
from isomorph.ir.graph import CNode, FuncGraph, GraphNode, Parameter
from isomorph.ir.immediates import BoolImm, FloatImm, IntImm, NoneValue, StringImm, UIntImm
from isomorph.ir.tensors import TensorValue
from isomorph.ir.values import Primitive
from isomorph.structure.parts import replaceable_parts

Mention: TypeAlias = FuncGraph | GraphNode

_LEAVES = frozenset(
    {BoolImm, FloatImm, IntImm, NoneValue, StringImm, UIntImm, TensorValue, type(None), int, str}
)


def is_leaf(item: Any) -> bool:
    """A quick test for the commonest values that hold no graph and no node."""
    return type(item) in _LEAVES or (type(item) is Primitive and not item.attributes)


def parts_of(item: Any) -> Sequence[Any]:
    """The parts of `item` that may hold a graph or a node, as `with_parts` takes them."""
    return () if is_leaf(item) else replaceable_parts(item)


class Mentions:
    """A cached search for the mentions inside values.

    A symbolic key refers to a node without using its result: a passive reference. With `passive`, such nodes
    are listed too. Without it, only graphs are.
    """

    def __init__(self, passive: bool) -> None:
        self._passive = passive
        # By address. The value is kept too, so that its address is not reused.
        self._known: dict[int, tuple[object, tuple[Mention, ...]]] = {}
        self.met_key = False  # Whether a key or a node was skipped, because this is not passive.
        self.keyed: set[GraphNode] = set()  # The parameters and calls that a passive search has found.

    def inside(self, value: object) -> tuple[Mention, ...]:
        """The mentions in `value`, each once, from left to right. The graphs found are not entered."""
        if is_leaf(value):
            return ()
        if isinstance(value, FuncGraph):
            return (value,)
        if id(value) not in self._known:
            self._known[id(value)] = value, self._search(value)
        return self._known[id(value)][1]

    def _search(self, value: object) -> tuple[Mention, ...]:
        found: dict[Mention, None] = {}
        seen: dict[int, object] = {}
        stack: list[tuple[Any, bool]] = [(value, False)]
        while stack:
            item, leaving = stack.pop()
            if leaving:
                # Cache parts that hold nothing, as other constants may share them. Caching the mentions
                # of every level would take quadratic space.
                if not found:
                    self._known[id(item)] = item, ()
            elif is_leaf(item) or id(item) in seen:
                continue
            elif id(item) in self._known:
                seen[id(item)] = item
                found.update(dict.fromkeys(self._known[id(item)][1]))
            elif isinstance(item, FuncGraph):
                found[item] = None
            elif isinstance(item, GraphNode | SymbolicKeyInstance) and not self._passive:
                self.met_key = True
            elif isinstance(item, Parameter | CNode):
                self.keyed.add(item)
                found[item] = None
            else:
                seen[id(item)] = item
                stack.append((item, True))
                stack += [(part, False) for part in reversed(parts_of(item))]
        return tuple(found)
