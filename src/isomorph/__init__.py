"""Isomorph tells whether two programs are the same up to renaming and, if not, where they differ."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from .structure import (
    AccessKind,
    AccessPath,
    AccessStep,
    CycleError,
    Map,
    Node,
    StructuralKey,
    StructureError,
    UnsupportedTypeError,
    field,
    fingerprint,
    get_first_structural_mismatch,
    register,
    structural_equal,
    structural_hash,
)

__all__ = [
    "AccessKind",
    "AccessPath",
    "AccessStep",
    "Change",
    "CycleError",
    "Diff",
    "Map",
    "Node",
    "StructuralKey",
    "StructureError",
    "UnsupportedTypeError",
    "assert_structural_equal",
    "diff",
    "field",
    "fingerprint",
    "get_first_structural_mismatch",
    "register",
    "structural_equal",
    "structural_hash",
]

# What is imported on first use, so that `import isomorph` stays quick.
_LAZY = dict.fromkeys(("Change", "Diff", "assert_structural_equal", "diff"), ".compare")
_PACKAGES = ("ir", "onnx")

if TYPE_CHECKING:
    from .compare import Change, Diff, assert_structural_equal, diff
else:

    def __getattr__(name: str) -> object:
        if name in _PACKAGES:
            return _import_module(f".{name}", __name__)
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(_import_module(_LAZY[name], __name__), name)
        return value

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LAZY, *_PACKAGES})
