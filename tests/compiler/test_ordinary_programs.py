"""Programs that were written without regard to the compiler run unchanged, with the right gradients."""

import copy

import numpy as np
import pytest

from isomorph import compiler
from tests.compiler.ordinary_programs import PROGRAMS


@pytest.mark.parametrize(("program", "arguments"), PROGRAMS, ids=[row[0].__name__ for row in PROGRAMS])
def test_value_and_gradient(program, arguments):
    first, *rest = arguments
    assert compiler.jit(program)(*arguments) == program(*copy.deepcopy(arguments))
    slopes = np.zeros(first.shape)
    for index in np.ndindex(first.shape):
        step = np.zeros(first.shape)
        step[index] = 1e-6
        slopes[index] = (program(first + step, *rest) - program(first - step, *rest)) / 2e-6
    np.testing.assert_allclose(compiler.grad(program)(*arguments), slopes, rtol=1e-5, atol=1e-6)
