"""Format 1 of a recording: a safetensors file whose metadata holds a `Header` as JSON.

The first run's arrays are `input/NAME`, `output/NAME` and `samples`. Those of the next are `input.1/NAME` and
so on. `samples` holds those of all its inner values, one after the other, in float32.
"""

from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct

from isomorph.runtimes.runner import Precision
from isomorph.weights.lazy import Array

FORMAT = 1
KEY = "isomorph.recording"  # Of the metadata. Its value is the format's number.
SAMPLE_SIZE = 512  # That tells an error to within a tenth, and takes 2 KiB.
MOST_VALUES = 200_000  # In all the runs of a file.


class Value(Struct, array_like=True, frozen=True):
    """An inner value, with what its `Operation` says of it. It has `count` samples."""

    name: str
    shape: Annotated[tuple[Annotated[int, Meta(ge=0)], ...], Meta(max_length=32)]
    dtype: str
    count: Annotated[int, Meta(ge=0)]
    operator: str = ""
    operands: tuple[str, ...] = ()
    module: str = ""
    label: str = ""
    traits: tuple[Literal["only_moves", "only_sizes", "takes_weight", "is_quantised"], ...] = ()
    step: Annotated[float, Meta(ge=0)] = 0.0


class Argument(Struct, array_like=True, frozen=True):
    """One part of a call, which is listed with its parts first.

    A container takes the last so many parts, or one for each key. An array or a tensor names its input.
    """

    kind: Literal["plain", "array", "tensor", "tuple", "list", "dict"]
    content: bool | int | float | str | list[str] | None


class Run(Struct, frozen=True):
    call: list[Argument]
    inputs: list[str]
    outputs: list[str]
    values: list[Value]
    texts: dict[str, str] = {}  # The asides that are strings: the names of classes.


class Header(Struct, frozen=True):
    versions: dict[str, str]
    precision: Precision | None  # None if it is not known.
    names_outputs: bool
    has_spare_outputs: bool
    runs: Annotated[list[Run], Meta(min_length=1)]
    can_write: bool = False


class Recording(NamedTuple):
    """`arrays` are by key. One that another program wrote `is_whole`: it has its values under their names."""

    header: Header
    arrays: dict[str, Array]
    is_whole: bool = False


def key(kind: str, run: int, name: str | None = None) -> str:
    return kind + (f".{run}" if run else "") + ("" if name is None else f"/{name}")
