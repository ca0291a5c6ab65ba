"""PyTorch itself, untyped, since the type checker must give one verdict with it installed and without."""

from collections.abc import Iterable
from functools import cache
from importlib import import_module
from typing import Any

torch: Any = import_module("torch")
WeakTable: Any = import_module("torch.utils.weak").WeakIdKeyDictionary
FunctionMode: Any = torch.overrides.TorchFunctionMode
_DispatchMode: Any = import_module("torch.utils._python_dispatch").TorchDispatchMode

Tensors = dict[str, Any]


class Mode(_DispatchMode):  # type: ignore[misc]
    """Sees each call of an operator. One such as `cond` arrives whole."""

    supports_higher_order_operators = True


@cache
def operator_of(function: Any) -> str:
    """Its name without the overload."""
    return str(function.__name__).partition(".")[0]


def tensors_in(values: Iterable[Any]) -> list[Any]:
    """Those among an operator's arguments or results, which nest at most twice."""
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, (list, tuple)):
            found += tensors_in(value)
    return found


def address(tensor: Any) -> int:
    """What the views of one tensor have in common. 0 if it has no storage of its own."""
    return tensor.untyped_storage()._cdata if torch._C._has_storage(tensor) else 0
