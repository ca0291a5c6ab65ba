"""The walk that makes a snapshot, out of the nodes in nodes.py.

Each thing that is met gets an empty node at once, which is filled when its turn in a queue comes. So the
walk takes no stack, and goes around cycles.
"""

import builtins
import enum
import inspect
import marshal
import sys
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from logging import Logger
from pathlib import PurePath
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

from isomorph.caching.libraries import IDLE_WRAPPER, original
from isomorph.caching.snapshot import definitions, guard
from isomorph.caching.snapshot.bytecode import form_of
from isomorph.caching.snapshot.functions import annotation_parts, function_parts
from isomorph.caching.snapshot.guard import (
    CLOCK,
    FILES,
    GUARDED_FUNCTIONS,
    GUARDED_OBJECTS,
    PATH_READERS,
    READS_STDIN,
    UNKNOWN,
)
from isomorph.caching.snapshot.imports import Imports
from isomorph.caching.snapshot.inputs import Declared, file_input, variable_input
from isomorph.caching.snapshot.nodes import (
    ABSENT,
    STREAM,
    Attribute,
    Entry,
    Guarded,
    Input,
    Installed,
    Object,
    Summary,
    Value,
)
from isomorph.caching.snapshot.outside import Outside, use_of
from isomorph.caching.snapshot.releases import (
    PYTHON,
    by_name,
    by_variable,
    global_generator,
    release_of,
    release_of_function,
)
from isomorph.caching.snapshot.sets import ordered
from isomorph.caching.snapshot.state import (
    CONTAINERS,
    PLAIN,
    Reader,
    State,
    is_constant,
    is_standard_input,
    is_standard_output,
)
from isomorph.caching.snapshot.tensors import LAYOUT, SEES_LAYOUT, Memory
from isomorph.caching.variables import MISSING
from isomorph.structure import StructuralKey, StructureError, fingerprint
from isomorph.structure._engine import flatten
from isomorph.structure.classes.records import IMMUTABLE_TYPE
from isomorph.structure.classes.registry import registrations
from isomorph.structure.naming import found_by_name, qualified_name

_LONGEST = 1000  # A longer string, or a longer run of atoms, is kept as its digest.
_MEMO = type(cache(len))
_CONTAINER_READERS = {cls: Reader(cls, None) for cls in CONTAINERS}
# The nodes of built-in functions and types, by address. They are met most often, and cannot change.
_BUILT_IN = {
    id(value): (by_name(value), value)
    for value in (*vars(builtins).values(), type(None))
    if (
        type(value) is BuiltinFunctionType
        and value.__module__ == "builtins"
        and id(value) not in GUARDED_OBJECTS
    )
    or (type(value) is type and (value in PLAIN or value in CONTAINERS or value in (object, type, range)))
}

Task = tuple[Any, Value, Declared]  # A value, its empty node, and the declarations under which it was met.


class Declares:
    """The base of cached functions, which count as the function inside, under their own declarations."""

    __wrapped__: Any
    _declared: Declared
    _bound: tuple[object, ...]


class Snapshot:
    """One walk. Its result `root` has Python's version, the function, the declared inputs and the arguments.

    Given an `earlier` walk, it leaves out the cached properties that have been computed since, and takes the
    modules that have been loaded since for unloaded. So the two differ only if the call has changed data.
    """

    root: tuple[Any, ...]
    unloaded: dict[str, None]  # The modules that it counts by their files.

    def __init__(
        self,
        function: object,
        declared: Declared,
        arguments: Mapping[str, object] | None = None,
        earlier: "Snapshot | None" = None,
    ) -> None:
        self._computed_since: set[tuple[int, str]] = earlier._uncomputed if earlier else set()
        self.imports = Imports(earlier.unloaded if earlier else ())
        self.unloaded = self.imports.unloaded
        self._walk(function, declared, arguments or {})
        if self._marks:
            guard.check(self.root, self.mentions_by_node, UNKNOWN in self._marks)
        self._class_names: list[object] = list(map(qualified_name, self.classes)) if self.classes else []
        if self.classes and len(set(self._class_names)) < len(self._class_names):
            # Of several with one name, as `dataclass(slots=True)` leaves them, a saved file takes the last.
            self._class_names += map(found_by_name, self.classes)
            self.classes.sort(key=found_by_name)
        self._digest = ""

    @property
    def key(self) -> str:
        """A result names its classes in full, so their modules count here, though not in `Code`."""
        self._digest = self._digest or fingerprint((self.root, self._class_names))[-64:]
        return self._digest

    def problem(self) -> str | None:
        """Why no result may be stored under it."""
        return guard.problem(self.root, self.mentions_by_node) if self._marks else None

    def reaches(self, value: object) -> bool:
        """Whether this class or function counts in it."""
        return any(id(value) in known for known in self._seen.values())

    def has_loaded(self) -> bool:
        """Whether a module that was unloaded is loaded by now."""
        return any(name in sys.modules for name in self.unloaded)

    def _walk(self, function: object, declared: Declared, arguments: Mapping[str, object]) -> None:
        self.classes: list[type] = []  # All that it meets.
        self.outside = Outside()
        self._layouts: list[tuple[Value, object]] = []
        self._uncomputed: set[tuple[int, str]] = set()
        self._marks: set[str] = set()
        self._seen: dict[Declared, dict[int, tuple[Any, int, object]]] = {}  # The node, a number, the value.
        self._readers = _CONTAINER_READERS.copy()
        self._memory: Memory = {}
        self._releases: dict[int, str | None] = {}
        self.mentions_by_node: dict[int, frozenset[str]] = {}
        self._names_in_data: set[str] = set()
        self._data: deque[Task] = deque()
        self._sets: deque[Task] = deque()  # After the data, since members met there are easy to order.
        self._code: deque[Task] = deque()
        self._definitions: list[tuple[Task, list[object], dict[str, object]]] = []

        self._enter(declared)
        given = tuple([Attribute(name, self.take(value)) for name, value in arguments.items()])
        among_arguments = set()
        if self._data or self._sets or self._code:
            self._drain(with_code=False)
            among_arguments = {id(value) for value, _, _ in self._code}
            self._enter(declared)
        self.root = PYTHON, self.take(function), self._declared_inputs(), given
        while True:
            self._drain(with_code=True)
            mentions = frozenset(self._names_in_data).union(*self.mentions_by_node.values())
            # Most code neither looks at definitions nor uses a library, and a hit must be quick.
            is_plain = not (
                among_arguments or self.outside.installed
            ) and definitions.INTROSPECTION.isdisjoint(mentions)
            for (value, node, declared), _, extras in () if is_plain else self._definitions:
                if found := self._on_mention(value, node, declared, mentions, id(value) in among_arguments):
                    self._enter(declared)
                    extras |= {name: self.take(each) for name, each in found.items() if name not in extras}
            if not (self._data or self._sets or self._code):
                break
        for (_, node, _), parts, extras in self._definitions:
            if extras:
                parts += [Attribute(name, extras[name]) for name in sorted(extras)]
            _assign(node, parts)
        if self._layouts and not SEES_LAYOUT.isdisjoint([*mentions, *self.outside.strings]):
            for node, layout in self._layouts:
                _assign(node, [*node.parts, Attribute(LAYOUT, layout)])

    def _on_mention(
        self, value: Any, node: Value, declared: Declared, mentions: frozenset[str], is_argument: bool
    ) -> dict[str, object]:
        if node.kind == "installed class":
            return definitions.settings(value, mentions)
        found = definitions.on_mention(value, mentions, is_argument)
        if (own := self.mentions_by_node.get(id(node))) is None:
            return found
        if (
            self.classes
            and not declared.covers(FILES)
            and any(issubclass(cls, PurePath) for cls in self.classes)
        ):
            for name in own & PATH_READERS:
                found[name] = self.mark(f"Path{name}", f"it uses Path.{name.lstrip('.')}: {FILES}")
        if self.outside.installed:
            found |= self.outside.read_for(value, declared)
            if "pandas" in self.outside.packages():
                found |= definitions.additions_to_frames(own)
            if self.outside.reads_now(own, self.classes) and not declared.covers(CLOCK):
                found["now"] = self.mark("now", f"it asks for 'now' or 'today': {CLOCK}")
        return found

    def _enter(self, declared: Declared) -> None:
        self.declared, self.known = declared, self._seen.setdefault(declared, {})

    def _drain(self, with_code: bool) -> None:
        while queue := self._data or self._sets or (with_code and self._code):
            value, node, declared = task = queue.popleft()
            if declared is not self.declared:
                self._enter(declared)
            try:
                parts = self._fill(value, node)
            except StructureError as error:
                parts = [self.mark(UNKNOWN, str(error))]
            if queue is self._code:
                self._definitions.append((task, parts, {}))
            else:
                _assign(node, parts)

    def mark(self, what: str, reason: str) -> Guarded:
        """Stands for something that the guard must judge."""
        self._marks.add(what)
        return Guarded(what, reason)

    def use(self, name: str, reason: str) -> object:
        """As `mark`, unless the declarations cover the reason."""
        is_allowed = self.declared.covers(reason)
        return Installed(name, PYTHON) if is_allowed else self.mark(name, f"it uses {name}: {reason}")

    def _declared_inputs(self) -> tuple[Input, ...]:
        files, env, _, allow, is_recorded = self.declared
        if not (files or env or allow):
            return ()
        if is_recorded:  # Then the files' contents are in the manifest.
            return (
                *[Input(x, Summary("declared", x)) for x in (*files, *sorted(allow))],
                *map(variable_input, env),
            )
        return (*map(file_input, files), *map(variable_input, env))

    def take(self, value: Any) -> object:
        """What stands for `value` in the snapshot. If that is a new node, it is filled later."""
        cls = type(value)
        if cls is str or cls is bytes:
            if cls is str:
                self.outside.strings.append(value)
                if value in definitions.NAMES:  # As in `attrgetter("__name__")`.
                    self._names_in_data.add(value)
            return (
                value if len(value) <= _LONGEST else Summary(f"{len(value):,} characters", fingerprint(value))
            )
        if cls in PLAIN or cls is Summary or cls is Guarded:
            return value if value == value else Summary("nan", _bits(value))
        value = value if cls is FunctionType else original(value)
        known = _BUILT_IN.get(id(value)) or self.known.get(id(value))
        if known is None:
            try:
                node = self._named(value) or self._queued(value)
            except StructureError as error:
                node = self.mark(UNKNOWN, str(error))
            known = self.known[id(value)] = node, len(self.known), value
        return known[0]

    def _named(self, value: Any) -> object:
        """What stands for a value that is not looked into, and None for any other."""
        cls = type(value)
        if cls is tuple or cls is list:
            return None
        if cls is FunctionType and value.__name__ != "open" and not self.release(value):
            return None
        if cls is FunctionType and value.__code__.co_qualname == IDLE_WRAPPER:
            return self.take(value.__wrapped__)
        if value is MISSING:
            return ABSENT
        # IPython has a wrapper in the place of `open`.
        is_wrapper = cls is FunctionType and value.__name__ == "open"
        if guarded := GUARDED_OBJECTS.get(id(inspect.unwrap(value) if is_wrapper else value)):
            return self.use(*guarded)
        if cls is dict or issubclass(cls, Declares):
            return None
        if cls is not FunctionType and is_standard_output(value):
            return STREAM
        if cls is not FunctionType and is_standard_input(value):
            return self.use("sys.stdin", READS_STDIN)
        if use := use_of(value, self.declared):
            return self.use(*use)
        if self.declared.is_recorded and "Random" in cls.__name__ and (found := global_generator(value)):
            return found  # The recording follows its state.
        if installed := by_name(value):
            self.outside.installed.append(installed.name)
        if issubclass(cls, type):
            self.classes.append(value)
            if installed and (not value.__flags__ & IMMUTABLE_TYPE or value in registrations):
                self._code.append((value, node := Object("installed class", value.__name__), self.declared))
                return node
        elif installed and installed.name in GUARDED_FUNCTIONS:
            return self.use(installed.name, GUARDED_FUNCTIONS[installed.name])
        return installed

    def release(self, function: FunctionType) -> str | None:
        """As `release_of_function`, once for each module. The walk keeps the function, and so its globals."""
        if (space := id(function.__globals__)) not in self._releases:
            self._releases[space] = release_of_function(function)
        return self._releases[space]

    def _queued(self, value: Any) -> Value:
        cls, declared, queue = type(value), self.declared, self._data
        node: Value
        if cls is FunctionType:
            node, queue = Object("function", form_of(value.__code__).label), self._code
        elif issubclass(cls, type | ModuleType):
            kind = "class" if issubclass(cls, type) else "module"
            node, queue = Object(kind, getattr(value, "__name__", "")), self._code
        elif issubclass(cls, Declares):
            node = Value("cached")
            declared = declared.around(value._declared)
        elif cls is StructuralKey or cls is CodeType:
            node = Value(cls.__name__)
        else:
            if cls not in self._readers:
                self._readers[cls] = Reader(cls, self._memory)
            node = (Object if self._readers[cls].has_identity else Value)("instance", cls.__name__)
            queue = self._sets if issubclass(cls, set | frozenset) else queue
        queue.append((value, node, declared))
        return node

    def _fill(self, value: Any, node: Value) -> list[object]:
        match node.kind:
            case "instance":
                return self._instance(value, node)
            case "function":
                return function_parts(self, value, node)
            case "class":
                space = getattr(sys.modules.get(value.__module__), "__dict__", {})
                return self.parts(definitions.class_state(value)) + annotation_parts(self, value, space)
            case "installed class":
                return [by_name(value), *self.parts(definitions.additions(value))]
            case "module":
                members = definitions.module_members(value)
                counted = [pair for pair in members if not self.declared.ignores(vars(value), pair[0])]
                return self.parts(State(counted))
            case "cached":
                state = State([("__wrapped__", value.__wrapped__)], value._bound)
                return [*self.parts(state), *self._declared_inputs()]
            case "code":
                form, place = form_of(value), (value.co_filename, value.co_firstlineno, value.co_linetable)
                return [form.body, repr(form.references), fingerprint((value.co_qualname, form.names, place))]
        return self._key(value)

    def parts(self, state: State) -> list[object]:
        take = self.take
        parts: list[object] = [Attribute(str(name), take(value)) for name, value in state.attributes]
        if state.members or state.items:
            parts += self._items(ordered(state.members, self.known) if state.members else state.items)
        if state.entries:
            parts += [Entry(take(key), take(value)) for key, value in state.entries]
        return parts

    def _items(self, items: Sequence[Any]) -> Iterable[object]:
        if len(items) > _LONGEST and PLAIN.issuperset(map(type, items)):
            self.outside.long_runs.append(items)
            return [Summary(f"{len(items):,} items", _bits(list(items)))]
        return map(self.take, items)

    def _instance(self, value: Any, node: Value) -> list[object]:
        cls = type(value)
        if cls is tuple or cls is list:
            return [Attribute("__class__", self.take(cls)), *self._items(value[:])]
        reader = self._readers[cls]
        try:
            state = reader(value)
        except StructureError:
            if is_constant(value) and (found := by_variable(value)):
                return [found]
            raise
        except Exception as error:  # Reading it ran a library's code.
            raise StructureError(f"cannot read this {qualified_name(cls)}: {error!r}") from error
        if reader.is_array:
            self._layouts += [(node, part) for name, part in state.attributes if name == LAYOUT]
            state = state._replace(attributes=[pair for pair in state.attributes if pair[0] != LAYOUT])
        elif issubclass(cls, PurePath):
            self.outside.paths.append(value)
        elif issubclass(cls, Logger):
            self.outside.strings.append(value.name)
        elif cls is _MEMO:
            self.outside.memos.append(value)
        if reader.caches or (state.attributes and callable(value)) or cls in definitions.METHODS:
            names = {name for name, _ in state.attributes}
            self._uncomputed.update((id(value), name) for name in reader.caches if name not in names)
            # A wrapper such as that of `lru_cache` has copied the names of its function.
            left_out = {*definitions.NAMES} if "__wrapped__" in names or cls is property else set()
            left_out.update(name for name in reader.caches if (id(value), name) in self._computed_since)
            state = state._replace(attributes=[pair for pair in state.attributes if pair[0] not in left_out])
        parts = [Attribute("__class__", self.take(cls)), *self.parts(state)]
        if (
            len(parts) == 1
            and reader.has_identity
            and cls not in (list, dict, set)
            and release_of(cls.__module__)
        ):
            parts.append(by_variable(value))  # Nothing else tells one sentinel of a library from another.
        return parts

    def _key(self, key: StructuralKey) -> list[object]:
        """A key counts by its structure, and by the code of the classes in it."""
        return [
            Summary("structure", fingerprint(key)),
            *self.parts(State(members=classes_in(key.key, False))),
        ]


def classes_in(value: object, with_ignored: bool = True) -> set[type]:
    """The classes of its parts, and those that are parts."""
    flat = flatten(value, with_ignored)
    leaves = [flat.leaves[at] for at in flat.odd]
    classes = {cls for cls, _ in flat.kinds} | {leaf for leaf in leaves if isinstance(leaf, type)}
    return classes | {type(leaf) for leaf in leaves if isinstance(leaf, enum.Enum)}


def _bits(atoms: Any) -> str:
    """A digest that tells NaNs apart, as a fingerprint does not. Version 2 leaves sharing out."""
    return fingerprint(marshal.dumps(atoms, 2))


def _assign(node: Value, parts: list[object]) -> None:
    object.__setattr__(node, "parts", tuple(parts))  # A late field's lock is not needed, as only we hold it.
