"""Words the differences between two snapshots in the terms of the user's program."""

from contextlib import suppress
from typing import Any

from isomorph.caching.snapshot.nodes import Attribute, Body, Entry, Input, Installed, Summary, Value
from isomorph.structure import AccessPath, fingerprint
from isomorph.structure._engine import flatten
from isomorph.structure.printing import brief, escaped
from isomorph.structure.storage import loads
from isomorph.structure.storage.frame import view_sections
from isomorph.structure.storage.table import plain_leaves

_SHOWN, _READ = 5, 50  # How many differences are shown, and how many are worded.
_MANY_ATOMS = 1000
_LONGEST_PLACE = 120


def without_secrets(root: Any) -> Any:
    """A snapshot with a digest for each string and bytes value. The names and keys that lead to them stay."""
    copies: dict[int, Value] = {}
    unfilled: list[Value] = []

    def hidden(part: Any) -> Any:
        """It recurs only through the constants of a code object, and through an attribute to its value."""
        match part:
            case str() | bytes():
                return Summary("a string", fingerprint(part)[-12:])
            case Value():
                if id(part) not in copies:
                    copies[id(part)] = type(part)(part.kind, part.label)
                    unfilled.append(part)
                return copies[id(part)]
            case Entry(key=key):
                return Entry(key if type(key) is str else hidden(key), hidden(part.value))
            case Attribute():
                return Attribute(part.name, hidden(part.value))
            case Input():
                return Input(part.name, hidden(part.value), part.attributes)
            case Body():
                return Body(part.parameters, hidden(part.constants), part.instructions)
            case tuple() | frozenset():
                return type(part)(map(hidden, part))
        return part

    copy = root[0], *hidden(root[1:])
    while unfilled:
        node = unfilled.pop()
        object.__setattr__(copies[id(node)], "parts", hidden(node.parts))
    return copy


def differences(old: object, new: object) -> list[str]:
    """A line for each, such as "config.TILE: 16 -> 32, read by lower() in passes.py"."""
    from isomorph.compare.differ import diff

    lines: dict[str, bool] = {}  # Each with whether it is a cause.
    for change in diff(old, new)[:_READ]:
        ours, theirs = _trail(old, change.left), _trail(new, change.right)
        # These count for a class among the arguments, so they come and go with those.
        last = (ours or theirs)[-1][1]
        is_effect = not (ours and theirs) and type(last) is Attribute and last.name in ("__doc__", "__name__")
        place = (line := escaped(_line(ours, theirs))).rpartition(": ")[0]
        is_effect |= not (ours and theirs) and any(each.startswith(f"{place}: ") for each in lines)
        lines.setdefault(line, not is_effect)
    return [line for line, is_cause in lines.items() if is_cause] or list(lines)


def summary(lines: list[str]) -> str:
    return "; ".join([*lines[:_SHOWN], "and more"] if len(lines) > _SHOWN else lines)


def nearest(saved: list[bytes], snapshot: object) -> list[str] | None:
    """The differences from the nearest of some saved snapshots, or None if none of them loads.

    A diff is slow, so only those that share the most atoms with `snapshot` get one.
    """
    atoms = set(flatten(snapshot).leaves)
    distances = {}
    for data in saved:
        with suppress(ValueError):
            distances[data] = len(atoms.symmetric_difference(plain_leaves(view_sections(data))))
    likeliest = sorted(distances, key=distances.__getitem__)[: 1 if len(atoms) > _MANY_ATOMS else 4]
    found = []
    for data in filter(likeliest.__contains__, saved):
        with suppress(ValueError):  # Another release wrote it.
            found.append(differences(loads(data), snapshot))
    return min(found, key=len, default=None)


def _trail(value: Any, path: AccessPath | None) -> list[tuple[Any, Any]]:
    """Each value along a path, with the step that leads to it."""
    trail = []
    for step in path.to_steps() if path is not None else ():
        value = step._follow(value)
        trail.append((step.key, value))
    return trail


def _line(old: list[tuple[Any, Any]], new: list[tuple[Any, Any]]) -> str:
    place = reader = function = holder = ""
    trail = new or old
    for depth, (key, value) in enumerate(trail):
        is_item = depth > 1 and trail[depth - 1][0] == "parts" and holder == "instance"
        if type(value) is Body:
            ends = [each[-1][1] for each in (old, new) if each and "constants" in dict(each)]
            is_shown = len(ends) == 2 and not {str, Summary} & set(map(type, ends))
            detail = f" ({brief(ends[0], 60)} -> {brief(ends[1], 60)})" if is_shown else ""
            return f"the code of {function} changed{detail}"
        if type(value) is Input:
            place, reader = value.name, f", read by {function}" if function else ""
        elif type(value) is Attribute:
            place = f"{place}.{value.name}" if place else f"argument {value.name}"
        elif type(value) is Entry:
            place += f"[{_shown(value.key)}]"
        elif is_item:
            place += f"[{key - sum(type(part) is Attribute for part in trail[depth - 1][1])}]"
        if isinstance(value, Value):
            holder = value.kind
            if value.kind == "function":
                function, place, reader = value.label, value.label.partition("(")[0], ""
    if len(place) > _LONGEST_PLACE:
        place = f"{place[: _LONGEST_PLACE // 2]}...{place[-_LONGEST_PLACE // 2 :]}"
    if not (old and new):
        if type(trail[-1][1]) is Input and function:
            return f"the code of {function} changed"
        return f"{place}: {'added' if new else 'removed'}{reader}"
    # A summary or a name is shown whole.
    ends = [
        next((v for _, v in each[-2:] if type(v) in (Summary, Installed)), each[-1][1]) for each in (old, new)
    ]
    before, after = map(_shown, ends)
    return f"{place or 'Python'}: {'changed' if before == after else f'{before} -> {after}'}{reader}"


def _shown(value: Any) -> str:
    if type(value) is Summary:
        return value.text
    if type(value) is Installed:
        return f"{value.name} of {value.release}"
    if type(value) in (Attribute, Entry, Input):
        return _shown(value.value)
    if isinstance(value, Value):
        return f"a {value.label}" if value.kind == "instance" else value.label or value.kind
    return brief(value, 60)
