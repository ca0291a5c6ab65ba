"""The def-use pass that every analysis starts from, and the errors for ill-formed graphs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TypeAlias

from isomorph.ir.analysis.mentions import Mentions
from isomorph.ir.base import short
from isomorph.ir.graph import CNode, FuncGraph, GraphNode, Parameter, ValueNode
from isomorph.structure.printing import brief
from isomorph.structure.traversal import reachable

# What a graph can own, and so what another can capture.
Variable: TypeAlias = Parameter | CNode


class GraphError(ValueError):
    """A graph is ill-formed. `node` is the node, or the graph, at fault."""

    def __init__(self, message: str, node: GraphNode | FuncGraph | None = None) -> None:
        super().__init__(message)
        self.node = node


def describe(node: object) -> str:
    """A node in a message. Most calls have no name, so the callee is shown as well."""
    if isinstance(node, Parameter):
        return f"the parameter {brief(node.name)}"
    if isinstance(node, CNode):
        callee = node.inputs[0]
        shown = short(callee.value) if isinstance(callee, ValueNode) else callee._operand(False)
        return f"the call {f'%{node.name} = ' if node.name else ''}{shown}(...)"
    return brief(node)


def label(graph: FuncGraph) -> str:
    return f"@{graph.name or '_'}"


class Survey:
    """Def-use tables for the live nodes of `root` and of the graphs that it mentions, directly or not.

    One worklist pass backwards from the outputs fills them. A call whose owner is not among those graphs is a
    free variable, and its inputs are not visited. With `passive`, what symbolic keys and the abstracts of
    parameters refer to counts as used, as cloning needs. Dicts serve as ordered sets, so that no result
    depends on addresses.
    """

    def __init__(self, root: FuncGraph, passive: bool = False) -> None:
        self.root = root
        self.values = Mentions(passive)
        # In order of discovery: each but the root is mentioned by an earlier one.
        self.graphs: dict[FuncGraph, None] = {}
        self.parameters: dict[Parameter, FuncGraph] = {}
        self.users: defaultdict[GraphNode | FuncGraph, list[CNode | FuncGraph]] = defaultdict(list)
        # For each graph, the graphs whose constants hold it.
        self.mentioners: defaultdict[FuncGraph, dict[FuncGraph, None]] = defaultdict(dict)
        # For each graph, the variables of other graphs that it uses directly.
        self.free: defaultdict[FuncGraph, dict[Variable, None]] = defaultdict(dict)
        # For each owner, its variables that other graphs use, with the user.
        self.captures: defaultdict[FuncGraph, list[tuple[Variable, FuncGraph]]] = defaultdict(list)
        self._walk(passive)
        for graph, variables in self.free.items():
            for variable in variables:
                owner = self.owner(variable)
                if owner is not None:
                    self.captures[owner].append((variable, graph))

    def owner(self, node: Variable) -> FuncGraph | None:
        """The graph that owns `node`, or None if that graph is not reached."""
        if isinstance(node, Parameter):
            return self.parameters.get(node)
        return node.graph if node.graph in self.graphs else None

    def scope(self, graph: FuncGraph, without: Iterable[FuncGraph] = ()) -> set[FuncGraph]:
        """`graph` and those nested in it, at any depth. The search does not enter `without`."""
        barred = set(without)

        def nested(outer: FuncGraph) -> list[FuncGraph]:
            others = [user for _, user in self.captures.get(outer, ())]
            if outer is not graph:
                others += self.mentioners.get(outer, ())
            return [other for other in others if other not in barred]

        return set(reachable([graph], nested))

    def _walk(self, passive: bool) -> None:
        users, parameters = self.users, self.parameters
        # Calls that were met before their owner. They are visited if and when it is found.
        waiting: defaultdict[FuncGraph, list[CNode]] = defaultdict(list)
        pending: list[CNode | FuncGraph] = [self.root]
        while pending:
            user = pending.pop()
            inputs: Iterable[GraphNode | FuncGraph]
            if isinstance(user, CNode):
                graph, inputs = user.graph, user.inputs
                if graph not in self.graphs:
                    waiting[graph].append(user)
                    continue
            else:
                graph = user
                self._enter(graph)
                pending += waiting.pop(graph, ())
                inputs = [graph.output]
                if passive:
                    held = [item for p in graph.parameters for item in self.values.inside(p.abstract)]
                    inputs = [graph.output, *held]
            for item in self._with_mentions(inputs):
                known = users[item]
                known.append(user)
                if isinstance(item, CNode):
                    if item.graph is not graph:
                        self.free[graph][item] = None
                    if len(known) == 1:
                        pending.append(item)
                elif isinstance(item, ValueNode):
                    pass
                elif isinstance(item, Parameter):
                    if parameters.get(item) is not graph:
                        self.free[graph][item] = None
                elif isinstance(item, FuncGraph):
                    self.mentioners[item][graph] = None
                    if len(known) == 1 and item is not self.root:
                        pending.append(item)
                else:
                    message = f"{describe(item)} in {label(graph)} is not a parameter, a constant or a call"
                    raise GraphError(message, item)

    def _with_mentions(self, inputs: Iterable[GraphNode | FuncGraph]) -> Iterator[GraphNode | FuncGraph]:
        for item in inputs:
            yield item
            if isinstance(item, ValueNode):
                yield from self.values.inside(item.value)

    def _enter(self, graph: FuncGraph) -> None:
        """Record a newly found graph and its parameters."""
        if not hasattr(graph, "output"):
            raise GraphError(f"the output of {label(graph)} is not assigned", graph)
        self.graphs[graph] = None
        for parameter in graph.parameters:
            first = self.parameters.setdefault(parameter, graph)
            if first is not graph:
                message = f"{describe(parameter)} is owned twice: by {label(first)} and by {label(graph)}"
                raise GraphError(message, parameter)
