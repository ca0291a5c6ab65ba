"""The order in which the entries of dicts and sets are walked."""

from itertools import permutations

import pytest

import isomorph as iso
from tests.structure import oracle
from tests.structure.language import Add, Call, Fn, Let, Var
from tests.structure.verdicts import assert_different, assert_same


def test_ints_come_first_then_strings_then_classes_by_name():
    keys = [-(2**70), -1, 2, 10, "10", "2", "é", None, b"a", b"b", 0.5, Add(0, 0), Add(0, 1), (0,)]
    for at, key in enumerate(keys):
        ours = dict.fromkeys(reversed(keys), 0)
        path, _ = iso.get_first_structural_mismatch(ours, ours | dict.fromkeys(keys[at:], 1))
        assert path == iso.AccessPath.root().map_item(key)


def test_bound_keys_go_by_their_numbers():
    x, y, z = Var("x"), Var("y"), Var("z")
    model = Fn((x, y, z), {x: 0, y: 1, z: 2})
    for a, b, c in permutations((x, y, z)):
        assert_same(model, Fn((a, b, c), {c: 2, a: 0, b: 1}))
        assert_different(model, Fn((a, b, c), {c: 2, a: 1, b: 0}))


@pytest.mark.parametrize(
    "value",
    [Fn({Var("x"), Var("y")}, 0), {Add(1, 2): 0, Add(1, 2): 1}, {Call(1, 2), Call(1, 2)}],
    ids=["variables", "trees", "dag nodes"],
)
def test_keys_of_one_form_are_refused(value):
    for operation in (iso.structural_hash, iso.fingerprint, lambda same: iso.structural_equal(same, same)):
        with pytest.raises(iso.StructureError, match="one form"):
            operation(value)


def test_a_shared_set_is_sorted_again_once_its_keys_have_numbers():
    def large(keys):
        return (frozenset(keys), *range(300))

    # Either the first order or its reverse is the order of the numbers.
    for labels in permutations(range(3)):
        calls = [Call(label, None) for label in labels]
        keys = [(Call(0, calls[0]), calls[1]), (calls[2], calls[0]), (calls[1], calls[2])]
        shared = large(keys)
        assert_same([shared, shared], [large(keys), large(keys)])
        assert iso.fingerprint([shared, shared]) == oracle.fingerprint([shared, shared])


def test_order_by_address_never_reaches_a_fingerprint():
    """The keys are free where the dict begins, and bound by the time that their entries are walked."""
    x, y = Var("x"), Var("y")
    with pytest.raises(iso.StructureError, match="free variable"):
        iso.fingerprint({0: Fn((x, y), 0), x: 1, y: 2})


def test_a_key_with_no_rival_may_be_bound_by_an_earlier_entry():
    x, y = Var("x"), Var("y")
    assert_same({0: Let(x, 0), x: 1}, {y: 1, 0: Let(y, 0)})
