"""The optimiser: repeats one pass, which copies and simplifies a program, until nothing changes."""

from isomorph import ir
from isomorph.compiler.optimizer.inliner import InliningPass
from isomorph.structure.collector import collector_paused

_PASSES = 8


@collector_paused()
def optimize(graph: ir.FuncGraph) -> ir.FuncGraph:
    """Return a simpler graph that computes the same. Primitives are taken to have no side effects.

    It inlines calls, folds constants, and eliminates common subexpressions, dead code, and needless tuples
    and environments.

    >>> from isomorph import compiler
    >>> def f(x):
    ...     pair = (x, 2 * 3)
    ...     return pair[0] * pair[1]
    >>> print(compiler.optimize(compiler.parse(f)))
    graph @f(%x) {
      %1 = mul(%x, 6)
      return %1
    }
    """
    ir.verify(graph)
    for _ in range(_PASSES):
        one_pass = InliningPass(graph)
        graph = one_pass.run()
        if not one_pass.changed:
            break
    return graph
