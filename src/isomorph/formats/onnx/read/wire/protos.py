"""`pb`: the protobuf classes of the installed onnx, without the rest of that package.

Importing `onnx` takes longer than comparing two models, mostly for ml_dtypes. Its generated module needs
only protobuf, which keeps one class for each message. So these are the very classes that `onnx` exports.
"""

from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from types import ModuleType
from typing import TYPE_CHECKING

__all__ = ["pb"]


def _generated_module() -> ModuleType:
    package = find_spec("onnx")
    folders = package.submodule_search_locations if package else None
    spec = PathFinder.find_spec("onnx.onnx_ml_pb2", folders or [])
    if spec is None or spec.loader is None:  # A build without ONNX-ML, or a frozen program.
        import onnx

        return onnx
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


if TYPE_CHECKING:
    import onnx as pb
else:
    pb = _generated_module()
