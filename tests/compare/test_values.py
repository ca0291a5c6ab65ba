"""`diff` on values that are not graphs."""

import pickle
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

import numpy as np
import pytest

import isomorph as iso
from tests.structure.language import Add, Call, Fn, Let, Loop, Op, Sub, Var
from tests.structure.programs import ALL_OPS, KEYED_OPS, ORDERED_OPS, family


@dataclass
class Record:
    name: str
    size: int


def places(a, b, **options):
    changes = iso.diff(a, b, **options)
    return [(c.kind, c.left and str(c.left), c.right and str(c.right)) for c in changes]


def changed(*paths):
    return [("changed", path, path) for path in paths]


def message(a, b, **options):
    (change,) = iso.diff(a, b, **options)
    return change.message


def lets(prefix, constants, extra_at=None):
    """A chain of bindings, each using the one before, with perhaps one more that nothing uses."""
    first = last = Var(prefix)
    body = []
    for at, constant in enumerate(constants):
        if at == extra_at:
            body.append(Let(Var("extra"), Sub(last, last)))
        body.append(Let(Var(f"{prefix}{at}"), Add(last, constant)))
        last = body[-1].var
    return Fn((first,), [*body, last])


def test_equal_values_have_no_changes():
    changes = iso.diff(lets("x", range(5)), lets("y", range(5)))
    assert isinstance(changes, Sequence)
    assert changes == []
    assert str(changes) == "same"


def test_a_record_put_in_front_is_one_addition():
    records = [Record(name, 1) for name in "abcd"]
    assert places(records, [Record("z", 1), *records]) == [("added", None, "<root>[0]")]
    assert places([Record("z", 1), *records], records) == [("removed", "<root>[0]", None)]


def test_a_changed_entry():
    a, b = {"n": 4, "dt": "f32"}, {"dt": "f16", "n": 4}
    assert places(a, b) == changed("<root>['dt']")
    assert message(a, b) == "'f32' -> 'f16'"
    assert "1. changed  <root>['dt']: 'f32' -> 'f16'" in str(iso.diff(a, b))


def test_a_change_after_an_insertion_has_each_side_s_own_index():
    a = [Record(name, 1) for name in "abcd"]
    b = [Record("z", 9), *a[:3], Record("d", 2)]
    assert places(a, b) == [("added", None, "<root>[0]"), ("changed", "<root>[3].size", "<root>[4].size")]


@pytest.mark.parametrize("constants", [range(40), [1] * 40], ids=["distinct", "alike"])
@pytest.mark.parametrize("at", [0, 17, 39])
def test_an_inserted_binding_is_one_change(constants, at):
    a, b = lets("x", constants), lets("y", constants, extra_at=at)
    assert places(a, b) == [("added", None, f"<root>.body[{at}]")]
    assert places(b, a) == [("removed", f"<root>.body[{at}]", None)]


@pytest.mark.parametrize("mapping", [dict, iso.Map])
def test_mappings_go_by_key(mapping):
    a, b = mapping({"a": 1, "b": 2, (1, 2): 3}), mapping({(1, 2): 4, "c": 2, "a": 1})
    assert set(places(a, b)) == {
        ("removed", "<root>['b']", None),
        ("added", None, "<root>['c']"),
        *changed("<root>[(1, 2)]"),
    }


def test_sets_go_by_key():
    assert set(places({1, 2, 3}, {2, 3, 4})) == {("removed", "<root>[1]", None), ("added", None, "<root>[4]")}


def test_bound_variables_as_keys():
    def program(value):
        x, y = Var("x"), Var("y")
        return Fn((x, y), {x: 1, y: value})

    assert message(program(2), program(3)) == "2 -> 3"


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (1, 1.0),
        (1, True),
        (0.0, -0.0),
        ([1], (1,)),
        ({1: 0}, {True: 0}),
        (OrderedDict(a=1, b=2), OrderedDict(b=2, a=1)),
        (np.zeros(2), -np.zeros(2)),
        ("a" * 5000 + "b", "a" * 5000 + "c"),
    ],
    ids=range(8),
)
def test_what_python_calls_equal_or_prints_alike_is_told_apart(a, b):
    changes = iso.diff(a, b)
    assert changes
    for change in changes:
        before, _, after = change.message.partition(" -> ")
        assert before != after


def test_a_changed_variable_is_reported_where_it_is_bound():
    def program(dtype):
        x = Var("x", dtype)
        return Fn((x,), [Add(x, x), Sub(x, 1)])

    assert places(program("f32"), program("f16")) == changed("<root>.params[0].type")


@pytest.mark.parametrize("node", [Call, Add], ids=["dag", "tree"])
def test_a_changed_shared_node_is_reported_once(node):
    def program(constant):
        shared = node(Op("neg"), (constant,))
        return [shared, Sub(shared, shared)]

    assert message(program(1), program(2)) == "1 -> 2"


def test_the_same_edit_to_two_constants_is_two_changes():
    assert places({"a": 1, "b": 1}, {"a": 2, "b": 2}) == changed("<root>['a']", "<root>['b']")


def test_the_wrong_variable():
    x, y, a, b = map(Var, "xyab")
    lhs, rhs = Fn((x, y), Add(x, 1)), Fn((a, b), Add(b, 1))
    assert places(lhs, rhs) == changed("<root>.body.a")
    assert "`x` is paired with `a`, but `b` stands here" in message(lhs, rhs)


def test_free_variables():
    a, b = Add(Var("x"), 1), Add(Var("x"), 1)
    assert "free" in message(a, b)
    assert iso.diff(a, b, map_free_vars=True) == []


def test_sharing():
    once = Call(Op("rand"), ())
    a, b = Add(once, once), Add(Call(Op("rand"), ()), Call(Op("rand"), ()))
    assert "shared on the left, computed twice on the right" in message(a, b)
    assert "shared on the right" in message(b, a)


def test_tensors():
    a = np.full((3, 4), 2, np.float32)
    b = a.copy()
    b[1, 2], b[2, 3] = 2.5, 8
    text = message(a, b)
    for part in (
        "f32[3,4]",
        "2 of 12 elements",
        "first at [1,2]",
        "2.0 -> 2.5",
        "6 absolute",
        "3 relative",
    ):
        assert part in text
    assert iso.diff(a, b, skip_tensor_content=True) == []


@pytest.mark.parametrize("skip", [False, True])
def test_a_tensor_s_dtype_and_shape(skip):
    a = np.zeros((3, 4), np.float32)
    assert "dtype f32 -> f16" in message(a, a.astype(np.float16), skip_tensor_content=skip)
    assert "[3,4] -> [4,3]" in message(a, a.T, skip_tensor_content=skip)


def test_a_cycle():
    def loop(constant):
        node = Loop("again")
        node.body = Add(node, constant)
        return node

    assert places(loop(1), loop(2)) == changed("<root>.body.b")


def test_what_the_engine_refuses_is_refused():
    with pytest.raises(iso.UnsupportedTypeError):
        iso.diff([object()], [object()])


def test_heavy_sharing_is_not_unfolded():
    a, b = [1], [2]
    for _ in range(60):
        a, b = [a, a], [b, b]
    assert message(a, b) == "1 -> 2"


@pytest.mark.sweep
def test_depth_100_000():
    a, b = 1, 2
    for _ in range(100_000):
        a, b = Add(a, 0), Add(b, 0)
    changes = iso.diff(a, b)
    (change,) = changes
    assert (change.left.depth, change.left.resolve(a), change.right.resolve(b)) == (100_000, 1, 2)
    assert len(str(changes)) < 1000


def test_a_diff_pickles():
    changes = iso.diff(lets("x", [1, 2]), lets("y", [1, 3]))
    assert str(pickle.loads(pickle.dumps(changes))) == str(changes)


@pytest.mark.parametrize("map_free_vars", [False, True])
@pytest.mark.parametrize("ops", [ORDERED_OPS, KEYED_OPS, ALL_OPS], ids=["ordered", "keyed", "all"])
def test_random_near_misses(ops, map_free_vars, fallbacks):
    verdicts = []
    for seed in range(250):
        a, *others = family(Random(seed), ops, 4)
        for b in others:
            try:
                equal = iso.structural_equal(a, b, map_free_vars)
            except iso.StructureError:
                continue
            verdicts.append(equal)
            changes = iso.diff(a, b, map_free_vars)
            assert (not changes) == equal, seed
            assert (str(changes) == "same") == equal, seed
            assert changes._repr_html_()
            for change in changes:
                assert change.message
                lacking = (change.left is None, change.right is None)
                assert lacking == (change.kind == "added", change.kind == "removed"), seed
                for path, value in ((change.left, a), (change.right, b)):
                    if path is not None:
                        path.resolve(value)
    assert set(verdicts) == {False, True}
    assert len(fallbacks) <= verdicts.count(False) // 100


def test_a_shared_node_against_changed_copies_is_one_change():
    shared = Add(1, 2)
    copies = [Add(1, 3), Add(1, 3)]
    assert len(iso.diff([shared, shared], copies)) == len(iso.diff(copies, [shared, shared])) == 1


def test_lines_show_variables_by_name():
    x, y, a, b = map(Var, "xyab")
    report = str(iso.diff(Fn((x, y), Add(x, x)), Fn((a, b), Add(a, b))))
    assert "b: Fn(params=(a, b), body=Add(a=a, b=b))\n" + " " * 42 + "^" in report


class Layer(iso.Node, kind="dag"):
    op: str
    inputs: tuple


def layers(ops):
    last = Layer("input", ())
    for op in ops:
        last = Layer(op, (last,))
    return last


@pytest.mark.parametrize("ops", [["relu"] * 6, ["matmul", "relu"] * 3])
@pytest.mark.parametrize("new", ["tanh", "matmul"])
def test_a_changed_dag_node_among_its_likes_is_no_wrapper(ops, new):
    edited = [*ops[:3], new, *ops[4:]]
    assert places(layers(ops), layers(edited)) == changed("<root>.inputs[0].inputs[0].op")


def test_dag_nodes_that_were_skipped_as_equal_are_still_paired():
    a, b, twin = (layers("abc") for _ in range(3))
    assert "shared on the left" in message([a, a.inputs[0]], [b, twin.inputs[0]])


def test_a_change_is_found_past_dag_nodes_that_agree():
    a, b = layers("abc"), layers("abc")
    left, right = [Layer("f", (a, layers("x"))), a], [Layer("f", (b, layers("y"))), b]
    assert places(left, right) == changed("<root>[0].inputs[1].op")
