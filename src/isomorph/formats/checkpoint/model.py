"""`Checkpoint`, the value that any weight file is read into, and the values in its tables."""

from typing import TYPE_CHECKING, Any

from isomorph.programs.named.values import Encoded, Typed
from isomorph.structure import Map, Node, field

if TYPE_CHECKING:
    from isomorph.programs.weights.weight import Weight


class Blocks(Encoded, name="isomorph.checkpoint.Blocks"):
    """A tensor in one of GGUF's quantised types."""

    def weight(self) -> "Weight":
        from isomorph.formats.checkpoint.ggml import dequantised

        return dequantised(self, super().weight())


class Record(Node, name="isomorph.checkpoint.Record"):
    """Stands for a container, an object or a call. Its parts are the entries whose names start with its own.

    `kind` is "dict", "list", "set" and so on, or what a pickle does with the class or function `name`.
    """

    kind: str
    name: str = ""

    def __repr__(self) -> str:
        return f"<{self.kind} {self.name!r}>" if self.name else f"<{self.kind}>"


Plain = bool | int | float | str | bytes | None
Value = Plain | list[Plain] | tuple[Plain, ...] | Typed | Record


class Checkpoint(Node, name="isomorph.checkpoint.Checkpoint"):
    """A table of named tensors, and one of all other values. Made by `models.load`."""

    # Each is a read-only NumPy array, or else `Encoded`.
    tensors: Map[str, Any]
    values: Map[str, Value]
    # By subject, the (key, value) pairs that do not count.
    remarks: Map[str, tuple[tuple[str, str], ...]] = field(role="ignore")
    notes: tuple[str, ...] = field(role="ignore")


class ModelFolder(Checkpoint, name="isomorph.checkpoint.ModelFolder"):
    """The checkpoint in a Hugging Face folder, and its config.json."""

    config: Map[str, Value]
    # The path of the file or the index that was read.
    weights_path: str = field(role="ignore")
