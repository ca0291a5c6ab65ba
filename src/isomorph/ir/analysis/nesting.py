"""The nesting forest: which graph is a closure inside which.

The sets of total free variables would tell, but can be quadratic in the depth of nesting. So this works as
loop-nesting forests are built: take the owners innermost first, walk back from each use of an owner's
variable along "is mentioned by" as far as the owner, and collapse all that is met into the owner with
union-find, so that no graph is walked twice.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from isomorph.ir.analysis.survey import GraphError, Survey, Variable, describe, label
from isomorph.ir.graph import FuncGraph
from isomorph.structure.collector import collector_paused
from isomorph.structure.traversal import UnionFind


class Nesting:
    """The parent and the children of each graph.

    `order` must list outer graphs before inner ones. A use of a variable that contradicts it is a
    `GraphError`.
    """

    def __init__(self, survey: Survey, order: Sequence[FuncGraph]) -> None:
        self.parent: dict[FuncGraph, FuncGraph] = {}
        self.children: defaultdict[FuncGraph, list[FuncGraph]] = defaultdict(list)
        # What a graph and those nested in it use of its parent: variables, and sibling graphs.
        self.needs: defaultdict[FuncGraph, list[Variable | FuncGraph]] = defaultdict(list)
        # Of ranks. A set is represented by its outermost graph, since `union` keeps the second root.
        collapsed = UnionFind()
        rank = {graph: i for i, graph in enumerate(order)}
        for owner in reversed(order):
            for variable, user in survey.captures.get(owner, ()):
                pending: list[tuple[FuncGraph, Variable | FuncGraph]] = [(user, variable)]
                while pending:
                    graph, needed = pending.pop()
                    child = order[collapsed.find(rank[graph])]
                    if child is owner:
                        continue
                    if rank[child] < rank[owner]:
                        raise _escape(survey, variable, owner, user)
                    self.needs[child].append(needed)
                    if child not in self.parent:
                        self.parent[child] = owner
                        self.children[owner].append(child)
                        pending += [(other, child) for other in survey.mentioners.get(child, ())]
            for child in self.children.get(owner, ()):
                collapsed.union(rank[child], rank[owner])


def _escape(survey: Survey, variable: Variable, owner: FuncGraph, user: FuncGraph) -> GraphError:
    """The error for a variable that is used outside the scope of its owner."""
    if any(other is owner for _, other in survey.captures.get(user, ())):
        why = "the nesting is cyclic, since each uses a node of the other"
    else:
        why = "it is outside its owner's scope"
    return GraphError(f"{describe(variable)} of {label(owner)} is used in {label(user)}: {why}", variable)


@collector_paused()
def find_nesting(survey: Survey, closed: bool) -> Nesting:
    """The nesting of the surveyed graphs.

    With `closed`, the root is a whole program: the owner of a variable must dominate its uses, that is, lie
    on every chain of mentions from the root to them.
    """
    try:
        return Nesting(survey, list(survey.graphs))
    except GraphError:
        if closed:
            raise
    # The root is a closure that mentions a graph around it, so an outer graph was found after an inner one.
    return Nesting(survey, sorted(survey.graphs, key=lambda graph: -len(survey.scope(graph))))
