"""Whether two models differ only in floating-point weights, and only a little."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from isomorph import ir
from isomorph.formats.onnx.model import Model
from isomorph.formats.onnx.names import SPARSE_TENSOR
from isomorph.programs.lockstep import lockstep
from isomorph.structure import structural_equal
from isomorph.structure._engine import same_bytes
from isomorph.structure.tensors.arrays import element_bytes
from isomorph.structure.tensors.mapped import release
from isomorph.structure.tensors.threads import holds_for_all, thread_count

# In elements: what a thread takes at a time, and the part of that whose temporaries fit the cache.
_CHUNK = 1 << 19
_PIECE = 1 << 16


class Tolerance(NamedTuple):
    """Allows ``|a - b| <= atol + rtol * |b|``."""

    atol: float
    rtol: float


class Judge:
    """Judges pairs of constants, and keeps count of those that it lets pass."""

    def __init__(self, left: Model, right: Model, tolerance: Tolerance) -> None:
        self._models = left, right
        self._weights = frozenset(left.source.weights), frozenset(right.source.weights)
        self._tolerance = tolerance
        self._errors: dict[tuple[ir.ValueNode, ir.ValueNode], float | None] = {}

    def allows_all(self) -> bool:
        """Whether all that differs is allowed. This is a verdict, so it owes nothing to the matcher."""
        left, right = self._models
        if not structural_equal(left, right, skip_tensor_content=True):
            return False
        # Only contents are left to differ. Tensors stand in constants, callees and functions' defaults.
        return all(
            _equal(function.attributes, right.functions[name].attributes)
            for name, function in left.functions.items()
        ) and all(
            _equal(a, b) or self.allows(a, b) for a, b in lockstep(left, right) if isinstance(a, ir.ValueNode)
        )

    def allows(self, a: ir.ValueNode, b: ir.ValueNode) -> bool:
        if (a, b) not in self._errors:
            are_weights = a in self._weights[0] and b in self._weights[1]
            self._errors[a, b] = self._error(a.value, b.value) if are_weights else None
        return self._errors[a, b] is not None

    def notes(self) -> list[str]:
        errors = [error for error in self._errors.values() if error is not None]
        if not errors:
            return []
        subject = "1 weight differs" if len(errors) == 1 else f"{len(errors):,} weights differ"
        atol, rtol = self._tolerance
        return [f"{subject} within tolerance (atol {atol:g}, rtol {rtol:g}), by at most {max(errors):.3g}"]

    def _error(self, a: ir.Value, b: ir.Value) -> float | None:
        if isinstance(a, ir.Primitive) and isinstance(b, ir.Primitive) and a.name == b.name == SPARSE_TENSOR:
            if not all(_equal(a.attributes.get(key), b.attributes.get(key)) for key in ("shape", "indices")):
                return None
            a, b = a.attributes["values"], b.attributes["values"]
        if not (isinstance(a, ir.TensorValue) and isinstance(b, ir.TensorValue)):
            return None
        x, y = a.value, b.value
        # By name, since NumPy gives bfloat16 and the 8-bit floats no kind of their own.
        if (x.dtype, x.shape) != (y.dtype, y.shape) or "float" not in x.dtype.name:
            return None
        return _largest_error(x.reshape(-1), y.reshape(-1), self._tolerance)


def _equal(a: object, b: object) -> bool:
    # How dimensions pair up is settled by the comparison of the whole models.
    return structural_equal(a, b, map_free_vars=True)


def _largest_error(a: NDArray[Any], b: NDArray[Any], tolerance: Tolerance) -> float | None:
    """None if an element is out of tolerance. A NaN is close only to a NaN, an infinity only to itself."""
    errors = [0.0]

    def close(start: int) -> bool:
        x, y = a[start : start + _CHUNK], b[start : start + _CHUNK]
        error = 0.0 if same_bytes(element_bytes(x), element_bytes(y)) else _chunk_error(x, y, tolerance)
        release(x)
        release(y)
        if error:
            errors.append(error)
        return error is not None

    return max(errors) if holds_for_all(close, range(0, a.size, _CHUNK), thread_count(a.nbytes)) else None


def _chunk_error(a: NDArray[Any], b: NDArray[Any], tolerance: Tolerance) -> float | None:
    largest = 0.0
    with np.errstate(all="ignore"):
        for start in range(0, a.size, _PIECE):
            x, y = (each[start : start + _PIECE].astype(np.float64) for each in (a, b))
            error = np.abs(x - y)
            worst = error.max()
            if not np.isfinite(worst):
                unequal = (x != y) & ~(np.isnan(x) & np.isnan(y))
                error, y = error[unequal], y[unequal]
                worst = error.max(initial=0.0)
                if not np.isfinite(worst):
                    return None
            if worst > tolerance.atol and not (error <= tolerance.atol + tolerance.rtol * np.abs(y)).all():
                return None
            largest = max(largest, float(worst))
    return largest
