"""Parses a file's bytes: `_scan.pyx` takes out what is large or repeats, and protobuf parses the rest."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]
from numpy.typing import NDArray

from isomorph.formats.onnx.read.wire._scan import Scan, Unusual
from isomorph.formats.onnx.read.wire.protos import pb
from isomorph.programs.errors import ModelError
from isomorph.structure.tensors.content import RELEASE_FROM_BYTES
from isomorph.structure.tensors.mapped import release

Bytes = NDArray[np.uint8]
# A node: the place of a proto that has all of it but its names; then its inputs, outputs and name.
NodeRow = tuple[int, list[str], list[str], str]

# Mapped pages are given back each time that so much of the file has been passed.
_RELEASE_EVERY = 1 << 22


class Lifted(NamedTuple):
    """What has been taken out of a model's main graph, whose proto has only one node of each form."""

    nodes: list[NodeRow]
    raw_data: Sequence[bytes | Bytes | None]  # For each initializer.


def node_rows(nodes: Iterable[pb.NodeProto]) -> list[NodeRow]:
    """The rows of nodes that each have a proto."""
    return [(place, node.input[:], node.output[:], node.name) for place, node in enumerate(nodes)]


def parse_whole(data: bytes | Bytes) -> pb.ModelProto:
    proto = pb.ModelProto()
    _merge(proto, bytes(data))
    return proto


def parse(data: bytes | Bytes) -> tuple[pb.ModelProto, Lifted | None]:
    """The raw data is views of `data`, at any alignment, unless it is small."""
    source = _Source(np.frombuffer(data, np.uint8) if isinstance(data, bytes) else data)
    try:
        try:
            scan = Scan(data, source.raw_data)
        except Unusual:
            return parse_whole(data), None
        proto = pb.ModelProto()
        source.merge(proto, scan.model_spans)
        if scan.has_graph:
            proto.graph.SetInParent()
        # Protobuf now counts its limit on nesting from the graph. `check_fields` refuses the level more.
        source.merge(proto.graph, scan.graph_spans)
        source.rewind()
        for spans, _ in scan.initializers:
            source.merge(proto.graph.initializer.add(), spans)
        return proto, Lifted(scan.nodes, [raw for _, raw in scan.initializers])
    finally:
        source.rewind()  # Also after an error, since a write to the file is then the cause.


def _merge(message: Any, data: bytes) -> None:
    try:
        message.MergeFromString(data)
    except DecodeError as error:
        raise ModelError("not an ONNX model, or a truncated one: the protobuf does not parse") from error


class _Source:
    """A file that is gone through from front to back. If it is mapped, little of it stays resident."""

    def __init__(self, data: Bytes) -> None:
        self._data, self._released = data, 0

    def raw_data(self, start: int, end: int) -> bytes | Bytes:
        self._pass(start)
        view = self._data[start:end]
        return view if end - start >= RELEASE_FROM_BYTES else view.tobytes()

    def merge(self, message: Any, spans: Iterable[tuple[int, int]]) -> None:
        for start, end in spans:
            copy = self._data[start:end].tobytes()  # Protobuf does not expect its input to change.
            self._pass(end)
            _merge(message, copy)

    def rewind(self) -> None:
        """Give back all pages, and refuse a file that has changed."""
        release(self._data)
        self._released = 0

    def _pass(self, position: int) -> None:
        if position - self._released >= _RELEASE_EVERY:
            release(self._data[self._released : position])
        if not 0 <= position - self._released < _RELEASE_EVERY:
            self._released = position
