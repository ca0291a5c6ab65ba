"""`State`: the modules and tensors that a callable holds, and putting them back as they were after a run."""

import functools
import inspect
import random
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from operator import is_
from typing import Any

import numpy as np

from isomorph.runtimes.runner import RunError
from isomorph.runtimes.torch.library import address, torch

# How far a module's attributes are followed, and a function's variables. A cache object holds a list of
# layers, which hold the tensors. What is further or larger is seldom a model's own, such as a data set.
_DEEPEST, _MOST_ITEMS = 4, 10_000
# A buffer up to this size is copied for each run, since not every write is declared: a batch norm's is not.
_SMALL_BYTES = 1 << 16
_SEEDS = count()


class State:
    """`modules` are by path, and `tensors` are those that no module registers, such as a closure's.

    The paths leave out wrappers such as that of `torch.compile`, so that they are the plain model's.
    """

    def __init__(self, function: Any) -> None:
        self.modules: dict[str, Any] = {}
        self.paths: dict[int, str] = {}  # By each module's `id`.
        self.tensors: dict[str, Any] = {}
        self._wrappers: list[Any] = []
        self._written: dict[object, Any] = {}  # The tensors that a run is known to write to, by extent.
        self._undo = ExitStack()
        found = dict(_variables(function))
        modules = {name: each for name, each in found.items() if isinstance(each, torch.nn.Module)}
        inner = {id(part) for each in modules.values() for part in each.modules() if part is not each}
        roots = {id(each): name for name, each in modules.items() if id(each) not in inner}
        for name in roots.values():
            self._add(name if len(roots) > 1 else "", modules[name])
        self._named = [each for each in found.values() if isinstance(each, torch.Tensor)]
        self.variables = {id(each): name for name, each in found.items()}

    def named_tensors(self) -> Iterator[tuple[str, Any]]:
        """A tied one comes under each of its names."""
        for path, module in self.modules.items():
            for name, tensor in (*module._parameters.items(), *module._buffers.items()):
                if tensor is not None:
                    yield f"{path}.{name}".removeprefix("."), tensor
        yield from self.tensors.items()

    @contextmanager
    def borrowed(self, replaced: Mapping[str, Any]) -> Iterator[None]:
        """In evaluation mode, with these tensors in place of its own. Afterwards all is as it was."""
        devices = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
        with torch.random.fork_rng(devices), ExitStack() as self._undo:
            seed = next(_SEEDS)  # A new one, or a random module would seem repeatable.
            for generator in (torch.default_generator, *(torch.cuda.default_generators[i] for i in devices)):
                generator.manual_seed(seed)
            self._undo.callback(torch.clear_autocast_cache)
            self._evaluate([*self._wrappers, *self.modules.values()], *self._named, *self.tensors.values())
            for data in self._written.values():
                self._undo.callback(_put_back, data, data.clone())
            for name, new in replaced.items():
                self._replace(name, new)
            yield

    def meet(self, module: Any) -> None:
        """During a run: take in a module that no variable has led to."""
        if id(module) not in self.paths:
            known, name = len(self.modules), type(module).__name__
            self._add(f"{name}{known}" if name in self.modules else name if known else "", module)
            with torch._C._DisableTorchDispatch():  # The copies are no part of the run.
                self._evaluate(list(module.modules()))

    def will_write(self, tensor: Any) -> None:
        """During a run: an operator is about to write to a tensor that was there before."""
        base = tensor if tensor._base is None else tensor._base
        if address(base) and not base.is_nested and (key := _extent(base)) not in self._written:
            # A write through `data` does not count against a backward pass that is pending.
            self._written[key] = data = base.data
            self._undo.callback(_put_back, data, data.clone())

    def _add(self, root: str, top: Any) -> None:
        pending: list[tuple[str, Any, tuple[int, ...]]] = [(root, top, ())]
        while pending:
            path, module, above = pending.pop()
            if getattr(module, "has_uninitialized_params", bool)():
                raise RunError(f"the lazy module {path} has no weights yet: call it once first", False)
            self.paths.setdefault(id(module), path)
            is_wrapper = "_orig_mod" in module._modules or isinstance(module, _PARALLEL)
            if is_wrapper:
                self._wrappers.append(module)
            else:
                self.modules[path] = module
            pending += [
                (path if is_wrapper else f"{path}.{name}".removeprefix("."), child, (*above, id(module)))
                for name, child in reversed(list(module._modules.items()))
                if child is not None and id(child) not in above
            ]

    def _evaluate(self, modules: list[Any], *tensors: Any) -> None:
        """Set the flag itself: `eval` may be overridden to merge weights, or to raise."""
        containers = []
        for each in _held([*map(vars, modules), *tensors]):
            if isinstance(each, _CONTAINERS):
                containers.append((each, _items(each)))
            else:
                self._keep(each)
        self._undo.callback(_restore, containers)
        for module in modules:
            if getattr(module, "training", False):
                self._undo.callback(setattr, module, "training", True)
                module.training = False

    def _keep(self, held: Any) -> None:
        """Of a tensor, an array or a source of random numbers."""
        undo = self._undo.callback
        if isinstance(held, torch.Tensor):
            if held.is_leaf:
                undo(_put_back_gradient, held, held.requires_grad, held.grad)
            if _is_dense(held):
                undo(_point_back, held, data := held.data)
                if not isinstance(held, _PARAMETER) and data.nbytes <= _SMALL_BYTES and data.is_contiguous():
                    undo(_put_back_if_changed, data, data.clone())
        elif isinstance(held, np.ndarray):
            if held.flags.writeable and not isinstance(held, np.memmap):
                undo(np.copyto, held, held.copy())
        elif isinstance(held, np.random.Generator):
            undo(setattr, held.bit_generator, "state", held.bit_generator.state)
        elif isinstance(held, torch.Generator | np.random.RandomState):
            undo(held.set_state, held.get_state())
        elif type(held) is random.Random:
            undo(held.setstate, held.getstate())

    def _replace(self, name: str, new: Any) -> None:
        if name in self.tensors:
            owner, leaf = self.tensors[name], "data"
        else:
            path, _, leaf = name.rpartition(".")
            owner = self.modules[path]
        self._undo.callback(setattr, owner, leaf, getattr(owner, leaf))
        setattr(owner, leaf, new)


_PARALLEL = torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel
_PARAMETER = torch.nn.Parameter
_LEAVES = int, float, str, type(None)
_CONTAINERS = dict, list, set, deque, bytearray
_STATEFUL = (
    torch.Tensor,
    np.ndarray,
    torch.Generator,
    np.random.Generator,
    np.random.RandomState,
    random.Random,
)


def _is_dense(tensor: Any) -> bool:
    """Whether its elements lie in a storage of its own."""
    is_wrapper = type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    is_special = is_wrapper or torch.nn.parameter.is_lazy(tensor) or tensor.is_nested or tensor.is_meta
    return not is_special and bool(address(tensor))


def _extent(tensor: Any) -> object:
    return address(tensor), tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype


def _point_back(tensor: Any, data: Any) -> None:
    """An assignment to `.data` leaves the old elements as they were, so they need no copy."""
    if _extent(tensor) != _extent(data):
        with torch.inference_mode(data.is_inference()):
            tensor.data = data


def _put_back(data: Any, contents: Any) -> None:
    with torch.inference_mode(data.is_inference()):
        data.copy_(contents)


def _put_back_if_changed(data: Any, contents: Any) -> None:
    """Its memory may be read-only, so a needless write must be avoided. As bytes, NaN equals itself."""
    if data.is_quantized or data.is_conj() or data.is_neg() or not data.numel():
        return
    ours, theirs = (each.as_strided((data.numel(),), (1,)).view(torch.uint8) for each in (data, contents))
    if not torch.equal(ours, theirs):
        _put_back(data, contents)


def _put_back_gradient(tensor: Any, requires_grad: bool, gradient: Any) -> None:
    if tensor.is_leaf and (tensor.requires_grad != requires_grad or tensor.grad is not gradient):
        tensor.requires_grad, tensor.grad = requires_grad, gradient


def _items(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else list(container)


def _restore(kept: list[tuple[Any, list[Any]]]) -> None:
    for container, items in kept:
        if (container or items) and not (
            len(now := _items(container)) == len(items) and all(map(is_, now, items))
        ):
            container.clear()
            if isinstance(container, dict):
                half = len(items) // 2
                container.update(dict(zip(items[:half], items[half:], strict=True)))
            else:
                (container.update if isinstance(container, set) else container.extend)(items)


def _held(level: list[Any]) -> Iterator[Any]:
    """All that a run may change among some attributes: containers, tensors, arrays and generators."""
    seen = set[int]()
    for _ in range(_DEEPEST + 2):
        below: list[Any] = []
        for each in level:
            if id(each) in seen:
                continue
            seen.add(id(each))
            if isinstance(each, (*_CONTAINERS, tuple)):
                yield from () if isinstance(each, tuple) else (each,)
                if 0 < len(each) <= _MOST_ITEMS:
                    parts = each.values() if isinstance(each, dict) else each
                    below += [part for part in parts if not isinstance(part, _LEAVES)]
            elif isinstance(each, _STATEFUL):
                yield each
            elif isinstance(each, torch.nn.Module) or (
                hasattr(each, "__dict__") and _is_plain_class(type(each))
            ):
                below.append(vars(each))
        level = below


def _is_plain_class(cls: type) -> bool:
    """Not a logger, a queue or the like, which other code changes meanwhile. A namespace is plain."""
    package = str(cls.__module__).partition(".")[0]
    is_library = package in sys.stdlib_module_names or package == "torch"
    return cls.__name__ == "SimpleNamespace" or not (is_library or issubclass(cls, torch.nn.Module | type))


def _variables(function: Callable[..., Any]) -> Iterator[tuple[str, Any]]:
    """The modules and tensors that a callable holds or names, also through other functions."""
    level: list[tuple[str, Any]] = [("", function)]
    seen: dict[int, Any] = {}
    for _ in range(_DEEPEST + 1):
        below: list[tuple[str, Any]] = []
        for name, each in level:
            if id(each) in seen:
                continue
            seen[id(each)] = each
            if isinstance(each, torch.nn.Module | torch.Tensor):
                yield name, each
            elif hasattr(each, "__wrapped__") or inspect.ismethod(each):
                below.append((name, each.__self__ if inspect.ismethod(each) else each.__wrapped__))
            elif isinstance(each, functools.partial):
                below += [(name, each.func), ("args", each.args), *each.keywords.items()]
            elif inspect.isfunction(each):
                with suppress(ValueError):  # A cell may be empty.
                    found = inspect.getclosurevars(each)
                    below += [*found.nonlocals.items(), *found.globals.items()]
            elif isinstance(each, dict | list | tuple) and len(each) <= _MOST_ITEMS:
                items = each.items() if isinstance(each, dict) else enumerate(each)
                below += [(f"{name}.{key}".removeprefix("."), part) for key, part in items]
            elif hasattr(each, "__dict__") and _is_plain_class(type(each)):
                below.append((name, vars(each)))
        level = below
