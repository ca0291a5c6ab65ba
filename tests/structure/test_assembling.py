"""A table may come from a file, so what it asks of constructors is checked."""

from array import array
from fractions import Fraction

import numpy as np
import pytest

import isomorph as iso
from isomorph.structure._engine import assemble, layout_of
from tests.structure.language import Call


def kind(cls):
    return cls, layout_of(cls), layout_of(cls).names


@pytest.mark.parametrize(("cls", "leaves"), [(bytearray, [10**12]), (Fraction, ["1e999999999", None])])
def test_a_forged_size_is_refused(cls, leaves):
    row = [0, 0, len(leaves), *range(1, 2 * len(leaves), 2)]
    with pytest.raises(ValueError, match="is made of"):
        assemble([kind(cls)], leaves, array("I", row), 1, 0)


@pytest.mark.parametrize(("depth", "width"), [(200_000, 1), (60, 2)])
def test_a_key_that_python_could_not_hash_is_refused(depth, width):
    words = [0, 0, 0]
    for number in range(1, depth):
        words += [number, 0, width, *[2 * number - 2] * width]
    words += [depth, 1, 1, 2 * depth - 2]
    with pytest.raises(ValueError, match="a key may be nested"):
        assemble([kind(tuple), kind(set)], [], array("I", words), depth + 1, 2 * depth)


def test_a_cycle_that_could_not_be_loaded_is_refused_on_saving():
    call = Call(0, np.empty(1, object))
    call.args[0] = call
    with pytest.raises(iso.StructureError, match="cannot be rebuilt"):
        iso.dumps(call)
