"""Lets onnxruntime read a mapped file's weights where they lie. Its own copies cost more than a few runs."""

import os
from collections.abc import Container, Sequence

from isomorph.formats.onnx.read.wire.parse import Bytes
from isomorph.formats.onnx.read.wire.protos import pb
from isomorph.structure.tensors.mapped import mapped_file

# The rest of the file is copied more often than if onnxruntime read it, so it must be the smaller part.
_LEAST_SHARE = 0.75
_LOCATION = pb.StringStringEntryProto(key="location").SerializeToString()  # In each external tensor.


def linked(
    proto: pb.ModelProto, raw_data: Sequence[bytes | Bytes | None], path: str, names: Container[str]
) -> bytes | None:
    """The model, with the initializers of these `names` as external data within its own file, `path`.

    `raw_data` is what has been taken out of each initializer. None if too little can be linked, or if
    it has external data already, which lies beside a symbolic link and not beside its target.
    """
    spans = {
        tensor.name: (raw.ctypes.data - whole.ctypes.data, raw.size)
        for tensor, raw in zip(proto.graph.initializer, raw_data, strict=False)
        if tensor.name in names and not (raw is None or isinstance(raw, bytes))
        if (whole := mapped_file(raw)) is not None
    }
    if not spans or sum(size for _, size in spans.values()) < _LEAST_SHARE * os.path.getsize(path):
        return None
    serialized = proto.SerializeToString()
    if _LOCATION in serialized or not path.isprintable():  # onnxruntime takes only UTF-8.
        return None
    model = pb.ModelProto.FromString(serialized)
    for tensor, raw in zip(model.graph.initializer, raw_data, strict=True):
        if tensor.name in spans:
            tensor.data_location = pb.TensorProto.EXTERNAL
            del tensor.external_data[:]
            entries = os.path.basename(path), *spans[tensor.name]
            for key, value in zip(("location", "offset", "length"), entries, strict=True):
                tensor.external_data.add(key=key, value=str(value))
        elif raw is not None:
            tensor.raw_data = bytes(raw)
    return bytes(model.SerializeToString())
