"""Pairs the parts of two values of one structure, with no matching and so no guessing.

The engine must have found the values equal, at least apart from the contents of tensors.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from isomorph import ir
from isomorph.structure._engine import layout_of
from isomorph.structure.parts import is_leaf, parts_of
from isomorph.structure.traversal import reachable

Pair = tuple[Any, Any]
_NODES = (ir.FuncGraph, ir.GraphNode)


def lockstep(left: object, right: object) -> Iterator[Pair]:
    """Each pair of parts, once. The walk goes no further below a pair for which `is_end` is true."""
    return reachable([(left, right)], _parts, _addresses)


def paired_nodes(left: object, right: object) -> Iterator[Pair]:
    """Each pair of graphs, parameters, calls and constants (callees too), once."""
    for pair in lockstep(left, right):
        if type(pair[0]) is ir.CNode or (isinstance(pair[0], _NODES) and not _holds_graph(pair[0])):
            yield pair


def is_end(part: Any) -> bool:
    """Whether it is a constant, a leaf, a set, or a mapping with keys that are not plain.

    Every tensor of a value is, or is inside, one of those.
    """
    if type(part) is ir.ValueNode:
        return type(part.value) is not ir.FuncGraph
    if type(part) is ir.CNode:
        return False
    layout = layout_of(type(part))
    if layout.shape == "mapping":
        return any(type(key) not in (str, int) for key in part)
    return is_leaf(layout) or layout.shape == "set"


def _addresses(pair: Pair) -> tuple[int, int]:
    return id(pair[0]), id(pair[1])


def _holds_graph(node: object) -> bool:
    return type(node) is ir.ValueNode and type(node.value) is ir.FuncGraph


def _parts(pair: Pair) -> Iterable[Pair]:
    a, b = pair
    if type(a) is ir.CNode:
        return zip(a.inputs, b.inputs)  # noqa: B905 (The lengths are equal, and the keyword is slow.)
    if is_end(a):
        return ()
    if layout_of(type(a)).shape == "mapping":  # Equal mappings may list their keys in different orders.
        return [(a[key], b[key]) for key in a]
    return zip(parts_of(a), parts_of(b), strict=True)
