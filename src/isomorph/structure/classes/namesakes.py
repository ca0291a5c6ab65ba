"""Tells when `name=` would give a user's class the description of a class of ours or of a library.

Such a class is marked in fingerprints, which would otherwise take its instances for the other's. The answer
must not depend on what is installed or imported.
"""

from collections.abc import Callable

from isomorph.structure._engine import Layout
from isomorph.structure.classes.standard import BUILT_IN, LIBRARY
from isomorph.structure.naming import qualified_name

_COMPOUND = ("record", "tuple", "list", "sequence", "ordered", "mapping", "set")
# The fields of each class that has a fixed name. Other tensors hold a content, which no field can.
_FIELDS: dict[str, str] = {
    **{layout.name: " ".join(layout.names) for layout in BUILT_IN.values() if layout.shape in _COMPOUND},
    **{name: fields for name, (fields, *_) in LIBRARY.items()},
    "builtins.frozendict": "",
    "numpy.dtype": "code big_endian fields subarray options",
    "numpy.generic": "dtype value",
    "numpy.ma.MaskedArray": "data mask",
    "numpy.ma.masked": "",
    "numpy.ndarray": "dtype options shape content",
    "numpy.objects": "",
    "numpy.void": "dtype value",
    "torch.Size": "",
    "torch.device": "type index",
    "torch.dtype": "name",
}


def imitation_test(cls: type, name: str | None) -> Callable[[Layout], bool] | None:
    """The `imitates` of the layout of a class that was given this name."""
    if name is None or name == qualified_name(cls):
        return None
    if name.startswith("isomorph."):
        return None if str(cls.__module__).startswith("isomorph.") else lambda _: True
    return _has_the_same_fields if name in _FIELDS or name.startswith("ast.") else None


def _has_the_same_fields(layout: Layout) -> bool:
    if layout.kind != "tree" or any(layout.roles[i] for i in layout.compared):
        return False
    fields = tuple(layout.names[i] for i in layout.compared)
    if layout.name == "types.SimpleNamespace":
        return list(fields) == sorted(fields)
    if layout.name in _FIELDS:
        return list(fields) == _FIELDS[layout.name].split()
    import ast

    theirs: object = getattr(vars(ast).get(layout.name.removeprefix("ast.")), "_fields", None)
    return fields == theirs
