"""Optimising, generating code, and caching it."""

import os
import pickle
import signal
import threading
from collections import namedtuple

import numpy as np
import pytest

import isomorph as iso
from isomorph import compiler, ir
from isomorph.compiler import compiled
from isomorph.compiler.frontend.aliasing import CallSummaries
from isomorph.compiler.runtime import drive
from tests.ir.evaluator import run
from tests.ir.random_graphs import random_graph

SCALE = 2.0
TABLE = np.arange(3.0)


def helper(x):
    return x + 1


def uses_globals(x):
    return helper(x) * SCALE + TABLE[1]


def test_functions_that_differ_only_in_names_compile_once(monkeypatch):
    generated = []
    generate = compiled.generate
    monkeypatch.setattr(compiled, "generate", lambda graph: generated.append(graph) or generate(graph))

    def f(a, b):
        t = a * 7919
        return t - b

    def g(x, y):
        return x * 7919 - y

    def h(x, y):
        return y * 7919 - x

    assert [compiler.jit(each)(2, 1) for each in (f, g, h)] == [15837, 15837, 7917]
    assert len(generated) == 2


def test_a_changed_global_or_captured_value_is_seen(monkeypatch):
    fast = compiler.jit(uses_globals)
    assert fast(1.0) == 5.0
    monkeypatch.setitem(globals(), "SCALE", 3)
    monkeypatch.setitem(globals(), "TABLE", TABLE.copy())
    assert fast(1.0) == 7.0
    TABLE[1] = 10
    assert fast(1.0) == 16.0
    monkeypatch.setitem(globals(), "helper", lambda x: -x)
    assert fast(1.0) == 7.0

    rate = 1.0
    slope = compiler.grad(lambda x: rate * x)
    assert slope(1.0) == 1.0
    rate = 4.0
    assert slope(1.0) == 4.0


def test_keywords_defaults_and_returned_closures():
    def make(a, b=2, *, c=3):
        return (lambda x: x * a + b + c), a

    closure, a = compiler.jit(make)(10, c=5)
    assert (closure(2), a) == (27, 10)
    with pytest.raises(TypeError, match="'a'"):
        compiler.jit(make)()


def test_a_loop_is_a_loop():
    def count(n):
        total = 0
        while n > 0:
            total, n = total + n, n - 1
        return total

    fast = compiler.jit(count)
    assert fast(300_000) == 300_000 * 300_001 // 2
    assert "while True" in fast.source
    assert "yield" not in fast.source


def test_the_optimiser():
    def f(x):
        unused = x / 0  # noqa: F841
        pair = (helper(x), 2 * 3)
        return pair[0] * (x + 1) + pair[1] if pair[1] > 5 else x

    expected = ir.from_text("graph @f(%x) { %a = add(%x, 1)  %b = mul(%a, %a)  %c = add(%b, 6)  return %c }")
    iso.assert_structural_equal(compiler.optimize(compiler.parse(f)), expected)


def test_the_optimiser_keeps_guards_and_the_types_of_constants():
    def f(x):
        return (1 / x if x else 0, x * 1, x * 1.0, x * True, x + 0.0, x + -0.0, 2**70)

    for x in (0, -0.0, 4):
        iso.assert_structural_equal(compiler.jit(f)(x), f(x))


def test_self_application_ends():
    def factorial(n):
        return (lambda f: f(f, n))(lambda f, k: 1 if k == 0 else k * f(f, k - 1))

    assert compiler.jit(factorial)(10) == 3628800


def test_the_optimiser_keeps_the_meaning_of_hand_made_graphs():
    for seed in range(60):
        graph = random_graph(seed)
        optimised = compiler.optimize(graph)
        ir.verify(optimised)
        entry = compiled.generate(optimised).entry
        for fuel in range(3):
            assert drive(entry(fuel, 5)) == run(graph, fuel, 5), seed


def test_the_parts_of_a_result_share_no_memory():
    def state(w):
        return np.zeros_like(w), {"v": (np.zeros_like(w),)}, np.zeros_like(w).T, [1], [1]

    m, inner, view, first, second = compiler.jit(state)(np.ones(2))
    m += 1
    first.append(2)
    assert (inner["v"][0].tolist(), view.tolist(), second) == ([0, 0], [0, 0], [1])


@pytest.mark.parametrize("array", [np.ma.ones(2), np.frombuffer(bytearray(16))])
def test_nor_do_masked_arrays_or_views_of_a_buffer(array):
    first, second, whole, view = compiler.jit(lambda x: (x + 1, x + 1, x, x.T))(array)
    assert not np.shares_memory(first, second) and not np.shares_memory(whole, view)


def test_a_result_may_be_deep_shared_or_cyclic():
    def same(x):
        return x

    deep, doubled, cyclic = None, (), []
    for _ in range(5_000):
        deep, doubled = [np.ones(1), deep], (doubled, doubled)
    cyclic.append(cyclic)
    assert all(compiler.jit(same)(each) is each for each in (deep, doubled, cyclic))


def test_an_attribute_that_is_not_numpys_is_refused():
    state = namedtuple("State", "T mean")(300.0, 2.0)
    assert compiler.jit(lambda s, x: s[1] * x.sum())(state, np.ones(2)) == 4
    with pytest.raises(TypeError, match=r"reads \.T as a NumPy array's, but a .*State has its own"):
        compiler.jit(lambda s: s[0].T * 2)([state])


@compiler.jit
def decorated(x):
    return 2 * x


class Model:
    @compiler.jit
    def scaled(self, x):
        return 3 * x


def test_as_a_decorator():
    assert pickle.loads(pickle.dumps(decorated)) is decorated
    assert pickle.loads(pickle.dumps(compiler.grad(helper)))(1.0) == 1.0
    assert Model().scaled(2) == 6


def test_an_unhashable_callable_is_refused_by_name():
    layer = type("Layer", (), {"__call__": lambda self, x: x, "__hash__": None})()
    with pytest.raises(compiler.CompileError, match="Layer"):
        compiler.jit(lambda f, x: f(x))(layer, 1.0)


@pytest.mark.parametrize("call", ["getitem(%x)", "mul(%x)", "pow(2)", "switch(%x, %x)", "len()"])
def test_the_optimiser_leaves_a_call_with_too_few_operands(call):
    graph = ir.from_text(f"graph @f(%x) {{ %a = {call} return %a }}")
    iso.assert_structural_equal(compiler.optimize(graph), graph)


@pytest.mark.parametrize("optimize", [True, False])
def test_a_built_graph_runs_and_is_differentiated(optimize):
    p = ir.GraphBuilder("power", "base", "count")
    base, count = p.parameters
    loop = p.while_(
        (0, 1),
        test=lambda b, i, total: b.call("lt", i, count),
        step=lambda b, i, total: (b.call("add", i, 1), b.call("mul", total, base)),
        result=lambda b, i, total: total,
    )
    slope = compiler.grad(p.returns(loop), optimize=optimize)
    assert (compiler.jit(p.graph, optimize=optimize)(2, 5), slope(2.0, 5)) == (32, 80)
    assert compiler.grad(slope)(2.0, 5) == compiler.grad(compiler.parse(slope))(2.0, 5) == 160
    with pytest.raises(TypeError, match="@power takes 2 arguments"):
        slope(2.0)
    for seed in range(20):
        assert compiler.jit(graph := random_graph(seed), optimize=optimize)(2, 5) == run(graph, 2, 5)


def test_constants_of_a_built_graph_keep_their_meaning():
    f, g = ir.GraphBuilder("f", "x"), ir.GraphBuilder("g", "y")
    pair = ir.ValueTuple([g.returns(g.call("mul", *f.parameters, *g.parameters)), ir.Primitive("neg")])
    inner = f.call(f.call("getitem", pair, 1), ir.FloatImm(3.0, 32))
    value, slope = compiler.value_and_grad(f.returns(f.call(f.call("getitem", pair, 0), inner)))(2.0)
    assert (type(value), value, slope) == (np.float32, -6, -3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("add(%x, 1, 2)", "takes 2 operands, not 3"),
        ("frob(%x)", "no primitive named frob"),
        ("@f()", "takes 1"),
    ],
)
def test_a_graph_that_cannot_run(call, message):
    with pytest.raises(compiler.CompileError, match=f"{message}.* of @f"):
        compiler.jit(ir.from_text(f"graph @f(%x) {{ %a = {call} return %a }}"))(1)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded")
@pytest.mark.parametrize("stage", [(compiled, "generate"), (CallSummaries, "analyse")])
def test_a_child_that_is_forked_while_a_thread_compiles(stage, monkeypatch):
    def work(x):
        x += 104729
        return x

    original, inside, forked = getattr(*stage), threading.Event(), threading.Event()

    def paused(*arguments):
        if not inside.is_set():
            inside.set()
            forked.wait()
        return original(*arguments)

    monkeypatch.setattr(*stage, paused)
    monkeypatch.setattr(compiled, "_builds", type(compiled._builds)())
    thread = threading.Thread(target=compiler.jit(work), args=(1,))
    thread.start()
    assert inside.wait(60)
    if not (child := os.fork()):
        try:
            signal.alarm(20)
            os._exit(compiler.jit(work)(1) != 104730)
        finally:
            os._exit(2)
    forked.set()
    thread.join()
    assert os.waitpid(child, 0)[1] == 0
