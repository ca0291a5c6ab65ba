"""The order in which the calls of one graph can run."""

from collections.abc import Iterator

from isomorph.ir.analysis.nesting import Nesting
from isomorph.ir.analysis.survey import GraphError, Survey, Variable, describe, label
from isomorph.ir.graph import CNode, FuncGraph, GraphNode, ValueNode
from isomorph.structure.collector import collector_paused


@collector_paused()
def schedule(graph: FuncGraph, survey: Survey, nesting: Nesting) -> list[CNode]:
    """The live calls of `graph`, in topological order.

    A call depends on its inputs, and on what the closures among them capture. Those closures may be mutually
    recursive, so this finds strongly connected components, by Gabow's path-based algorithm. A cycle through a
    call is a `GraphError`.
    """

    def needs(item: CNode | FuncGraph) -> Iterator[CNode | FuncGraph]:
        if isinstance(item, CNode):
            parts: tuple[GraphNode, ...] | list[Variable | FuncGraph] = item.inputs
        else:
            parts = (graph.output,) if item is graph else nesting.needs[item]
        for part in parts:
            if isinstance(part, CNode):
                if part.graph is graph:
                    yield part
            elif isinstance(part, ValueNode):
                for held in survey.values.inside(part.value):
                    if isinstance(held, FuncGraph) and nesting.parent.get(held) is graph:
                        yield held
            elif isinstance(part, FuncGraph):
                yield part

    order: list[CNode] = []
    unfinished: list[CNode | FuncGraph] = [graph]
    # The place of an item in `unfinished`, or -1 once its component is complete.
    place: dict[CNode | FuncGraph, int] = {graph: 0}
    starts = [0]  # Where each component that is still open starts in `unfinished`.
    stack = [(0, needs(graph))]
    while stack:
        at, pending = stack[-1]
        for item in pending:
            seen = place.get(item)
            if seen is None:
                place[item] = len(unfinished)
                starts.append(len(unfinished))
                stack.append((len(unfinished), needs(item)))
                unfinished.append(item)
                break
            while 0 <= seen < starts[-1]:
                starts.pop()
        else:
            stack.pop()
            if starts[-1] == at:
                starts.pop()
                for item in unfinished[at:]:
                    place[item] = -1
                    if isinstance(item, CNode):
                        if len(unfinished) > at + 1:
                            raise _circular(item, unfinished[at:])
                        order.append(item)
                del unfinished[at:]
    return order


def _circular(call: CNode, component: list[CNode | FuncGraph]) -> GraphError:
    closure = next(item for item in component if isinstance(item, FuncGraph))
    where = f"{describe(call)} of {label(call.graph)}"
    return GraphError(f"{where} depends on itself through the closure {label(closure)}", call)
