"""Making values from their parts."""

from collections import deque
from collections.abc import Iterable
from itertools import chain
from types import SimpleNamespace
from typing import Any

from isomorph.structure._engine import ABSENT, Layout, NodeLayout, build_value
from isomorph.structure.classes.constructing import Edit, construct
from isomorph.structure.classes.records import AttributeReader, declaration
from isomorph.structure.classes.restoring import defaults, empty_instance, restore
from isomorph.structure.errors import StructureError
from isomorph.structure.naming import qualified_name

_DEEPEST, _MOST_REPEATED = 2_000, 1_000_000
_CONTAINERS = (tuple, list, dict)


def _reader(layout: Layout) -> AttributeReader | None:
    """The reader of a foreign class that is rebuilt by setting its attributes."""
    read = (layout.base or layout).read
    return read if layout.rebuild is None and isinstance(read, AttributeReader) else None


def check_rebuildable(cls: type, layout: Layout) -> None:
    if layout.shape != "node" and layout.rebuild is None and _reader(layout) is None:
        raise StructureError(
            f"cannot make a new {qualified_name(cls)} from its fields; "
            "register it with rebuild=, or give it a classmethod __rebuild__(**fields)"
        )


def rebuild(
    cls: type, layout: Layout, names: tuple[str, ...], parts: list[Any], exactly: bool, edit: Edit | None
) -> Any:
    """For all but plain nodes. `parts` are the values of the fields called `names`, and then the items."""
    fields, items = dict(zip(names, parts, strict=False)), parts[len(names) :]
    if layout.rebuild is not None:
        if exactly and layout.shape in ("mapping", "ordered", "set"):
            _check_unfolded(items if layout.shape == "set" else items[::2], "a key")
        elif exactly and layout.opaque:  # A library's constructor may hash or print what it is given.
            _check_unfolded(parts, f"a field of a {layout.name}")
        value = layout.rebuild(cls, *items, **fields)
        if layout.shape in ("mapping", "ordered") and 2 * len(value) != len(items):
            raise StructureError(f"two keys of a {cls.__name__} have become one, so an entry would be lost")
        return value
    check_rebuildable(cls, layout)
    reader = _reader(layout)
    assert reader is not None
    if exactly and not reader.only:
        return restore(empty_instance(cls, reader, fields), reader, fields)
    return construct(cls, reader, fields, edit)


def _check_unfolded(values: Iterable[Any], what: str) -> None:
    """Python hashes and prints a container by recursion, and a shared one again at each place."""
    for value in [value for value in values if isinstance(value, _CONTAINERS)]:
        level, seen, repeated = [value], set(), 0
        for _ in range(_DEEPEST):
            for part in level:
                repeated += len(part) if id(part) in seen else 0
                seen.add(id(part))
            if not level or repeated > _MOST_REPEATED:
                break
            level = [
                item
                for part in level
                for item in (chain(part, part.values()) if isinstance(part, dict) else part)
                if isinstance(item, _CONTAINERS)
            ]
        if level:
            raise StructureError(
                f"{what} may be nested only {_DEEPEST:,} deep, and repeat {_MOST_REPEATED:,} shared items"
            )


class Maker:
    """Makes the values of one kind in a table, whose field names may be those of an older class."""

    def __init__(self, cls: type, layout: Layout, names: tuple[str, ...], exactly: bool) -> None:
        self.cls, self.layout, self.names, self.exactly = cls, layout, tuple(names), exactly
        self._defaults: dict[str, Any] = {}
        self._late: set[str] = set()
        self.is_direct = False
        if len(set(names)) < len(names):
            raise ValueError(f"a field of {layout.name} is named twice")
        if isinstance(layout, NodeLayout) and layout.shape == "node":
            self.is_direct = self.names == layout.names
            self._late = {f.name for f in layout.fields if f.late}
            self._fit({f.name: None if f.late else f.maker() for f in layout.fields}, open_ended=False)
        elif (reader := _reader(layout)) is not None:
            if exactly and not reader.optional:
                self._fit_record(reader)
        elif not layout.dynamic and self.names != layout.names:
            self._fit(dict.fromkeys(layout.names), open_ended=False)
            raise ValueError(f"the fields of {layout.name} are in another order")

    def _fit_record(self, reader: AttributeReader) -> None:
        makers = defaults(self.cls)
        # An ignored field need not be set.
        needed = [name for name, role in reader.fields.items() if role != "ignore" or name in self.names]
        declared = declaration(self.cls) is not None
        takes_more = not reader.only and (reader.has_dict or bool(reader.slots) or not declared)
        self._fit({name: makers.get(name) for name in needed}, open_ended=takes_more)

    def _fit(self, makers: dict[str, Any], open_ended: bool) -> None:
        misfit = f"the class {self.layout.name} no longer fits the saved fields"
        if not open_ended and (gone := [name for name in self.names if name not in makers]):
            raise ValueError(f"{misfit}: it has no field {gone[0]!r}")
        for name, maker in makers.items():
            if name not in self.names:
                if maker is None:
                    raise ValueError(f"{misfit}: its new field {name!r} has no default")
                self._defaults[name] = maker

    def make(self, parts: list[Any]) -> Any:
        names, parts = self._completed(parts)
        return build_value(self.cls, self.layout, names, parts, self.exactly)

    def _completed(self, parts: list[Any]) -> tuple[tuple[str, ...], list[Any]]:
        has_items = self.layout.shape not in ("node", "record", "key")
        if len(parts) < len(self.names) or (len(parts) > len(self.names) and not has_items):
            raise ValueError(f"a {self.layout.name} has {len(parts)} values for {len(self.names)} fields")
        if self.layout.shape != "node" and any(part is ABSENT for part in parts):
            raise ValueError(f"a {self.layout.name} cannot have an unassigned part")
        if not self._defaults and (self.is_direct or self.layout.shape != "node"):
            return self.names, parts
        fields = dict(zip(self.names, parts, strict=True)) | {
            name: make() for name, make in self._defaults.items()
        }
        names = self.layout.names if self.layout.shape == "node" else tuple(fields)
        return names, [fields[name] for name in names]

    def is_late(self, position: int) -> bool:
        return position < len(self.names) and self.names[position] in self._late

    def shell(self) -> Any:
        """An empty value to be filled later, or None if values of this kind are born whole."""
        if self.layout.shape in ("list", "set", "mapping", "ordered", "sequence") and not self.layout.frozen:
            return None if self.layout.skippable else self.cls()
        if self.cls is SimpleNamespace:
            return SimpleNamespace()
        reader = _reader(self.layout)
        return None if reader is None or reader.is_tuple else empty_instance(self.cls, reader, {})

    def fill(self, shell: Any, parts: list[Any]) -> None:
        names, parts = self._completed(parts)
        if (reader := _reader(self.layout)) is not None:
            restore(shell, reader, dict(zip(names, parts, strict=True)))
            return
        whole = self.make(parts)
        if isinstance(shell, deque):
            deque.__init__(shell, whole, whole.maxlen)
            return
        for name in names:
            setattr(shell, name, getattr(whole, name))
        if isinstance(shell, list):
            shell += whole
        elif isinstance(shell, set):
            shell |= whole
        elif isinstance(shell, dict):
            for key, value in whole.items():
                shell[key] = value
