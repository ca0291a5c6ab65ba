"""Functions of one vector that use the richer syntax. They stand apart because pytest rewrites `assert`."""

import math
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

SETTINGS = SimpleNamespace(rate=0.5)
WIDTH = 2


class State(NamedTuple):
    mean: object
    scale: float = 2.0


class Diverged(ArithmeticError):
    pass


START = State(np.ones(3))


def check(x, limit):
    assert x.ndim == 1, f"a vector is needed, not {x.shape!r:>8}"
    if x[0] > limit:
        raise Diverged(x[0])


def checked(x):
    for limit in (9, 5):
        check(x, limit)
    return x.sum()


def records(x):
    state = State(mean=x / START.mean)
    for _ in range(2):
        state = state._replace(scale=state.scale * state.mean.mean() * SETTINGS.rate)
    mean, scale = state
    state.mean[0] = scale * mean[1]
    return state.mean @ x


def comprehensions(x):
    for _ in range(2):
        x = np.array([sum(a * b for b in x if b > 0) + i for i, a in enumerate(x)]) / 3
    pairs = list(zip(x, x[::-1], strict=True))
    low, high = zip(*pairs)  # noqa: B905
    table = {str(i): v * v for i, v in enumerate([x + 1 for x in x])}
    table.update({**dict(k=low[0])})  # noqa: C408
    safe = any(1 / n > 0 for n in (1, 0)) and not all(1 / n < 0 for n in (1, 0))
    best = max(high, key=lambda v: -v) + sorted(x, reverse=True)[0] + table.get("none", 1)
    return safe * best + sum(v for _, v in table.items()) + sum(table.values())


def stars(x):
    first, *rest = map(np.sin, x)
    both = [*rest, first, *x[:1]]
    (*_, last), grid = both, np.meshgrid(*[x, x[:2]])
    return max(*both) * last + np.hypot(*rest) + grid[1].reshape(*(3, 2))[..., 0].clip(0.0).var()


def lists(x):
    items, table = [], [[0.0] * WIDTH for _ in range(2)]
    for v in x:
        items.append(v * v)
        table[1][0] += v
    items.extend(2 * v for v in x)
    items.insert(1, table[1][0] * x[0])
    last = items.pop()
    items.pop(0)
    items.sort()
    return last * np.array(items) @ np.arange(len(items)) + table[0][0]


def with_boundary(u):
    u[0], u[-1] = 0.0, u[-2]
    return u


def history(x):
    def step(u):
        return u + SETTINGS.rate * np.roll(u, 1) * u

    path, u = np.empty((3, 3), dtype=x.dtype), x.copy()
    for t in range(3):
        u = with_boundary(step(u))
        u += x
        path[t] = u
    pivot = path[0]
    for row in range(1, 3):
        path[row] -= path[row, 1] / pivot[1] * pivot
    return np.sum(path * pivot)


def late(x):
    for i in range(int(x[0] > 0)):
        y = x * (i + 1 << 1)
    if isinstance(x, np.ndarray) and x[1] < 9:
        z = y.astype(float) + np.finfo(float).eps
    return z @ x


def stale_view(x):
    m = np.outer(x, x)
    row = m[0]
    m[1] = 0.0
    m[0, 0] = 0.0
    return row[0]


def through_asarray(x):
    y = np.asarray(x)
    y[0] = 0.0
    return y


def only_for_its_effect(x):
    y = x.copy()
    with_boundary(y)
    return y


def one_row_twice(x):
    table = [[0.0] * 2] * 2
    table[0][0] = x[0]
    return table[1][0]


def empty_product(x):
    y = x.copy()
    same = math.prod([], start=y)
    y[0] = 0.0
    return same[0]


def reads_what_it_appended(x):
    table = [[]]
    row = table[0]
    row.append(x)
    return table[0][0]


def scaled(row, factor=2.0):
    return factor * row[0]


def keys_with_defaults(x):
    rows = np.outer(x, x)
    return sum(map(sum, rows)) + sum(map(max, rows)) + sorted(rows, key=sum)[0][1] + max(rows, key=scaled)[0]


def numpy_corners(x):
    powers = np.logspace(x[0], x[1], 3, base=np.exp(x))
    return np.sum(np.cumsum(powers)) + np.sum(np.convolve(x, x[1:], 2) ** 2) + np.correlate(x, x, 1)[0]


def dependent_columns(x):
    return np.linalg.lstsq(np.stack([x, 2 * x], 1), x * x, 1e-6)[0][0]


RIGHT = [
    checked,
    records,
    comprehensions,
    stars,
    lists,
    history,
    late,
    keys_with_defaults,
    numpy_corners,
    dependent_columns,
]
REFUSED = [
    stale_view,
    through_asarray,
    only_for_its_effect,
    one_row_twice,
    empty_product,
    reads_what_it_appended,
]
