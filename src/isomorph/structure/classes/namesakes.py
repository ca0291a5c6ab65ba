"""Keeps apart two classes of one name, which fingerprints and saved files would take for one.

Of two classes of the user's, the second is refused. One whose `name=` would give it the description of a
class of ours or of a library is marked in fingerprints, whatever is installed or imported.
"""

import gc
import os
import sys
from collections.abc import Callable
from weakref import WeakValueDictionary

from isomorph.structure._engine import Layout
from isomorph.structure.classes.standard import BUILT_IN, LIBRARY
from isomorph.structure.errors import UnsupportedTypeError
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


_owners: WeakValueDictionary[str, type] = WeakValueDictionary()


def claim_name(cls: type, name: str) -> None:
    """Record that the class goes by this name, or raise if another one does which it does not redefine."""
    if name.startswith(("isomorph.", "ast.")) and str(cls.__module__).startswith(("isomorph.", "ast")):
        return  # A user's class of this name is marked in fingerprints instead.
    if _rival(cls, name) is not None:
        gc.collect()  # A class lies on a cycle, so it outlives its last use.
    if (rival := _rival(cls, name)) is not None:
        raise UnsupportedTypeError(
            f"{qualified_name(cls)} and {qualified_name(rival)} are both called {name!r}, so fingerprints "
            "and saved files could not tell them apart; give each a name= of its own"
        )
    _owners[name] = cls


def release_name(cls: type, name: str) -> None:
    if _owners.get(name) is cls:
        del _owners[name]


def _rival(cls: type, name: str) -> type | None:
    if (owner := _owners.get(name)) is None:
        return None
    return None if owner.__qualname__ == cls.__qualname__ and _source(owner) == _source(cls) else owner


def _source(cls: type) -> str:
    """The file of its module, if there is one: a script may be imported under a second name as it runs."""
    file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    return os.path.realpath(file) if isinstance(file, str) else cls.__module__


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
