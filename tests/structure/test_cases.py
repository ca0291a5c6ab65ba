"""Small inputs that other tools get wrong. Each stands for a kind of fault."""

import os
import subprocess
import sys
from dataclasses import dataclass
from itertools import permutations

import numpy as np
import pytest

import isomorph as iso
from tests.structure.language import Add, Fn, Sub, Var
from tests.structure.verdicts import assert_different, assert_same

x, y, z = Var("x"), Var("y"), Var("z")


@dataclass
class Holder:
    content: object


def assert_no_fingerprint(value):
    with pytest.raises(iso.StructureError, match="free variable"):
        iso.fingerprint(value)


def test_one_body_under_swapped_parameters():
    body = Sub(x, y)
    assert_different(Fn([x, y], body), Fn([y, x], body))


def test_mapped_free_variables_are_mapped_one_to_one():
    assert_different([x, y], [z, z], map_free_vars=True)


def test_a_name_does_not_make_a_variable():
    captures = Fn([x], Var("x"))
    assert_different(Fn([x], x), captures, stable=False)
    assert_different(Fn([x], x), captures, map_free_vars=True)
    assert_no_fingerprint(captures)


def test_a_free_key_is_not_a_bound_key():
    assert_different(Fn([y], {x: 1}), Fn([x], {x: 1}), stable=False)
    assert_different(Fn([y], {x: 1}), Fn([x], {x: 1}), map_free_vars=True)
    assert_no_fingerprint(Fn([y], {x: 1}))


def test_insertion_order_does_not_decide_what_is_bound():
    for left in permutations([(0, Fn([x], 0)), (1, x)]):
        for right in permutations([(1, y), (0, Fn([y], 0))]):
            assert_same(dict(left), dict(right))


def test_a_shared_subtree_with_a_variable_key():
    s = Add({x: 1}, 0)
    shared, copied = [s, x, s], [Add({x: 1}, 0), x, Add({x: 1}, 0)]
    assert_same(shared, copied, stable=False)
    assert_same(shared, copied, map_free_vars=True)


def test_tuple_keys_count_by_their_items():
    assert_same({(1, 2): 3}, {tuple(range(1, 3)): 3})
    assert_different({(1, 2): 3}, {(4, 5): 6})
    assert_different({(1, 2): 3}, {(4, 5): 3})


def test_keys_that_print_alike():
    assert_same({0: "a", "0": "b"}, {"0": "b", 0: "a"})
    assert_different({0: "a", "0": "b"}, {"0": "a", 0: "b"})


@pytest.mark.parametrize(
    ("left", "right"),
    [({"k": 1}, [("k", 1)]), ([5], {5}), ((2,), (2.0,)), ((-1,), (-2,)), ([0.0], [-0.0])],
    ids=repr,
)
def test_values_that_python_compares_or_hashes_alike(left, right):
    assert_different(left, right)


@pytest.mark.parametrize(
    "make", [lambda: float("nan"), lambda: np.array([1.0, np.nan])], ids=["nan", "array"]
)
def test_a_dataclass_whose_own_equality_fails(make):
    assert_same(Holder(make()), Holder(make()))


def test_a_repeated_list():
    row = [3, 4]
    assert_same([row, row], [[3, 4], [3, 4]])


@pytest.mark.parametrize("seed", ["1", "2", "3"])
def test_a_set_of_strings_under_another_hash_seed(seed):
    script = "import isomorph; print(isomorph.fingerprint(frozenset(['ab', 'cd', 'ef'])))"
    environment = os.environ | {"PYTHONHASHSEED": seed}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.strip() == iso.fingerprint(frozenset(["ab", "cd", "ef"]))


def test_the_storage_of_an_array_does_not_count():
    array = np.arange(6).reshape(2, 3)
    read_only = array.copy()
    read_only.flags.writeable = False
    for copy in (np.asfortranarray(array), read_only, array.astype(array.dtype.newbyteorder(">"))):
        assert_same(array, copy)


def test_a_transpose_shares_its_buffer_and_differs():
    square = np.arange(4).reshape(2, 2)
    assert_different(square, square.T)


def test_the_shape_of_an_array_counts():
    assert_different(np.zeros((2, 3)), np.zeros((3, 2)))


def test_an_array_with_no_axes_has_content():
    assert_different(np.array(7), np.array(8))


def test_bfloat16_beyond_the_range_of_float16():
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    assert_different(np.array([2.0**17], bfloat16), np.array([2.0**18], bfloat16))


def test_a_torch_tensor_and_its_clone():
    tensor = pytest.importorskip("torch").arange(3)
    assert_same(tensor, tensor.clone())


class Unknown:
    def __repr__(self):
        return "Unknown()"


@pytest.mark.parametrize("operation", [iso.structural_equal, iso.get_first_structural_mismatch])
def test_unknown_objects_are_not_compared_by_repr(operation):
    with pytest.raises(iso.UnsupportedTypeError, match="Unknown"):
        operation(Unknown(), Unknown())


@pytest.mark.parametrize("operation", [iso.structural_hash, iso.fingerprint])
def test_unknown_objects_are_not_hashed_by_repr(operation):
    with pytest.raises(iso.UnsupportedTypeError, match="Unknown"):
        operation(Unknown())


def nested(leaf, width, depth):
    value = leaf
    for _ in range(depth):
        value = [value] * width
    return value


@pytest.mark.parametrize(
    ("width", "depth"), [(2, 60), (1, 20_000), pytest.param(1, 1_000_000, marks=pytest.mark.sweep)]
)
def test_nested_lists(width, depth):
    a, b, other = (nested(leaf, width, depth) for leaf in (0, 0, 1))
    # Only the results reach the assertions: pytest would try to print the values.
    results = [
        (iso.structural_equal(a, value), iso.structural_hash(value), iso.fingerprint(value))
        for value in (a, b, other)
    ]
    assert results[0][0] is True
    assert results[0] == results[1]
    assert all(ours != theirs for ours, theirs in zip(results[0], results[2], strict=True))
