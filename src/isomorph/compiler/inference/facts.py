"""The abstract domain. A *fact* is what is known of a value: a union of *cases*, one of which holds.

Facts form a lattice under `join`, from `NEVER` at the bottom to `Unknown` at the top.

`ir.Abstract` is too coarse to compute with. It cannot tell a Python float, which takes the precision of the
array that it meets, from a NumPy one, nor say which numbers a `Number` may be, nor hold a closure's scope.
Facts have a bounded depth, so the functions over them may recurse.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from types import NoneType
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from isomorph import ir
from isomorph.structure.traversal import reachable

if TYPE_CHECKING:
    from isomorph.compiler.inference.frames import Frame

MAX_DEPTH = 16
MAX_PARTS = 20_000
# The most elements, characters or bits of a value that is worth remembering.
MAX_VALUE = 4096
NUMBERS = (bool, int, float, complex)

Dimension: TypeAlias = int | ir.Dim | ir.DimExpr | None
Shape: TypeAlias = tuple[Dimension, ...]


@dataclass(frozen=True, slots=True)
class Unknown:
    """Anything. The closures beside it in a fact are those that it may be, or hold."""


@dataclass(frozen=True, slots=True)
class Scalar:
    """A Python number, a string, None, a range, a dtype, a key or an environment."""

    cls: type
    # Compared in place of the value, so 0.0 differs from -0.0 and NaN equals itself. None if it is unknown.
    token: Hashable = None
    value: Any = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class Array:
    """A NumPy array or scalar. Without a shape it may be either."""

    dtype: np.dtype[Any]
    shape: Shape | None
    is_scalar: bool = False
    token: Hashable = None
    value: Any = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class Items:
    """A tuple, list, dict or slice with known parts."""

    cls: type
    parts: tuple[Fact, ...]
    keys: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Many:
    """A tuple or list of unknown length."""

    cls: type
    item: Fact


@dataclass(frozen=True, slots=True)
class Closure:
    """A graph with the frame in which its free variables are looked up, or a primitive."""

    code: ir.FuncGraph | ir.Primitive
    scope: Frame | None = None


Case: TypeAlias = Unknown | Scalar | Array | Items | Many | Closure


class Fact:
    """A union of cases, at most one of each sort (see `_sort`). With none, the value is never computed."""

    __slots__ = ("_set", "cases", "depth", "size")

    def __init__(self, *cases: Case) -> None:
        # The order is kept so that results do not depend on hashes.
        self.cases = cases
        self._set = frozenset(cases)
        parts = [part for case in cases for part in parts_of(case)]
        self.depth: int = 1 + max(part.depth for part in parts) if parts else 0
        self.size: int = 1 + sum(part.size for part in parts)

    def __iter__(self) -> Iterator[Case]:
        return iter(self.cases)

    def __len__(self) -> int:
        return len(self.cases)

    def __hash__(self) -> int:
        return hash(self._set)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Fact) and self._set == other._set)

    @property
    def is_unknown(self) -> bool:
        return Unknown() in self._set

    @property
    def only(self) -> Case | None:
        return self.cases[0] if len(self.cases) == 1 else None


def parts_of(case: Case) -> tuple[Fact, ...]:
    return case.parts if isinstance(case, Items) else (case.item,) if isinstance(case, Many) else ()


NEVER = Fact()
ANY = Fact(Unknown())
BOOL, INT, FLOAT, STR = (Fact(Scalar(cls)) for cls in (bool, int, float, str))
NONE = Fact(Scalar(NoneType, "None"))
ENVIRONMENT = Fact(Scalar(ir.EnvInstance))


def join(facts: Iterable[Fact]) -> Fact:
    """A fact that holds wherever one of `facts` does. Cases of one sort are merged."""
    distinct = [fact for fact in dict.fromkeys(facts) if fact]
    if len(distinct) < 2:
        return distinct[0] if distinct else NEVER
    if any(fact.is_unknown for fact in distinct):
        return opaque(distinct)
    sorts: dict[Hashable, Case] = {}
    for fact in distinct:
        for case in fact:
            sort = _sort(case)
            sorts[sort] = _merge(sorts.get(sort, case), case)
    return Fact(*sorts.values())


def _sort(case: Case) -> Hashable:
    """The key on which `join` merges cases: the class, and for arrays the dtype and rank."""
    if isinstance(case, Array):
        return case.dtype, case.is_scalar, None if case.shape is None else len(case.shape)
    if isinstance(case, Items):
        return case.cls, case.keys
    if isinstance(case, Many):
        return case.cls, ()
    return case.cls if isinstance(case, Scalar) else case


def _merge(a: Case, b: Case) -> Case:
    if a is b or a == b:
        return a
    if isinstance(a, Scalar):
        return Scalar(a.cls)
    if isinstance(a, Array) and isinstance(b, Array):
        pairs = zip(a.shape or (), b.shape or (), strict=True)
        return Array(a.dtype, a.shape and tuple(x if x == y else None for x, y in pairs), a.is_scalar)
    if isinstance(a, Items) and isinstance(b, Items) and len(a.parts) == len(b.parts):
        return Items(a.cls, tuple(map(join, zip(a.parts, b.parts, strict=True))), a.keys)
    assert isinstance(a, Items | Many)
    return Many(a.cls, join(parts_of(a) + parts_of(b)))


def closures_in(facts: Iterable[Fact]) -> list[Closure]:
    """The closures that the facts may be or hold, at any depth."""
    nested = reachable(facts, lambda fact: [part for case in fact.cases for part in parts_of(case)], key=id)
    return list({case: None for fact in nested for case in fact.cases if isinstance(case, Closure)})


def opaque(facts: Iterable[Fact]) -> Fact:
    """An unknown value made from `facts`. Their closures are kept, since a later call may reach them."""
    closures = closures_in(facts)
    return Fact(Unknown(), *closures) if closures else ANY


def prune(fact: Fact, depth: int) -> Fact:
    """Forget what lies deeper than `depth`."""
    if fact.depth <= depth:
        return fact
    if depth == 0:
        return opaque([fact])
    return Fact(*(rebuilt(case, [prune(part, depth - 1) for part in parts_of(case)]) for case in fact))


def bounded(fact: Fact) -> Fact:
    """`fact`, pruned to within `MAX_DEPTH` and `MAX_PARTS`."""
    while fact.depth > MAX_DEPTH or (fact.size > MAX_PARTS and fact.depth > 1):
        fact = prune(fact, fact.depth - 1)
    return fact


def rebuilt(case: Case, parts: list[Fact]) -> Case:
    """`case` with other parts: the inverse of `parts_of`."""
    if isinstance(case, Items):
        return replace(case, parts=tuple(parts))
    return Many(case.cls, parts[0]) if isinstance(case, Many) else case


def broaden(fact: Fact) -> Fact:
    """Forget the values of numbers and the contents of arrays, and keep their types and shapes."""
    cases: list[Case] = []
    for case in fact:
        if isinstance(case, Array):
            cases.append(Array(case.dtype, case.shape, case.is_scalar))
        elif isinstance(case, Scalar) and case.cls in NUMBERS:
            cases.append(Scalar(case.cls))
        else:
            cases.append(rebuilt(case, list(map(broaden, parts_of(case)))))
    return Fact(*cases)


def container(cls: type, parts: Iterable[Fact], keys: Iterable[str] = ()) -> Fact:
    items = tuple(parts)
    if len(items) > MAX_VALUE and cls is not dict:
        return Fact(Many(cls, join(items)))
    return Fact(Items(cls, items, tuple(keys)))


def array(dtype: Any, shape: Shape | None, *, unwrap: bool = True) -> Fact:
    """The fact for an array. With `unwrap`, one without axes is a scalar, as most of NumPy makes it."""
    return Fact(Array(np.dtype(dtype), shape, unwrap and shape == ()))


def is_known(case: Case | None) -> bool:
    """Whether the case stands for exactly one value."""
    if isinstance(case, Items):
        return all(is_known(part.only) for part in case.parts)
    return isinstance(case, Scalar | Array) and case.token is not None


def value_of(case: Case | None) -> Any:
    """The plain value of a case that is known."""
    if isinstance(case, Items):
        parts = [value_of(part.only) for part in case.parts]
        if case.cls is dict:
            return dict(zip(case.keys, parts, strict=True))
        return slice(*parts) if case.cls is slice else case.cls(parts)
    assert isinstance(case, Scalar | Array)
    return case.value


def is_numeric(case: Case) -> bool:
    return isinstance(case, Array) or (isinstance(case, Scalar) and case.cls in NUMBERS)


def class_of(case: Case) -> type | None:
    """The Python class, for all but NumPy's values and functions."""
    return case.cls if isinstance(case, Scalar | Items | Many) else None


def clash(a: Fact, b: Fact) -> bool:
    """Whether no type describes both, short of `Any`. None goes with everything."""
    first, second = set(map(_family, a)), set(map(_family, b))
    return bool(first and second) and None not in first | second and first.isdisjoint(second)


def _family(case: Case) -> str | None:
    if is_numeric(case):
        return "number"
    if isinstance(case, Closure):
        return "function"
    names: dict[type | None, str] = {tuple: "items", list: "items", range: "items", dict: "dict", str: "str"}
    return names.get(class_of(case))


class Mismatch(Exception):
    """A primitive cannot take such arguments."""
