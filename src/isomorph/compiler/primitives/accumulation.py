"""Primitives that accumulate gradients: sums, the environments of closures, and the caller's final form."""

# Rules name primitives that are defined further down.
# mypy: disable-error-code="has-type"

from collections.abc import Generator
from typing import Any

import numpy as np

from isomorph.compiler.primitives.bindings import operation
from isomorph.compiler.primitives.broadcasting import SCALARS, floating
from isomorph.compiler.primitives.symbolic import ZERO, Deferred
from isomorph.compiler.runtime import drive

_CONTAINERS = (dict, tuple, list)
_DOUBLE = np.dtype(float)


def _add_parts(a: Any, b: Any) -> Any:
    """The sum of two gradients that are containers."""
    # No recursion: a chain of closures nests its environments as deep as the program ran long.
    root = [a]
    pending: list[tuple[Any, Any, Any]] = [(root, 0, b)]
    tuples = []
    while pending:
        parent, key, right = pending.pop()
        left = parent[key]
        total: Any
        if isinstance(left, dict):
            total, parts = {**right, **left}, [item for item in right.items() if item[0] in left]
        else:
            total, parts = list(left), list(enumerate(right))
            if isinstance(left, tuple):
                tuples.append((parent, key))
        parent[key] = total
        for index, part in parts:
            if part is ZERO:
                continue
            if isinstance(total[index], _CONTAINERS) and type(part) is not Deferred:
                pending.append((total, index, part))
            else:
                total[index] = total[index] + part
    for parent, key in reversed(tuples):
        parent[key] = tuple(parent[key])
    return root[0]


def add_gradients(a: Any, b: Any) -> Any:
    """The sum of two gradients of one value, part by part."""
    if a is ZERO:
        return b
    if b is ZERO:
        return a
    return _add_parts(a, b) if isinstance(a, _CONTAINERS) and type(b) is not Deferred else a + b


def _same(g: Any, out: Any, a: Any, b: Any) -> Any:
    return g


grad_add = operation(
    _same, _same, name="grad_add", template="{0} + {1} if type({0}) is float else {f}({0}, {1})"
)(add_gradients)
env_add = operation(_same, _same, name="env_add")(add_gradients)


@operation()
def zero() -> Any:
    """ZERO, which is also the empty environment."""
    return ZERO


@operation(lambda g, out, env, key, default: env_setitem(zero(), key, g))
def env_getitem(env: Any, key: Any, default: Any) -> Any:
    """The gradient that `env` holds for `key`, or `default`."""
    return default if env is ZERO else env.get(key, default)


@operation(
    lambda g, out, env, key, value: env_setitem(g, key, zero()),
    None,
    lambda g, out, env, key, value: env_getitem(g, key, zero()),
)
def env_setitem(env: Any, key: Any, value: Any) -> Any:
    """A new environment in which `key` holds `value`."""
    if env is ZERO:
        return ZERO if value is ZERO else {key: value}
    return {**env, key: value}


def _materialize_parts(d: Any, like: Any, around: set[int]) -> Generator[Any, Any, Any]:
    if id(like) in around:
        raise TypeError(f"a {type(like).__name__} that holds itself has no gradient")
    around.add(id(like))
    parts = []
    for key, item in like.items() if isinstance(like, dict) else enumerate(like):
        is_nested = isinstance(item, _CONTAINERS)
        parts.append(
            (yield _materialize_parts(d[key], item, around)) if is_nested else _materialize(d[key], item)
        )
    around.remove(id(like))
    if isinstance(like, dict):
        return dict(zip(like, parts, strict=True))
    return parts if isinstance(like, list) else getattr(type(like), "_make", tuple)(parts)


def _materialize(d: Any, like: Any) -> Any:
    if type(d) is type(like) is np.ndarray and d.shape == like.shape and d.dtype is like.dtype is _DOUBLE:
        return d.copy()
    if type(like) is tuple and all(type(item) is np.ndarray for item in like):
        return tuple([_materialize(d[at], item) for at, item in enumerate(like)])
    if isinstance(like, _CONTAINERS):
        return drive(_materialize_parts(d, like, set()))
    if np.iscomplexobj(like) or (d is not ZERO and np.iscomplexobj(d)):
        raise TypeError("cannot differentiate through complex numbers")
    if d is ZERO:
        d = 0.0
    if isinstance(like, np.ndarray):
        result = np.empty(like.shape, floating(like))
        result[...] = d
        return result
    if isinstance(like, SCALARS):
        return floating(like).type(d) if isinstance(like, np.generic) else float(d)
    return None


@operation(lambda g, out, d, like: g)
def materialize(d: Any, like: Any) -> Any:
    """`d` as fresh objects with the structure, shape and floating dtype of `like`; None for a non-number."""
    return d if type(d) is type(like) is float else _materialize(d, like)
