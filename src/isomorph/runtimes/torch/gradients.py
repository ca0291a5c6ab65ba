"""A forward and a backward pass, which leave the model's own gradients alone."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from isomorph.runtimes.calls import is_tensor
from isomorph.runtimes.runner import GRADIENT, RunError
from isomorph.runtimes.torch.library import Tensors, torch
from isomorph.runtimes.torch.state import State

_REENTRANT = "its backward pass calls backward() itself; give its checkpoints use_reentrant=False"


def gradients(
    forward: Callable[[Tensors], Tensors], tensors: Tensors, cotangents: Mapping[str, str], state: State
) -> Tensors:
    """Of the float inputs and the parameters. `cotangents` names, for some outputs, one of the `tensors`."""
    given = {name: each for name, each in tensors.items() if name not in cotangents.values()}
    leaves = {name: x.requires_grad_() for name, x in given.items() if is_tensor(x) and _is_inexact(x)}
    parameters: dict[int, tuple[str, Any]] = {}  # A tied one goes by its first name.
    for name, x in state.named_tensors():
        # A frozen one counts too, with a gradient of zero, since the other model may train it.
        if x.requires_grad or (isinstance(x, torch.nn.Parameter) and _is_inexact(x)):
            parameters.setdefault(id(x), (name, x))
    # On the calling thread, where the modes and the hooks are.
    with torch.enable_grad(), torch.autograd.set_multithreading_enabled(False), _limits_named():
        outputs = forward(given | {name: x.clone() for name, x in leaves.items()})  # It may write to them.
        leaves |= dict(parameters.values())
        roots = {x: outputs[x] for x in cotangents if getattr(outputs[x], "requires_grad", False)}
        seeds = [torch.as_tensor(tensors[cotangents[name]]).to(x) for name, x in roots.items()]
        found = _pulled_back(
            list(roots.values()), seeds, {x: y for x, y in leaves.items() if y.requires_grad}
        )
        return {
            GRADIENT + name: found[name] if name in found else torch.zeros(x.shape, dtype=x.dtype)
            for name, x in leaves.items()
        }


def _is_inexact(tensor: Any) -> bool:
    return bool(tensor.is_floating_point() or tensor.is_complex())


def _pulled_back(roots: list[Any], cotangents: list[Any], leaves: Tensors) -> Tensors:
    """Not by `backward`, which would run the hooks that step an optimiser or reduce across processes."""
    if not (roots and leaves):
        return {}
    accumulating = [each for each in leaves.values() if each.is_leaf]
    for each in accumulating:
        each.grad = None  # `State` puts it back.
    # A function mode is off within a call that takes tensors, and it must reach a custom backward.
    edges = (list(map(torch.autograd.graph.get_gradient_edge, each)) for each in (roots, leaves.values()))
    found = torch.autograd.grad(*edges, cotangents, allow_unused=True)
    if any(each.grad is not None for each in accumulating):
        raise RunError(_REENTRANT, is_about_inputs=False)
    return {name: each.to_dense() for name, each in zip(leaves, found, strict=True) if each is not None}


@contextmanager
def _limits_named() -> Iterator[None]:
    """What keeps us from taking gradients is no fault of the model."""
    try:
        yield
    except RuntimeError as error:
        if "use_reentrant" in str(error):
            raise RunError(_REENTRANT, is_about_inputs=False) from error
        if "inference tensor" in str(error).lower():
            raise RunError("it holds tensors from inference mode, which have no gradients", False) from error
        raise
