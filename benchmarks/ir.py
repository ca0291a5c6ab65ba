"""The graph tools on 10,000 calls against 100,000. Linear time shows as a ratio near 10."""

from collections.abc import Callable
from functools import partial

from benchmarks.timing import best_times, duration, heading, row
from isomorph import ir

ADD = ir.Primitive("add")


def one_graph(calls: int) -> ir.FuncGraph:
    f = ir.GraphBuilder("f", "x")
    last: ir.GraphNode = f.parameters[0]
    for i in range(calls):
        last = f.call(ADD, last, i)
    return f.returns(last)


def many_graphs(calls: int) -> ir.FuncGraph:
    """Closed graphs, each of which calls the next."""
    callee: ir.Value = ADD
    for _ in range(calls // 2):
        f = ir.GraphBuilder("f", "x")
        callee = f.returns(f.call(callee, f.call(ADD, *f.parameters, 1)))
    return f.graph


def nested_graphs(calls: int) -> ir.FuncGraph:
    """Each is nested in the last, and the innermost uses a call of every one: the worst case for captures."""
    builders = [ir.GraphBuilder("f", "x") for _ in range(calls // 2)]
    callee: ir.Value = ir.FuncGraph([], name="innermost")
    callee.output = ir.CNode(callee, [ADD, *[f.call(ADD, *f.parameters, 1) for f in builders[1:]]])
    for f in reversed(builders):
        callee = f.returns(f.call(callee, *f.parameters[: len(callee.parameters)]))
    return callee


SHAPES = {"one graph": one_graph, "many graphs": many_graphs, "nested graphs": nested_graphs}


def analyse(graph: ir.FuncGraph) -> object:
    analysis = ir.Analysis(graph)
    return [(analysis.calls(g), analysis.parent(g), analysis.free_variables(g)) for g in analysis.graphs]


def _jobs(graph: ir.FuncGraph) -> dict[str, Callable[[], object]]:
    return {
        "print": partial(ir.to_text, graph),
        "read": partial(ir.from_text, ir.to_text(graph)),
        "clone": partial(ir.clone, graph),
        "analyse": partial(analyse, graph),
        "verify": partial(ir.verify, graph),
    }


def main() -> None:
    heading("Program", "Job", "10,000 calls", "100,000 calls", "Ratio")
    for shape, build in SHAPES.items():
        small, large = _jobs(build(10_000)), _jobs(build(100_000))
        for job in small:
            few, many = best_times(partial(small.get, job), partial(large.get, job), rounds=1)
            row(shape, job, duration(few), duration(many), f"{many / few:.1f}")
