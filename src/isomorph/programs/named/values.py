"""Named tensors, values and files whose types NumPy or Python lacks, and the labels of their types."""

import json
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from isomorph.structure import Node, fingerprint
from isomorph.structure.tensors.labels import dtype_label, shortest

if TYPE_CHECKING:
    from isomorph.weights.weight import Weight

_NARROW_FLOATS = {"f16": "float16", "f32": "float32"}


class Encoded(Node, name="isomorph.Encoded"):
    """A tensor as its type, its logical shape and its bytes. Those are None if they were skipped."""

    type: str
    shape: tuple[int, ...]
    data: Any

    def weight(self) -> "Weight":
        """The tensor as a `Weight`, whose numbers are unknown unless a format's subclass can decode them."""
        from isomorph.weights.weight import Weight

        return Weight(self.shape, None, self.type, id(self))


class Typed(Node, name="isomorph.Typed"):
    """A plain value, or a tuple of them, with the type that it is stored in."""

    type: str
    value: Any

    @property
    def plain(self) -> Any:
        """The value as it should print: a narrow float is the shortest decimal that identifies it."""
        if not (dtype := _NARROW_FLOATS.get(self.type)):
            return self.value
        if isinstance(self.value, tuple):
            return tuple(shortest(each, dtype) for each in self.value)
        return shortest(self.value, dtype)

    def __repr__(self) -> str:
        return f"{self.type} {self.plain!r}"


class JsonFile(Node, name="isomorph.JsonFile"):
    """A JSON file, as the one text that its value has: with sorted keys, and without spaces."""

    text: str

    @classmethod
    def of(cls, value: Any) -> "JsonFile":
        return cls(json.dumps(value, sort_keys=True, separators=(",", ":")))

    def __repr__(self) -> str:
        return self.text


class RawFile(Node, name="isomorph.RawFile"):
    """A file that counts by its bytes, which are a NumPy array."""

    data: Any

    def __repr__(self) -> str:
        return f"{len(self.data):,} bytes, {fingerprint(self.data)}"


def type_of(tensor: Any) -> str:
    """The name of its element type, such as "f32" or "Q4_K"."""
    return tensor.type if isinstance(tensor, Encoded) else dtype_label(tensor)


def label(tensor: Any) -> str:
    """Its type and shape, such as "f32[2,3]"."""
    return _label(type_of(tensor), tuple(tensor.shape))


@lru_cache(maxsize=256)  # A checkpoint has many tensors, of few shapes.
def _label(element: str, shape: tuple[int, ...]) -> str:
    return f"{element}[{','.join(map(str, shape))}]"


def stored(tensor: Any) -> Any:
    """The array that holds its contents, or None."""
    return tensor.data if isinstance(tensor, Encoded) else tensor
