"""Transfer functions for lengths, iteration and indexing, and for the operators that containers have too."""

from __future__ import annotations

from types import EllipsisType, NoneType

from isomorph.compiler.inference import facts, numbers, shapes
from isomorph.compiler.inference.conversion import describe, fact_of, plain_fact
from isomorph.compiler.inference.facts import (
    Array,
    Case,
    Dimension,
    Fact,
    Items,
    Many,
    Mismatch,
    Scalar,
    Shape,
)
from isomorph.compiler.inference.numbers import Run, Undecided, integer, unsuitable

_SEQUENCES = (tuple, list, str)


def _length(x: Case) -> int | None:
    if isinstance(x, Items) and x.cls is not slice:
        return len(x.parts)
    if isinstance(x, Array) and x.shape != ():
        return x.shape[0] if x.shape and isinstance(x.shape[0], int) else None
    if facts.class_of(x) not in (*_SEQUENCES, range):
        raise Mismatch(f"{describe([x])} has no items")
    try:
        return len(facts.value_of(x)) if facts.is_known(x) else None
    except OverflowError:
        return None


def _any_item(x: Case) -> Fact:
    """The fact that holds of every item of `x`."""
    if isinstance(x, Array):
        return facts.array(x.dtype, x.shape and x.shape[1:])
    if isinstance(x, Scalar):
        return facts.STR if x.cls is str else facts.INT
    return facts.STR if facts.class_of(x) is dict else facts.join(facts.parts_of(x))


def _items(x: Case, cls: type) -> Fact:
    """A tuple or list of what iteration gives."""
    size = _length(x)
    if isinstance(x, Items):
        return facts.container(cls, map(plain_fact, x.keys) if x.cls is dict else x.parts)
    if size is None or size > facts.MAX_VALUE:
        return Fact(Many(cls, _any_item(x)))
    return (
        fact_of(cls(facts.value_of(x))) if facts.is_known(x) else facts.container(cls, [_any_item(x)] * size)
    )


def length(run: Run, x: Case) -> Fact:
    return numbers.count(_length(x))


def to_tuple(run: Run, x: Case) -> Fact:
    return _items(x, tuple)


def to_list(run: Run, x: Case) -> Fact:
    return _items(x, list)


def items_of(run: Run, x: Case) -> Fact:
    _length(x)
    return _items(x, tuple) if facts.class_of(x) is dict else Fact(x)


def unpack(run: Run, x: Case, count: Case) -> Fact:
    size, wanted = _length(x), integer(count)
    if shapes.differ(size, wanted):
        raise Mismatch(f"expected {wanted} values, but there are {size}")
    if size is None and wanted is not None:
        return facts.container(tuple, [_any_item(x)] * wanted)
    return _items(x, tuple)


def make_range(run: Run, *bounds: Case) -> Fact:
    if [integer(bound) for bound in bounds][2] == 0:
        raise Mismatch("the step cannot be zero")
    return Fact(Scalar(range))


def _position(index: Case, size: Dimension) -> int | None:
    at = integer(index)
    if isinstance(size, int) and at is not None and not -size <= at < size:
        raise Mismatch(f"the index {at} is out of range for a length of {size}")
    return at


def _slice(index: Items) -> slice | None:
    bounds = [None if part == facts.NONE else integer(part.only) for part in index.parts]
    if bounds[2] == 0:
        raise Mismatch("the step of a slice cannot be zero")
    return slice(*bounds) if facts.is_known(index) else None


def getitem(run: Run, x: Case, index: Case) -> Fact:
    if isinstance(x, Array):
        return _array_item(x, index)
    if isinstance(x, Items) and x.cls is dict:
        if facts.class_of(index) is not str or not x.parts:
            raise Mismatch(f"{describe([index])} is no key of {describe([x])}")
        if not facts.is_known(index):
            return facts.join(x.parts)
        if (key := facts.value_of(index)) not in x.keys:
            raise Mismatch(f"there is no key {key!r}, only {', '.join(map(repr, x.keys))}")
        return x.parts[x.keys.index(key)]
    size = _length(x)
    if isinstance(index, Items) and index.cls is slice:
        chosen = _slice(index)
        if isinstance(x, Items) and x.parts:
            return facts.container(x.cls, x.parts[chosen]) if chosen else Fact(Many(x.cls, _any_item(x)))
        return Fact(Scalar(x.cls) if isinstance(x, Scalar) else x)
    at = _position(index, size)
    return x.parts[at] if isinstance(x, Items) and at is not None else _any_item(x)


def _array_item(x: Array, index: Case) -> Fact:
    """The result of indexing an array, by NumPy's rules for basic and advanced indexing."""
    is_tuple = facts.class_of(index) is tuple
    parts = [part.only for part in facts.parts_of(index)] if is_tuple else [index]
    keys = [part for part in parts if part is not None and not isinstance(part, facts.Unknown)]
    if x.shape is None or len(keys) < len(parts) or isinstance(index, Many):
        return facts.array(x.dtype, None)
    rest = list(x.shape)
    result: list[Dimension] = []
    # The shapes of the integers and arrays among the keys, and their places in `keys`.
    picks: list[Shape] = []
    places: list[int] = []
    start = 0

    def take() -> Dimension:
        if not rest:
            raise Mismatch(f"too many indices for {describe([x])}")
        return rest.pop(0)

    for place, key in enumerate(keys):
        if facts.class_of(key) is NoneType:
            result.append(1)
        elif facts.class_of(key) is EllipsisType:
            later = sum(map(_axes_taken, keys[place + 1 :]))
            result += [take() for _ in range(len(rest) - later)]
        elif isinstance(key, Items) and key.cls is slice:
            size, chosen = take(), _slice(key)
            if chosen and isinstance(size, int):
                result.append(len(range(size)[chosen]))
            else:
                result.append(size if chosen in (slice(None), slice(None, None, -1)) else None)
        else:
            if facts.class_of(key) is str:
                raise unsuitable(x, key)
            array, shape = numbers.as_array(key), numbers.ranked(key)
            if array.dtype.kind == "b":
                for size in shape:
                    if shapes.differ(size, take()) and size:
                        raise Mismatch(f"the mask {describe([array])} does not fit {describe([x])}")
                shape = (int(facts.value_of(key).sum()) if key is array and array.token else None,)
            elif not shape:
                _position(key, take())
            elif array.dtype.kind in "iu" or 0 in shape:
                take()
            else:
                raise Mismatch(f"an index must hold integers or bools, not {array.dtype}")
            start = start if picks else len(result)
            picks.append(shape)
            places.append(place)
    # Advanced indices that are not adjacent put their axes first.
    if places and places[-1] - places[0] >= len(places):
        start = 0
    result[start:start] = shapes.broadcast(picks)
    return facts.array(x.dtype, (*result, *rest), unwrap=EllipsisType not in map(facts.class_of, keys))


def _axes_taken(key: Case) -> int:
    """How many axes of an array one part of an index stands for."""
    if facts.class_of(key) in (NoneType, EllipsisType):
        return 0
    is_mask = facts.class_of(key) is not slice and numbers.as_array(key).dtype.kind == "b"
    return len(numbers.ranked(key)) if is_mask else 1


def with_item(x: Case, index: Fact, value: Fact) -> Fact:
    """The fact of `x` after `x[index] = value`."""
    if isinstance(x, Array):
        return facts.broaden(Fact(x))
    key = index.only
    if isinstance(x, Items) and key is not None and facts.is_known(key):
        at, parts = facts.value_of(key), list(x.parts)
        if x.cls is dict and type(at) is str:
            entries = {**dict(zip(x.keys, parts, strict=True)), at: value}
            return facts.container(dict, entries.values(), entries)
        if x.cls in (tuple, list) and type(at) is int and -len(parts) <= at < len(parts):
            parts[at] = value
            return facts.container(x.cls, parts)
    if isinstance(x, Items | Many) and x.cls in (tuple, list) and index and all(map(facts.is_numeric, index)):
        either = [facts.join([part, value]) for part in facts.parts_of(x)]
        return Fact(facts.rebuilt(x, either))
    return facts.opaque([Fact(x), value])


def operator(run: Run, *cases: Case) -> Fact:
    """An arithmetic or bitwise operator."""
    if all(map(facts.is_numeric, cases)):
        if not any(isinstance(case, Array) for case in cases):
            return numbers.sampled(run, cases, ())
        return numbers.elementwise(run, *cases)
    arrays = [case for case in cases if isinstance(case, Array)]
    others = [facts.class_of(case) for case in cases if not facts.is_numeric(case)]
    if others[0] in (tuple, list, range) and arrays and arrays[0].shape:
        return numbers.elementwise(run, *cases)
    # A NumPy scalar may repeat a sequence; `%` formats a string; `|` merges dicts; environments add up.
    if arrays and others[0] in (*_SEQUENCES, range):
        raise Undecided
    if others == [dict, dict] or Fact(cases[0]) == facts.ENVIRONMENT or Fact(cases[-1]) == facts.ENVIRONMENT:
        raise Undecided
    raise unsuitable(*cases)


def add(run: Run, a: Case, b: Case) -> Fact:
    cls = facts.class_of(a)
    if cls not in _SEQUENCES or facts.class_of(b) is not cls:
        return operator(run, a, b)
    if cls is str:
        return facts.STR
    parts = facts.parts_of(a) + facts.parts_of(b)
    is_fixed = isinstance(a, Items) and isinstance(b, Items)
    return facts.container(cls, parts) if is_fixed else Fact(Many(cls, facts.join(parts)))


def mul(run: Run, a: Case, b: Case) -> Fact:
    items, times = (b, a) if facts.class_of(b) in _SEQUENCES else (a, b)
    if facts.class_of(items) not in _SEQUENCES or facts.class_of(times) not in (int, bool):
        return operator(run, a, b)
    if not isinstance(items, Items | Many):
        return facts.STR
    count, parts = integer(times), facts.parts_of(items)
    if not parts:
        return Fact(items)
    if isinstance(items, Items) and count is not None and abs(count) <= facts.MAX_VALUE:
        return facts.container(items.cls, parts * count)
    return Fact(Many(items.cls, facts.join(parts)))


def mod(run: Run, a: Case, b: Case) -> Fact:
    return facts.STR if facts.class_of(a) is str else operator(run, a, b)


def order(run: Run, a: Case, b: Case) -> Fact:
    if facts.class_of(a) in _SEQUENCES and facts.class_of(a) is facts.class_of(b):
        # Containers give the comparison of their first unequal items, which may be NumPy's.
        return facts.BOOL if _is_plain(a) and _is_plain(b) else facts.ANY
    return operator(run, a, b)


def _is_plain(case: Case) -> bool:
    inner = (each for part in facts.parts_of(case) for each in part)
    return not isinstance(case, Array | facts.Unknown) and all(map(_is_plain, inner))


def equality(run: Run, a: Case, b: Case) -> Fact:
    if not isinstance(a, Array) and not isinstance(b, Array):
        return facts.BOOL
    if facts.is_numeric(a) and facts.is_numeric(b):
        return numbers.elementwise(run, a, b)
    raise Undecided


def extreme(run: Run, a: Case, b: Case) -> Fact:
    """`min` and `max` give one of their arguments as it is."""
    if facts.is_numeric(a) and facts.is_numeric(b):
        numbers.truth(a)
        numbers.truth(b)
    else:
        order(run, a, b)
    return facts.join([Fact(a), Fact(b)])


def contains(run: Run, container: Case, item: Case) -> Fact:
    if not isinstance(container, Array):
        _length(container)
    if isinstance(container, Items) and container.cls is dict and facts.class_of(item) is str:
        return plain_fact(facts.value_of(item) in container.keys) if facts.is_known(item) else facts.BOOL
    return facts.BOOL


def identical(a: Case, b: Case) -> bool | None:
    """The value of `a is b`, if it is known. Only None and the bools are one object for each value."""
    singletons = [facts.class_of(case) in (NoneType, bool) for case in (a, b)]
    if any(singletons) and facts.class_of(a) is not facts.class_of(b):
        return False
    return a == b if all(singletons) and facts.is_known(a) and facts.is_known(b) else None
