"""The analyses and `verify`, against their definitions written out naively."""

import random

import pytest

from isomorph import ir
from tests.ir.random_graphs import random_graph


def graphs_in(node):
    if not isinstance(node, ir.ValueNode):
        return []
    items = node.value if isinstance(node.value, ir.ValueTuple) else [node.value]
    return [item for item in items if isinstance(item, ir.FuncGraph)]


def reach(starts, successors):
    found, pending = set(), list(starts)
    while pending:
        if (item := pending.pop()) not in found:
            found.add(item)
            pending += successors(item)
    return found


def inputs(user):
    return [user.output] if isinstance(user, ir.FuncGraph) else list(getattr(user, "inputs", ()))


class Naive:
    def __init__(self, root):
        self.live = reach([root], lambda item: inputs(item) + graphs_in(item))
        self.graphs = {item for item in self.live if isinstance(item, ir.FuncGraph)}
        self.calls = {g: set() for g in self.graphs}
        for node in self.live:
            if isinstance(node, ir.CNode):
                self.calls.setdefault(node.graph, set()).add(node)
        self.own = {g: self.calls[g] | set(g.parameters) for g in self.graphs}
        used = {g: [item for user in [g, *self.calls[g]] for item in inputs(user)] for g in self.graphs}
        self.free = {g: {n for n in used[g] if not isinstance(n, ir.ValueNode)} - self.own[g] for g in used}
        self.total, last = self.free, None
        while self.total != last:
            last = self.total
            self.total = {
                g: last[g].union(*[last[h] for n in used[g] for h in graphs_in(n)]) - self.own[g]
                for g in used
            }

    def owners(self, graph):
        return [g for g in self.graphs if self.own[g] & self.total[graph]]

    def parent(self, graph):
        return max(self.owners(graph), key=lambda g: len(reach([g], self.owners)), default=None)

    def needs(self, call):
        captured = [v for n in call.inputs for h in graphs_in(n) for v in self.total[h]]
        return {n for n in [*call.inputs, *captured] if n in self.calls[call.graph]}


@pytest.mark.parametrize("seed", range(60))
def test_against_the_definitions(seed):
    root = random_graph(seed)
    ir.verify(root)
    analysis, naive = ir.Analysis(root), Naive(root)
    assert set(analysis.graphs) == naive.graphs
    for g in analysis.graphs:
        assert set(analysis.free_variables(g)) == naive.free[g]
        assert set(analysis.total_free_variables(g)) == naive.total[g]
        assert analysis.parent(g) is naive.parent(g)
        assert set(analysis.children(g)) == {h for h in naive.graphs if analysis.parent(h) is g}
        assert all(analysis.owner(node) is g for node in naive.own[g])
        order = analysis.calls(g)
        assert len(order) == len(naive.calls[g]) and set(order) == naive.calls[g]
        assert all(naive.needs(call) <= set(order[:i]) for i, call in enumerate(order))
    users = {item: [] for item in naive.live}
    for user in naive.live:
        for node in inputs(user):
            for item in [node, *set(graphs_in(node))]:
                users[item].append(id(user))
    assert all(sorted(map(id, analysis.users(item))) == sorted(users[item]) for item in users)
    # A closure analysed alone, which may well mention the graphs around it.
    for g in analysis.graphs[:: len(analysis.graphs) // 4 + 1]:
        alone = ir.Analysis(g)
        assert set(alone.total_free_variables(g)) == naive.total[g]
        assert set(alone.calls(g)) == naive.calls[g]
        assert set(alone.children(g)) == set(analysis.children(g))


def test_verify_against_the_definitions():
    verdicts = []
    for seed in range(1500):
        rng = random.Random(seed)
        graphs = [ir.GraphBuilder(f"g{i}", "x") for i in range(rng.randint(2, 4))]
        nodes = [g.parameters[0] for g in graphs]
        for _ in range(6):
            nodes.append(rng.choice(graphs).call(rng.choice(graphs), rng.choice([*nodes, 1, 2, 3])))
        for g in graphs:
            mine = [n for n in nodes if getattr(n, "graph", None) is g.graph]
            g.returns(rng.choice(mine if mine and rng.random() < 0.7 else nodes))
        root = graphs[0].graph
        naive = Naive(root)
        good = set(naive.calls) == naive.graphs and not naive.total[root]
        good = good and not any(
            c in reach(naive.needs(c), naive.needs) for c in nodes[-6:] if c in naive.live
        )
        try:
            ir.verify(root)
        except ir.GraphError:
            assert not good, seed
        else:
            assert good, seed
        verdicts.append(good)
    assert 100 < sum(verdicts) < 1400


def test_a_node_live_only_through_a_closure():
    f, g = ir.GraphBuilder("f", "x"), ir.GraphBuilder("g")
    captured, dead = f.call("neg", *f.parameters), f.call("neg", 1)
    g.returns(captured)
    call = f.call(ir.Primitive("map", {"body": g.graph}), ir.SymbolicKeyInstance(dead, ir.AbstractNone()))
    assert ir.topological_order(f.returns(call)) == [captured, call]
    analysis = ir.Analysis(f.graph)
    assert (analysis.users(captured), analysis.users(dead)) == ([g.graph], [])


def fault(builder, message):
    with pytest.raises(ir.GraphError, match=message) as caught:
        ir.verify(builder.graph)
    return caught.value.node


def trio():
    return [ir.GraphBuilder(name, "x") for name in "fgh"]


def test_an_unassigned_output():
    f, g, _ = trio()
    f.returns(g)
    assert fault(f, "the output of @g is not assigned") is g.graph


def test_a_parameter_owned_twice_or_never():
    f, g, h = trio()
    f.returns(ir.FuncGraph(f.parameters, 1, "twin"))
    assert fault(f, "'x' is owned twice: by @f and by @twin") is f.parameters[0]
    g.returns(h.parameters[0])
    assert fault(g, "'x' is used in @g, but no graph reached from @g owns it") is h.parameters[0]


def test_a_use_outside_the_scope():
    f, g, h = trio()
    inner = g.call("neg", 1, name="t")
    g.returns(h), h.returns(inner), f.returns(f.call("pair", g, h))
    assert fault(f, r"%t = neg\(...\) of @g is used in @h: it is outside its owner's scope") is inner


def test_cyclic_nesting():
    f, g, h = trio()
    g.returns(h.parameters[0]), h.returns(g.parameters[0]), f.returns(f.call("pair", g, h))
    assert fault(f, "the nesting is cyclic") in g.parameters + h.parameters
    with pytest.raises(ir.GraphError, match="cyclic"):
        ir.Analysis(f.graph).parent(g.graph)


def test_a_call_that_depends_on_itself():
    f, g, h = trio()
    call = f.call(h, 1, name="y")
    g.returns(g.call(h, call)), h.returns(g), f.returns(f.call(g, 1))
    assert fault(f, r"%y = @h\(...\) of @f depends on itself through the closure @g") is call


def test_refusals():
    f, g, _ = trio()
    analysis = ir.Analysis(f.returns(1))
    for function in (ir.Analysis, ir.verify, ir.topological_order, analysis.users, analysis.owner, ir.clone):
        with pytest.raises(TypeError, match="not 42"):
            function(42)
    with pytest.raises(ValueError, match="@g is not reached from @f"):
        analysis.calls(g.graph)
