"""The parts of a function in a snapshot: its bytecode, and the variables and imports that this reads."""

import inspect
import os
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

from isomorph.caching.libraries import loaded, original
from isomorph.caching.snapshot import definitions, guard
from isomorph.caching.snapshot.bytecode import Import, Reference, form_of
from isomorph.caching.snapshot.guard import BY_NAME, CLOCK, ENVIRONMENT, FILES, GUARDED_ATTRIBUTES
from isomorph.caching.snapshot.inputs import file_input, variable_input
from isomorph.caching.snapshot.nodes import (
    ABSENT,
    IGNORED,
    STREAM,
    Attribute,
    Guarded,
    Input,
    Installed,
    Object,
    Value,
)
from isomorph.caching.snapshot.outside import reads_date
from isomorph.caching.snapshot.releases import release_of
from isomorph.caching.snapshot.state import CONTAINERS, PLAIN, State, is_standard_input
from isomorph.caching.variables import MISSING, global_reader, name_reader
from isomorph.structure import fingerprint

if TYPE_CHECKING:
    from isomorph.caching.snapshot.walk import Snapshot

_STREAM_FACTS = ("isatty", "fileno", "encoding", "errors", "closed")


def function_parts(walk: "Snapshot", function: FunctionType, node: Value) -> list[object]:
    form, space = form_of(function.__code__), function.__globals__
    state = definitions.function_state(function)
    parts: list[object] = [Attribute(name, walk.take(value)) for name, value in state] if state else []
    if release := walk.release(function):
        # A closure of a library, such as a decorator's wrapper. It may have captured the user's code.
        name = f"{space['__name__']}.{function.__code__.co_qualname}"
        cells = () if definitions.is_dispatcher(function) else function.__code__.co_freevars
        captured = State([(cell, name_reader(function, cell)()) for cell in cells])
        return [Installed(name, release), fingerprint(form.body), *walk.parts(captured), *parts]
    walk.mentions_by_node[id(node)], walk.outside.spaces[id(space)] = form.mentions, space
    walk.outside.forms.append(form)
    parts = [form.body, *[_input(walk, function, each) for each in form.references], *parts]
    for name in form.writes:
        if not walk.declared.ignores(space, name):
            parts.append(_assignment(walk, name))
    if not form.mentions.isdisjoint(GUARDED_ATTRIBUTES):
        guarded = sorted(form.mentions.intersection(GUARDED_ATTRIBUTES))
        parts += [walk.use(f".{name}", GUARDED_ATTRIBUTES[name]) for name in guarded]
    return parts + annotation_parts(walk, function, space)


def _assignment(walk: "Snapshot", name: str) -> Guarded:
    return walk.mark("assignment", f"it assigns {name}, which a hit would not do")


def annotation_parts(walk: "Snapshot", owner: object, space: dict[str, Any]) -> list[object]:
    annotations = definitions.annotations_of(owner)
    if not annotations:
        return []
    # A string that names a built-in, such as "open", is only a word.
    named = [each for each in definitions.quoted_references(annotations) if each.source in space]
    parts = walk.parts(State(list(annotations.items())))
    parts += [_read(walk, space, each.source, space[each.source], each) for each in named]
    return [Attribute("__annotations__", Value("annotations", "", tuple(parts)))]


def _input(walk: "Snapshot", function: FunctionType, reference: Reference) -> Input:
    kind, source, space = reference.kind, reference.source, function.__globals__
    if kind == "global" and source in space:
        return _read(walk, space, source, space[source], reference)
    if kind == "cell" and source == "__classdict__":  # Where a class's annotations look names up first.
        members = name_reader(function, source)()
        names = [name for name in function.__code__.co_names if name in members]
        return Input(source, walk.take({name: members[name] for name in names}))
    if kind == "global" or kind == "cell":
        read = global_reader if kind == "global" else name_reader
        return _read(walk, space, source, read(function, source)(), reference, is_global=kind == "global")
    name = source.module if source.names else source.module.partition(".")[0]
    if (module := walk.imports.loaded(source, space)) is None:
        spelled = name, *source.path, *reference.attributes
        prefixes = (".".join(spelled[: at + 1]) for at in range(len(spelled)))
        unloaded: object = _unloaded(walk, source, space)
        if guarded := next((each for each in prefixes if each in BY_NAME), None):
            unloaded = Value("read", "", (unloaded, walk.use(guarded, BY_NAME[guarded])))
        return Input(name, unloaded, spelled[1:])
    if kind == "import":
        whole = reference._replace(attributes=source.path + reference.attributes)
        return _read(walk, {}, name or module.__name__, module, whole)
    for attribute in source.path:
        module = module if module is MISSING else definitions.module_attribute(module, attribute)
    return Input(name, ABSENT if module is MISSING else None)


def _unloaded(walk: "Snapshot", statement: Import, space: dict[str, Any]) -> Value:
    """An import that has yet to run counts by the files that it would run, and what those can reach."""
    found = walk.imports.closure(statement, space)
    if (key := id(found)) not in walk.known:
        walk.outside.installed += [each.name for each in found.parts if type(each) is Installed]
        walk.outside.strings += found.texts
        parts = [*found.parts, *walk.parts(State(found.reached))]
        parts += [walk.use(name, reason) for name, reason in found.guarded(walk.declared.is_recorded)]
        node = Value("unloaded", "module that is not loaded", tuple(parts))
        walk.known[key] = node, len(walk.known), found
    return walk.known[key][0]  # type: ignore[no-any-return]


def _read(
    walk: "Snapshot",
    space: dict[str, Any],
    name: str,
    value: Any,
    reference: Reference,
    is_global: bool = True,
) -> Input:
    """A variable, followed through the modules whose attributes are read from it."""
    rest, ignores = reference.attributes, walk.declared.ignores
    if ignores(space, name):
        return Input(name, IGNORED, rest)
    if type(value) in PLAIN:
        return Input(name, walk.take(value), rest)
    value = definitions.resolved(value)
    while issubclass(type(value), ModuleType) and (attribute := rest[0] if rest else reference.assigned):
        if attribute == "__dict__" or (not rest and release_of(value)):
            break
        name = f"{name}.{attribute}"
        if ignores(vars(value), attribute):
            return Input(name, IGNORED, rest[1:])
        if not rest:
            return Input(name, _assignment(walk, name))
        if not release_of(value):
            walk.outside.spaces[id(vars(value))] = vars(value)
        value, rest, is_global = definitions.module_attribute(value, attribute), rest[1:], True
    if walk.declared.is_recorded and is_global and (native := loaded().natives.get(id(original(value)))):
        walk.outside.installed.append(native.name)
        return Input(name, Installed(native.name, release_of(native.owner) or ""), rest)
    if rest and is_standard_input(value) and rest[0] in _STREAM_FACTS:
        return Input(name, STREAM, rest)
    node = walk.take(value)
    if rest and reads_date(value, rest[0]):
        node = Value("read", "", (node, walk.use(f"{name}.{rest[0]}", CLOCK)))
    elif reference.literal and type(node) is Installed and not walk.declared.is_recorded:
        node = _with_literal(node, reference.literal)
    elif rest and type(node) is Object and node.kind == "installed class":
        table = inspect.getattr_static(value, rest[0], None)  # The user may have added to it.
        if type(table) in CONTAINERS:
            node = Value("read", "", (node, Attribute(rest[0], walk.take(table))))
    return Input(name, node, reference.attributes if value is MISSING else rest)


def _with_literal(used: Installed, literal: str) -> object:
    """A variable or a file whose name is in plain sight counts, even if the declarations leave it out."""
    if guard.REASONS.get(used.name) is ENVIRONMENT:
        return Value("read", "", (used, variable_input(literal)))
    if guard.REASONS.get(used.name) is FILES and os.path.isfile(literal):
        return Value("read", "", (used, file_input(literal)))
    return used
