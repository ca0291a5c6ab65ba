"""Functions that are differentiated by way of a decomposition: what they compute, in the compiled language.

A decomposition has the parameters that are supported, in NumPy's order and under its names. It runs only
for a gradient, after NumPy has accepted the same operands, and its own result is dropped.
"""

import math
from typing import Any

import numpy as np

from isomorph.compiler.primitives.arrays import astype
from isomorph.compiler.primitives.bindings import expose, operation
from isomorph.compiler.primitives.broadcasting import as_real
from isomorph.compiler.primitives.library.table import decomposed, entry
from isomorph.compiler.primitives.updates import add_at


@operation()
def fixed(x: Any) -> Any:
    """`x`, with no gradient. A decomposition ends only if it calls its own primitive on such operands."""
    return x


def _real(a: Any) -> Any:
    return np.array(as_real(a))


def _axes(axis: Any, rank: Any) -> Any:
    """The axes that `axis` names, counted from the front."""
    if axis is None:
        return list(range(rank))
    return [int(each) % rank for each in np.ravel(axis)]


def _rows(a: Any, axis: Any) -> Any:
    """`a` with the axes of a reduction joined into the last one."""
    axes = _axes(axis, np.ndim(a))
    kept = [each for each in range(np.ndim(a)) if each not in axes]
    sizes = [np.shape(a)[each] for each in kept]
    count = math.prod([np.shape(a)[each] for each in axes])
    return np.reshape(np.transpose(_real(a), kept + axes), [*sizes, count])


def _reduced(result: Any, a: Any, axis: Any, keepdims: Any) -> Any:
    return np.expand_dims(result, tuple(_axes(axis, np.ndim(a)))) if keepdims else result


def _along(a: Any, axis: Any) -> Any:
    """`a` with `axis` last, or flat for None. `_back` undoes it."""
    return np.ravel(_real(a)) if axis is None else np.swapaxes(_real(a), axis, -1)


def _back(a: Any, axis: Any) -> Any:
    return a if axis is None else np.swapaxes(a, axis, -1)


# Constructors.


@decomposed("full", (1,))
def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    return astype(np.broadcast_to(fill_value, shape), dtype)


@decomposed("full_like", 2)
def _full_like(a: Any, fill_value: Any, dtype: Any = None) -> Any:
    return np.full(np.shape(a), fill_value, np.zeros_like(a, dtype).dtype)


def _arange(start: Any, stop: Any, step: Any, dtype: Any) -> Any:
    return astype(
        start + step * np.arange(len(np.arange(fixed(start), fixed(stop), fixed(step), dtype=fixed(dtype)))),
        dtype,
    )


def _arange_operands(start: Any = 0, stop: Any = None, step: Any = 1, dtype: Any = None) -> tuple[Any, ...]:
    return (0, start, step, dtype) if stop is None else (start, stop, step, dtype)


expose(
    entry(
        "arange",
        "start, stop, step, dtype",
        0,
        run=np.arange,
        functions=[],
        gradients=None,
        decomposition=_arange,
    ),
    _arange_operands,
    np.arange,
)


@decomposed("linspace", 2)
def _linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: Any = True, retstep: Any = False, dtype: Any = None
) -> Any:
    span = _real(stop) - _real(start)
    step = span / max(num - 1 if endpoint else num, 1)
    points = astype(_real(start) + np.reshape(np.arange(num), (num,) + (1,) * np.ndim(span)) * step, dtype)
    return (points, step) if retstep else points


@decomposed("logspace", 2)
def _logspace(start: Any, stop: Any, num: Any = 50, endpoint: Any = True, base: Any = 10.0) -> Any:
    zeros = np.zeros(np.shape(base))  # The axes of `base` come after that of the points.
    return base ** np.linspace(_real(start) + zeros, stop, num, endpoint)


@decomposed("geomspace", 2)
def _geomspace(start: Any, stop: Any, num: Any = 50, endpoint: Any = True) -> Any:
    return np.sign(start) * np.exp(np.linspace(np.log(np.abs(start)), np.log(np.abs(stop)), num, endpoint))


@decomposed("vander")
def _vander(x: Any, N: Any = None, increasing: Any = False) -> Any:
    powers = np.arange(len(x) if N is None else N)
    return _real(x)[:, None] ** (powers if increasing else powers[::-1])


# Elementwise functions.


@decomposed("copysign", 2)
def _copysign(x1: Any, x2: Any) -> Any:
    return np.abs(x1) * np.where(np.signbit(x2), -1, 1)


@decomposed("heaviside", 2)
def _heaviside(x1: Any, x2: Any) -> Any:
    return np.where(np.equal(x1, 0), x2, 0.0)


@decomposed("fmax", 2)
def _fmax(x1: Any, x2: Any) -> Any:
    return np.maximum(np.where(np.isnan(x1), x2, x1), np.where(np.isnan(x2), x1, x2))


@decomposed("fmin", 2)
def _fmin(x1: Any, x2: Any) -> Any:
    return -np.fmax(np.negative(x1), np.negative(x2))


@decomposed("fmod", 2)
def _fmod(x1: Any, x2: Any) -> Any:
    return np.sign(x1) * (np.abs(x1) % np.abs(x2))


@decomposed("sinc")
def _sinc(x: Any) -> Any:
    # Near 0 the slope of the quotient cancels, so the series stands in for it.
    y = np.pi * _real(x)
    small = np.abs(y) < 0.5
    z, far, series = np.where(small, y, 0.0) ** 2, np.where(small, 1.0, y), 1.0
    for k in range(18, 0, -2):
        series = 1.0 - z * series / (k * (k + 1))
    return np.where(small, series, np.sin(far) / far)


@decomposed("nan_to_num")
def _nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    high = np.where(np.isposinf(x), 0.0 if posinf is None else posinf, x)
    return np.where(np.isnan(x), nan, np.where(np.isneginf(x), 0.0 if neginf is None else neginf, high))


# Reductions and running totals.


@decomposed("sum_as", functions=[np.sum])
def _sum_as(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False) -> Any:
    return np.sum(astype(a, dtype), axis, keepdims=keepdims)


@decomposed("mean_as", functions=[np.mean])
def _mean_as(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False) -> Any:
    return astype(np.mean(a, axis, keepdims=keepdims), dtype)


@decomposed("max_from", functions=[np.max, np.amax])
def _max_from(a: Any, axis: Any = None, *, keepdims: Any = False, initial: Any = None) -> Any:
    rows = _rows(a, axis)
    start = rows[..., :0] if initial is None else np.full((*rows.shape[:-1], 1), initial)
    return _reduced(np.max(np.concatenate([rows, start], -1), -1), a, axis, keepdims)


@decomposed("min_from", functions=[np.min, np.amin])
def _min_from(a: Any, axis: Any = None, *, keepdims: Any = False, initial: Any = None) -> Any:
    return -_max_from(-_real(a), axis, keepdims=keepdims, initial=None if initial is None else -initial)


@decomposed("nansum")
def _nansum(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.sum(np.where(np.isnan(a), 0.0, a), axis, keepdims=keepdims)


@decomposed("nanmean")
def _nanmean(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.nansum(a, axis, keepdims=keepdims) / np.sum(~np.isnan(a), axis, keepdims=keepdims)


@decomposed("nanmax")
def _nanmax(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.max(np.where(np.isnan(a), -np.inf, a), axis, keepdims=keepdims)


@decomposed("nanmin")
def _nanmin(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return -np.nanmax(np.negative(a), axis, keepdims=keepdims)


@decomposed("ptp")
def _ptp(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


@decomposed("var")
def _var(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    mean = np.mean(a, axis, keepdims=True)
    return np.sum(np.square(_real(a) - mean), axis, keepdims=keepdims) / (np.size(a) / mean.size - ddof)


def _root(squares: Any) -> Any:
    """The square root of a sum of squares. At 0 it has the slope 0, as `abs` has."""
    return np.where(squares == 0, 0.0, np.sqrt(squares))


@decomposed("std")
def _std(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: Any = False) -> Any:
    return _root(_var(a, axis, ddof=ddof, keepdims=keepdims))


@decomposed("average", (0, 2))
def _average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: Any = False) -> Any:
    if weights is None:
        return np.mean(a, axis, keepdims=keepdims)
    whole = np.shape(weights) == np.shape(a)
    rows = _rows(weights, axis) if whole else np.ravel(_real(weights))
    return _reduced(np.sum(_rows(a, axis) * rows, -1) / np.sum(rows, -1), a, axis, keepdims)


def _scan(combine: Any, a: Any, axis: Any) -> Any:
    """The running totals under an associative function, by doubling. It divides by nothing."""
    totals, reach = _along(a, axis), 1
    while reach < totals.shape[-1]:
        totals = np.concatenate([totals[..., :reach], combine(totals[..., :-reach], totals[..., reach:])], -1)
        reach = 2 * reach
    return _back(totals, axis)


@decomposed("cumprod")
def _cumprod(a: Any, axis: Any = None) -> Any:
    return _scan(np.multiply, a, axis)


@decomposed("running_max", run=np.maximum.accumulate)
def running_max(array: Any, axis: Any = 0) -> Any:
    return _scan(np.maximum, array, axis)


@decomposed("running_min", run=np.minimum.accumulate)
def running_min(array: Any, axis: Any = 0) -> Any:
    return _scan(np.minimum, array, axis)


@decomposed("log_sum_exp", run=np.logaddexp.reduce)
def log_sum_exp(array: Any, axis: Any = 0, *, keepdims: Any = False) -> Any:
    shift = np.max(array, axis, keepdims=True)
    return np.log(np.sum(np.exp(array - shift), axis, keepdims=keepdims)) + np.max(
        array, axis, keepdims=keepdims
    )


@decomposed("prod")
def _prod(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    rows = _rows(a, axis)
    while rows.shape[-1] > 1:
        half = rows.shape[-1] // 2
        rows = np.concatenate([rows[..., :half] * rows[..., half : 2 * half], rows[..., 2 * half :]], -1)
    return _reduced(np.sum(rows, -1), a, axis, keepdims)


@decomposed("sort")
def _sort(a: Any, axis: Any = -1, kind: Any = None) -> Any:
    rows = _along(a, axis)
    return _back(np.take_along_axis(rows, np.argsort(rows, -1, "stable"), -1), axis)


@decomposed("partition")
def _partition(a: Any, kth: Any, axis: Any = -1) -> Any:
    # `argpartition` may choose another order than `partition`, so each element is found by its rank.
    ranks = np.argsort(np.argsort(_along(np.partition(fixed(a), fixed(kth), fixed(axis)), axis), -1), -1)
    return _back(np.take_along_axis(np.sort(_along(a, axis)), ranks, -1), axis)


@decomposed("quantile")
def _quantile(a: Any, q: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    rows = np.sort(_rows(a, axis))
    last = rows.shape[-1] - 1
    place = np.ravel(_real(q)) * last
    below = np.clip(astype(place, "int64"), 0, max(last - 1, 0))
    low, high = rows[..., below], rows[..., np.minimum(below + 1, last)]
    found = np.moveaxis(low + (high - low) * (place - below), -1, 0)
    return np.reshape(found, np.shape(q) + np.shape(np.sum(a, axis, keepdims=keepdims)))


@decomposed("percentile")
def _percentile(a: Any, q: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _quantile(a, _real(q) / 100, axis, keepdims=keepdims)


@decomposed("median")
def _median(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return _quantile(a, 0.5, axis, keepdims=keepdims)


@decomposed("unique", 0)
def _unique(
    ar: Any, return_index: Any = False, return_inverse: Any = False, return_counts: Any = False
) -> Any:
    values = np.ravel(ar)[np.unique(fixed(ar), True)[1]]
    extras = int(return_index) + int(return_inverse) + int(return_counts)
    return (values,) + (0,) * extras if extras else values


@decomposed("bincount", 0)
def _bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Any:
    counts = np.zeros(len(np.bincount(fixed(x), None, fixed(minlength))))
    return counts if weights is None else add_at(counts, x, weights)


@decomposed("cov", 2)
def _cov(m: Any, y: Any = None, rowvar: Any = True, bias: Any = False, ddof: Any = None) -> Any:
    rows = np.atleast_2d(_real(m))
    rows = rows if rowvar or np.ndim(m) < 2 else rows.T
    if y is not None:
        more = np.atleast_2d(_real(y))
        rows = np.concatenate([rows, more if rowvar or len(more) == 1 else more.T])
    centred = rows - np.mean(rows, 1, keepdims=True)
    return np.squeeze(centred @ centred.T / (rows.shape[1] - (int(not bias) if ddof is None else ddof)))


@decomposed("corrcoef", 2)
def _corrcoef(x: Any, y: Any = None, rowvar: Any = True) -> Any:
    products = np.atleast_2d(np.cov(x, y, rowvar))
    spreads = np.sqrt(np.diag(products))
    return np.squeeze(products / spreads / spreads[:, None])


# Differences, integrals and polynomials.


def _edge(value: Any, rows: Any, axis: Any) -> Any:
    if value is None:
        return rows[..., :0]
    return _along(value, axis) if np.ndim(value) else np.broadcast_to(value, (*rows.shape[:-1], 1))


@decomposed("diff", (0, 3, 4), may_view=True)
def _diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Any:
    rows = _along(a, axis)
    if n and (prepend is not None or append is not None):
        rows = np.concatenate([_edge(prepend, rows, axis), rows, _edge(append, rows, axis)], -1)
    for _ in range(n):
        rows = rows[..., 1:] - rows[..., :-1]
    return _back(rows, axis)


def _slopes(f: Any, spacing: Any, axis: Any) -> Any:
    rows = _along(f, axis)
    steps = np.diff(spacing) if np.ndim(spacing) else np.full(rows.shape[-1] - 1, spacing)
    sides = np.diff(rows) / steps
    inner = (sides[..., :-1] * steps[1:] + sides[..., 1:] * steps[:-1]) / (steps[1:] + steps[:-1])
    return _back(np.concatenate([sides[..., :1], inner, sides[..., -1:]], -1), axis)


def _gradient(f: Any, spacings: Any, axis: Any) -> Any:
    axes = _axes(axis, np.ndim(f))
    found = [
        _slopes(f, spacings[at % len(spacings)] if spacings else 1.0, each) for at, each in enumerate(axes)
    ]
    return found[0] if len(found) == 1 else found


entry("gradient", "f, *varargs, axis=None", 2, gradients=None, decomposition=_gradient)


@decomposed("trapezoid", 3, functions=[vars(np)[name] for name in ("trapezoid", "trapz") if name in vars(np)])
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    heights = _along(y, axis)
    if x is None:
        return np.sum(dx * _back(heights[..., 1:] + heights[..., :-1], axis), axis) / 2
    steps = np.diff(x) if np.ndim(x) == 1 else _along(np.diff(x, 1, axis), axis)
    return np.sum(_back(steps * (heights[..., 1:] + heights[..., :-1]), axis), axis) / 2


@decomposed("interp", 5)
def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp, fp = _real(x), _real(xp), _real(fp)
    low = np.clip(np.searchsorted(xp, x, "right") - 1, 0, max(len(xp) - 2, 0))
    high = np.minimum(low + 1, len(xp) - 1)
    width = xp[high] - xp[low]
    inner = fp[low] + (fp[high] - fp[low]) * (x - xp[low]) / np.where(width == 0, 1.0, width)
    inner = np.where(width == 0, fp[high], inner)
    inner = np.where(x > xp[-1], fp[-1] if right is None else right, inner)
    return np.where(x < xp[0], fp[0] if left is None else left, inner)


@decomposed("polyval", 2)
def _polyval(p: Any, x: Any) -> Any:
    total = np.zeros(np.shape(x))
    for coefficient in _real(p):
        total = total * x + coefficient
    return total


@decomposed("polyder", may_view=True)
def _polyder(p: Any, m: Any = 1) -> Any:
    for _ in range(m):
        p = _real(p)[:-1] * np.arange(len(p) - 1, 0, -1)
    return p


@decomposed("polyfit", 2)
def _polyfit(x: Any, y: Any, deg: Any) -> Any:
    powers = np.vander(x, deg + 1)
    scales = np.linalg.norm(powers, axis=0)  # As NumPy does, to keep the problem well conditioned.
    inverse = np.linalg.pinv(powers / scales, len(powers) * np.finfo(powers.dtype).eps)
    return (inverse / scales[:, None]) @ _real(y)


@decomposed("convolve", 2)
def _convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    a, v = np.ravel(_real(a)), np.ravel(_real(v))
    long, short = (a, v) if len(a) >= len(v) else (v, a)
    edge = len(short) - 1
    full = np.lib.stride_tricks.sliding_window_view(np.pad(long, edge), edge + 1) @ short[::-1]
    if mode in ("full", 2):
        return full
    return full[edge // 2 : edge // 2 + len(long)] if mode in ("same", 1) else full[edge : len(long)]


@decomposed("correlate", 2)
def _correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    if len(a) < len(v):
        return _convolve(v, _real(a)[::-1], mode)[::-1]
    return _convolve(a, _real(v)[::-1], mode)


# Products, norms and linear systems.


@decomposed("outer", 2)
def _outer(a: Any, b: Any) -> Any:
    return np.reshape(_real(a), (-1, 1)) * np.reshape(_real(b), (1, -1))


@decomposed("vdot", 2)
def _vdot(a: Any, b: Any) -> Any:
    return np.ravel(a) @ np.ravel(b)


@decomposed("inner", 2)
def _inner(a: Any, b: Any) -> Any:
    return np.tensordot(a, b, (-1, -1)) if np.ndim(a) and np.ndim(b) else np.multiply(a, b)


@decomposed("tensordot", 2)
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    is_count = np.isscalar(axes)
    first, second = (list(range(-axes, 0)), list(range(axes))) if is_count else axes
    left, right = _rows(a, first), _rows(b, second)
    product = left @ np.reshape(right, (math.prod(right.shape[:-1]), right.shape[-1])).T
    return np.reshape(product, left.shape[:-1] + right.shape[:-1])


@decomposed("kron", 2)
def _kron(a: Any, b: Any) -> Any:
    rank = max(np.ndim(a), np.ndim(b))
    a, b = np.array(_real(a), ndmin=rank), np.array(_real(b), ndmin=rank)
    left = np.expand_dims(a, tuple(range(1, 2 * rank, 2)))
    right = np.expand_dims(b, tuple(range(0, 2 * rank, 2)))
    return np.reshape(left * right, [m * n for m, n in zip(a.shape, b.shape, strict=True)])


def _spatial(a: Any, axis: Any) -> Any:
    rows = np.moveaxis(_real(a), axis, -1)
    return rows if rows.shape[-1] == 3 else np.concatenate([rows, np.zeros_like(rows[..., :1])], -1)


@decomposed("cross", 2)
def _cross(a: Any, b: Any, *, axis: Any = -1) -> Any:
    u, v = _spatial(a, axis), _spatial(b, axis)
    product = u[..., [1, 2, 0]] * v[..., [2, 0, 1]] - u[..., [2, 0, 1]] * v[..., [1, 2, 0]]
    return product[..., 2] if np.shape(a)[axis] == np.shape(b)[axis] == 2 else np.moveaxis(product, -1, axis)


@decomposed("trace")
def _trace(a: Any, offset: Any = 0, axis1: Any = 0, axis2: Any = 1) -> Any:
    return np.sum(np.diagonal(a, offset, axis1, axis2), -1)


def _vector_norm(x: Any, order: Any, axis: Any) -> Any:
    if order is None or order == 2:
        return _root(np.sum(x * x, axis))
    if abs(order) == np.inf:
        return np.max(np.abs(x), axis) if order > 0 else np.min(np.abs(x), axis)
    if order == 0:
        return np.count_nonzero(x, axis)
    total = np.sum(np.abs(x) ** order, axis)
    return np.where(total == 0, 0.0, total ** (1 / order))


@decomposed("linalg.norm")
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    x, axes = _real(x), tuple(_axes(axis, np.ndim(x)))
    if ord is None or ord in ("fro", "f"):
        return _reduced(_vector_norm(x, 2, axes), x, axis, keepdims)
    if len(axes) == 1:
        return _reduced(_vector_norm(x, ord, axes), x, axis, keepdims)
    matrices = np.moveaxis(x, axes, (-2, -1))
    if ord in ("nuc", 2, -2):
        sizes = np.linalg.svd(matrices, compute_uv=False)
    else:
        sizes = np.sum(np.abs(matrices), -2 if abs(ord) == 1 else -1)
    total = np.sum(sizes, -1) if ord == "nuc" else np.max(sizes, -1) if ord > 0 else np.min(sizes, -1)
    return _reduced(total, x, axis, keepdims)


@decomposed("linalg.cond")
def _cond(x: Any) -> Any:
    sizes = np.linalg.svd(x, compute_uv=False)
    return sizes[..., 0] / sizes[..., -1]


@decomposed("linalg.matrix_power", may_view=True)
def _matrix_power(a: Any, n: Any) -> Any:
    base, left = np.linalg.inv(a) if n < 0 else _real(a), abs(n)
    product = np.broadcast_to(np.eye(base.shape[-1], dtype=base.dtype), base.shape)
    while left:
        if left % 2:
            product = product @ base
        base, left = base @ base, left // 2
    return product


@decomposed("linalg.multi_dot")
def _multi_dot(arrays: Any) -> Any:
    product = _real(arrays[0])
    for factor in arrays[1:]:
        product = product @ _real(factor)
    return product


@decomposed("linalg.lstsq", 0)
def _lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    a, b = _real(a), _real(b)
    eps = np.finfo(a.dtype).eps
    x = np.linalg.pinv(a, eps * max(a.shape) if rcond is None else eps if rcond < 0 else rcond) @ b
    residuals = np.ravel(np.sum(np.square(b - a @ x), 0))[
        : len(np.linalg.lstsq(fixed(a), fixed(b), fixed(rcond))[1])
    ]
    return x, residuals, 0, np.linalg.svd(a, compute_uv=False)


def _math_prod(iterable: Any, start: Any) -> Any:
    for item in iterable:
        start = start * item
    return start


entry(
    "product_of",
    "iterable, *, start=1",
    0,
    functions=[math.prod],
    may_view=True,
    gradients=None,
    decomposition=_math_prod,
)
