"""Structural equality in tests: the assertion, and the explanation that the pytest plug-in shows."""

from isomorph.compare.differ import diff
from isomorph.ir.content import Content
from isomorph.report.text import render
from isomorph.structure import Node, StructuralKey, StructureError, structural_equal
from isomorph.structure.node import eq_by_structure
from isomorph.structure.printing import brief, escaped

_ENTRIES = 8  # About a screenful.
_OPTIONS = ("map_free_vars", "skip_tensor_content")


def assert_structural_equal(
    lhs: object, rhs: object, map_free_vars: bool = False, skip_tensor_content: bool = False
) -> None:
    """Raise an AssertionError that holds the report, unless the two values are structurally equal.

    >>> import isomorph as iso
    >>> iso.assert_structural_equal([1, 2], [1, 3])
    Traceback (most recent call last):
    AssertionError: the values differ in structure: 1 change
    <BLANKLINE>
    1. changed  <root>[1]: 2 -> 3
    """
    __tracebackhide__ = True  # pytest then points at the caller.
    if not structural_equal(lhs, rhs, map_free_vars, skip_tensor_content):
        report = _report(lhs, rhs, [map_free_vars, skip_tensor_content], whole=False)
        raise AssertionError(f"the values differ in structure: {report}")


def explain_comparison(left: object, right: object, whole: bool) -> list[str] | None:
    """Why `left == right` is false, as lines for pytest. None if that `==` does not go by structure."""
    if not _compares_by_structure(left, right):
        return None
    summary = escaped(f"{brief(left, 34)} == {brief(right, 34)}")
    options = [False, False]
    if_equal = "the structures are equal, but == compares graphs, their nodes and variables by identity"
    if isinstance(left, StructuralKey) and isinstance(right, StructuralKey):
        options, theirs = ([getattr(key, name) for name in _OPTIONS] for key in (left, right))
        if options != theirs:
            unlike = [f"{n} {a} -> {b}" for n, a, b in zip(_OPTIONS, options, theirs, strict=True) if a != b]
            return [summary, f"the keys' options differ: {', '.join(unlike)}"]
        left, right = left.key, right.key
        if_equal = "the structures are equal now, so one of them changed after its key was made"
    try:
        report = if_equal if structural_equal(left, right, *options) else _report(left, right, options, whole)
    except StructureError:  # The failed comparison is the news, and pytest can still show both values.
        return None
    # pytest cuts an explanation at eight lines, so none is spent on a blank one.
    return [summary, *filter(None, report.split("\n"))]


def _compares_by_structure(left: object, right: object) -> bool:
    return all(isinstance(value, StructuralKey) for value in (left, right)) or all(
        isinstance(value, Content) or (isinstance(value, Node) and type(value).__eq__ is eq_by_structure)
        for value in (left, right)
    )


def _report(lhs: object, rhs: object, options: list[bool], whole: bool) -> str:
    hint = "isomorph.diff(a, b).report(limit=None) lists everything"
    return render(diff(lhs, rhs, *options)._findings, limit=None if whole else _ENTRIES, more_hint=hint)
