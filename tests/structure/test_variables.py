"""Free variables, substitution and renaming."""

from random import Random

import pytest

import isomorph as iso
from tests.structure.language import Add, Call, Fn, Let, Loop, Var
from tests.structure.verdicts import assert_same

x, y, z = Var("x"), Var("y"), Var("z")


def test_free_vars_in_order_of_first_use():
    n = Var("n")
    typed = Var("t", type=n)
    assert iso.free_vars([z, Fn((x,), Add(y, x)), z]) == [z, y]
    assert iso.free_vars([Let(typed, 0), typed]) == [n]
    assert iso.free_vars(Fn((typed,), n)) == []
    assert iso.free_vars({"b": x, "a": y}) == [y, x]
    assert iso.free_vars([iso.StructuralKey(x), iso.StructuralKey(y, map_free_vars=True), z]) == [x, z]


def test_substitution_is_simultaneous_and_leaves_bound_variables():
    assert_same(iso.substitute(Add(x, y), {x: y, y: x}), Add(y, x), stable=False)
    closed = Fn((x,), x)
    assert iso.substitute(closed, {x: 1}) is closed
    assert_same(iso.substitute({x: [x]}, [(x, 1)]), {1: [1]})


def test_substitution_captures_nothing():
    assert_same(iso.substitute(Fn((y,), Add(x, y)), {x: y}), Fn((z,), Add(y, z)), stable=False)
    assert_same(iso.substitute([x, y], {x: Fn((y,), y)}), [Fn((z,), z), y], stable=False)


def test_what_cannot_be_substituted_is_refused():
    with pytest.raises(TypeError, match="'x'"):
        iso.substitute(x, {"x": 1})
    with pytest.raises(iso.StructureError, match="later stands in a binding field"):
        iso.substitute([x, Fn((x,), x)], {x: 1})


def test_refresh_gives_new_bound_variables_also_in_cycles():
    loop = Loop("l")
    loop.body = Fn((x,), Call(loop, (x, y)))
    fresh = iso.refresh(loop)
    assert_same(fresh, loop, stable=False)
    bound, free = iso.walk(fresh, of=Var)
    assert (bound is x, bound.name, free is y) == (False, "x", True)
    assert fresh.body.body.op is fresh


def term(rng, scope, depth):
    if depth == 0 or rng.random() < 0.15:
        return rng.choice([*scope, 1])
    if rng.random() < 0.4:
        bound = Var("b")
        return Fn((bound,), term(rng, [*scope, bound], depth - 1))
    return Add(term(rng, scope, depth - 1), term(rng, scope, depth - 1))


def naive(value, mapping):
    if isinstance(value, Fn):
        bound = Var("fresh")
        return Fn((bound,), naive(value.body, mapping | {value.params[0]: bound}))
    if isinstance(value, Add):
        return Add(naive(value.a, mapping), naive(value.b, mapping))
    return mapping.get(value, value)


@pytest.mark.parametrize("seed", range(4))
def test_substitution_agrees_with_a_naive_version(seed):
    rng = Random(seed)
    for _ in range(100):
        root = term(rng, [x, y, z], 5)
        everything = [x, y, z, *iso.walk(root, of=Var)]  # So that binders would capture.
        mapping = {variable: term(rng, everything, 2) for variable in rng.sample([x, y, z], 2)}
        assert_same(iso.substitute(root, mapping), naive(root, mapping), stable=False)
        assert_same(iso.refresh(root), naive(root, {}), stable=False)


def test_depth():
    body = Add(x, y)
    for _ in range(300_000):
        body = Add(body, 0)
    assert iso.free_vars(iso.substitute(Fn((y,), body), {x: y})) == [y]
