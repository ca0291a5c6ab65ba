"""Keeps a widened model on the path that it takes in 16 bits.

Code that asks a tensor for its type may choose other operators or constants by the answer, as
`torch.finfo(x.dtype).eps` does, and widening would take such a fault away with the rounding. So a plain run's
answers are noted, and the widened run is given the same.

If that path does not run widened, or TorchScript compares the type, agreement decides nothing.
"""

import sys
from collections.abc import Iterable, Mapping
from types import CodeType
from typing import Any

import numpy as np

from isomorph.runtimes.runner import is_float
from isomorph.runtimes.torch.library import FunctionMode, torch
from isomorph.runtimes.torch.modes import NARROW

# For each instruction that has asked, the answers in their order.
Answers = dict[tuple[CodeType, int], list[Any]]

_SAME = 1e-5  # Two runs in float32 that differ by less have computed the same.
_MASKED = 9e3  # A larger element is taken for a mask, which must not hide the others.
_TENSOR = torch.Tensor
_QUESTIONS = {_TENSOR.dtype.__get__, _TENSOR.itemsize.__get__, _TENSOR.element_size, _TENSOR.type}
_QUESTIONS |= {torch.result_type}
# What each question may give for one tensor when it is widened, and when it is not.
_WIDENINGS = {(4, 2), *((torch.float32, each) for each in NARROW)} | {
    (f"{package}.FloatTensor", f"{package}.{kind}Tensor")
    for package in ("torch", "torch.cuda")
    for kind in ("Half", "BFloat16")
}
# These round their numbers before any operator sees them.
_LITERALS = {torch.tensor, torch.as_tensor, torch.asarray, _TENSOR.new_tensor}
# These choose kernels, which must suit the memory as it is.
_PLUMBING = "torch.", "triton.", "isomorph."


class Disguise(FunctionMode):  # type: ignore[misc]
    """Gives these `answers` about types. `truths` are the real ones, and `has_acted` says if any differed."""

    has_acted = False

    def __init__(self, answers: Answers) -> None:
        super().__init__()
        self._answers = answers
        self.truths: Answers = {}

    def __torch_function__(self, function: Any, _: Any, arguments: Any = (), keywords: Any = None) -> Any:
        keywords = keywords or {}
        if self._answers and function in _LITERALS:
            arguments = tuple(map(_widened, arguments))
            keywords = {name: _widened(each) for name, each in keywords.items()}
        result = function(*arguments, **keywords)
        if function not in _QUESTIONS or isinstance(result, _TENSOR):  # `type` also casts.
            return result
        frame = sys._getframe(1)
        if f"{frame.f_globals.get('__name__')}.".startswith(_PLUMBING):
            return result
        truths = self.truths.setdefault(site := (frame.f_code, frame.f_lasti), [])
        truths.append(result)
        # A loop over experts may take more turns, since rounding changes which are chosen.
        answers = self._answers.get(site, truths)
        answer = answers[min(len(truths), len(answers)) - 1]
        if (result, answer) not in _WIDENINGS:
            return result
        self.has_acted = True
        return answer


def _widened(argument: Any) -> Any:
    return torch.float32 if isinstance(argument, torch.dtype) and argument in NARROW else argument


def are_same(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> bool:
    """Whether two runs in float32 have given the same outputs."""

    def is_same(a: Any, b: Any) -> bool:
        if not (all(isinstance(x, np.ndarray) and is_float(x) for x in (a, b)) and a.shape == b.shape):
            return np.array_equal(a, b)
        a, b = (np.asarray(each, np.complex64 if each.dtype.kind == "c" else np.float32) for each in (a, b))
        sizes = np.abs(a)
        sizes = sizes[sizes < _MASKED]
        usual = np.median(sizes) if sizes.size else 0
        return np.allclose(a, b, _SAME, _SAME * usual, equal_nan=True)

    return ours.keys() == theirs.keys() and all(is_same(each, theirs[name]) for name, each in ours.items())


def asks_in_script(modules: Iterable[Any]) -> bool:
    """Whether TorchScript compares a tensor's type, where no answer can be given in its place."""
    graphs = (
        x.inlined_graph for x in modules if isinstance(x, torch.jit.ScriptModule) and hasattr(x, "graph")
    )
    return any(
        use.user.kind() in ("aten::eq", "aten::ne", "aten::__contains__")
        for graph in graphs
        for node in graph.findAllNodes("prim::dtype")
        for use in node.output().uses()
    )
