"""What a value is made of, and all that follows from it. Users import these names from `isomorph`."""

from ._engine import fingerprint, get_first_structural_mismatch, structural_equal, structural_hash
from .errors import CycleError, StructureError, UnsupportedTypeError
from .fields import field
from .key import StructuralKey
from .map import Map
from .node import Node
from .paths import AccessKind, AccessPath, AccessStep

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
    "structural_equal",
    "structural_hash",
]
