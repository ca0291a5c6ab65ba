"""`Miss`: runs a call under a recording, and decides whether its result may be stored."""

import sys
from collections.abc import Callable
from typing import Any

from isomorph.caching.explain import differences, summary, without_secrets
from isomorph.caching.recording.facts import Fact
from isomorph.caching.recording.recorder import Recording
from isomorph.caching.results import round_trip
from isomorph.caching.snapshot.inputs import Declared
from isomorph.caching.snapshot.releases import release_of
from isomorph.caching.snapshot.walk import Snapshot, classes_in
from isomorph.structure import StructureError


class NotStored(Exception):
    """Says why a result is not stored."""


class Miss:
    """`take` takes the call's snapshot again. Its argument is the `earlier` of `Snapshot`."""

    def __init__(
        self, before: Snapshot, declared: Declared, take: Callable[[Snapshot | None], Snapshot]
    ) -> None:
        self._before = self._latest = before  # The second is from after the last import.
        self._take, self._loaded = take, list[str]()
        self._call_has_changed = self._import_has_changed = False  # Something in the key.
        self._recording = Recording(before, declared, self)
        self.run = self._recording.run
        self.snapshots = [before]  # Those that the result is right for.
        self.facts: list[Fact] = []
        self.generators: dict[str, Any] = {}
        self.imports: list[str] = []

    def checked(self, result: object) -> Any:
        """The copy that a hit would give. Raises `NotStored`."""
        before, latest = self._before, self._latest
        self.facts, self.generators, changed, problems = self._recording.outcome()
        try:
            if problem := before.problem() or latest.problem() or next(iter(problems), None):
                raise NotStored(problem)
            if latest.has_loaded() and (problem := self._take(None).problem()):  # Another thread imported.
                raise NotStored(problem)
            self._check_unpickled()
            after = self._take(before)
            is_steady = latest is not before and not self._call_has_changed and self._is_as_latest()
            if after.key != before.key and not (is_steady and self._import_has_changed):
                words = summary(differences(*[without_secrets(each.root) for each in (before, after)]))
                changed = [f"{words}. If the result does not depend on that, name it in ignore="]
            if changed:  # A hit would not repeat the change. Or someone else has made it.
                raise NotStored(f"what it depends on changed while it ran: {summary(changed)}")
            self.snapshots += [latest] if is_steady and not self._import_has_changed else []
            copy = round_trip(result, latest.classes)
        except StructureError as error:
            raise NotStored(str(error)) from error
        if self._loaded and (
            self._import_has_changed or any(each.__module__ in before.unloaded for each in classes_in(copy))
        ):
            self.imports = self._loaded
        return copy

    def before_import(self, name: str) -> None:
        if name in self._latest.unloaded:
            self._call_has_changed |= not self._is_as_latest()

    def after_import(self, name: str) -> Snapshot | None:
        """The next call will find these modules loaded, and so have another key: that of this moment."""
        if not self._latest.has_loaded():
            return None
        self._loaded += [name] if name in sys.modules else []
        if not self._is_as_latest():
            self._import_has_changed = True
            self._call_has_changed |= name not in self._latest.unloaded  # Then nothing has ruled that out.
        try:
            self._latest = self._take(None)
        except StructureError as error:
            self._recording.log.problems[str(error)] = ""
        return self._latest

    def _check_unpickled(self) -> None:
        """A pickle holds only the names of classes and functions, so its file does not show their edits."""
        for module, name in sorted(self._recording.log.unpickled):
            if (found := sys.modules.get(module)) is not None and not release_of(found):
                for part in name.split("."):
                    found = getattr(found, part, None)
                if not self._latest.reaches(found):
                    raise NotStored(
                        f"it unpickles {module}.{name}, whose code is not in its key; "
                        f"mention {name} in the function, as in an isinstance check"
                    )

    def _is_as_latest(self) -> bool:
        try:
            return self._take(self._latest).key == self._latest.key
        except StructureError:
            return False
