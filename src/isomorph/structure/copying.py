"""Copies at any depth."""

import copy
from collections.abc import Iterable
from typing import Any

from isomorph.structure._engine import ABSENT, NodeBase
from isomorph.structure.planning import FILL, WHOLE, Planner, field_values, is_singleton


def empty_node(cls: type[NodeBase]) -> Any:
    return NodeBase.__new__(cls)


def _fill(node: Any, values: Iterable[object]) -> Any:
    # `__post_init__` is not run again: it has passed these values, and in a cycle some are still empty.
    for field, value in zip(type(node).__layout__.fields, values, strict=True):
        if value is not ABSENT:
            object.__setattr__(node, field.name, value)
    return node


def copy_node(node: Any) -> Any:
    return node if is_singleton(node) else _fill(empty_node(type(node)), field_values(node))


def _fill_copy(node: Any, memo: dict[int, Any]) -> Any:
    values = [value if value is ABSENT else copy.deepcopy(value, memo) for value in field_values(node)]
    return _fill(memo[id(node)], values)


def _copy_parts(root: object, parts: Iterable[object], memo: dict[int, Any]) -> None:
    planner = memo.get(id(Planner)) or memo.setdefault(id(Planner), Planner())
    is_new = False

    def opened(node: object) -> bool:
        return is_new

    for action, value in planner.plan(root, parts, opened):
        if action is FILL:
            _fill_copy(value, memo)
        elif action is WHOLE:
            # `deepcopy` would not note a tuple that is its own copy, and would go down it again.
            memo[id(value)] = copy.deepcopy(value, memo)
        elif is_new := id(value) not in memo:
            memo[id(value)] = empty_node(type(value))


def deepcopy_node(node: Any, memo: dict[int, Any]) -> Any:
    if is_singleton(node):
        return node
    memo[id(node)] = empty_node(type(node))
    _copy_parts(node, field_values(node), memo)
    return _fill_copy(node, memo)


def deepcopy_call(root: object, memo: dict[int, Any], parts: Iterable[object], *arguments: object) -> Any:
    """A copy of a value that its class makes from `arguments`, which hold `parts`."""
    _copy_parts(root, parts, memo)
    arguments = copy.deepcopy(arguments, memo)
    return memo[id(root)] if id(root) in memo else type(root)(*arguments)  # A cycle has built it already.
