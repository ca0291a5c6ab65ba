"""How a Python callable is called: its arguments are any nest around some arrays, and so is its result.

Keywords stay keywords through `torch.compile`, `DataParallel` and PEFT, and names that the callable lacks go
by position. A plain callable gets the arrays that were given, or NumPy's if they are generated.
"""

import copy
import dataclasses
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from numbers import Number
from types import FunctionType
from typing import Any, Literal, NamedTuple

import numpy as np

from isomorph.formats.containers.tensors import DTYPES, dtype_named
from isomorph.runtimes.runner import Feeds, RunError
from isomorph.structure.naming import is_instance_of
from isomorph.weights.lazy import Array

# These mark the names of *asides*: outputs that count only where both models have them.
WRITTEN, _COUNTER, _CLASS, _CLASSES = "the written input ", "the counter ", "__class__", "the list of classes"
_LONGEST = 300
_BY_NAME = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY
_LACKING = "not implemented for", "can't allocate memory", "out of memory", "Out of memory"


class Call(NamedTuple):
    """The arguments that the user has given: a tuple, or a dict of keywords."""

    arguments: tuple[Any, ...] | Mapping[str, Any]
    leaves: Mapping[str, tuple[Any, Any]]  # For each feed: its argument's key, and the array that was given.


class Given(dict[str, Array]):
    """Feeds that stand for the arrays in a `Call`."""

    def __init__(self, feeds: Feeds, call: Call | None) -> None:
        super().__init__(feeds)
        self.call = call


class Opaque(NamedTuple):
    """Stands for a part of a result that cannot be compared."""

    what: str


def call_of(feeds: Feeds) -> Call | None:
    return feeds.call if isinstance(feeds, Given) else None


def given_as(feeds: Feeds, name: str) -> Any:
    """The array that the user gave for a feed, or None."""
    call = call_of(feeds)
    return call.leaves[name][1] if call and name in call.leaves else None


def is_whole_argument(feeds: Feeds, name: str) -> bool:
    """As against an entry of one, which a call could assign."""
    if (call := call_of(feeds)) is None or name not in call.leaves:
        return name in feeds
    key, array = call.leaves[name]
    return _by_key(call)[key] is array


def has_jax_arrays(outputs: Mapping[str, Any]) -> bool:
    return any(is_instance_of(each, "jax", "Array") for each in outputs.values())


def is_array(value: object) -> bool:
    return hasattr(type(value), "__array__") or hasattr(type(value), "__array_interface__")


def is_tensor(value: object) -> bool:
    return is_instance_of(value, "torch", "Tensor")


def as_array(value: Any, copy: bool = True) -> Array | None:
    """Any library's dense array as NumPy's. None for any other, and for a dtype that NumPy lacks."""
    if not is_tensor(value):
        array = np.array(value, copy=copy or None)
        return array.astype(object) if array.dtype.kind == "U" else array
    from isomorph.structure.tensors.pytorch import element_bytes, torch

    name = str(value.dtype).removeprefix("torch.")
    if name not in DTYPES or value.layout != torch.strided or value.is_nested:
        return None
    if type(value) not in (torch.Tensor, torch.nn.Parameter):
        value = value.as_subclass(torch.Tensor)
    raw = element_bytes(value) if value.numel() else np.zeros(0, np.uint8)
    raw = raw.copy() if copy and value.is_cpu and value.is_contiguous() else raw  # Else it is a copy already.
    return np.asarray(raw.view(dtype_named(name)).reshape(tuple(value.shape)))


def leaves_of(value: object, name: str) -> Iterator[tuple[str, Any]]:
    """The leaves of a nest, each with its path from `name`. A list of numbers is one leaf.

    Of an object that is no record, only the arrays, numbers and strings are data.
    """
    return ((path, leaf) for path, leaf, role in _leaves(value, name) if role == "data")


def _leaves(value: object, name: str) -> Iterator[tuple[str, Any, Literal["data", "counter", "class"]]]:
    """Each with its role. A counter is an integer in an object's bookkeeping: a cache, or a private field.

    Other plain values there are settings, which are left out. A class comes as its name.
    """
    pending: list[tuple[str, Any, tuple[int, ...], bool, bool]] = [(name, value, (), False, False)]
    while pending:
        path, item, above, is_in_object, is_bookkeeping = pending.pop()
        if item is None or id(item) in above:
            continue
        is_code = callable(item) and (not is_in_object or _is_function_or_module(item))
        parts, is_object = _parts(item, is_code)
        is_bookkeeping |= is_object and any("Cache" in each.__name__ for each in type(item).__mro__)
        # By itself, one that holds only plain values may well keep its state where it cannot be seen.
        is_plain = is_object and all(x is None or isinstance(x, int | str | bytes) for _, x in parts or ())
        if parts is not None and (is_in_object or not is_plain):
            inside = (*above, id(item)), is_in_object or is_object
            pending += [
                (path + step, part, *inside, is_bookkeeping or (is_object and step.startswith("._")))
                for step, part in reversed(parts)
            ]
        elif not is_in_object or is_array(item) or isinstance(item, float):
            yield path, item, "data"
            continue
        elif isinstance(item, Number | str | list):
            if not is_bookkeeping or (isinstance(item, int) and not isinstance(item, bool)):
                yield path, item, "counter" if is_bookkeeping else "data"
            continue
        if not is_bookkeeping and (is_code or _has_methods(item)):
            yield (
                f"{path}.{_CLASS}",
                (is_code and getattr(item, "__name__", "")) or type(item).__name__,
                "class",
            )


def _is_function_or_module(item: object) -> bool:
    """As against a callable that is made of data, such as the transform of a distribution."""
    return hasattr(item, "__name__") or is_instance_of(item, "torch.nn", "Module")


def _has_methods(item: object) -> bool:
    """Then its class says what its fields mean. A mapping or a bare record is only a container."""
    return not isinstance(item, Mapping) and any(
        isinstance(member, FunctionType | property) and (name == "__call__" or not name.startswith("_"))
        for base in type(item).__mro__
        for name, member in vars(base).items()
    )


def _parts(item: Any, is_code: bool) -> tuple[list[tuple[str, Any]] | None, bool]:
    """Its parts with their steps, if it has any, and whether it is an object that is no record."""
    if is_array(item):
        return None, False
    if isinstance(item, Mapping):
        return [(f".{key}" if isinstance(key, str) else f"[{key!r}]", x) for key, x in item.items()], False
    if isinstance(item, tuple) and hasattr(item, "_fields"):
        return [(f".{key}", each) for key, each in zip(item._fields, item, strict=True)], False
    if isinstance(item, list) and item and all(isinstance(each, Number) for each in item):
        return None, False
    if isinstance(item, list | tuple):
        return [(f"[{number}]", each) for number, each in enumerate(item)], False
    if is_code or inspect.ismodule(item):
        return None, False
    if dataclasses.is_dataclass(item):
        return [(f".{each.name}", getattr(item, each.name)) for each in dataclasses.fields(item)], False
    state = object.__getstate__(item) if hasattr(item, "__dict__") or hasattr(item, "__slots__") else None
    tables: Any = state if isinstance(state, tuple) else (state,)
    parts = [(f".{key}", each) for table in tables if table for key, each in table.items()]
    return (parts, True) if parts else (None, False)


def named_outputs(result: object) -> dict[str, Any]:
    """The leaves of a result. An entry of a dict or a field is called by its key, as exporters do.

    Exporters drop an object's class and its counters, so those are asides.
    """
    found, classes = {}, []
    for path, leaf, role in _leaves(result, ""):
        name = path[1:] if path.startswith(".") else f"output{path}"
        found[_COUNTER + name if role == "counter" else name] = leaf
        classes += [leaf] if role == "class" else []
    if all(map(is_aside, found)):
        raise RunError("it returns no array", is_about_inputs=False)
    # Asides pair only by name, and this one also pairs if the objects go by position.
    return found | {_CLASSES: " ".join(sorted(classes))} if classes else found


def is_aside(name: str) -> bool:
    return name.startswith((WRITTEN, _COUNTER, _CLASSES)) or name.endswith(_CLASS)


def with_writes(outputs: Mapping[str, Any], feeds: Feeds, values: Mapping[str, Any]) -> dict[str, Any]:
    """Adds, as asides, those of the `values` for the feeds whose elements a call has changed."""
    found = dict(outputs)
    for name, value in values.items():
        array = value
        if is_tensor(value):
            from isomorph.structure.tensors.pytorch import torch

            # This is no part of the model, so what follows its operations must not see it.
            with torch.utils._python_dispatch._disable_current_modes(), torch._C.DisableTorchFunction():
                array = as_array(value, copy=False)
        if isinstance(array, np.ndarray) and array.dtype.kind != "O":
            with np.errstate(all="ignore"):
                before = feeds[name].astype(array.dtype, copy=False)
                if (
                    array.shape != before.shape
                    or ((array != before) & ((array == array) | (before == before))).any()
                ):
                    found.setdefault(WRITTEN + name, value)
    return found


def output_arrays(outputs: Mapping[str, Any]) -> dict[str, Any]:
    """Copies, since a callable may write its next result into the same memory."""
    found: dict[str, Any] = {}
    for name, leaf in outputs.items():
        if is_array(leaf) or isinstance(leaf, Number | str | list):
            array = as_array(leaf)
            found[name] = Opaque("a sparse, nested or quantised tensor") if array is None else array
        else:
            found[name] = Opaque(f"a {type(leaf).__name__}")
    return found


def outputs_of(
    function: Callable[..., Any], feeds: Feeds, values: Mapping[str, Any], signed: Any = None
) -> dict[str, Any]:
    """Call it, by the signature of `signed` if that is given.

    What it assigns inside an argument, as in `cache["keys"] = keys`, comes as asides.
    """
    arguments, keywords = arguments_for(function if signed is None else signed, feeds, values)
    keys = _by_key(call) if (call := call_of(feeds)) else ()
    given = dict(zip(keys, (*arguments, *keywords.values()), strict=False))

    def contents() -> dict[str, Any]:
        found = (each for key, argument in given.items() for each in _leaves(argument, str(key)))
        return {path: x.copy() if type(x) is list else x for path, x, role in found if role != "class"}

    before = contents()
    outputs = named_outputs(function(*arguments, **keywords))
    after = contents()
    for path in before | after:
        old, new = before.get(path), after.get(path, [])
        is_plain = type(old) is type(new) and type(new) in (int, float, str, list)
        if old is not new and not (is_plain and old == new):
            outputs[WRITTEN + path] = new
    return outputs


def arguments_for(
    function: Callable[..., Any], feeds: Feeds, values: Mapping[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The arguments and keywords for one run, with these `values` for the feeds, and copies of all else.

    `function` is only asked for its signature.
    """
    call = call_of(feeds)
    given = dict(values) if call is None else _filled(call, values)
    if call and isinstance(call.arguments, tuple):
        return tuple(given.values()), {}
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return ((), given) if call else (tuple(given.values()), {})
    kinds = {name: each.kind for name, each in signature.parameters.items()}
    known = [kinds.get(name) in _BY_NAME for name in given]
    has_no_names = not any(kind in _BY_NAME for kind in kinds.values())
    is_open = inspect.Parameter.VAR_KEYWORD in kinds.values()
    # An exporter may have made the names up.
    are_chosen = call is not None or inspect.Parameter.VAR_POSITIONAL not in kinds.values()
    if all(known) or (is_open and (any(known) or (has_no_names and are_chosen))):
        return (), given
    try:
        signature.bind(*given)
    except TypeError as error:
        raise RunError(f"it cannot take {', '.join(given)}: {error}", is_about_inputs=False) from error
    if misplaced := [x for x, y in zip(given, kinds, strict=False) if x in kinds and x != y]:
        unknown = next(name for name in given if kinds.get(name) not in _BY_NAME)
        reason = f"it has no parameter {unknown}, and by position {misplaced[0]} would go to another"
        raise RunError(reason, is_about_inputs=False)
    return tuple(given.values()), {}


def _by_key(call: Call) -> dict[Any, Any]:
    return dict(call.arguments if isinstance(call.arguments, Mapping) else enumerate(call.arguments))


def _filled(call: Call, values: Mapping[str, Any]) -> dict[Any, Any]:
    filled = {}
    for key, argument in _by_key(call).items():
        memo = {id(leaf): values[name] for name, (owner, leaf) in call.leaves.items() if owner == key}
        try:
            filled[key] = argument if callable(argument) and not memo else copy.deepcopy(argument, memo)
        except Exception as error:
            reason = f"each run gets a copy of the input {key}, and copy.deepcopy fails: {error}"
            raise RunError(reason, is_about_inputs=False) from error
    return filled


def like_given(feeds: Feeds, name: str, is_widened: bool = False) -> Any:
    """A copy of a feed, as the kind of array that the user gave. Unless widened, it has that type too."""
    array, given = feeds[name], given_as(feeds, name)
    if is_tensor(given):
        tensor = as_tensor(array).to(given.device)
        return tensor if is_widened else tensor.to(given.dtype)
    if hasattr(given, "dtype") and not is_widened and array.dtype.kind != "O":
        array = array.astype(given.dtype)
    with suppress(AttributeError):
        return given.__array_namespace__().asarray(array, copy=True)
    return array.copy()


def as_tensor(array: Array, copy: bool = True) -> Any:
    """By way of its bytes, since PyTorch takes no array of bfloat16."""
    from isomorph.structure.tensors.pytorch import torch

    if array.dtype.name not in DTYPES:
        raise RunError(f"PyTorch has no tensors of {array.dtype.name}", is_about_inputs=False)
    dtype = getattr(torch, array.dtype.name)
    if not array.size:
        return torch.empty(array.shape, dtype=dtype, device="cpu")
    raw = np.array(array, array.dtype.newbyteorder("="), order="C", copy=copy or None)
    return torch.from_dlpack(raw.reshape(-1).view(np.uint8)).view(dtype).reshape(array.shape).detach()


@contextmanager
def in_one_line() -> Iterator[None]:
    """Give whatever the user's code raises as a `RunError`."""
    try:
        yield
    except RunError:
        raise
    except Exception as error:
        text = " ".join(str(error).split())[:_LONGEST].rstrip(".")
        is_lacking = isinstance(error, MemoryError | NotImplementedError) or any(x in text for x in _LACKING)
        raise RunError(f"{type(error).__name__}: {text}", True, is_lacking) from error
