import numpy as np
import pytest

import isomorph as iso
from isomorph import ir
from isomorph.ir import types

F64 = ir.AbstractScalar(types.Float(64))


def key(name="x"):
    return ir.SymbolicKeyInstance(ir.Parameter(name), F64)


def added(a, b):
    k = key()
    return ir.newenv.set(k, a).add(ir.newenv.set(k, b)).get(k, None)


def test_a_key_goes_by_its_node_and_abstract_never_by_name():
    k = key()
    again = ir.SymbolicKeyInstance(k.node, ir.AbstractScalar(types.Float(64)))
    assert (k, hash(k)) == (again, hash(again))
    assert k != key()
    assert k != ir.SymbolicKeyInstance(k.node, ir.AbstractScalar(types.Float(32)))
    assert str(k) == "[Key][Parameter]x"
    assert k.to_abstract() == ir.AbstractScalar(types.SymbolicKeyType(), k)


def test_two_calls_that_look_alike_are_two_keys():
    graph = ir.FuncGraph([])
    a, b = (ir.SymbolicKeyInstance(ir.CNode(graph, [ir.Primitive("random")]), F64) for _ in "ab")
    env = ir.newenv.set(a, 1).add(ir.newenv.set(b, 2))
    assert [ir.get_value(env.get(k, None)) for k in (a, b)] == [1, 2]
    assert env == ir.EnvInstance([(b, 2), (a, 1)])
    assert env != ir.EnvInstance([(a, 2), (b, 1)])


def test_a_key_follows_the_renaming_of_its_node():
    def graph(which):
        parameters = [ir.Parameter("x"), ir.Parameter("y")]
        keys = [ir.SymbolicKeyInstance(p, F64) for p in parameters]
        return ir.FuncGraph(parameters, ir.EnvInstance({keys[which]: 1.0, keys[1 - which]: 2.0}))

    assert iso.structural_equal(graph(0), graph(0))
    assert iso.fingerprint(graph(0)) == iso.fingerprint(graph(0))
    assert not iso.structural_equal(graph(0), graph(1))


def test_set_overwrites_in_a_new_environment():
    k = key()
    first = ir.newenv.set(k, 1.0)
    second = first.set(k, 2.0)
    assert [len(ir.newenv), len(first), len(second)] == [0, 1, 1]
    assert (first.get(k, None), second.get(k, None)) == (ir.FloatImm(1.0), ir.FloatImm(2.0))
    assert first.get(key(), "default") == "default"
    assert hash(first) != hash(second)
    assert first.to_abstract().build_type() == types.EnvType()


@pytest.mark.parametrize(
    ("a", "b", "total"),
    [
        (1, 2, 3),
        (1, 2.5, 3.5),
        (ir.FloatImm(1.5, 32), ir.FloatImm(2, 32), ir.FloatImm(3.5, 32)),
        (ir.UIntImm(1, 8), ir.UIntImm(2, 16), ir.UIntImm(3, 16)),
        (np.ones(2, np.float32), np.ones(2, np.float32), np.full(2, 2, np.float32)),
        (0.0, np.arange(2.0), np.arange(2.0)),
        ((1, [2.0, None]), (10, [20.0, None]), (11, [22.0, None])),
        ({"w": 1, "b": 2}, {"b": 20, "w": 10}, {"w": 11, "b": 22}),
    ],
)
def test_add_sums_a_shared_key(a, b, total):
    assert added(a, b) == ir.make_value(total)


def test_add_sums_environments_inside_environments_at_any_depth():
    k = key()

    def nest(value):
        for _ in range(5000):
            value = ir.newenv.set(k, value)
        return value

    assert nest(1).add(nest(2)) == nest(3)


@pytest.mark.parametrize(("a", "b"), [((1,), (1, 2)), ((1,), [1]), ("a", "b"), ({"a": 1}, {"b": 1})])
def test_what_has_no_sum_is_refused_with_its_key(a, b):
    with pytest.raises(TypeError, match=r"cannot add .* under \[Key\]\[Parameter\]x"):
        added(a, b)


def test_wrong_arguments_are_named():
    with pytest.raises(TypeError, match="'x'"):
        ir.newenv.set("x", 1)
    with pytest.raises(TypeError, match="'x'"):
        ir.SymbolicKeyInstance("x", F64)
    with pytest.raises(ValueError, match="cannot add"):
        added(np.ones(2), np.ones(3))
