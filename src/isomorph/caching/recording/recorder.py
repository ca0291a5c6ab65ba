"""`Recording`: watches one call, and decides which calls an event belongs to."""

import itertools
import logging
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, Protocol

from isomorph.caching.digests import digest
from isomorph.caching.libraries import WATCHED, forget_loaded
from isomorph.caching.recording import generators, settings
from isomorph.caching.recording._audit import listen
from isomorph.caching.recording.events import AUDITED, Event
from isomorph.caching.recording.facts import Fact, below
from isomorph.caching.recording.log import Log
from isomorph.caching.recording.memos import memo_of
from isomorph.caching.recording.origin import boundary, origin_of, running
from isomorph.caching.recording.patches import Patches
from isomorph.caching.snapshot.inputs import Declared
from isomorph.caching.snapshot.releases import release_of
from isomorph.caching.snapshot.walk import Snapshot
from isomorph.structure import StructureError, fingerprint
from isomorph.structure.storage import loads

_ATTACH = re.compile(r"(?i)\battach\s(?!(database\s+)?'[^']+'\s+as\b)")  # Of a name that is not spelled out.


class _Thread(threading.local):
    is_busy = False  # While it does our own work, whose events are nobody's.


_thread, _lock, _numbers = _Thread(), threading.RLock(), itertools.count()
_active: list["Recording"] = []  # In the order in which they began.


@contextmanager
def _unwatched() -> Iterator[None]:
    before, _thread.is_busy = _thread.is_busy, True
    try:
        yield
    finally:
        _thread.is_busy = before


class ImportListener(Protocol):
    def before_import(self, name: str) -> None: ...

    def after_import(self, name: str) -> Snapshot | None:
        """Gives a newer snapshot, if there is one."""


class Recording:
    """The record of one call. `listener` is told of each module that the call itself loads."""

    def __init__(self, snapshot: Snapshot, declared: Declared, listener: ImportListener) -> None:
        self.log, self.allowed, self.listener = Log(), declared.allow, listener
        self.thread, self.number = threading.get_ident(), next(_numbers)
        self.memos: dict[Any, tuple[Any, list[Any]]] = {}  # Each with its counts, and those that it reaches.
        self.generators: dict[str, Any] = {}  # Their states at the start.
        self.seeded: set[str] = set()
        self.state_facts: list[Fact] = []
        self.snapshot, self._declared = snapshot, declared

    def run(self, function: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        try:
            with _unwatched():
                with _lock:
                    if not _active:
                        forget_loaded()  # A test may have had a mock in the place of one of those functions.
                    _active.append(self)
                    listen(AUDITED, _on_audit)
                self.cover(self.snapshot)
                record(self._declared._replace(env=()))  # The variables are in the key.
            return boundary(function, arguments, keywords)
        finally:
            with _unwatched(), _lock:
                if self in _active:  # It is not, in a child that the call has forked.
                    _active.remove(self)
                if not _active:
                    _stop()
                self._settle_memos()
                self._hand_over()

    def outcome(self) -> tuple[list[Fact], dict[str, Any], list[str], list[str]]:
        """The facts; the generators' states for a hit; what changed meanwhile; and the other problems."""
        with _unwatched():
            for kind, name in settings.reached(self.snapshot.outside):
                if kind == "logger":  # The call may have been the first to get it.
                    self.log.read(kind, name)
            facts, changed = self.log.manifest()
            states = {name: generators.state(name) for name in self.generators}
        changed += [
            f"{name}: it draws from the global generator without seeding it first"
            for name, state in states.items()
            if name not in self.seeded and state != self.generators[name]
        ]
        problems = [
            f"{words}. If the result does not depend on that, pass allow=[{word!r}]" if word else words
            for words, word in list(self.log.problems.items())
            if word not in self.allowed
        ]
        return [*facts, *self.state_facts], {name: states[name] for name in self.seeded}, changed, problems

    def cover(self, snapshot: Snapshot | None) -> None:
        """Watch what is loaded by now, and what a snapshot reaches."""
        with _lock:
            _patches.apply(snapshot.outside.spaces.values() if snapshot else ())
        for name in generators.NAMES:
            if name not in self.generators and (state := generators.state(name)) is not None:
                self.generators[name] = state
        if snapshot is None:
            return
        for wrapper in snapshot.outside.memos:
            if wrapper not in self.memos:
                self._watch(wrapper)
        for kind, name in settings.reached(snapshot.outside):
            self.log.read(kind, name)
        packages = snapshot.outside.packages()
        is_sql = "_sqlite3" in packages or "sqlite3" in packages
        if is_sql and any(map(_ATTACH.search, snapshot.outside.texts())):
            self.log.problems["it attaches a database whose name it computes"] = ""
        libraries = packages - sys.stdlib_module_names - {"isomorph"}
        has_library = libraries or snapshot.outside.has_unknown_library()
        if has_library or is_sql or "subprocess" in self.allowed:
            for log in _logs(_audience(), sys._getframe()):
                _name(log, snapshot)

    def _watch(self, wrapper: Any) -> None:
        try:
            own = Snapshot(wrapper, self._declared._replace(files=(), env=()))
        except StructureError:  # The call cannot reach it, or it would have been refused too.
            own = None
        with _lock:
            (memo := memo_of(wrapper)).watch(wrapper, fingerprint(own.root) if own else "")
        self.memos[wrapper] = wrapper.cache_info(), own.outside.memos if own else []
        for kind, name in settings.reached(own.outside) if own else ():
            memo.log.read(kind, name)
        if own and own.outside.has_unknown_library():
            memo.reads_unseen = True
            _name(memo.log, own)

    def _hand_over(self) -> None:
        """Give the record to the older calls of other threads, which may be waiting for this result."""
        older = [each for each in _audience() if each.thread != self.thread and each.number < self.number]
        if older:
            facts, changed = self.log.manifest()
            problems = {x: word for x, word in list(self.log.problems.items()) if word not in self.allowed}
            for log in _logs(older, sys._getframe()):
                log.inherit(facts)
                log.problems |= problems | dict.fromkeys(changed, "")
                log.unpickled |= self.log.unpickled

    def _settle_memos(self) -> None:
        """A value that a memo gave was computed from what its log holds, and so is all that used it."""
        counts = {each: (before, each.cache_info()) for each, (before, _) in self.memos.items()}
        answered = [each for each, (before, now) in counts.items() if now.hits != before.hits or now < before]
        for wrapper, (before, now) in counts.items():
            memo = memo_of(wrapper)
            for inner in self.memos[wrapper][1] if now.misses != before.misses else ():
                if inner is not wrapper and inner in answered:
                    memo.is_doubtful |= not memo_of(inner).hand_to(memo.log)
            memo.leave(wrapper)
        for memo in map(memo_of, answered):
            if not memo.hand_to(self.log):
                words = "may remember a value from other code or data, or from outside a cached call"
                self.log.problems[f"{memo.name}() {words}; call {memo.name}.cache_clear() first"] = ""


def _name(log: Log, snapshot: Snapshot) -> None:
    """Count the files that a snapshot names, other than its own sources and the logs."""
    outside, logs = snapshot.outside, _log_files()
    sources = {each.get("__file__") for each in outside.spaces.values()} | logs
    log.name((x for x in outside.texts() if x not in sources), outside.paths, outside.has_unknown_library())
    for path in logs:
        log.write("file", path, "replace", counts=False)


def record(declared: Declared) -> None:
    """Add declared files and variables to the calls that are being recorded."""
    with _unwatched():
        for log in _logs(_audience(), sys._getframe()):
            for path in declared.files:
                os.stat(path)  # A misspelt name is an error.
                for kind, name in below(path):
                    log.read(kind, name)
            for name in declared.env:
                log.read("variable", name)


def replay(facts: list[Fact], states: bytes) -> None:
    """A hit hands its manifest to the calls around it, and leaves the generators as the call did."""
    if not (_active or states):
        return
    with _unwatched():
        for log in _logs(_audience(), sys._getframe()):
            log.inherit(facts)
        for fact in facts:
            if fact.kind == "generator":
                _on_generator("get state", fact.name)
        for name, state in loads(states).items() if states else ():
            _on_generator("seed", name)
            generators.restore(name, state)


def _audience() -> list[Recording]:
    """The calls of this thread, innermost first. If it has none, all calls: it may be a pool's thread."""
    thread, active = threading.get_ident(), _active[::-1]
    return [each for each in active if each.thread == thread] or active


def _logs(audience: list[Recording], frame: FrameType) -> list[Log]:
    """The logs of these calls, and of their memos that may be computing a value."""
    thread = threading.get_ident()
    memos = {memo_of(x): each.thread for each in audience for x in list(each.memos)}
    codes = running(frame) if memos else set()
    computing = (x for x, owner in memos.items() if x.code is None or x.code in codes or owner != thread)
    return [*[each.log for each in audience], *[each.log for each in computing]]


def _dispatch(name: str, frame: FrameType, tell: Callable[[Event], object]) -> None:
    if _thread.is_busy or not (audience := _audience()):
        return
    with _unwatched():
        if (origin := origin_of(frame)) is None:
            return
        logs = _logs(audience, frame)

        def refuse(words: str, word: str) -> None:
            # What an inner call allows is no concern of the calls around it.
            allowing = (
                at for at, x in enumerate(audience) if word in x.allowed and x.thread == audience[0].thread
            )
            for log in (*logs[: next(allowing, len(audience))], *logs[len(audience) :]):
                log.problems[words] = word

        try:
            tell(Event(logs, origin, refuse))
        except Exception as error:  # The user's call goes on, but what it read is unknown.
            refuse(f"a use of {name} could not be recorded: {type(error).__name__}", "")


def _on_audit(name: str, arguments: tuple[Any, ...]) -> None:
    _dispatch(name, sys._getframe().f_back or sys._getframe(), lambda event: event.audited(name, arguments))


def _on_call(name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
    action, position = WATCHED[name]
    if action not in ("seed", "get state"):
        _dispatch(name, sys._getframe(1), lambda event: event.called(name, arguments, keywords))
    elif not _thread.is_busy and (not position or arguments[0] is sys.modules["random"]._inst):
        seed = next(iter((*arguments[position:], *keywords.values())), None)
        if action == "get state" or seed is not None:
            with _unwatched():
                _on_generator(action, next(x for x in generators.NAMES if name.startswith(x)))


def _on_generator(action: str, name: str) -> None:
    for each in _active[::-1]:
        if name in each.generators and name not in each.seeded:
            if action == "get state":
                each.state_facts.append(Fact("generator", name, digest(each.generators[name])))
            elif each.thread == threading.get_ident() and generators.state(name) == each.generators[name]:
                each.seeded.add(name)


@contextmanager
def _importing(name: str) -> Iterator[None]:
    frame = sys._getframe(3)
    if _thread.is_busy or not (audience := _audience()) or origin_of(frame) is None:
        yield  # It is ours, or a package is importing its own parts.
        return
    is_outermost = all(code.co_name != "_find_and_load" for code in running(frame, boundary.__code__))
    told = [each for each in audience if is_outermost and each.thread == threading.get_ident()]
    with _unwatched():
        for each in told:
            each.listener.before_import(name)
    try:
        yield
    finally:
        with _unwatched():
            module = sys.modules.get(name)
            path = None if module is None or release_of(module) else vars(module).get("__file__")
            for each in audience:
                if name not in each.snapshot.unloaded:  # A library imports it, or it was found by a string.
                    if path:
                        each.log.read("file", path)
                    elif module is None:
                        each.log.read("module", name)
            for each in _active[::-1]:
                each.cover(each.listener.after_import(name) if each in told else None)


def _log_files() -> set[str]:
    loggers = logging.root, *list(logging.root.manager.loggerDict.values())
    handlers = (each for logger in loggers for each in getattr(logger, "handlers", ()))
    return {each.baseFilename for each in handlers if isinstance(each, logging.FileHandler)}


def _stop() -> None:
    listen((), _on_audit)
    _patches.remove()


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()
    if _active:
        _active.clear()
        _stop()


_patches = Patches(_on_call, _importing)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
