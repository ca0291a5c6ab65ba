"""`Session`: an onnxruntime session that takes and gives NumPy arrays of any type, and fails in one line."""

import ctypes
import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal

import numpy as np
import onnxruntime  # type: ignore[import-untyped, import-not-found, unused-ignore]

from isomorph.formats.onnx.read.tensors import ENCODINGS
from isomorph.formats.onnx.read.wire.protos import pb
from isomorph.programs.errors import ModelError
from isomorph.runtimes.runner import RunError

_OLDEST = (1, 23)  # Before it, bfloat16 and the like cannot be passed in or out.
_FATAL_ONLY = 4
_CPU = "CPUExecutionProvider"
# NumPy has no type of its own for these, so onnxruntime's bindings do not convert them.
_FOREIGN = re.compile(r"tensor\((bfloat16|float[468]e|u?int[24]\))")
# What onnxruntime's messages hold beside the cause: a code, its own source files and functions.
_NOISE = re.compile(
    r"\[ONNXRuntimeError\] : \d+ : \w+ : |Load model from .*? failed:|Non-zero status code returned while "
    r"|\S*/onnxruntime_src/\S+ .*?\)(?: const)?(?: \[with .*?\])? |Status Message:"
)
_LONGEST = 300
_LACKING = re.compile(r"NOT_IMPLEMENTED|[Nn]ot (yet )?implemented|Failed to allocate|bad_alloc|MemoryError")
_DATA_TYPES = {encoding.dtype: number for number, encoding in ENCODINGS.items()}


class Session:
    """A "shipped" one has the default options, a "whole" one no optimiser, and a "node" is for a trace.

    An "unsaturated" one is as shipped, but for slower 8-bit products, which never clip their sums.
    """

    def __init__(
        self,
        model: str | bytes,
        kind: Literal["shipped", "unsaturated", "whole", "node"],
        folder: str | None,
        provider: str = _CPU,
    ) -> None:
        if tuple(map(int, (version := onnxruntime.__version__).split(".")[:2])) < _OLDEST:
            raise ModelError(
                "running a model needs onnxruntime {}.{} or later, and this is {}".format(*_OLDEST, version)
            )
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _FATAL_ONLY
        # The runs are few, and idle threads that spin would only slow down the work between them.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if kind == "unsaturated":
            options.add_session_config_entry("session.x64quantprecision", "1")
        elif kind != "shipped":
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
            # Several such sessions live side by side, and each arena would keep its largest run.
            options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        if kind == "node":  # There are many such sessions, and each would have threads.
            options.intra_op_num_threads = 1
        if folder and isinstance(model, bytes):
            options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
        self._options = _run_options()
        self._thread: ThreadPoolExecutor | None = None
        try:
            self._session = onnxruntime.InferenceSession(
                model, options, list(dict.fromkeys([provider, _CPU])), enable_fallback=0
            )
        except Exception as error:  # Its errors have no base class of their own.
            raise RunError(
                f"onnxruntime cannot load it: {_one_line(error)}",
                is_about_inputs=False,
                is_lacking=_is_lacking(error),
            ) from error
        if provider not in self._session.get_providers():  # It only warns, and goes on with the CPU.
            raise RunError(f"{provider} does not start on this machine", False, is_lacking=True)
        self.types: dict[str, str] = {each.name: each.type for each in self._session.get_outputs()}
        self._has_foreign = any(map(_FOREIGN.match, self.types.values()))

    def run(self, feeds: Mapping[str, Any], may_be_long: bool, seconds: float | None = None) -> list[Any]:
        """The feeds must be `aligned`, where their kernels need that.

        Python hears Ctrl-C only once native code returns, so a run that `may_be_long` gets a thread.
        """
        if not may_be_long:
            return self._run(feeds)
        self._thread = self._thread or ThreadPoolExecutor(1)  # It ends when the session is dropped.
        try:
            return self._thread.submit(self._run, feeds).result(seconds)
        except TimeoutError:
            self._options.terminate = True
            self._options, self._thread = _run_options(), None
            raise RunError(f"it has not ended after {seconds:.0f} s", is_about_inputs=False) from None
        except KeyboardInterrupt:
            self._options.terminate = True  # It stops after the node that is running.
            raise

    def _run(self, feeds: Mapping[str, Any]) -> list[Any]:
        try:
            if not self._has_foreign:
                values = {name: _wrapped(each) if _is_foreign(each) else each for name, each in feeds.items()}
                return list(map(_dense, self._session.run(None, values, self._options)))
            values = {name: _wrapped(each) for name, each in feeds.items()}
            return [
                _unwrapped(each) for each in self._session.run_with_ort_values(None, values, self._options)
            ]
        except Exception as error:
            raise RunError(_one_line(error), is_about_inputs=True, is_lacking=_is_lacking(error)) from error


def aligned(value: Any) -> Any:
    """A weight may lie at any offset of a mapped file, and most kernels expect aligned elements."""
    return value.copy() if isinstance(value, np.ndarray) and not value.flags.aligned else value


def provider_named(name: str) -> str:
    """The full name of an execution provider that is installed. `name` may be as short as "cuda"."""
    known = {each.removesuffix("ExecutionProvider"): each for each in onnxruntime.get_available_providers()}
    for short, full in known.items():
        if str(name).lower() in (short.lower(), full.lower()):
            return str(full)
    raise ModelError(f"--provider {name}: this onnxruntime has only {', '.join(known)}")


def _run_options() -> Any:
    options = onnxruntime.RunOptions()
    options.log_severity_level = _FATAL_ONLY
    return options


def _is_lacking(error: Exception) -> bool:
    return bool(_LACKING.search(repr(error)))


def _dense(output: Any) -> Any:
    """A sparse tensor as an array, so that it compares by its elements. Any other output as it is."""
    if not hasattr(output, "dense_shape"):
        return output
    values, indices = output.values(), output.get_coo_data().indices()
    array = np.zeros(output.dense_shape(), values.dtype)
    if values.size:  # The indices are flat, or a row of coordinates for each element.
        array.flat[indices if indices.ndim == 1 else np.ravel_multi_index(indices.T, array.shape)] = values
    return array


def _is_foreign(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.type.__module__ != "numpy"


def _wrapped(array: Any) -> Any:
    if not _is_foreign(array):
        return onnxruntime.OrtValue.ortvalue_from_numpy(np.asarray(array, order="C"))
    from onnx import numpy_helper

    tensor = numpy_helper.from_array(array)
    value, raw = (
        onnxruntime.OrtValue.ortvalue_from_shape_and_type(array.shape, tensor.data_type),
        tensor.raw_data,
    )
    ctypes.memmove(value.data_ptr(), raw, min(len(raw), value.tensor_size_in_bytes()))
    return value


def _unwrapped(value: Any) -> Any:
    if not _FOREIGN.match(value.data_type()):
        return value.numpy().copy()
    from onnx import numpy_helper

    raw = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    return numpy_helper.to_array(
        pb.TensorProto(data_type=value.element_type(), dims=value.shape(), raw_data=raw)
    )


def type_proto(value: Any, spelled: str | None) -> pb.TypeProto:
    """The type of a value, without its shape. That of a sequence must be `spelled`, as it may be empty."""
    if isinstance(value, np.ndarray):
        return _tensor_type(data_type_of(value.dtype))
    if found := re.fullmatch(r"seq\(tensor\((\w+)\)\)", spelled or ""):
        element = pb.TensorProto.DataType.Value(found[1].upper())
        return pb.TypeProto(sequence_type=pb.TypeProto.Sequence(elem_type=_tensor_type(element)))
    raise RunError(
        f"a value of the type {spelled} cannot pass from one node to the next", is_about_inputs=False
    )


def data_type_of(dtype: np.dtype[Any]) -> int:
    """ONNX's number for a NumPy dtype."""
    return _DATA_TYPES["object" if dtype.kind in "SUT" else dtype.name]


def _tensor_type(element: int) -> pb.TypeProto:
    return pb.TypeProto(tensor_type=pb.TypeProto.Tensor(elem_type=element))


def _one_line(error: Exception) -> str:
    text = " ".join(_NOISE.sub("", str(error)).split()).rstrip(".")
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST // 2]} ... {text[-_LONGEST // 2 :]}"
