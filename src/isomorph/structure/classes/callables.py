"""The names of built-in callables, such as `len`, `str.upper`, `torch.relu` and ATen operators."""

import re
import sys
from importlib import import_module
from types import BuiltinFunctionType, MethodDescriptorType, WrapperDescriptorType
from typing import Any

from isomorph.structure.classes.libraries import base_in
from isomorph.structure.naming import portable_name

# What a file may name. A forged one could have a constructor call it, so it must do nothing but compute.
_LOADABLE = r"""(?x)(?!.*(save|load|file|dump|txt|getattr|call))
    ( (math|cmath|_operator|scipy\.special|numpy(\.linalg|\.fft)?) \.[a-z]\w*
    | builtins\.(abs|all|any|ascii|bin|chr|divmod|format|hash|hex|isinstance|issubclass|len|max|min|oct|ord)
    | builtins\.(pow|print|repr|round|sorted|sum)
    | builtins\.(int|float|complex|str|bytes|tuple|list|dict|set|frozenset) \.\w+
    | torch(\._C\.(_nn|_linalg|_fft|_special|TensorBase))? \.[a-z]\w*
    | torch\.ops\.(aten|prims) (\.\w+){1,2}
    )"""


def is_operator(cls: type) -> bool:
    """Whether its instances are PyTorch's operators, of which there is one for each name."""
    return any(base_in(cls, "torch._ops", name) for name in ("OpOverload", "OpOverloadPacket"))


def callable_name(thing: Any) -> str | None:
    """What other processes call it, if they can tell."""
    cls = type(thing)
    if is_operator(cls):
        return f"torch.ops.{thing}"
    if cls is MethodDescriptorType or cls is WrapperDescriptorType:
        owner = portable_name(thing.__objclass__)
        return owner and f"{owner}.{thing.__name__}"
    if name := portable_name(thing):
        return name
    # PyTorch's functions are methods of a hidden class, and SciPy's ufuncs name no module.
    module = (
        thing.__module__ if cls is BuiltinFunctionType else base_in(cls, "numpy", "ufunc") and "scipy.special"
    )
    if not isinstance(module, str):
        return None
    name = thing.__name__
    return f"{module}.{name}" if getattr(sys.modules.get(module), "__dict__", {}).get(name) is thing else None


def find_callable(name: str) -> object:
    """The callable that a saved file names, or None if it may name none such."""
    if not re.fullmatch(_LOADABLE, name):
        return None
    module = re.match(r"scipy\.special|numpy\.linalg|numpy\.fft|\w+", name)[0]  # type: ignore[index]
    found: Any = import_module(module)
    for part in name.removeprefix(module).split(".")[1:]:
        # Operators are made on demand. Elsewhere `getattr` may import a submodule.
        is_made = name.startswith("torch.ops.")
        found = getattr(found, part, None) if is_made else getattr(found, "__dict__", {}).get(part)
    return found if callable(found) and not isinstance(found, type) and callable_name(found) == name else None
