"""What the readers give: a tree of dicts, lists, plain values and arrays, and what does not count."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from isomorph.formats.checkpoint.model import Record
from isomorph.programs.errors import ModelError

_JSON_BYTES = 100_000_000  # As the safetensors library allows.


class Branch(NamedTuple):
    """One value of the tree, opened. It has a tensor, a value, or both, and perhaps parts."""

    tensor: Any = None
    value: Any = ...  # For the table of values. None is one, so the ellipsis says that it has none.
    parts: tuple[tuple[Any, Any], ...] | list[tuple[Any, Any]] | None = None  # Each with its key.
    metadata: Any = None  # A tree that does not count.

    @property
    def is_dict(self) -> bool:
        return type(self.value) is Record and self.value.kind in ("dict", "empty dict")


class Part(NamedTuple):
    """The key of a part that has none of its own, such as the arguments of a call."""

    name: str


class Contents(NamedTuple):
    """A file's tree, and the trees that do not count, by their keys."""

    tree: Any
    metadata: dict[str, Any]


@cache
def dtype_named(name: str) -> np.dtype[Any]:
    """The little-endian dtype that NumPy or ml_dtypes has under this name."""
    is_narrow = name.startswith(("bfloat", "float8"))
    dtype: np.dtype[Any] = np.dtype(getattr(import_module("ml_dtypes"), name) if is_narrow else name)
    return dtype if np.little_endian else dtype.newbyteorder("<")


def check_json_size(size: int, what: str) -> None:
    if size > _JSON_BYTES:
        raise ModelError(f"{what} has {size:,} bytes, and may have {_JSON_BYTES:,}")


def json_object(text: bytes, what: str) -> dict[str, Any]:
    """Parse JSON in which no key stands twice, since libraries differ in which one they take."""
    try:
        found = json.loads(text.decode("utf-8-sig"), object_pairs_hook=_distinct)
    except ModelError:
        raise
    except (ValueError, RecursionError) as error:
        raise ModelError(f"{what} is not valid JSON: {error}") from error
    if type(found) is not dict:
        raise ModelError(f"{what} is not a JSON object")
    return found


def _distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise twice(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return found


def twice(key: str) -> ModelError:
    return ModelError(f"the key {key[:200]!r} stands twice")


def placed(place: str, error: Exception) -> ModelError:
    """The error with its place, which goes after "cannot decide"."""
    reason = str(error).removeprefix("cannot decide: ")
    return ModelError(f"{'cannot decide: ' * (reason != str(error))}{place[:200]}: {reason}")


@contextmanager
def inside(file: str) -> Iterator[None]:
    """Have errors name one of the files that a model is made of."""
    try:
        yield
    except OSError as error:
        raise ModelError(f"{file[:200]}: {error.strerror}") from error
    except ValueError as error:
        raise placed(file, error) from error
