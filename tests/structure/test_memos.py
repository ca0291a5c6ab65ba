"""A memo does not count and does not outlive an edit. State counts, whatever it is called."""

import dataclasses
import functools
from collections import defaultdict
from dataclasses import InitVar, dataclass

import attrs
import pydantic
import pytest

import isomorph as iso
from tests.structure.scopes.language import Lambda, Var
from tests.structure.verdicts import assert_different, assert_same


@dataclass
class Probed:
    a: int

    def value(self):
        if not hasattr(self, "_value"):
            self._value = self.a + 2
        return self._value


class FilledOnDemand:
    __slots__ = ()

    def value(self):
        if self._value is None:
            self._value = self.a + 2
        return self._value


@dataclass
class Cleared(FilledOnDemand):
    a: int

    def __post_init__(self):
        self._value = None


@dataclass
class WithInitVar(FilledOnDemand):
    a: int
    check: InitVar[bool] = True

    def __post_init__(self, check):
        self._value = None


@dataclass(slots=True)
class Declared(FilledOnDemand):
    a: int
    _value: int = dataclasses.field(default=None, init=False, compare=False)


@attrs.define
class DeclaredInAttrs(FilledOnDemand):
    a: int
    _value: int = attrs.field(default=None, init=False, eq=False)


class Model(FilledOnDemand, pydantic.BaseModel):
    a: int
    _value: int | None = None


@iso.register
class Plain(FilledOnDemand):
    def __init__(self, a):
        self.a = a
        self._value = None


@dataclass
class Rebuilt(Probed):
    @classmethod
    def __rebuild__(cls, a):
        return cls(a)


@dataclass(frozen=True)
class Frozen:
    a: int

    def __post_init__(self):
        object.__setattr__(self, "_value", None)

    def value(self):
        if self._value is None:
            object.__setattr__(self, "_value", self.a + 2)
        return self._value


@dataclass
class Cached:
    a: int

    @functools.cached_property
    def total(self):
        return self.a + 2

    def value(self):
        return self.total


@dataclass
class FromOutside:
    a: int

    def value(self):
        return vars(self).setdefault("_" + "total".upper(), self.a + 2)


MEMOISING = [Probed, Cleared, WithInitVar, Declared, DeclaredInAttrs, Model, Plain, Rebuilt, Frozen, Cached]


@pytest.mark.parametrize("cls", [*MEMOISING, FromOutside])
def test_a_memo_does_not_count_and_is_dropped(cls):
    used = cls(a=1)
    assert used.value() == 3
    assert_same(used, cls(a=1))
    assert iso.replace(used, a=40).value() == 42
    assert iso.rewrite(used, lambda n: 40 * n, of=int).value() == 42
    assert iso.loads(iso.dumps(used), types=[cls]).value() == used.value() == 3


def test_so_is_one_that_a_helper_fills():
    @dataclass
    class Helped:
        a: int

        def compute(self):
            self._value = self.a + 2

    used = Helped(1)
    used.compute()
    assert not hasattr(iso.replace(used, a=40), "_value")


def test_renaming_and_relinking_drop_memos():
    x = Var("x")
    inner = Probed(x)
    inner._variables = [x]
    assert not hasattr(iso.refresh(Lambda(x, inner)).body, "_variables")

    @dataclass
    class Cell:
        a: int
        next: object = None

    iso.register(Cell, kind="dag", name="memos.Cell")
    cell = Cell(1)
    cell.next, cell._value = cell, 3
    new = iso.rewrite(cell, lambda _: 40, of=int)
    assert new.next is new and vars(new).keys() == {"a", "next"}


def logged(method):
    """A decorator that does not use `functools.wraps`."""
    return lambda *arguments: method(*arguments)


@dataclass
class Stateful:
    a: int
    scale: InitVar[int] = 1
    _calls = _steps = 0

    def __post_init__(self, scale):
        object.__setattr__(self, "_scale", scale)

    def set_unit(self, unit):
        if not hasattr(self, "_unit"):
            self._unit = unit

    def set_limit(self, limit):
        self._limit = limit if limit > 0 else None
        self.a += 0

    def call(self):
        self._calls += 1

    def step(self):
        if self._steps < 10:
            self._steps = self._steps + 1

    def toggle(self):
        self._is_on = not getattr(self, "_is_on", False)

    def notify(self):
        def callback(status):
            self._status = status

        callback("done")

    @logged
    def set_rate(self, rate):
        self._rate = rate

    def set_bias(self, bias):
        vars(self).update(_bias=bias)

    def freeze(self):
        self.__dict__["_frozen"] = True

    def close(self):
        if not hasattr(self, "_is_closed"):
            str(self)
            self._is_closed = True

    @property
    def attributes(self):
        if not hasattr(self, "_attributes"):
            self._attributes = {}
        return self._attributes

    def users(self):
        try:
            return self._users
        except AttributeError:
            object.__setattr__(self, "_users", defaultdict(list))
            return self._users


@pytest.mark.parametrize(
    "change",
    [
        lambda each: each.__post_init__(2),
        lambda each: each.set_unit("m"),
        lambda each: each.set_limit(5),
        lambda each: each.set_rate(5),
        lambda each: each.set_bias(5),
        lambda each: setattr(each, "note", 1),
        lambda each: each.close(),
        lambda each: each.attributes.update(axis=1),
        lambda each: each.users()["x"].append(1),
    ],
)
def test_state_counts_and_is_kept(change):
    changed, expected = Stateful(1), Stateful(2)
    change(changed)
    change(expected)
    assert_different(changed, Stateful(1))
    assert_same(iso.replace(changed, a=2), expected)


@pytest.mark.parametrize("change", ["call", "step", "toggle", "notify", "freeze"])
def test_what_a_method_sets_without_a_test_of_it_counts(change):
    getattr(changed := Stateful(1), change)()
    assert_different(changed, Stateful(1))


def test_a_private_attribute_is_saved_and_may_be_made_to_count():
    @dataclass
    class Tagged:
        a: int

    tagged = Tagged(1)
    tagged._tag = "x"
    assert iso.loads(iso.dumps(tagged), types=[Tagged])._tag == "x"
    iso.register(Tagged, subclasses=True, roles={"_tag": None})
    assert not iso.structural_equal(tagged, Tagged(1)) and iso.replace(tagged, a=2)._tag == "x"

    plain = Plain(1)
    plain._tag = "x"
    assert_different(plain, Plain(1))


def test_a_metaclass_that_interns_is_called():
    instances = {}

    class Interning(type):
        def __call__(cls, a, metadata=None):
            return instances.setdefault(a, super().__call__(a))

    @dataclass
    class Interned(metaclass=Interning):
        a: int

    assert iso.replace(Interned(1), a=2) is Interned(2)
