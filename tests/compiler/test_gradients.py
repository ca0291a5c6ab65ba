"""Gradients through closures, loops and recursion, and `grad` inside compiled code."""

import enum
import functools
import math
import subprocess
import sys
from collections import Counter, OrderedDict
from fractions import Fraction

import numpy as np
import pytest

import isomorph as iso
from isomorph import compiler, ir
from isomorph.compiler import grad
from tests.compiler import grad_cases

both = pytest.mark.parametrize("optimize", [True, False], ids=["optimised", "plain"])


@both
@pytest.mark.parametrize(("fn", "args", "value", "partials"), grad_cases.CASES)
def test_exact_cases(fn, args, value, partials, optimize, monkeypatch):
    monkeypatch.setattr(grad_cases, "grad", functools.partial(grad, optimize=optimize))
    assert fn(*args) == value
    assert compiler.jit(fn, optimize=optimize)(*args) == value
    assert tuple(grad(fn, i, optimize=optimize)(*args) for i in range(len(args))) == partials
    assert compiler.value_and_grad(fn, tuple(range(len(args))), optimize=optimize)(*args) == (value, partials)


def power(x, n):
    result = 1.0
    for _ in range(n):
        result = result * x
    return result


@both
def test_a_long_loop_takes_no_stack(optimize):
    assert grad(power, optimize=optimize)(1.0, 100_000) == 100_000


@both
def test_deep_recursion_and_long_chains_of_closures(optimize):
    def chain(x, n):
        def go(n, k):
            return k(0.0) if n == 0 else go(n - 1, lambda r: k(r + x))

        return go(n, lambda r: r)

    assert compiler.value_and_grad(chain, optimize=optimize)(2.0, 20_000) == (40_000, 20_000)


@both
@pytest.mark.parametrize("container", [np.array, tuple, list])
def test_a_loop_over_the_items_of_a_large_argument(container, optimize):
    def energy(xs):
        total = np.sum(xs) + xs[-1]
        for x in xs:
            total = total + x * x * x
        return total

    def curvature(xs):
        return grad(energy)(xs)[3]

    values = [float(i) for i in range(30_000)]
    expected = [3 * x * x + 1 for x in values]
    expected[-1] += 1
    iso.assert_structural_equal(grad(energy, optimize=optimize)(container(values)), container(expected))
    assert list(grad(curvature, optimize=optimize)(container(values[:100]))) == [0, 0, 0, 18, *[0] * 96]


def test_any_order():
    derivative = power
    for expected in (5 * 2**4, 20 * 2**3, 60 * 2**2, 120 * 2):
        derivative = grad(derivative)
        assert derivative(2.0, 5) == expected


@both
def test_a_gradient_has_the_structure_of_its_argument(optimize):
    def loss(p):
        total = 0
        for w in p["layers"]:
            total += np.sum(w * w)
        return total + p["pair"][0]

    p = {"layers": [np.ones((2, 2)), np.full(3, 2, np.float32)], "pair": (1.0, 2.0), "unused": np.ones(2)}
    expected = {"layers": [2 * w for w in p["layers"]], "pair": (1.0, 0.0), "unused": np.zeros(2)}
    iso.assert_structural_equal(grad(loss, optimize=optimize)(p), expected)


@both
def test_grad_of_a_function_that_was_passed_in(optimize):
    def newton(f, x):
        for _ in range(8):
            x = x - f(x) / grad(f)(x)
        return x

    def root(a):
        return newton(lambda x: x * x - a, 1.0)

    def apply(f, x):
        return f(x) * x

    def step(x):
        return grad(apply, 1)(lambda z: z * x, x)

    assert compiler.value_and_grad(root, optimize=optimize)(4.0) == pytest.approx((2.0, 0.25))
    assert grad(apply, 1, optimize=optimize)(math.sin, 0.5) == pytest.approx(
        math.sin(0.5) + 0.5 * math.cos(0.5)
    )
    assert compiler.value_and_grad(step, optimize=optimize)(3.0) == (18.0, 12.0)


def test_a_function_chosen_at_run_time_is_refused_by_an_inner_grad():
    def given(x):
        return grad(math.sin if x > 0 else math.cos)(x)

    def captured(x):
        f = math.sin if x > 0 else math.cos
        return grad(lambda z: f(z))(x)

    with pytest.raises(compiler.CompileError, match="known before the program runs"):
        compiler.jit(given)(1.0)
    with pytest.raises(compiler.CompileError, match="only chosen as the program runs"):
        compiler.jit(captured)(1.0)


def test_bad_requests():
    with pytest.raises(TypeError, match=r"one real number, not an array of shape \(2,\)"):
        grad(lambda x: x * 2)(np.ones(2))
    with pytest.raises(compiler.CompileError, match="argnum is 2"):
        grad(power, 2)(1.0, 2)


def test_the_transform_uses_keys_and_environments_and_the_optimiser_removes_them():
    graph = compiler.parse(grad(grad_cases.c02_called_twice))
    ir.verify(graph)
    assert iso.fingerprint(graph) == iso.fingerprint(compiler.parse(grad(grad_cases.c02_called_twice)))
    assert any(iso.walk(graph, of=ir.SymbolicKeyInstance))
    assert list(iso.walk(graph, of=ir.EnvInstance))
    optimised = compiler.optimize(graph)
    assert ir.Analysis(optimised).graphs == (optimised,)
    assert not {p.name for p in iso.walk(optimised, of=ir.Primitive)} & {
        "env_getitem",
        "getitem",
        "make_tuple",
    }


def test_a_primitive_of_ones_own():
    erf = compiler.primitive(
        lambda x, scale: scale * math.erf(x),
        infer=lambda x, scale: x.broaden(),
        grad=[lambda d, out, x, scale: d * scale * 2 / math.sqrt(math.pi) * math.exp(-x * x), None],
        name="erf",
    )
    opaque = compiler.primitive(math.gamma)

    def f(x):
        return erf(x, 3.0)

    slope = 6 / math.sqrt(math.pi) * math.exp(-0.25)
    assert compiler.jit(f)(0.5) == f(0.5)
    assert (grad(f)(0.5), grad(grad(f))(0.5)) == pytest.approx((slope, -slope))
    graph = compiler.parse(f)
    assert compiler.infer(graph, 0.5)[graph.output] == ir.AbstractScalar(ir.types.Float(64))
    assert grad(lambda x: x * opaque(3.0))(1.0) == 2.0
    with pytest.raises(compiler.CompileError, match=r"gamma.* has no gradient"):
        grad(lambda x: opaque(x))(1.0)
    with pytest.raises(TypeError, match="one rule, or None, for each argument"):
        compiler.primitive(math.hypot, grad=lambda d, out, x, y: d)


def test_a_primitive_without_a_name_passes_for_no_other():
    first, second = (compiler.primitive(function).name for function in (math.cbrt, math.cbrt))
    script = "import math, isomorph.compiler as c; print(c.primitive(math.cbrt).name)"
    elsewhere = subprocess.check_output([sys.executable, "-c", script], text=True).strip()
    assert len({first, second, elsewhere}) == 3


def horner(x, n):
    total = 0.0
    for _ in range(n):
        total = total * x + 1
    return total


def branching(x):
    y = x * x

    def scaled(z):
        return y * z

    return scaled(x) if x > 0 else x


@pytest.mark.parametrize("optimised", [False, True])
@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("function", [horner, branching])
def test_the_graph_of_a_gradient_is_closed(function, order, optimised):
    def build():
        graph = compiler.parse(functools.reduce(lambda f, _: grad(f), range(order), function))
        return compiler.optimize(graph) if optimised else graph

    graph = build()
    assert iso.fingerprint(graph) == iso.fingerprint(build()) == iso.fingerprint(iso.loads(iso.dumps(graph)))


@pytest.mark.parametrize("data", [np.ma.array([1.0, 9.0], mask=[0, 1]), {"w": [Fraction(1)]}, Counter(k=1.0)])
def test_data_with_arithmetic_of_its_own_is_refused(data):
    def mean(x, c):
        return np.mean(x * c)

    with pytest.raises(TypeError, match="plain NumPy arrays, not a"):
        grad(mean)(2.0, data)
    with pytest.raises(TypeError, match="plain NumPy arrays, not a"):
        compiler.jit(lambda: lambda c: grad(mean)(2.0, c))()(data)
    assert compiler.jit(mean)(2.0, np.ma.array([1.0, 9.0], mask=[0, 1])) == 2.0


def test_the_mean_of_more_elements_than_float16_can_count():
    assert grad(lambda x: np.mean(x))(np.ones((256, 256), np.float16))[0, 0] == 2.0**-16


def test_a_gradient_through_a_key_is_refused():
    assert grad(lambda p: {p[0]: 2 * p[1]}["w"])(("w", 1.0)) == (None, 2.0)
    with pytest.raises(TypeError, match="key of a dict"):
        grad(lambda x: 3 * sum({x: 1}))(2.0)


def test_a_deep_argument():
    chain = None
    for _ in range(5_000):
        chain = (2.0, chain)
    gradient = grad(lambda t: t[0] * t[1][0])(chain)
    assert (gradient[0], gradient[1][0], gradient[1][1][0]) == (2.0, 2.0, 0.0)


def test_flags_and_ordered_dicts_are_plain_data():
    mode = enum.IntEnum("Mode", "SQUARE").SQUARE
    assert grad(lambda p, m: p["x"] ** 2 if m == 1 else 0.0)(OrderedDict(x=3.0), mode) == {"x": 6.0}


def test_a_check_of_an_update_hides_no_other_function_from_grad():
    def scaling(a):
        k = horner(a, 2)
        return lambda z: k * z * z

    def next_one(a):
        a += 1.0
        return a

    assert compiler.jit(lambda x: grad(scaling(x))(next_one(x)) + x)(2.0) == 2 * 3 * 3 + 2
