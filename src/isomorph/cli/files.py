"""Reads a file as what its first bytes show it to be: ONNX, IR text, or a saved graph or model."""

import re
import tempfile
from pathlib import Path

from isomorph import ir, onnx
from isomorph.formats.onnx.start import may_be_model
from isomorph.structure import storage
from isomorph.structure.storage.frame import MAGIC
from isomorph.structure.terms.variables import free_vars

Program = onnx.Model | ir.FuncGraph

# No ONNX model starts so: as protobuf, these bytes are no field of a model.
_TEXT = re.compile(rb"(\xef\xbb\xbf)?\s*(#|(format|graph|const|free)\b)")
_HEAD_BYTES = 1 << 16
_MOST_BYTES = 1 << 31  # Of a pipe or a text. It is protobuf's limit too.


def load_program(file: str, skip_weights: bool, ignore_io_names: bool) -> Program:
    try:
        if not Path(file).is_fifo():
            return _load(file, skip_weights, ignore_io_names)
        # Looking at the start of a pipe uses it up.
        with tempfile.TemporaryDirectory() as folder:
            copy = str(Path(folder, "input"))
            _drain(file, copy)
            try:
                return _load(copy, skip_weights, ignore_io_names)
            except ValueError as error:
                raise ValueError(str(error).replace(copy, file)) from error
    except OSError as error:
        raise ValueError(f"{file}: {error.strerror}") from error


def is_open(program: Program) -> bool:
    """Whether it has free variables. Two files share no object, so those can match only by position."""
    return isinstance(program, ir.FuncGraph) and bool(free_vars(program))


def _is_saved(head: bytes) -> bool:
    return head.startswith(MAGIC[:4])  # The rest shows damage to line ends, which `load` reports.


def _drain(pipe: str, copy: str) -> None:
    with open(pipe, "rb") as source, open(copy, "wb") as target:
        target.write(head := source.read(_HEAD_BYTES))
        if not (_is_saved(head) or _TEXT.match(head) or may_be_model(head)):
            return  # That is enough to refuse it.
        for _ in range(_MOST_BYTES // _HEAD_BYTES):
            if not target.write(source.read(_HEAD_BYTES)):
                return
    raise ValueError(f"{pipe}: a pipe may give at most 2 GiB")


def _load(file: str, skip_weights: bool, ignore_io_names: bool) -> Program:
    with open(file, "rb") as stream:
        head = stream.read(_HEAD_BYTES)
    saved = _is_saved(head)
    if not saved and not _TEXT.match(head):
        return onnx.load(file, skip_weights=skip_weights, ignore_io_names=ignore_io_names)
    if skip_weights or ignore_io_names:
        flag = "--skip-weights" if skip_weights else "--ignore-io-names"
        what = "a saved file" if saved else "IR text"
        raise ValueError(f"{file}: {flag} applies to reading ONNX, and this is {what}")
    if not saved:
        if Path(file).stat().st_size > _MOST_BYTES:
            raise ValueError(f"{file}: IR text may be at most 2 GiB")
        try:
            return ir.from_text(Path(file).read_text("utf-8"))
        except ValueError as error:
            raise ValueError(f"{file}: {error}") from error
    value = storage.load(file)
    if not isinstance(value, Program):
        raise ValueError(f"{file}: it holds a {type(value).__name__}, not an ir graph or a model")
    return value
