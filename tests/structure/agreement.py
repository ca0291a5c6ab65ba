"""Assertions that hold equality, mismatch, hash and fingerprint to one answer, both ways round."""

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
