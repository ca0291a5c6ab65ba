"""`TorchRunner`: runs the user's own module or function as a plain call would, and leaves it as it was."""

import copy
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from typing import Any

import numpy as np

from isomorph.runtimes.calls import (
    Given,
    as_array,
    as_tensor,
    call_of,
    given_as,
    has_jax_arrays,
    in_one_line,
    is_tensor,
    like_given,
    output_arrays,
    outputs_of,
    with_writes,
)
from isomorph.runtimes.runner import (
    Differentiable,
    Feeds,
    Precision,
    Replaceable,
    Replacer,
    RunError,
    StoredWeight,
    narrowest,
)
from isomorph.runtimes.torch.compiled import smallest_miscompiled
from isomorph.runtimes.torch.disguise import Answers, Disguise, are_same, asks_in_script
from isomorph.runtimes.torch.gradients import gradients
from isomorph.runtimes.torch.library import Tensors, torch
from isomorph.runtimes.torch.modes import NARROW, Widening
from isomorph.runtimes.torch.places import Places
from isomorph.runtimes.torch.recorder import Recorder
from isomorph.runtimes.torch.source import compared_in_code, with_signature
from isomorph.runtimes.torch.state import State
from isomorph.runtimes.torch.survey import Survey
from isomorph.silence import warnings_silenced
from isomorph.weights.lazy import Array, Lazy
from isomorph.weights.weight import Weight


class TorchRunner(Replaceable, Differentiable):
    """It takes the other model's inputs, or the user's. `declared` is the precision of what is not seen."""

    names_outputs, can_write = False, True

    def __init__(self, function: Any, declared: Precision | None = None) -> None:
        self._function, self._declared = function, declared
        self._is_module = isinstance(function, torch.nn.Module)
        self.can_assign = not isinstance(function, torch.jit.ScriptModule | torch.jit.ScriptFunction)
        try:
            self._state = State(function)
        except RunError as error:
            raise ValueError(error) from None
        self._survey: Survey | None = None
        self._replaced: Tensors = {}  # What stands in for its own tensors when it is widened.
        self._is_widened = self._needs_widening = self._is_eager = False
        self._is_twin = False  # Whether it is the widened or backward form of another runner.
        self._takes_arrays = False  # Whether it has refused tensors.
        self._needs_graph = False  # Whether it differentiates, so that autograd must keep its tensors.
        self._cotangents: Mapping[str, str] | None = None
        self._uncompiled: TorchRunner | None = None
        self._narrow: TorchRunner | None = None  # The runner in 16 bits that this one is widened from.
        self._types: dict[str, Any] = {}  # Those of the first feeds.
        self._answers: Answers = {}  # What it is told of types when it is widened, if that matters.

    def run(self, feeds: Feeds) -> dict[str, Any]:
        outputs = None
        if self._survey is None:
            outputs = self._first_run_on_either(feeds)
        else:
            with suppress(RunError):  # It may run without a dispatch mode, below.
                outputs = self._guarded(feeds)
        if self._narrow and outputs and (disguised := self._as_in_16_bits(self._narrow, feeds, outputs)):
            return disguised
        # What compiled code writes cannot be seen, but the run without the compiler has shown it.
        if outputs is None or self.uncompiled():
            with self._running(self._is_eager), Widening() if self._needs_widening else nullcontext():
                return output_arrays(self._outputs(feeds, self._tensors(feeds)))
        return outputs

    def uncompiled(self) -> "TorchRunner | None":
        if self._uncompiled is None and self._survey and self._survey.is_compiled and not self._is_eager:
            self._uncompiled = copy.copy(self)
            self._uncompiled._is_eager = True
        return self._uncompiled

    def miscompiled(self, feeds: Feeds, differ: Callable[[Any, Any], bool]) -> str:
        if not (self._survey and (eager := self.uncompiled())) or self._cotangents is not None:
            return ""
        with in_one_line(), self._state.borrowed(self._replaced):
            return smallest_miscompiled(
                self._state, self._survey.compilers, partial(eager.run, feeds), differ
            )

    def replace(self, feeds: Feeds, replacer: Replacer, in_bodies: bool = False) -> dict[str, Any]:
        with self._running(is_eager=True), ExitStack() as modes:
            tensors, places = self._tensors(feeds), Places(self._state, by_lines=not self._is_module)
            recorder = Recorder(self._state, tensors, places, replacer)
            if not self._needs_graph:  # Then `linear` and the like arrive whole.
                modes.enter_context(torch.inference_mode())
            modes.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
            torch.backends.mha.set_fastpath_enabled(False)
            modes.enter_context(warnings_silenced())
            answers = self._answers if self._is_widened else {}
            modes.enter_context(Widening() if self._needs_widening or answers else nullcontext())
            with places.followed(), recorder, Disguise(answers) if answers else nullcontext():
                outputs = self._outputs(feeds, tensors, places)
            for name, each in outputs.items():
                if is_tensor(each) and name not in tensors:
                    outputs[name] = recorder.output(name, each)
            return output_arrays(outputs)

    def thresholds(self, feeds: Feeds) -> Collection[int]:
        seen = self._survey.thresholds if self._survey else ()
        return {*seen, *compared_in_code(self._state.modules.values())}

    def weights(self) -> Sequence[StoredWeight]:
        tables = {id(x.weight) for x in self._state.modules.values() if isinstance(x, torch.nn.Embedding)}
        layers = {
            f"{path}.weight" for path, x in self._state.modules.items() if isinstance(x, torch.nn.Linear)
        }
        return [
            StoredWeight(name, weight, is_table=id(tensor) in tables and name not in layers)
            for name, tensor in self._state.named_tensors()
            if tensor.is_floating_point() and (weight := _weight(tensor.detach())) is not None
        ]

    def widened(self, taken: Mapping[str, Array]) -> "TorchRunner":
        wide = self._twin()
        wide._is_widened, wide._replaced = True, {}
        if self._survey and not self._survey.precisions.isdisjoint(NARROW.values()):
            wide._narrow = self
            if asks_in_script(self._state.modules.values()):
                wide.doubt = f"{self.name} branches on a type in TorchScript, so it cannot be widened"
        copies: dict[int, Any] = {}
        with in_one_line(), torch.inference_mode(False):
            for name, tensor in self._state.named_tensors():
                if name in taken:
                    new = as_tensor(taken[name], copy=False).to(tensor.device)
                elif tensor.dtype in NARROW:
                    new = tensor.detach().float()
                else:
                    continue
                # Tied weights stay tied, unless they are given different numbers.
                if id(tensor) not in copies or not torch.equal(copies[id(tensor)], new):
                    copies[id(tensor)] = _stand_in(tensor, new)
                wide._replaced[name] = copies[id(tensor)]
        return wide

    def frozen(self) -> Collection[str]:
        named = self._state.named_tensors()
        return {name for name, x in named if isinstance(x, torch.nn.Parameter) and not x.requires_grad}

    def backward(self, cotangents: Mapping[str, str]) -> "TorchRunner":
        twin = self._twin()
        twin._cotangents, twin._needs_graph, twin._answers = cotangents, True, {}
        twin.names_outputs, twin.has_spare_outputs = True, False
        return twin

    def _twin(self) -> "TorchRunner":
        twin = copy.copy(self)
        twin._survey = twin._uncompiled = None
        twin._is_twin = True
        return twin

    def _as_in_16_bits(self, narrow: "TorchRunner", feeds: Feeds, outputs: Tensors) -> Tensors | None:
        """The widened outputs on the path that `narrow` takes. None if they are these `outputs`."""
        arrays = {name: each.astype(narrow._types.get(name, each.dtype)) for name, each in feeds.items()}
        try:
            narrow._guarded(Given(arrays, call_of(feeds)), plain := Disguise({}))
            if not plain.truths:
                return None
            disguised = self._guarded(feeds, disguise := Disguise(plain.truths))
            if not disguise.has_acted or are_same(outputs, disguised):
                return None
            # Any function mode turns fast paths off, which may be all that has changed.
            if are_same(self._guarded(feeds, Disguise({})), disguised):
                return None
        except RunError as error:
            self.doubt = f"{self.name} cannot be widened on the path that it takes in 16 bits: {error}"
            return None
        self._answers.update(plain.truths)
        return disguised

    def _guarded(self, feeds: Feeds, disguise: Disguise | None = None) -> dict[str, Any]:
        """A run without compilers. Any input may take a branch that writes to a weight, or is compiled."""
        with self._running(is_eager=True), warnings_silenced():
            tensors = self._tensors(feeds)
            survey = Survey(self._state, tensors.values())
            widens = self._needs_widening or (disguise and self._is_widened)
            with survey, Widening() if widens else nullcontext(), disguise or nullcontext():
                outputs = self._outputs(feeds, tensors)
            if self._survey:
                self._survey.is_compiled |= survey.is_compiled
            return output_arrays(outputs)

    def _first_run_on_either(self, feeds: Feeds) -> dict[str, Any]:
        """A function that refuses tensors may be written for NumPy or JAX, so it is offered arrays."""
        try:
            return self._first_run(feeds)
        except RunError as error:
            is_compiled = hasattr(self._function, "_torchdynamo_orig_callable")
            is_refusal = isinstance(error.__cause__, TypeError | AttributeError)
            if self._is_module or is_compiled or self._is_twin or not is_refusal:
                raise
            self._takes_arrays = True
            with suppress(RunError):
                return self._unsurveyed(feeds)
            self._takes_arrays = False
            raise

    def _first_run(self, feeds: Feeds) -> dict[str, Any]:
        """Tries it without autograd's saved tensors, then with them, and last without the survey."""
        self._types = {name: each.dtype for name, each in feeds.items()}
        try:
            return self._surveyed(feeds)
        except RunError:
            if self._needs_graph:
                raise
        self._needs_graph = True
        try:
            return self._surveyed(feeds)
        except RunError:
            self._needs_graph = False
            if self._is_widened:
                raise
        outputs, self._needs_graph = self._unsurveyed(feeds), True
        return outputs

    def _unsurveyed(self, feeds: Feeds) -> dict[str, Any]:
        with self._running(is_eager=False, keeps_graph=True):
            outputs = output_arrays(self._outputs(feeds, self._tensors(feeds)))
        self._survey = Survey(self._state, ())
        self._hide()
        return outputs

    def _surveyed(self, feeds: Feeds) -> dict[str, Any]:
        widening = Widening()
        with self._running(is_eager=True), warnings_silenced():
            tensors = self._tensors(feeds)
            survey = Survey(self._state, tensors.values())
            # A cast to 16 bits is widened before the survey sees it.
            inner = widening if self._is_widened else nullcontext()
            with Places(self._state, False).followed(survey.enter), survey, inner:
                outputs = self._outputs(feeds, tensors)
            is_seen = self._is_module or any(map(survey.has_computed, outputs.values()))
            arrays = output_arrays(outputs)
        del outputs, tensors
        if not self._is_widened:
            survey.finish()
        self._survey, self._needs_widening = survey, widening.has_acted
        self._is_eager |= widening.has_acted  # A compiler would not see the widening.
        self.precision, self.has_float16 = survey.precision, "float16" in survey.precisions
        if not is_seen:
            self._hide()
        return arrays

    def _hide(self) -> None:
        """It computes where no operator can be seen."""
        self.is_opaque, self.knows_precision = True, bool(self._declared)
        self.precision = narrowest(self.precision, self._declared or "float32")

    @contextmanager
    def _running(self, is_eager: bool, keeps_graph: bool = False) -> Iterator[None]:
        """Autograd stays on or off, since that chooses fast paths. It saves tensors only if it must."""
        with in_one_line(), ExitStack() as stack:
            if self._cotangents is not None:  # `enable_grad` alone does nothing in inference mode.
                stack.enter_context(torch.inference_mode(False))
            stack.enter_context(self._state.borrowed(self._replaced))
            if is_eager:
                stack.enter_context(torch.compiler.set_stance("force_eager"))
            if not (self._needs_graph or keeps_graph):
                stack.enter_context(torch.autograd.graph.saved_tensors_hooks(_forget, _refuse))
            yield

    def _tensors(self, feeds: Feeds) -> Tensors:
        """A function gets what was given. A module gets tensors on its device, and in its type."""
        if self._takes_arrays:
            return {name: array.copy() for name, array in feeds.items()}
        if not self._is_module:
            return {
                name: as_tensor(array)
                if given_as(feeds, name) is None
                else like_given(feeds, name, self._is_widened)
                for name, array in feeds.items()
            }
        own = [each for _, each in self._state.named_tensors()]
        given = {name: each.device for name in feeds if is_tensor(each := given_as(feeds, name))}
        # If some are on its device, the others are meant not to be, as the lengths for an RNN.
        devices = given if not own or own[0].device in given.values() else {}
        tensors = {
            name: as_tensor(array).to(devices.get(name, own[0].device if own else "cpu"))
            for name, array in feeds.items()
        }
        dtypes = {x.dtype for x in own if isinstance(x, torch.nn.Parameter) and x.is_floating_point()}
        cotangents = (self._cotangents or {}).values()
        floats = {name: x for name, x in tensors.items() if x.is_floating_point() and name not in cotangents}
        # The inputs of a conversion to another precision.
        if len(dtypes) == 1 and dtypes.isdisjoint(each.dtype for each in floats.values()):
            tensors |= {name: each.to(*dtypes) for name, each in floats.items()}
        return tensors

    def _outputs(self, feeds: Feeds, tensors: Tensors, places: Places | None = None) -> Tensors:
        if self._cotangents is None:
            outputs = self._call(feeds, tensors, places)
            self.is_functional = has_jax_arrays(outputs)
            return with_writes(outputs, feeds, tensors)
        forward = partial(self._call, feeds, places=places)
        return gradients(forward, tensors, self._cotangents, self._state)

    def _call(self, feeds: Feeds, tensors: Tensors, places: Places | None) -> Tensors:
        """`places` is given in a traced run. A search of the stack ends at a method of this name."""
        return outputs_of(self._function, feeds, tensors, with_signature(self._function))


def _stand_in(old: Any, numbers: Any) -> Any:
    """A tensor of other numbers, with the attributes and the gradient hooks of the old one."""
    new = torch.nn.Parameter(numbers, False) if type(old) is torch.nn.Parameter else numbers
    if type(new) is type(old):
        vars(new).update(vars(old))
    if old.requires_grad:
        new.requires_grad_()
        for hook in (old._backward_hooks or {}).values():
            new.register_hook(hook)
    return new


def _forget(tensor: Any) -> None:
    return None


def _refuse(_: None) -> Any:
    raise RuntimeError("autograd has kept no tensors for this run")


def _weight(tensor: Any) -> Weight | None:
    """One on another device stays there, and crosses a tile at a time."""
    if tensor.is_cpu or tensor.squeeze().shape != tensor.shape or not tensor.ndim:
        array = as_array(tensor, copy=False)
        return Weight.of(array, object()) if array is not None and array.size else None
    if not tensor.numel() or (corner := as_array(tensor[(slice(1),) * tensor.ndim])) is None:
        return None
    lazy = Lazy(tuple(tensor.shape), lambda tile: np.asarray(as_array(tensor[tile]), np.float64))
    return Weight(lazy.shape, lazy, corner.dtype.name, object())
