"""Assertions that hold equality, mismatch, hash and fingerprint to one answer, both ways round."""

import pytest

import isomorph as iso


def assert_same(a, b, *, stable=True, **options):
    for lhs, rhs in ((a, b), (b, a)):
        assert iso.structural_equal(lhs, rhs, **options) is True
        assert iso.get_first_structural_mismatch(lhs, rhs, **options) is None
    assert iso.structural_hash(a, **options) == iso.structural_hash(b, **options)
    if stable:
        assert iso.fingerprint(a, **options) == iso.fingerprint(b, **options)


def assert_different(a, b, *, stable=True, **options):
    for lhs, rhs in ((a, b), (b, a)):
        assert iso.structural_equal(lhs, rhs, **options) is False
        assert iso.get_first_structural_mismatch(lhs, rhs, **options) is not None
    assert iso.structural_hash(a, **options) != iso.structural_hash(b, **options)
    if stable:
        assert iso.fingerprint(a, **options) != iso.fingerprint(b, **options)


def assert_differ(a, b, *, at=None, stable=True, **options):
    """`at` is the text of the mismatch's path, or of each side's."""
    assert_different(a, b, stable=stable, **options)
    if at is not None:
        paths = iso.get_first_structural_mismatch(a, b, **options)
        assert tuple(map(str, paths)) == ((at, at) if isinstance(at, str) else at)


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
