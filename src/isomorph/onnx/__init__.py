"""ONNX models as `ir` graphs, ready for `structural_equal` and `fingerprint`."""

import os
from typing import TYPE_CHECKING

from isomorph.formats.onnx import format as _format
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
    normalize: bool = False,
    architecture: bool = False,
) -> Model:
    """Read a model into a value that holds what counts, and nothing that depends on names or order.

    `skip_weights` leaves out the contents of weights; `ignore_io_names` matches inputs and outputs by
    position; `normalize` and `architecture` are as for `isomorph.models.load`. A proto is not modified. A
    file that is missing, malformed or not fully understood raises `ModelError`.

    >>> import isomorph as iso
    >>> from onnx.parser import parse_model
    >>> text = '<ir_version: 10, opset_import: ["": 21]> g (float[N] x) => (float[N] y) { y = Relu(x) }'
    >>> iso.onnx.load(parse_model(text)).input_names
    ('x',)
    """
    return _format.Onnx().load(
        path_or_proto,
        skip_weights=skip_weights,
        ignore_io_names=ignore_io_names,
        normalize=normalize,
        architecture=architecture,
    )
