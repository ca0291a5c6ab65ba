"""Comprehensions, errors, named tuples, stars and updates in place, against plain Python."""

import numpy as np
import pytest

from isomorph import compiler, ir
from tests.compiler import language_programs as programs
from tests.compiler.test_inference import holds, tensor

X = np.array([0.7, -0.4, 1.3])


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("program", programs.RIGHT)
def test_value_and_gradient(program, optimize):
    assert compiler.jit(program, optimize=optimize)(X) == program(X)
    slopes = [(program(X + step) - program(X - step)) / 2e-6 for step in 1e-6 * np.eye(3)]
    np.testing.assert_allclose(compiler.grad(program, optimize=optimize)(X), slopes, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("program", programs.RIGHT)
def test_the_parsed_graph_runs_and_is_inferred(program):
    graph = compiler.parse(program)
    ir.verify(graph)
    assert compiler.jit(graph)(X) == program(X)
    assert holds(compiler.infer(graph, tensor(3))[graph.output], program(X))


@pytest.mark.parametrize("program", programs.REFUSED)
def test_an_update_that_shows_is_refused_at_its_place(program):
    with pytest.raises(compiler.CompileError, match="would change") as caught:
        compiler.jit(program)(X)
    assert caught.value.file == programs.__file__


@pytest.mark.parametrize("transform", [compiler.jit, compiler.grad])
def test_errors_are_raised_though_no_result_is_used(transform):
    with pytest.raises(AssertionError, match=r"a vector is needed, not   \(1, 3\)"):
        transform(programs.checked)(X[None])
    with pytest.raises(programs.Diverged):
        transform(programs.checked)(X + 6)
    for x in (-X, X + 10):
        with pytest.raises(UnboundLocalError, match="language_programs"):
            transform(programs.late)(x)


def positive(v):
    if v <= 0:
        error = ValueError(f"{v} is not positive")
        raise error
    return v


def before_an_index(x):
    positive(x[1])
    return x[7]


def before_a_branch(x):
    positive(x[1])
    if x[7] > 0:
        return x[0]
    return x[2]


def before_another(x):
    first = positive(x[1])
    second = positive(-x[0])
    return second + first


def before_a_constant(x):
    positive(x[1])
    return 0.0


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("transform", [compiler.jit, compiler.grad])
@pytest.mark.parametrize("program", [before_an_index, before_a_branch, before_another, before_a_constant])
def test_a_check_fails_before_what_it_guards(program, transform, optimize):
    with pytest.raises(ValueError, match=r"-0\.4 is not positive"):
        transform(program, optimize=optimize)(X)


@pytest.mark.parametrize("other", [{"b": 2, "a": 1}, {"b": 0, "a": 1}, {"b": 2}, {"c": 3, "b": 2, "a": 1}])
def test_keys_and_items_compare_as_sets(other):
    def compare(a, b):
        pairs = (a.keys(), b.keys()), (a.items(), b.items())
        return [(u == v, u != v, u < v, u <= v, u > v, u >= v, tuple(u) == u) for u, v in pairs]

    assert compiler.jit(compare)({"a": 1, "b": 2}, other) == compare({"a": 1, "b": 2}, other)


def test_gradients_that_no_rule_covers_are_refused():
    matrix = np.array([[3.0, 1.0], [0.5, 1.0]])
    with pytest.raises(ValueError, match="rcond drops"):
        compiler.grad(lambda a: np.sum(np.linalg.pinv(a, 0.6)))(matrix)
    with pytest.raises(ValueError, match="rcond drops"):
        compiler.grad(lambda a: np.linalg.lstsq(a, np.ones(2), 0.6)[0][0])(matrix)
    with pytest.raises(TypeError, match="subscripts as a string"):
        compiler.grad(lambda a: np.einsum(a, [0, 1], []))(matrix)
    with pytest.raises(TypeError, match="subscripts as a string"):
        compiler.grad(lambda a: np.einsum(np.eye(2), [0, 1], a, [0, 1], []))(matrix)


def test_an_attribute_that_is_no_field():
    with pytest.raises(compiler.CompileError, match="'base' of a ndarray") as caught:
        compiler.jit(lambda x: x.base)(X)
    assert caught.value.file == __file__


def test_a_list_that_holds_itself():
    def loss(x, items):
        return (abs, float)[len(items) % 2](x)

    items = []
    items.append(items)
    assert compiler.grad(loss)(2.0, items) == 1.0
    with pytest.raises(TypeError, match="holds itself"):
        compiler.grad(loss, 1)(2.0, items)
