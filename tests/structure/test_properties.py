"""The engine against the oracle, on random values and their near misses."""

from collections import Counter
from itertools import permutations
from random import Random

import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

import isomorph as iso
from tests.structure import oracle
from tests.structure.programs import ALL_OPS, KEYED_OPS, ORDERED_OPS, TREES, Build, family, random_recipe
from tests.structure.verdicts import assert_different, assert_same

LANGUAGES = {"ordered": ORDERED_OPS, "keyed": KEYED_OPS, "all": ALL_OPS}
MISSING = (iso.AccessKind.ARRAY_ITEM_MISSING, iso.AccessKind.MAP_ITEM_MISSING)


def seeded(examples):
    """Run a test of `(ops, rng, map_free_vars)` for each language."""

    def decorate(test):
        test = given(rng=st.randoms(use_true_random=True), map_free_vars=st.booleans())(test)
        test = settings(
            derandomize=True, max_examples=examples, deadline=None, suppress_health_check=list(HealthCheck)
        )(test)
        return pytest.mark.parametrize("ops", LANGUAGES.values(), ids=LANGUAGES)(test)

    return decorate


def form(value, map_free_vars):
    try:
        return oracle.canonical(value, map_free_vars)
    except oracle.AmbiguousError:
        return None


def is_stable(value, map_free_vars):
    try:
        oracle.canonical(value, map_free_vars, stable=True)
    except oracle.UnstableError:
        return False
    return True


def formed_family(rng, ops, size, map_free_vars):
    values = [value for value in family(rng, ops, size) if form(value, map_free_vars)]
    assume(len(values) > 1)
    return values


@seeded(400)
def test_every_operation_gives_the_verdict_of_the_canonical_forms(ops, rng, map_free_vars):
    a, *others = formed_family(rng, ops, 4, map_free_vars)
    for b in others:
        check = assert_same if form(a, map_free_vars) == form(b, map_free_vars) else assert_different
        stable = is_stable(a, map_free_vars) and is_stable(b, map_free_vars)
        check(a, b, stable=stable, map_free_vars=map_free_vars)


@seeded(400)
def test_the_fingerprint_is_the_documented_one(ops, rng, map_free_vars):
    options = {"map_free_vars": map_free_vars, "skip_tensor_content": rng.random() < 0.5}
    for value in family(rng, ops, 2):
        try:
            expected = oracle.fingerprint(value, **options)
        except (oracle.UnstableError, oracle.AmbiguousError):
            with pytest.raises(iso.StructureError, match=r"free variable|one form"):
                iso.fingerprint(value, **options)
        else:
            assert iso.fingerprint(value, **options) == expected


@seeded(100)
def test_equality_is_reflexive_symmetric_and_transitive(ops, rng, map_free_vars):
    values = formed_family(rng, ops, 5, map_free_vars)
    equal = [[iso.structural_equal(a, b, map_free_vars) for b in values] for a in values]
    places = range(len(values))
    assert all(equal[i][i] for i in places)
    assert all(equal[i][j] == equal[j][i] for i, j in permutations(places, 2))
    assert all(equal[i][k] for i, j, k in permutations(places, 3) if equal[i][j] and equal[j][k])


@seeded(150)
def test_sharing_of_trees_and_order_of_insertion_are_invisible(ops, rng, map_free_vars):
    # Building these two can itself depend on sharing: an OrderedDict keeps both copies of a repeated
    # key, and a StructuralKey cannot be made while a loop in it is open.
    recipe = random_recipe(rng, [op for op in ops if op not in ("ordered", "key")])
    original = Build(rng, recipe)
    a, b = original.value, Build(rng, recipe, original.only("var", "call", "loop"), TREES).value
    assume(form(a, map_free_vars) and form(b, map_free_vars))
    assert_same(a, b, stable=is_stable(a, map_free_vars), map_free_vars=map_free_vars)


@seeded(150)
def test_a_renamed_copy_of_a_closed_value_is_the_same(ops, rng, map_free_vars):
    recipe = random_recipe(rng, ops)
    a, b = Build(rng, recipe).value, Build(rng, recipe).value
    assume(form(a, map_free_vars) and is_stable(a, map_free_vars))
    assert_same(a, b, map_free_vars=map_free_vars)


@seeded(200)
def test_mismatch_paths_lead_to_a_place_in_each_value(ops, rng, map_free_vars):
    a, *others = formed_family(rng, ops, 5, map_free_vars)
    unequal = [b for b in others if form(a, map_free_vars) != form(b, map_free_vars)]
    assume(unequal)
    for b in unequal:
        left, right = iso.get_first_structural_mismatch(a, b, map_free_vars)
        assert left.depth == right.depth
        assert iso.get_first_structural_mismatch(b, a, map_free_vars) == (right, left)
        lacking = [path.depth > 0 and path.step.kind in MISSING for path in (left, right)]
        assert not all(lacking)
        for path, value, lacks in zip((left, right), (a, b), lacking, strict=True):
            place = (path.parent if lacks else path).resolve(value)
            if lacks and path.step.kind is iso.AccessKind.ARRAY_ITEM_MISSING:
                assert len(place) == path.step.key
        if left.depth:
            assert type(left.parent.resolve(a)) is type(right.parent.resolve(b))


@pytest.mark.parametrize("map_free_vars", [False, True])
def test_a_value_whose_keys_have_no_order_is_refused(map_free_vars):
    values = [family(Random(seed), KEYED_OPS, 1)[0] for seed in range(1000)]
    formless = [value for value in values if not form(value, map_free_vars)]
    assert len(formless) >= 5
    for value in formless:
        with pytest.raises(iso.StructureError, match="one form"):
            iso.structural_hash(value, map_free_vars)
        with pytest.raises(iso.StructureError, match="one form"):
            iso.structural_equal(value, value, map_free_vars)


@pytest.mark.parametrize("ops", LANGUAGES.values(), ids=LANGUAGES)
def test_near_misses_get_both_verdicts_often(ops):
    pairs = [family(Random(seed), ops, 2) for seed in range(200)]
    forms = [(form(a, False), form(b, False)) for a, b in pairs]
    verdicts = Counter(a == b for a, b in forms if a and b)
    assert min(verdicts[True], verdicts[False]) >= 50
