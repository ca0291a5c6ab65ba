"""Puts a watch on the functions that raise no audit event, for as long as a call is recorded.

A Python function gets other code, which reaches all its aliases. A native one is replaced by a stand-in, in
each module that holds it.
"""

import inspect
import re
import sys
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from functools import partial, update_wrapper
from importlib.machinery import EXTENSION_SUFFIXES
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from isomorph.caching.libraries import Place, StandIn, forget_loaded, loaded, original

Space = dict[str, Any]
# Takes the name in the table, the arguments and the keywords.
Watcher = Callable[[str, tuple[Any, ...], dict[str, Any]], object]

_IMPORT_SYSTEM = sys.modules["_frozen_importlib"]
_NEVER_PATCHED = re.compile(r"posix|nt|isomorph\.caching\..*")  # The import system uses the first two.


class _Native(StandIn):
    """Passes for the function or the class, also in `isinstance`, as a base, and in `os.supports_fd`."""

    def __init__(self, function: Any, call: Callable[..., Any]) -> None:
        update_wrapper(self, function, updated=())
        self._call = call

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self._call(*arguments, **keywords)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        binds = instance is not None and hasattr(self.__wrapped__, "__get__")
        return MethodType(self, instance) if binds else self

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __eq__(self, other: object) -> bool:
        return original(other) is self.__wrapped__

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __instancecheck__(self, instance: object) -> bool:
        return isinstance(instance, self.__wrapped__)

    def __subclasscheck__(self, cls: type) -> bool:
        return issubclass(original(cls), self.__wrapped__)

    def __or__(self, other: Any) -> Any:
        return self.__wrapped__ | original(other)

    def __ror__(self, other: Any) -> Any:
        return other | self.__wrapped__

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __mro_entries__(self, _: object) -> tuple[Any, ...]:
        return (self.__wrapped__,)

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (_Module(self.__wrapped__.__module__), self.__wrapped__.__name__)


class _Module(str):
    def __reduce__(self) -> tuple[Any, ...]:
        return __import__, (str(self), None, None, ("_",))


def _redirected(code: CodeType, call: Callable[..., Any]) -> CodeType:
    """Code that hands its arguments to `call`, and that fits a function with the cells of `code`."""
    cells, space = ", ".join(code.co_freevars), Space()
    # Python deprecates giving a generator the code of a plain function.
    waits = "yield from " if code.co_flags & inspect.CO_GENERATOR else ""
    source = f"""if True:
        def outer({cells}):
            def watched(*_arguments, **_keywords):
                _call = "call" if True else [{cells}]
                return ({waits}_call(*_arguments, **_keywords))
            return watched
    """
    exec(compile(source, __file__, "exec"), space)
    made: CodeType = space["outer"](*code.co_freevars).__code__
    constants = tuple(call if each == "call" else each for each in made.co_consts)
    return made.replace(co_consts=constants, co_name=code.co_name, co_qualname=code.co_qualname)


class Patches:
    """`watcher` is told before each watched function runs, and `importing` surrounds each import."""

    def __init__(self, watcher: Watcher, importing: Callable[[str], AbstractContextManager[object]]) -> None:
        self._watcher, self._importing = watcher, importing
        self._find_and_load = _IMPORT_SYSTEM._find_and_load
        self._codes: dict[FunctionType, tuple[FunctionType, CodeType]] = {}  # A copy of it, and our code.
        self._stand_ins: dict[int, _Native] = {}
        self._methods: list[tuple[Place, bool]] = []  # Each with whether the class has it itself.
        self._aliases: dict[tuple[int, str], Space] = {}
        self._searched: dict[str, ModuleType] = {}

    def apply(self, spaces: Iterable[Space] = ()) -> None:
        """May be repeated. `spaces` are the globals of the user's functions, which may have changed."""
        _IMPORT_SYSTEM._find_and_load = self._import  # type: ignore[attr-defined]
        for place in loaded().watched:
            if type(function := place.function) is FunctionType:
                if function not in self._codes:
                    call = self._watching(place.name, copy := _copy(function))
                    self._codes[function] = copy, _redirected(function.__code__, call)
                copy, function.__code__ = self._codes[function]
                vars(function).setdefault("__wrapped__", copy)  # For `inspect.signature`.
                continue
            if id(function) not in self._stand_ins:
                self._stand_ins[id(function)] = _Native(function, self._watching(place.name, function))
            if not isinstance(place.owner, type):
                self._aliases[id(vars(place.owner)), place.attribute] = vars(place.owner)
            elif not isinstance(getattr(place.owner, place.attribute), StandIn):
                self._methods.append((place, place.attribute in vars(place.owner)))
                setattr(place.owner, place.attribute, self._stand_ins[id(function)])
        self._search(spaces)
        self._replace(lambda value: self._stand_ins.get(id(value), value))

    def remove(self) -> None:
        _IMPORT_SYSTEM._find_and_load = self._find_and_load  # type: ignore[attr-defined]
        for function, (copy, _) in self._codes.items():
            function.__code__ = copy.__code__
            if vars(function).get("__wrapped__") is copy:
                del vars(function)["__wrapped__"]
        while self._methods:
            (_, owner, attribute, function), is_its_own = self._methods.pop()
            setattr(owner, attribute, function) if is_its_own else delattr(owner, attribute)
        self._search(())
        self._replace(original)

    def _import(self, name: str, *arguments: Any, **keywords: Any) -> Any:
        with self._importing(name):
            try:
                return self._find_and_load(name, *arguments, **keywords)
            finally:
                forget_loaded()

    def _watching(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        return partial(_watched, self._watcher, name, function)

    def _search(self, spaces: Iterable[Space]) -> None:
        """For aliases. A library's module is searched once, when it has finished loading."""
        spaces = list(spaces)
        for name, module in list(sys.modules.items()):
            if self._searched.get(name) is not module and issubclass(type(module), ModuleType):
                space = object.__getattribute__(module, "__dict__")  # Or a lazy module would load.
                if not getattr(space.get("__spec__"), "_initializing", False):
                    self._searched[name] = module
                spaces += [] if _NEVER_PATCHED.fullmatch(name) else [space]
        addresses = {*self._stand_ins, *map(id, self._stand_ins.values())}
        for space in spaces:
            if not addresses.isdisjoint(map(id, list(space.values()))):
                self._aliases |= {(id(space), x): space for x, y in list(space.items()) if id(y) in addresses}

    def _replace(self, replacement: Callable[[Any], Any]) -> None:
        for (_, name), space in self._aliases.items():
            # An extension that is loaded meanwhile may take a class from another, and needs the real one.
            is_extension = str(space.get("__file__")).endswith(tuple(EXTENSION_SUFFIXES))
            with suppress(KeyError):
                if not (is_extension and isinstance(space[name], type)):
                    space[name] = replacement(space[name])


def _watched(watcher: Watcher, name: str, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    watcher(name, arguments, keywords)
    return function(*arguments, **keywords)


def _copy(function: FunctionType) -> FunctionType:
    parts = function.__globals__, function.__name__, function.__defaults__, function.__closure__
    copy = FunctionType(function.__code__, *parts)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy
