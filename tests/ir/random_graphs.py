"""Seeded random programs over integers, with closures, recursion and mutual recursion.

Every function takes its fuel first and passes on less of it, so every program ends.
"""

import random

from isomorph import ir

# Few names, so that many nodes share one.
NAMES = ("", "", "a", "b", "x", "é")


def random_graph(seed):
    """A well-formed closed graph of two integers: the fuel (keep it under 4) and a number."""
    rng = random.Random(seed)
    (graph,) = _functions(rng, 1, [], [], depth=rng.randint(1, 3))
    return graph


def _call(rng, graph, callee, *arguments):
    callee = ir.Primitive(callee) if isinstance(callee, str) else callee
    return ir.CNode(graph, [callee, *arguments], rng.choice(NAMES))


def _functions(rng, count, numbers, functions, depth):
    """Graphs that see one another, and the `numbers` and `functions` made before them."""
    group = [
        ir.FuncGraph([ir.Parameter("n"), ir.Parameter(rng.choice(NAMES[2:]))], name=rng.choice("fgh"))
        for _ in range(count)
    ]
    for graph in group:
        fuel = graph.parameters[0]
        visible = [*numbers, *graph.parameters]
        _arithmetic(rng, graph, visible)
        if rng.random() < 0.15:
            graph.output = rng.choice(visible)
            continue
        go, stop = ir.FuncGraph([], name="go"), ir.FuncGraph([], name="stop")
        go.output = _body(rng, go, fuel, [*visible], [*functions, *group], depth)
        stop.output = rng.choice([*visible, 7])
        branch = _call(rng, graph, "switch", _call(rng, graph, "gt", fuel, 0), go, stop)
        graph.output = _call(rng, graph, branch)
    return group


def _arithmetic(rng, graph, numbers):
    for _ in range(rng.randint(0, 3)):
        operands = rng.choice(numbers), rng.choice([*numbers[-3:], rng.randint(-3, 3)])
        numbers.append(_call(rng, graph, rng.choice(["add", "sub", "xor"]), *operands))


def _body(rng, graph, fuel, numbers, functions, depth):
    _arithmetic(rng, graph, numbers)
    if depth:
        functions += _functions(rng, rng.randint(1, 3), numbers, functions, depth - 1)
    less = _call(rng, graph, "sub", fuel, 1)
    result = rng.choice(numbers)
    for _ in range(rng.randint(1, 3)):
        callee = rng.choice(functions[-3:] if rng.random() < 0.7 else functions)
        if rng.random() < 0.2:
            callee = _call(rng, graph, "getitem", (rng.choice(functions), callee), 1)
        numbers.append(_call(rng, graph, callee, less, rng.choice(numbers)))
        result = _call(rng, graph, "sub", numbers[-1], result)
    return result
