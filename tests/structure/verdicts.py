"""Assertions that hold every operation of the engine to one answer."""

import pytest

import isomorph as iso


def assert_same(a, b, *, stable=True, **options):
    """With `stable`, the values must have fingerprints too."""
    assert iso.structural_equal(a, b, **options)
    assert iso.structural_equal(b, a, **options)
    assert iso.get_first_structural_mismatch(a, b, **options) is None
    assert iso.structural_hash(a, **options) == iso.structural_hash(b, **options)
    if stable:
        assert iso.fingerprint(a, **options) == iso.fingerprint(b, **options)


def assert_differ(a, b, *, at=None, stable=True, **options):
    assert not iso.structural_equal(a, b, **options)
    assert not iso.structural_equal(b, a, **options)
    paths = iso.get_first_structural_mismatch(a, b, **options)
    assert paths is not None
    if at is not None:
        assert tuple(map(str, paths)) == ((at, at) if isinstance(at, str) else at)
    if stable:
        assert iso.structural_hash(a, **options) != iso.structural_hash(b, **options)
        assert iso.fingerprint(a, **options) != iso.fingerprint(b, **options)


def assert_distinct(make, **options):
    """`make()` lists values: each must equal its twin from a second call, and no other."""
    first, second = make(), make()
    for i, a in enumerate(first):
        assert_same(a, second[i], **options)
        for b in second[:i]:
            assert_differ(a, b, **options)


OPERATIONS = (
    lambda value: iso.structural_equal(value, value),
    lambda value: iso.get_first_structural_mismatch(value, value),
    iso.structural_hash,
    iso.fingerprint,
)


def assert_refused(value, error=iso.UnsupportedTypeError, match=None, at=None):
    for operation in OPERATIONS:
        with pytest.raises(error, match=match) as caught:
            operation(value)
        if at is not None:
            assert str(caught.value.path) == at
