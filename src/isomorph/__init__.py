"""Isomorph tells whether two programs are the same up to renaming and, if not, where they differ."""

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
    "CycleError",
    "Map",
    "Node",
    "StructuralKey",
    "StructureError",
    "UnsupportedTypeError",
    "field",
    "fingerprint",
    "get_first_structural_mismatch",
    "register",
    "structural_equal",
    "structural_hash",
]
