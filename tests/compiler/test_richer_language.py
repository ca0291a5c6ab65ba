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
