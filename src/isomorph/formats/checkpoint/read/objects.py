"""Opens one value of a tree: a tensor, a plain value, a container, or a record of anything else.

PyTorch's lazy conjugate and negation bits are applied. The device, the class `Parameter` and the class of a
standard dict do not count, but the factory of a `defaultdict` does.
"""

import re
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from isomorph.formats.checkpoint.model import Record
from isomorph.formats.checkpoint.read.pickles import Global, Pickled, Reduce
from isomorph.formats.checkpoint.read.pytorch import Storage, raw_tensor, tensor_of
from isomorph.formats.checkpoint.read.tree import Branch, Part
from isomorph.formats.containers.tensors import DTYPES, check_characters, dtype_named, element_count
from isomorph.programs.errors import cannot_decide
from isomorph.programs.named.values import Encoded, Typed
from isomorph.structure.naming import is_instance_of
from isomorph.structure.tensors.labels import short_name

PLAIN = frozenset({type(None), bool, int, float, str, bytes})
_DICTS = ("builtins.dict", "collections.OrderedDict", "collections.defaultdict")
_TENSOR_CLASSES = (Global("torch", "Tensor"), Global("torch.nn.parameter", "Parameter"))
# Protocol 2, the default of `torch.save`, spells these factories as Python 2 did.
_PYTHON_2_NAMES = {
    Global("builtins", "long"): Global("builtins", "int"),
    Global("builtins", "unicode"): Global("builtins", "str"),
}
_NUMPY_CODE = re.compile(r"b1|[iu][1248]|f[248]|c8|c16|[SU][1-9][0-9]{0,5}")


def opened(value: Any) -> Branch:
    cls = type(value)
    if cls is np.ndarray and not value.dtype.hasobject:
        return Branch(tensor=_frozen(value))
    if cls in PLAIN or cls is Typed:
        return Branch(value=value)
    if cls is Reduce:
        return _known(value) or _record(value)
    if cls in (list, tuple):
        if PLAIN.issuperset(map(type, value)):
            return Branch(value=value[:])
        return Branch(value=Record(cls.__name__), parts=list(enumerate(value)))
    if cls is Pickled:
        branch = opened(value.result)
        dropped = [(Part("dropped"), value.dropped)] if value.dropped else []
        return branch._replace(parts=[*(branch.parts or ()), *dropped]) if dropped else branch
    if cls is Global:
        return Branch(value=Record("name", str(value)))
    if cls is Storage:
        return Branch(tensor_of((value, 0, value.elements().shape, (1,))))
    if isinstance(value, Encoded):
        return Branch(tensor=value)
    return _in_memory(value)


def _dict(entries: Any, metadata: Any = None, factory: Global | None = None) -> Branch:
    parts = list(entries)
    if factory:
        parts.append((Part("factory"), _PYTHON_2_NAMES.get(factory, factory)))
    return Branch(value=Record("dict" if parts else "empty dict"), parts=parts, metadata=metadata)


def _set(kind: str, members: Any) -> Branch:
    return Branch(value=Record(kind), parts=[(each, True) for each in members])


def _frozen(array: Any) -> Any:
    """The array, or a copy if its owner could still write to it."""
    if array.flags.writeable:
        array = array.copy()
        array.flags.writeable = False
    return array


def _scalar(scalar: Any) -> Branch:
    if type(item := scalar.item()) in PLAIN:
        return Branch(value=Typed(short_name(scalar.dtype.name), item))
    return Branch(_frozen(np.asarray(scalar)))


def _in_memory(value: Any) -> Branch:
    if isinstance(value, Mapping):
        return _dict(value.items(), getattr(value, "_metadata", None), _factory(value))
    if type(value) in (set, frozenset):
        return _set(type(value).__name__, value)
    if isinstance(value, np.number | np.bool_):
        return _scalar(value)
    if type(value) is np.memmap or is_instance_of(value, "jax", "Array"):
        return Branch(_frozen(np.asarray(value)))
    if not is_instance_of(value, "torch", "Tensor"):
        raise cannot_decide(f"it is a {type(value).__name__}: save it with torch.save, and pass the file")
    from isomorph.structure._engine import take_apart

    if value.is_quantized or str(value.layout) != "torch.strided":
        raise cannot_decide("it is not a dense tensor: save it with torch.save, and pass the file")
    # The engine refuses what is not a plain tensor with contents.
    *_, content = take_apart(value)[1]
    data = np.frombuffer(b"".join(content.blocks()), np.uint8)
    name, shape = str(value.dtype).removeprefix("torch."), tuple(value.shape)
    return Branch(
        np.ndarray(shape, dtype_named(name), data) if name in DTYPES else raw_tensor(name, shape, data)
    )


def _factory(mapping: Mapping[Any, Any]) -> Global | None:
    """The factory of a `defaultdict`, by the name that a pickle would give it."""
    if (factory := getattr(mapping, "default_factory", None)) is None:
        return None
    module, name = (getattr(factory, each, None) for each in ("__module__", "__qualname__"))
    if not (module and name) or getattr(sys.modules.get(module), name, None) is not factory:
        raise cannot_decide("it is a defaultdict whose factory is not at the top of a module: pass a dict")
    return Global(module, name)


def _is_dict(value: Any) -> bool:
    """Whether it is one of the standard dicts, with nothing but its entries."""
    if type(value) is not Reduce or value.name not in _DICTS or value.items or value.state:
        return False
    return value.arguments in ((), ([],))  # Python 2 gives an empty OrderedDict an empty list.


def _known(call: Reduce) -> Branch | None:
    """The value of a call that we understand in full."""
    name, arguments = call.name, call.arguments
    if call.is_new:
        return None
    if name in _DICTS:
        return _standard_dict(call)
    if call.entries:
        return None
    if name == "numpy._core.multiarray._reconstruct" and not call.items:
        return _numpy_array(call)
    match name, arguments, call.items, call.state:
        case "builtins.set", (), members, None:
            return _set("set", members)
        case "builtins.set" | "builtins.frozenset", (list(members),), [], None:
            return _set(call.callee.name, members)
        case _, _, [], None:
            return _torch_tensor(call) if name.startswith("torch.") else _plain_value(call)
    return None


def _standard_dict(call: Reduce) -> Branch | None:
    entries = call.entries
    factory: Any = None
    match call.name, call.arguments, call.items:
        case _, (), []:
            pass
        case "collections.defaultdict", (Global() | None as factory,), []:
            pass
        case "collections.OrderedDict", (list(pairs),), [] if all(map(_is_pair, pairs)):  # From Python 2.
            entries = [*map(tuple, pairs), *call.entries]
        case _:
            return None
    if call.state is None:
        return _dict(entries, None, factory)
    match call.state.entries if _is_dict(call.state) else None:
        case [("_metadata", metadata)]:
            return _dict(entries, metadata, factory)
    return None


def _is_pair(value: Any) -> bool:
    return type(value) is list and len(value) == 2


def _torch_tensor(call: Reduce) -> Branch | None:
    """The class Parameter does not count. Attributes that were set on a tensor do."""
    name, arguments, attributes = call.name, call.arguments, None
    match name, arguments:
        case "torch._utils._rebuild_parameter", (Reduce() as inner, bool(), hooks) if _is_bare(inner, hooks):
            name, arguments = inner.name, inner.arguments
        # As PyTorch wrote a Parameter until 1.0.
        case "torch.nn.parameter.Parameter", (Reduce() as inner, bool()) if _is_bare(inner, None):
            name, arguments = inner.name, inner.arguments
        case "torch._utils._rebuild_parameter_with_state", (Reduce() as inner, bool(), hooks, attributes):
            name, arguments = inner.name if _is_bare(inner, hooks) else "", inner.arguments
        case "torch._tensor._rebuild_from_type_v2", (
            Global() as rebuild,
            Global() as cls,
            tuple(),
            attributes,
        ):
            name, arguments = str(rebuild) if cls in _TENSOR_CLASSES else "", arguments[2]
    parts: list[tuple[Any, Any]] = [] if attributes is None else [(Part("state"), attributes)]
    kind = Record("tensor with attributes")
    match name.removeprefix("torch._utils."), arguments[4:]:
        case "_rebuild_tensor", ():
            tensor = tensor_of(arguments)
        case "_rebuild_tensor_v2", (bool(), hooks, *bits) if _is_empty(hooks) and len(bits) < 2:
            tensor = tensor_of(arguments[:4], None, *bits)
        case "_rebuild_tensor_v3", (bool(), hooks, Global() as dtype, *bits) if (
            _is_empty(hooks) and len(bits) < 2
        ):
            tensor = tensor_of(arguments[:4], dtype, *bits)
        case "_rebuild_qtensor", (quantiser, bool(), hooks) if _is_empty(hooks):
            tensor, kind = tensor_of(arguments[:4]), Record("quantised tensor")
            parts.append((Part("quantiser"), quantiser))
        case _:
            return None
    if not name.startswith("torch._utils."):
        return None
    # A Parameter has its own flag after its tensor. Among the arguments of a tensor, it is the only bool.
    requires_grad = any(each is True for each in (*call.arguments[1:2], *arguments[4:]))
    branch = Branch(tensor, requires_grad=requires_grad)
    return branch._replace(value=kind, parts=parts) if parts else branch


def _is_empty(hooks: Any) -> bool:
    return hooks is None or (_is_dict(hooks) and not hooks.entries)


def _is_bare(call: Reduce, hooks: Any) -> bool:
    return _is_empty(hooks) and call.state is None and not (call.is_new or call.items or call.entries)


def _plain_value(call: Reduce) -> Branch | None:
    if (data := _bytes(call)) is not None:
        return Branch(value=data)
    match call.name, call.arguments:
        case "numpy._core.multiarray.scalar", (dtype, data) if (array := _array(dtype, (), data)) is not None:
            return _scalar(array[()])
        case "numpy._core.numeric._frombuffer", (data, dtype, tuple(shape), "C" | "F" as order):
            if type(data) is Reduce and data.name == "builtins.bytearray" and len(data.arguments) == 1:
                data = data.arguments[0]
            if (array := _array(dtype, shape, data, order)) is not None:
                return Branch(array)
    return None


def _bytes(value: Any) -> bytes | None:
    """Before protocol 3, bytes are a call."""
    if type(value) is Reduce and _is_bare(value, None):
        match value.name, value.arguments:
            case "_codecs.encode", (str(text), "latin1") if max(text, default="") <= "\xff":
                return text.encode("latin-1")
            case "builtins.bytes", ():
                return b""
    return value if type(value) is bytes else None


def _numpy_array(call: Reduce) -> Branch | None:
    match call.arguments, call.state:
        case (Global("numpy", "ndarray"), (0,), code), (1, tuple(shape), dtype, bool(is_fortran), data):
            if _bytes(code) != b"b":
                return None
            if (array := _array(dtype, shape, data, "F" if is_fortran else "C")) is not None:
                return Branch(array)
            if (
                _dtype_code(dtype) in ("|O8", "|O4")
                and type(data) is list
                and len(data) == element_count(shape)
            ):
                return Branch(value=Record("array of objects", str(list(shape))), parts=list(enumerate(data)))
    return None


def _dtype_code(dtype: Any) -> str:
    match dtype:
        case Reduce(Global("numpy", "dtype"), (str(code), int(), int()), items=[], entries=[]):
            match dtype.state:
                case (3, "<" | ">" | "|" as order, None, None, None, int(), int(), int()):
                    return f"{order}{code}"
    return ""


def _array(dtype: Any, shape: tuple[Any, ...], data: Any, order: Any = "C") -> Any:
    """A pickled NumPy array of numbers or strings, or None."""
    code, raw = _dtype_code(dtype), _bytes(data)
    if raw is None or not _NUMPY_CODE.fullmatch(code[1:]):
        return None
    element = np.dtype(code)
    return (
        check_characters(np.ndarray(shape, element, raw, order=order))
        if len(raw) == element_count(shape) * element.itemsize
        else None
    )


def _record(call: Reduce) -> Branch:
    """An inert record. The entries of a dict are its own parts, or else its attributes are."""
    kind = "object" if call.is_new else "call"
    parts, state = list(call.entries), call.state
    if parts:
        kind += " with entries"
    elif _is_dict(state):
        parts, state = list(state.entries), None
    others = {
        "callee": None if call.name else (call.callee,),
        "arguments": call.arguments or None,
        "keywords": call.keywords,
        "items": call.items or None,
        "state": state,
    }
    parts += [(Part(name), part) for name, part in others.items() if part is not None]
    return Branch(value=Record(kind, call.name), parts=parts)
