"""Runs a model, and writes the recording."""

import json
import platform
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np

import isomorph
from isomorph.formats.checkpoint.read.safetensors import DTYPE_CODES
from isomorph.formats.containers.tensors import DTYPES
from isomorph.programs.errors import ModelError
from isomorph.runtimes.calls import is_aside
from isomorph.runtimes.recording.arguments import flattened
from isomorph.runtimes.recording.layout import FORMAT, KEY, MOST_VALUES, SAMPLE_SIZE, Header, Run, Value, key
from isomorph.runtimes.runner import Feeds, Observable, Operation, Runner, is_float
from isomorph.runtimes.sampling import positions
from isomorph.weights.lazy import Array

_LIBRARIES = "numpy", "onnxruntime", "torch", "transformers", "jax", "llama_cpp"
_TRAITS: Any = "only_moves", "only_sizes", "takes_weight", "is_quantised"
_CODES = {name: code for code, name in DTYPE_CODES.items()}
_START = json.dumps({"__metadata__": {KEY: ""}}).encode()[: -len('""}}')]


def is_recording(path: str) -> bool:
    """Whether `write` made this file."""
    with Path(path).open("rb") as stream:
        return stream.read(8 + len(_START))[8:] == _START


def write(runner: Runner, runs: Sequence[tuple[Feeds, dict[str, Any]]], stream: BinaryIO) -> None:
    """`runs` are the inputs, each with the outputs of a plain run. Raises `RunError`."""
    arrays: dict[str, Any] = {}
    described = []
    for number, (feeds, outputs) in enumerate(runs):
        values, arrays[key("samples", number)] = _inner_values(runner, feeds)
        texts = {name: x.item() for name, x in outputs.items() if is_aside(name) and x.dtype.kind == "O"}
        outputs = {name: each for name, each in outputs.items() if name not in texts}
        described.append(Run(flattened(feeds), list(feeds), list(outputs), values, texts))
        for kind, named in (("input", feeds), ("output", outputs)):
            for name, array in named.items():
                if not isinstance(array, np.ndarray) or array.dtype.name not in _CODES:
                    raise ModelError(f"the {kind} {name} is no array of numbers, so it cannot be recorded")
                arrays[key(kind, number, name)] = array
    if (count := sum(len(run.values) for run in described)) > MOST_VALUES:
        raise ModelError(f"these runs have {count:,} inner values, and a recording may have {MOST_VALUES:,}")
    versions = {"isomorph": isomorph.__version__, "python": platform.python_version()}
    versions |= {x: str(sys.modules[x].__version__) for x in _LIBRARIES if sys.modules.get(x)}
    precision = runner.precision if runner.knows_precision else None
    header = Header(
        versions, precision, runner.names_outputs, runner.has_spare_outputs, described, runner.can_write
    )
    _save({KEY: str(FORMAT), "header": msgspec.json.encode(header).decode()}, arrays, stream)


def _inner_values(runner: Runner, feeds: Feeds) -> tuple[list[Value], Array]:
    values, samples, moving = list[Value](), [np.zeros(0, np.float32)], set(feeds)

    def keep(operation: Operation, name: str, array: Array, step: float) -> None:
        if array.dtype.name not in DTYPES:
            array = np.zeros(0)
        sample = samples[0]
        if not moving.isdisjoint(operation.operands):
            moving.add(name)
            # No value that only rearranges another is paired.
            if array.dtype.kind != "c" and not (operation.only_moves and is_float(array)):
                with np.errstate(over="ignore"):
                    sample = array.flat[positions(array.size, SAMPLE_SIZE)].astype(np.float32)
        samples.append(sample)
        label = operation.label(False) if operation.label else ""
        values.append(
            Value(
                name,
                array.shape,
                array.dtype.name,
                len(sample),
                operation.operator,
                operation.operands,
                operation.module,
                "" if label == operation.operator else label,
                tuple(each for each in _TRAITS if getattr(operation, each)),
                float(step),
            )
        )

    if isinstance(runner, Observable) and not runner.is_opaque:
        runner.observe(feeds, keep)
    return values, np.concatenate(samples)


def _save(metadata: dict[str, str], arrays: dict[str, Array], stream: BinaryIO) -> None:
    """As safetensors, with the widest types first, so that each array is aligned."""
    ordered, entries, end = sorted(arrays, key=lambda name: -arrays[name].itemsize), dict[str, Any](), 0
    for name in ordered:
        array, start, end = arrays[name], end, end + arrays[name].nbytes
        entries[name] = {
            "dtype": _CODES[array.dtype.name],
            "shape": array.shape,
            "data_offsets": [start, end],
        }
    text = json.dumps({"__metadata__": metadata, **entries}).encode()
    text += b" " * (-len(text) % 8)
    stream.write(len(text).to_bytes(8, "little") + text)
    for name in ordered:
        stream.write(arrays[name].astype(arrays[name].dtype.newbyteorder("<"), copy=False).tobytes())
