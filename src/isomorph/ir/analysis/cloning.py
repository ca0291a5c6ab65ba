"""Copies of a graph: on its own, or as part of another."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from operator import is_
from typing import Any

from isomorph.ir.analysis.def_use import Analysis
from isomorph.ir.analysis.mentions import is_leaf, parts_of, with_parts
from isomorph.ir.analysis.survey import as_graph, label
from isomorph.ir.checks import as_tuple, wrong
from isomorph.ir.graph import CNode, FuncGraph, GraphNode, Parameter, ValueNode
from isomorph.structure.collector import collector_paused
from isomorph.structure.traversal import Memo, fold


@collector_paused()
def clone(graph: FuncGraph, *, analysis: Analysis | None = None) -> FuncGraph:
    """A copy of `graph` and the graphs nested in it. Free variables and unrelated graphs stay shared.

    A key follows its node, so a graph that holds the key of a copied node is copied too. With an
    `analysis` that covers `graph`, the work is that of the copy alone, and not of all that it calls.
    """
    copier = _Copier(as_graph(graph, "the graph to clone"), analysis)
    result: FuncGraph = copier.copy(graph)
    copier.finish()
    return result


@collector_paused()
def inline(
    graph: FuncGraph, arguments: Iterable[object], into: FuncGraph, *, analysis: Analysis | None = None
) -> GraphNode:
    """The node that stands for the call ``graph(*arguments)``: a copy of the body, owned by `into`.

    `into` is usually unfinished. What is copied is as for `clone`, but a recursive call still goes to
    `graph`. The key of a parameter follows its argument. If that is a constant, or two keys would become
    one, the argument is first passed through an identity graph.
    """
    as_graph(graph, "the graph to inline")
    as_graph(into, "the graph to inline into")
    given = [a if isinstance(a, GraphNode) else ValueNode(a) for a in as_tuple(arguments, "the arguments")]
    if len(given) != len(graph.parameters):
        raise TypeError(f"{label(graph)} takes {len(graph.parameters)} arguments, not {len(given)}")
    copier = _Copier(graph, analysis)
    copier.put(graph, graph)
    copier.owners[graph] = into
    keyed = copier.survey.values.keyed
    taken: set[GraphNode] = set()
    for parameter, argument in zip(graph.parameters, given, strict=True):
        if parameter in keyed:
            if isinstance(argument, ValueNode) or argument in keyed or argument in taken:
                same = Parameter(parameter.name)
                argument = CNode(into, (FuncGraph((same,), same, "identity"), argument), parameter.name)
            taken.add(argument)
        copier.put(parameter, argument)
    result: GraphNode = copier.copy(graph.output)
    copier.finish()
    return result


def _scope(graph: FuncGraph, analysis: Analysis) -> set[FuncGraph]:
    """The graphs to copy."""
    nested = analysis._survey.scope(graph)
    if analysis._passive is analysis._survey or analysis._passive.scope(graph) == nested:
        return nested
    # Some other graph holds a key. It is copied only if `graph` reaches it, and not if it encloses `graph`:
    # its nodes are then the free variables, which stay shared.
    own = analysis if analysis.root is graph else Analysis(graph)
    around = []
    outer = analysis.parent(graph)
    while outer is not None:
        around.append(outer)
        outer = analysis.parent(outer)
    return own._passive.scope(graph, without=around)


class _Copier:
    """Copies on demand what belongs to the graphs in scope, and each value that holds any of it."""

    def __init__(self, graph: FuncGraph, analysis: Analysis | None) -> None:
        if analysis is None:
            analysis = Analysis(graph)
        elif not isinstance(analysis, Analysis):
            raise wrong("analysis", "an Analysis", analysis)
        self._scope = _scope(analysis._known(graph), analysis)
        self.survey = analysis._passive
        self._copies: Memo[Any, Any] = {}
        self.owners: dict[FuncGraph, FuncGraph] = {}
        self._unfinished: list[FuncGraph] = []

    def finish(self) -> None:
        """Outputs come last: without them, everything refers only to what was built before it."""
        while self._unfinished:
            graph = self._unfinished.pop()
            self.copy(graph).output = self.copy(graph.output)

    def copy(self, root: Any) -> Any:
        opened: list[Sequence[Any] | None] = []  # The parts of the items in progress.

        def parts(item: Any) -> Sequence[Any]:
            opened.append(self._parts(item))
            return opened[-1] or ()

        def built(item: Any, copies: list[Any]) -> Any:
            old = opened.pop()
            return item if old is None else self._build(item, old, copies)

        return fold(root, parts, built, memo=self._copies)

    def put(self, item: object, copy: object) -> None:
        self._copies[id(item)] = item, copy

    def _parts(self, item: Any) -> Sequence[Any] | None:
        """What must be copied first, or None if `item` stays shared."""
        if isinstance(item, CNode):
            return (item.graph, *item.inputs) if item.graph in self._scope else None
        if isinstance(item, ValueNode):
            return (
                (item.value,) if not is_leaf(item.value) and self.survey.values.inside(item.value) else None
            )
        if isinstance(item, Parameter):
            return (item.abstract,) if self.survey.parameters.get(item) in self._scope else None
        if isinstance(item, FuncGraph):
            return item.parameters if item in self._scope else None
        return parts_of(item) or None

    def _build(self, item: Any, old: Sequence[Any], parts: list[Any]) -> Any:
        if isinstance(item, CNode):
            return CNode(self.owners[item.graph], tuple(parts[1:]), item.name)
        if isinstance(item, Parameter):
            return Parameter(item.name, parts[0])
        if isinstance(item, ValueNode):
            return item if parts[0] is item.value else ValueNode(parts[0], item.name)
        if isinstance(item, FuncGraph):
            self._unfinished.append(item)
            self.owners[item] = FuncGraph(parts, name=item.name)
            return self.owners[item]
        return item if all(map(is_, old, parts)) else with_parts(item, parts)
