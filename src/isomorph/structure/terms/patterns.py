"""Matching a value against a pattern with holes, and rewrite rules made of two such patterns.

The holes are found by walking the two in step. If the pattern has binders, the engine then gives the
verdict: the pattern, filled without capture, must equal the value.
"""

from collections.abc import Callable
from typing import Any, final

from isomorph.structure._engine import Term, layout_of, structural_equal, take_apart
from isomorph.structure.errors import StructureError
from isomorph.structure.fields import is_def
from isomorph.structure.node import Node
from isomorph.structure.paths import AccessPath
from isomorph.structure.terms.resolution import Resolution, path_to_part, value_of
from isomorph.structure.terms.rewriting import rewrite, walk
from isomorph.structure.terms.variables import refresh, substitute, variables_of


@final
class Hole(Node, kind="var", name="isomorph.Hole"):
    """A place in a pattern that any term can fill. Holes with one name are one hole."""

    name: str

    def __post_init__(self) -> None:
        if type(self.name) is not str:
            raise TypeError(f"a hole's name is a str, not {self.name!r}")


class _Pattern:
    """A value with holes, checked once so that it can be matched or filled many times."""

    def __init__(self, value: object, is_template: bool = False) -> None:
        self.value = value
        self.holes = list(walk(value, of=Hole))
        resolution = Resolution(value)
        self._root = resolution.root
        self._open = resolution.above(t for t in resolution.every_term() if type(t.value) is Hole)
        self._binds = bool(resolution.binders or variables_of(value).bound)
        self._binds_names = any(type(variable.value) is str for variable in resolution.binders)
        # Whether a part means the same by itself as it does in the whole.
        self._is_plain = not self._binds and all(term.sort != "dag" for term in resolution.unscoped)
        self._check(is_template)

    def _check(self, is_template: bool) -> None:
        seen = set()
        pending: list[tuple[Any, AccessPath, str]] = [(self._root, AccessPath.root(), "")]
        while pending:
            term, path, within = pending.pop()
            if type(term) is not Term or term not in self._open or (term, within) in seen:
                continue
            seen.add((term, within))
            if type(term.value) is Hole and (within or term.sort == "binder"):
                raise StructureError(f"a hole cannot stand in {within or 'a binding field'}")._at(path)
            for at in reversed(range(len(term.parts))):
                inner = path_to_part(term, at, path)
                place = _closed_place(term, at, is_key=inner is None)
                place = "" if is_template and place != "a binding field" else place
                pending.append((term.parts[at], inner or path, within or place))

    def match(self, value: object) -> dict[str, Any] | None:
        found: dict[str, Any] = {}
        seen: dict[tuple[Term, int], object] = {}
        pending = [(self._root, value)]
        while pending:
            part, theirs = pending.pop()
            ours = value_of(part)
            if type(ours) is Hole:
                first = found.setdefault(ours.name, theirs)
                if first is not theirs and not structural_equal(first, theirs):
                    return None
            elif type(part) is not Term or part not in self._open or part.sort == "bound":
                if self._is_plain and not structural_equal(ours, theirs):
                    return None
            elif (part, id(theirs)) not in seen:
                seen[part, id(theirs)] = theirs
                others = _counterparts(part, theirs)
                if others is None or (part.sort == "free" and self._is_plain):
                    return None
                pending += reversed(list(zip(part.parts, others, strict=True)))
        return found if self._is_plain or structural_equal(self.filled(found), value) else None

    def filled(self, terms: dict[str, Any]) -> Any:
        """The pattern with new bound variables, and with each hole replaced by its term."""
        value = refresh(self.value) if self._binds else self.value
        if self._binds_names:
            return substitute(value, [(hole, terms[hole.name]) for hole in self.holes])
        return rewrite(value, lambda hole: terms[hole.name], of=Hole)  # No new variable can capture.


def _closed_place(term: Term, at: int, is_key: bool) -> str:
    """What this part of a term is, if matching cannot tell which of the value's parts belongs there."""
    layout = term.layout
    if at >= len(layout.compared) or layout.opaque or term.sort == "key":
        return "a key" if is_key or layout.shape == "set" or term.sort == "key" else ""
    if is_def(layout.roles[layout.compared[at]]):
        return "a binding field"
    return "an unordered field" if layout.names[layout.compared[at]] in layout.unordered else ""


def _counterparts(term: Term, value: Any) -> list[Any] | None:
    """The part of the value for each part of the term, or None if the two are not built alike."""
    if type(value) is not type(term.value):
        return None
    layout, fields, items = take_apart(value)
    parts = [*[fields[i] for i in layout.compared], *items]
    if layout.description != term.layout.description or len(parts) != len(term.parts):
        return None
    if layout.shape == "mapping":
        for at in range(len(layout.compared), len(parts), 2):
            key = value_of(term.parts[at])
            mate = next((i for i in range(0, len(items), 2) if structural_equal(items[i], key)), None)
            if mate is None:
                return None
            parts[at : at + 2] = items[mate : mate + 2]
    return parts


def match(pattern: object, value: object) -> dict[str, Any] | None:
    """The term for each `Hole` that makes the pattern equal to the value, by name; or None if there is none.

    A repeated hole matches equal terms. No hole matches a term that uses a binder of the pattern.

    >>> import isomorph as iso
    >>> class Add(iso.Node):
    ...     a: object
    ...     b: object
    >>> twice = Add(iso.Hole("x"), iso.Hole("x"))
    >>> iso.match(twice, Add([1], [1])), iso.match(twice, Add(1, 2))
    ({'x': [1]}, None)
    """
    return _Pattern(pattern).match(value)


@final
class Rule:
    """A callback for `rewrite`: what matches the pattern becomes the template, with its holes filled.

    The template's binders are renamed first. It may also be a function, which takes the holes as keywords.

    >>> import isomorph as iso
    >>> class Add(iso.Node):
    ...     a: object
    ...     b: object
    >>> x = iso.Hole("x")
    >>> iso.rewrite(Add(Add("a", 0), 1), iso.Rule(Add(x, 0), x))
    Add(a='a', b=1)
    """

    def __init__(self, pattern: object, template: object) -> None:
        self._pattern = _Pattern(pattern)
        self._fill: Callable[[dict[str, Any]], object]
        if callable(template) and not _is_term(template):
            self._fill = lambda terms: template(**terms)
            return
        result = _Pattern(template, is_template=True)
        if unknown := {hole.name for hole in result.holes} - {hole.name for hole in self._pattern.holes}:
            raise ValueError(f"the template has a hole {min(unknown)!r}, which the pattern lacks")
        self._fill = result.filled

    def __call__(self, node: object) -> Any:
        terms = self._pattern.match(node)
        return node if terms is None else self._fill(terms)


def _is_term(template: object) -> bool:
    """A DSL may make its nodes callable, and those are no functions."""
    try:
        layout = layout_of(type(template))
    except StructureError:
        return False
    return layout.shape in ("node", "record") and not layout.opaque and layout.name != "types.MethodType"
