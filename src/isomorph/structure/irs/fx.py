"""torch.fx: a graph is a list of variables that it binds, and each node is such a variable.

All nodes keep their order, since any call may write. What is not PyTorch's own is handed to the engine as it
is, which compares it as its class says, or refuses it with its path.
"""

import sys
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import FunctionType
from typing import Any
from weakref import WeakKeyDictionary

from isomorph.structure._engine import Layout, layout_of
from isomorph.structure.classes.callables import is_operator
from isomorph.structure.classes.hooks import function_reader
from isomorph.structure.errors import CycleError, UnsupportedTypeError
from isomorph.structure.fields import field
from isomorph.structure.naming import found_by_name, qualified_name
from isomorph.structure.node import Node
from isomorph.structure.traversal import fold

torch: Any = sys.modules["torch"]
fx: Any = sys.modules["torch.fx"]
Fields = Iterator[tuple[Any, ...]]

_LISTS = (list, fx.immutable_collections.immutable_list)
_DICTS = (dict, OrderedDict, fx.immutable_collections.immutable_dict)
_OWN_NAMESPACES = ("aten", "prim", "prims", "quantized", "quantized_decomposed", "_c10d_functional")
# The higher-order operators that their operands describe fully. Others use a table in the process.
_HIGHER_ORDER = (
    *("associative_scan", "cond", "map_impl", "scan", "while_loop", "flex_attention", "invoke_subgraph"),
    *("auto_functionalized", "auto_functionalized_v2", "autograd_function_apply", "with_effects"),
    *("wrap", "wrap_with_autocast", "wrap_with_set_grad_enabled"),
)
_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
_HOOK_OPTIONS = (
    "_forward_pre_hooks_with_kwargs",
    "_forward_hooks_with_kwargs",
    "_forward_hooks_always_called",
)
# Attributes that do not count: those of every module, and an RNN's weak references to its own parameters.
_BOOKKEEPING = {*vars(torch.nn.Module()), "_flat_weight_refs"} - {"training"}
_stand_ins: WeakKeyDictionary[Any, Callable[[], None]] = WeakKeyDictionary()


class Named(Node, name="isomorph.fx.Named", kind="singleton"):
    """A function, a class or a constant of PyTorch's own, which its name pins down."""

    name: str

    def __repr__(self) -> str:
        return self.name


class Slice(Node, name="isomorph.fx.Slice"):
    """A slice. Python's own is a leaf, in which no report could show a node."""

    start: object
    stop: object
    step: object


class Module(Node, name="isomorph.fx.Module"):
    """One of PyTorch's own modules, without what its submodules hold."""

    type: Named
    state: dict[str, object]


def _is_in(name: object, *packages: str) -> bool:
    return any(f"{name}.".startswith(f"{package}.") for package in packages)


def _by_identity(thing: Any, name: str) -> Callable[[], None]:
    """A Python function to stand for `thing`: it equals only itself, and has no fingerprint."""

    def stand_in() -> None: ...

    stand_in.__module__, _, stand_in.__qualname__ = name.rpartition(".")
    return _stand_ins.setdefault(thing, stand_in)


def _atom(value: Any) -> object:
    cls: type = type(value)
    if cls is torch.layout or cls is torch.memory_format:
        return Named(str(value))
    if isinstance(value, FunctionType) and _is_in(module := value.__module__, "torch"):
        if _is_in(module, "torch._dynamo"):
            raise UnsupportedTypeError(
                f"{qualified_name(value)} may read Dynamo's tables, which no graph shows"
            )
        # `functools.wraps` gives a user's function the name of PyTorch's, but not its globals.
        is_own = _is_in(value.__globals__.get("__name__"), "torch")
        name = value.__name__
        if is_own and vars(sys.modules[module]).get(name) is value:
            return Named(f"{module}.{name}")
    elif isinstance(value, torch._ops.HigherOrderOperator):
        if value.name() in _HIGHER_ORDER and _is_in(cls.__module__, "torch"):
            return Named(f"torch.ops.higher_order.{value.name()}")
    elif is_operator(cls) and str(value).partition(".")[0] not in _OWN_NAMESPACES:
        return _by_identity(value, f"torch.ops.{value}")
    elif isinstance(value, type) and not _is_in(value.__module__, "torch", "builtins", "collections"):
        return _by_identity(value, qualified_name(value))
    return value


def _parts(value: Any) -> list[Any]:
    cls = type(value)
    if cls is slice:
        return [value.start, value.stop, value.step]
    if cls in _DICTS:
        return [part for entry in value.items() for part in entry]
    return list(value) if cls is tuple or cls in _LISTS else []


def _built(value: Any, parts: list[Any]) -> object:
    cls = type(value)
    if cls is slice:
        return Slice(*parts)
    if cls in _DICTS:  # Its order is that of the leaves of a pytree.
        return OrderedDict(zip(parts[::2], parts[1::2], strict=True))
    return tuple(parts) if cls is tuple else parts if cls in _LISTS else _atom(value)


def _plain(value: object) -> object:
    """An argument or an attribute, in terms that the engine knows."""
    return fold(value, _parts, _built)


def _read_node(node: Any) -> Fields:
    yield "op", node.op
    if node.op == "placeholder":  # The target is its name, but for the stars of `*args`.
        yield "target", node.target[: len(node.target) - len(node.target.lstrip("*"))]
    else:
        yield "target", None if node.op == "output" else _atom(node.target)
    yield "args", _plain(node.args)
    yield "kwargs", {name: _plain(value) for name, value in node.kwargs.items()}


def _tree(spec: Any) -> list[object]:
    """The nodes of a pytree's spec, in pre-order."""
    found, pending = [], [] if spec is None else [spec]
    while pending:
        each = pending.pop()
        found.append(_plain((each.type, each.context, each.num_children)))
        pending += map(each.child, reversed(range(each.num_children)))
    return found


def _read_code(graph: Any) -> Fields:
    yield "nodes", tuple(graph.nodes), field(binds="nodes")
    # The code generator decides how arguments and results are packed, and may add code of its own.
    codegen = graph._codegen
    if type(codegen).__module__ != "torch.fx.graph":
        yield "codegen", codegen
        return
    state = {name: part for name, part in vars(codegen).items() if name != "_func_name" and part is not None}
    if trees := state.get("pytree_info"):
        state["pytree_info"] = _tree(trees.in_spec), _tree(trees.out_spec)
    yield "codegen", {"type": Named(type(codegen).__name__), **state}


def _state(module: Any, attributes: set[str]) -> dict[str, object]:
    """A module's tensors and hooks, and those of its attributes that are named here."""
    own = vars(module)
    state = {name: _plain(own[name]) for name in attributes - _BOOKKEEPING if name in own}
    for table in ("_parameters", "_buffers"):
        state |= {table: dict(own[table])} if own[table] else {}
    for table in _HOOKS:  # Their keys come from a counter of the process.
        for at, (key, hook) in enumerate(own[table].items()):
            options = [key in own[option] for option in _HOOK_OPTIONS]
            state[f"{table}[{at}]"] = hook, options, own["_is_full_backward_hook"]
    return state


def _is_standard(value: object) -> bool:
    """Whether it is one of PyTorch's own modules, which the user has not described in another way."""
    cls = type(value)
    if not (isinstance(value, torch.nn.Module) and _is_in(cls.__module__, "torch.nn.modules", "torch.ao.nn")):
        return False
    try:
        layout_of(cls)
    except UnsupportedTypeError:
        return found_by_name(cls)
    return False


def _read_members(members: dict[str, Any], tensors: dict[str, Any]) -> Fields:
    """`members` and the modules below them, by their paths, and which of all their `tensors` are tied."""
    found: dict[str, object] = {}
    pending = [(path, member, frozenset[int]()) for path, member in members.items()]
    while pending:
        path, member, above = pending.pop()
        if id(member) in above:
            raise CycleError(f"the module {path!r} contains itself")
        if isinstance(member, torch.nn.Module):
            tensors |= _tensors(member, f"{path}.")
            pending += [(f"{path}.{name}", x, above | {id(member)}) for name, x in member._modules.items()]
        if not _is_standard(member):
            found[path] = _plain(member)
            tensors[path] = member
            continue
        state = _state(member, set(vars(member)))
        if member._modules and type(member) is not torch.nn.Module:  # A container may call them in order.
            state["_modules"] = tuple(member._modules)
        found[path] = Module(Named(qualified_name(type(member))), state)
    # A module that is not standard speaks for all below it.
    whole = tuple(f"{path}." for path, member in found.items() if type(member) is not Module)
    yield (
        "members",
        {path: member for path, member in found.items() if path in members or not path.startswith(whole)},
    )
    yield "tied", _tied(tensors)


def _tensors(module: Any, prefix: str = "") -> dict[str, Any]:
    own = {**vars(module), **module._parameters, **module._buffers}
    return {prefix + name: value for name, value in own.items() if isinstance(value, torch.Tensor)}


def _tied(tensors: dict[str, Any]) -> list[object]:
    """The groups of tensors that share memory, in which a write to one shows in another."""
    groups = defaultdict(list)
    for path, tensor in sorted(tensors.items()):
        if isinstance(tensor, torch.Tensor) and tensor.layout == torch.strided and not tensor.is_nested:
            groups[tensor.untyped_storage()._cdata].append((path, tensor.storage_offset(), tensor.stride()))
        elif isinstance(tensor, torch.Tensor):
            groups[id(tensor)].append((path, 0, ()))
    return [group for group in groups.values() if len(group) > 1]


def _targets(graph: Any, owner: Any) -> dict[str, tuple[object, object]]:
    """What the nodes of a graph call or get from a module, each after its parent, if it is there."""
    found = {}
    for path in {node.target for node in graph.nodes if node.op in ("call_module", "get_attr")}:
        parent = member = owner
        with suppress(AttributeError):
            for name in path.split("."):
                parent, member = member, getattr(member, name)
            found[path] = parent, member
    return found


def _read_graph(graph: Any) -> Fields:
    yield from _read_code(graph)
    targets = {} if graph.owning_module is None else _targets(graph, graph.owning_module)
    yield from _read_members({path: member for path, (_, member) in targets.items()}, {})


def _read_module(module: Any) -> Fields:
    yield from _read_code(module.graph)
    # Its code reads no other attributes than its targets. The rest are notes of the tracer and of passes.
    yield "state", _state(module, {"training", "forward"})
    held = {**module._parameters, **module._buffers}
    targets = {
        path: member
        for path, (parent, member) in _targets(module.graph, module).items()
        if path not in held and not _is_standard(parent)
    }
    yield from _read_members({**module._modules, **targets}, held)


def _layout(name: str, read: Callable[[Any], Fields], **options: Any) -> Layout:
    return Layout(
        name, "record", read=function_reader(read), named=True, dynamic=True, foreign=True, **options
    )


_LAYOUTS = {
    fx.Node: _layout("isomorph.fx.Node", _read_node, kind="var"),
    fx.Graph: _layout("isomorph.fx.Graph", _read_graph),
    fx.GraphModule: _layout("isomorph.fx.GraphModule", _read_module),
}


def fx_layout(cls: type) -> Layout | None:
    """The layout of a class of torch.fx. None for a user's subclass, which may add code or state."""
    # Each GraphModule gets a class of its own for its `forward`. Dynamo's are lazy, and otherwise the same.
    if cls.__qualname__.endswith(".<locals>.GraphModuleImpl") or cls.__name__ == "_LazyGraphModule":
        return layout_of(cls.__mro__[1])
    return _LAYOUTS.get(cls)
