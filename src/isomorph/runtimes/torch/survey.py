"""`Survey`: what a callable's first run shows of its precision, tensors and compilers."""

from collections.abc import Collection
from typing import Any

import numpy as np

from isomorph.runtimes.runner import Precision, narrowest
from isomorph.runtimes.torch.guard import Guard
from isomorph.runtimes.torch.library import WeakTable, address, operator_of, tensors_in, torch
from isomorph.runtimes.torch.modes import NARROW, reduced_precision
from isomorph.runtimes.torch.places import callers
from isomorph.runtimes.torch.recorder import is_quantised
from isomorph.runtimes.torch.state import State

# With these a model sets a position against a number. A window is often added, and then compared.
_COMPARISONS = frozenset("add clamp clamp_max clamp_min eq ge gt le lt remainder rsub sub".split())  # noqa: SIM905
_QUANTISED_MODULES = tuple(f"torch.ao.nn.{each}quantized." for each in ("", "intrinsic.", "sparse."))


class Survey(Guard):
    """Sees each operator of one run that no compiler touches. It tells `state` what it finds."""

    def __init__(self, state: State, inputs: Collection[Any]) -> None:
        super().__init__(state, inputs)
        self.precisions: set[Precision] = {"float32"}
        # The numbers that integer tensors are set against, and those that bound a band or a slice.
        self.thresholds: set[int] = set()
        self.is_compiled = False
        self.compilers: dict[str, Any] = {}  # By the path of each module that runs under one.
        # By storage, for those that the run has made: whether the inputs have gone into it.
        self._made = {address(each): True for each in tensors_in(inputs)}
        self._outside = WeakTable()

    @property
    def precision(self) -> Precision:
        return narrowest(*self.precisions)

    def enter(self, module: Any, is_outermost: bool) -> None:
        if is_outermost:  # An unknown inner module counts as part of the one that calls it.
            self._state.meet(module)
        if type(module).__module__.startswith(_QUANTISED_MODULES):
            self.precisions.add("quantised")
        for each in module.parameters(recurse=False):
            # A quantised tensor of torchao wraps the ones that hold its numbers.
            names = each.__tensor_flatten__()[0] if hasattr(each, "__tensor_flatten__") else ()
            parts = each, *(getattr(each, name) for name in names)
            if any(x.itemsize == 1 and x.dtype != torch.bool for x in parts):
                self.precisions.add("quantised")
        if id(module) in self._state.paths and (compiler := _compiler()) is not None:
            self.compilers.setdefault(self._state.paths[id(module)], compiler)

    def has_computed(self, output: Any) -> bool:
        """Whether PyTorch's operators lead from the inputs to an output, which may be NumPy's view of it."""
        while isinstance(output, np.ndarray):
            output = output.base
        return isinstance(output, torch.Tensor) and self._made.get(address(output), False)

    def finish(self) -> None:
        """Give `state` the tensors that it lacks, and that outlive the run."""
        known = {address(each) for _, each in self._state.named_tensors()}
        for tensor in list(self._outside):
            if address(tensor) not in known and tensor.is_floating_point():
                name = self._state.variables.get(id(tensor)) or f"tensor {len(self._state.tensors)}"
                self._state.tensors[name] = tensor
                known.add(address(tensor))

    def __torch_dispatch__(self, function: Any, _: Any, arguments: Any = (), keywords: Any = None) -> Any:
        keywords = keywords or {}
        operator, taken = operator_of(function), tensors_in((*arguments, *keywords.values()))
        flags = [self._made.get(address(each)) for each in taken]
        if None in flags and operator != "lift_fresh":  # Which takes a tensor that was made just now.
            for each, flag in zip(taken, flags, strict=True):
                if flag is None:
                    self._outside[each if each._base is None else each._base] = None
        result, made = self._guarded(function, arguments, keywords, taken)
        follows = any(flags)
        if not getattr(function, "is_view", False) or operator == "lift_fresh":
            old = {address(x) for x, flag in zip(taken, flags, strict=True) if flag is None}
            old = set() if operator == "lift_fresh" else old
            self._made |= {key: follows for key in map(address, made) if key not in old}
            self.is_compiled = self.is_compiled or _compiler() is not None
            self._note_precision(function, operator, [*taken, *made])
        self._note_thresholds(operator, [*arguments, *keywords.values()], taken)
        return result

    def _note_precision(self, function: Any, operator: str, tensors: list[Any]) -> None:
        for each in tensors:
            if each.dtype in NARROW:
                self.precisions.add(NARROW[each.dtype])
            elif each.itemsize == 1 and (each.is_floating_point() or each.is_quantized):
                self.precisions.add("quantised")
        if is_quantised(function):
            self.precisions.add("quantised")
        elif tensors:
            self.precisions.add(reduced_precision(operator, tensors[-1]))

    def _note_thresholds(self, operator: str, arguments: list[Any], taken: list[Any]) -> None:
        operator = operator.rstrip("_")
        numbers = [each for each in arguments if type(each) is int]
        if operator in _COMPARISONS and not any(each.is_floating_point() for each in taken):
            self.thresholds.update(map(abs, numbers + [int(each) for each in taken if not each.ndim]))
        elif operator in ("topk", "tril", "triu"):
            self.thresholds.update(map(abs, numbers))
        elif operator == "slice":  # The last so many, or the first. Along later axes it splits features.
            self.thresholds.update(abs(each) for each in numbers[1:] if each < 0 or numbers[0] < 2)


def _compiler() -> Any:
    """The settings of the `torch.compile` whose function is running, which compile any other alike."""
    for frame in callers():
        is_dynamo = frame.f_globals.get("__name__") == "torch._dynamo.eval_frame"
        if is_dynamo and "callback" in frame.f_code.co_freevars:
            return frame.f_locals["self"]
    return None
