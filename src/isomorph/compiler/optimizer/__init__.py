"""The optimiser: repeats one pass, which copies and simplifies a program, until nothing changes."""

from isomorph import ir
from isomorph.compiler.optimizer.inliner import InliningPass
from isomorph.structure.collector import collector_paused

_PASSES = 8


@collector_paused()
def optimize(graph: ir.FuncGraph) -> ir.FuncGraph:
    """A graph that computes the same with inlining, constant folding, common subexpressions, and without
    dead code and needless tuples and environments. Primitives are taken to have no side effects."""
    ir.verify(graph)
    for _ in range(_PASSES):
        one_pass = InliningPass(graph)
        graph = one_pass.run()
        if not one_pass.changed:
            break
    return graph
