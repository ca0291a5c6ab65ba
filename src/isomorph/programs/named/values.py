"""Named tensors and values whose types NumPy or Python lacks, and the labels of their types."""

from typing import TYPE_CHECKING, Any

from isomorph.structure import Node
from isomorph.structure.tensors.labels import dtype_label

if TYPE_CHECKING:
    from isomorph.programs.weights.weight import Weight


class Encoded(Node, name="isomorph.Encoded"):
    """A tensor as its type, its logical shape and its bytes. Those are None if they were skipped."""

    type: str
    shape: tuple[int, ...]
    data: Any

    def weight(self) -> "Weight":
        """Its numbers are unknown, unless a format's subclass can decode them."""
        from isomorph.programs.weights.weight import Weight

        return Weight(self.shape, None, self.type, id(self))


class Typed(Node, name="isomorph.Typed"):
    """A plain value, or a tuple of them, with the type that it is stored in."""

    type: str
    value: Any

    def __repr__(self) -> str:
        return f"{self.type} {self.value!r}"


def type_of(tensor: Any) -> str:
    """Such as "f32" or "Q4_K"."""
    return tensor.type if isinstance(tensor, Encoded) else dtype_label(tensor)


def label(tensor: Any) -> str:
    """Such as "f32[2,3]"."""
    return f"{type_of(tensor)}[{','.join(map(str, tensor.shape))}]"


def stored(tensor: Any) -> Any:
    """The array that holds its contents, or None."""
    return tensor.data if isinstance(tensor, Encoded) else tensor
