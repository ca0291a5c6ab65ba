"""ONNX models as `ir` graphs, ready for `structural_equal` and `fingerprint`."""

import os
from typing import TYPE_CHECKING

from isomorph.formats.onnx.model import Model
from isomorph.programs.errors import ModelError

if TYPE_CHECKING:
    import onnx

__all__ = ["Model", "ModelError", "load"]


def load(
    path_or_proto: "str | os.PathLike[str] | onnx.ModelProto",
    *,
    skip_weights: bool = False,
    ignore_io_names: bool = False,
) -> Model:
    """Read a model into a value that holds what counts, and nothing that depends on names or order.

    `skip_weights` leaves out the contents of weights; `ignore_io_names` matches inputs and outputs by
    position. A proto is not modified. A file that is missing, malformed or not fully understood raises
    `ModelError`.
    """
    # Importing onnx takes about a second, so it waits until there is a model to read.
    try:
        import onnx  # noqa: F401
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"reading ONNX models needs the {error.name} package: pip install onnx",
            name=error.name,
        ) from error
    from isomorph.formats.onnx.read.load import load_model

    return load_model(path_or_proto, skip_weights, ignore_io_names)
