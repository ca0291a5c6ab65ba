"""The kernel that sums the error between two tensors, against NumPy."""

import numpy as np
import pytest

from isomorph.structure.tensors._sums import KINDS, Floats, sums

pytest.importorskip("ml_dtypes")  # Which teaches NumPy the name "bfloat16".


def unaligned(array):
    return Floats(memoryview(b"\0" + array.tobytes())[1:], array.dtype.name)


@pytest.mark.parametrize("size", [0, 1, 511, 512, 513, 5001])
@pytest.mark.parametrize("dtype", KINDS)
def test_the_sums_are_those_of_numpy(dtype, size):
    a = np.random.default_rng(size).standard_normal(size).astype(dtype)
    b = a.astype("f4")
    b[::3] += 0.5
    x, y = a.astype("f8"), b.astype("f8")
    expected = x @ x, y @ y, x @ y, (x - y) @ (x - y), np.count_nonzero(x != y)
    assert sums(unaligned(a), unaligned(b)) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_every_code_of_16_bits_is_read_exactly(dtype):
    numbers, one = np.arange(1 << 16, dtype="u2").view(dtype), unaligned(np.ones(1))
    found = [sums(Floats(code, dtype), one)[2] for code in numbers.view("u1").reshape(-1, 2)]
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(found, numbers.astype("f8"))


def test_what_is_not_finite_shows_and_is_counted():
    a = unaligned(np.array([1, np.inf, np.nan, *range(20)]))
    *_, squares, unequal = sums(a, a)
    assert np.isnan(squares) and unequal == 2


def test_sizes_must_agree():
    with pytest.raises(ValueError, match="different numbers of elements"):
        sums(Floats(bytes(8), "float32"), Floats(bytes(8), "float64"))
