"""Structural equality, hashing, paths, rewriting and saving, for any Python value.

Each class is described once, by a layout that lists its fields, and every operation reads that. A class that
is not a `Node` is called foreign. Users import these names from `isomorph`.
"""

from isomorph.structure._engine import (
    fingerprint,
    get_first_structural_mismatch,
    structural_equal,
    structural_hash,
)
from isomorph.structure.errors import CycleError, StructureError, UnsupportedTypeError
from isomorph.structure.fields import OUTER, field
from isomorph.structure.key import StructuralKey
from isomorph.structure.map import Map
from isomorph.structure.node import Node
from isomorph.structure.paths import AccessKind, AccessPath, AccessStep

__all__ = [
    "OUTER",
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
    "structural_equal",
    "structural_hash",
]
