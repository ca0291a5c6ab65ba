"""Classes that are not nodes: those known by their library, those registered, and those with a hook."""

import ast
import collections
import dataclasses
import functools
from typing import Generic, NamedTuple, TypeVar

import attrs
import msgspec
import pydantic
import pytest

import isomorph as iso
from tests.structure.verdicts import assert_differ, assert_distinct, assert_refused, assert_same

T = TypeVar("T")


@dataclasses.dataclass
class Data:
    a: object
    b: object


@dataclasses.dataclass(slots=True, frozen=True, eq=False)
class SlottedData:
    a: object
    b: object


@attrs.define(eq=False)
class Attrs:
    a: object
    b: object


@attrs.frozen(slots=False)
class FrozenAttrs:
    a: object
    b: object = attrs.field(eq=type)


class Pair(NamedTuple):
    a: object
    b: object


Couple = collections.namedtuple("Couple", "a b")


class Struct(msgspec.Struct, dict=True):
    a: object
    b: object


class Model(pydantic.BaseModel, extra="allow"):
    a: object
    b: object = pydantic.Field(exclude=True, repr=False)
    _secret: int = 0


CLASSES = [Data, SlottedData, Attrs, FrozenAttrs, Pair, Couple, Struct, Model]


def named(cls, **description):
    return iso.register(cls, name=f"test.{cls.__name__}", **description)


@pytest.mark.parametrize("cls", CLASSES)
def test_known_libraries_need_no_registration(cls):
    assert_same(cls(a=[1], b=float("nan")), cls(a=[1], b=float("nan")))
    assert_differ(cls(a=1, b=[2]), cls(a=1, b=[3]), at="<root>.b[0]")


def test_classes_with_the_same_fields_differ():
    assert_distinct(lambda: [*(cls(a=1, b=2) for cls in CLASSES), (1, 2), {"a": 1, "b": 2}])


@pytest.mark.parametrize(
    ("decorate", "field"),
    [(dataclasses.dataclass, dataclasses.field(compare=False)), (attrs.define, attrs.field(eq=False))],
)
def test_only_a_marked_field_is_ignored(decorate, field):
    @decorate
    class Located:
        value: int
        line: object = field

    assert_same(Located(1, 10), Located(1, object()), stable=False)
    assert_differ(Located(1, 10), Located(2, 10), at="<root>.value", stable=False)


@pytest.mark.parametrize("cls", [Data, FrozenAttrs, Struct, Model, type("Open", (Pair,), {})])
def test_undeclared_attributes_count(cls):
    def make(**extra):
        value = cls(a=1, b=2)
        vars(value).update(extra)
        return value

    assert_same(make(x=1, y=2), make(y=2, x=1), stable=False)
    assert_differ(make(x=1), make(x=2), at="<root>.x", stable=False)
    assert_differ(make(x=1), make(), at=("<root>.x", "<root>.<missing:x>"), stable=False)


@pytest.mark.parametrize("decorate", [dataclasses.dataclass, attrs.define, attrs.frozen])
def test_cached_properties_do_not_count(decorate):
    @decorate
    class Square:
        side: int

        @functools.cached_property
        def area(self):
            return self.side**2

    used = Square(3)
    assert used.area == 9
    assert_same(used, Square(3), stable=False)


def test_type_arguments_do_not_count():
    @dataclasses.dataclass
    class Box(Generic[T]):
        item: T

    assert_same(Box[int](1), Box(1), stable=False)


def test_a_slot_counts_though_a_subclass_hides_it():
    class Base:
        __slots__ = ("size",)

    class Child(Base):
        __slots__ = ()
        size = property(lambda self: 0)

        def __init__(self, n):
            Base.size.__set__(self, n)

    named(Child)
    assert_distinct(lambda: [Child(1), Child(2)])


def test_every_item_of_a_named_tuple_counts():
    class Rounded(Pair):
        a = property(lambda self: round(self[0]))

    assert_differ(Rounded(1.1, 0), Rounded(1.2, 0), at="<root>.a", stable=False)
    assert_refused(tuple.__new__(Pair, (1, 2, 3)), iso.StructureError, "3 items")


def test_pydantic_extra_and_private_attributes_count():
    def make():
        private = Model(a=1, b=2)
        private._secret = 1
        extras = [{}, {"c": 1}, {"c": 2}, {"d": 1}, {"_secret": 1}, {"_secret": 0}]
        return [private, *(Model(a=1, b=2, **extra) for extra in extras)]

    assert_distinct(make)
    assert_distinct(lambda: [pydantic.RootModel(1), pydantic.RootModel(2)])


def test_ast_nodes_ignore_positions():
    assert_same(ast.parse("f(x,1)"), ast.parse("\n\nf( x,\n 1 )"))
    assert_same(ast.parse("x", mode="eval").body, ast.Name("x", ast.Load()))
    assert_differ(ast.parse("x + 1"), ast.parse("x + 1.0"), at="<root>.body[0].value.right.value")
    assert_differ(ast.parse("x + 1"), ast.parse("x - 1"), at="<root>.body[0].value.op")


def test_a_field_without_a_value_is_refused():
    value = Data(1, 2)
    del value.b
    assert_refused([value], iso.StructureError, "'b'", at="<root>[0]")


def test_an_unknown_class_is_refused_with_its_path_and_a_remedy():
    class Mystery:
        pass

    assert_refused(Data(1, {"k": [Mystery()]}), match=r"Mystery.*register", at="<root>.b['k'][0]")
    assert issubclass(iso.UnsupportedTypeError, TypeError)
    assert issubclass(iso.UnsupportedTypeError, iso.StructureError)
    assert issubclass(iso.CycleError, iso.StructureError)
    assert issubclass(iso.StructureError, ValueError)


@pytest.mark.parametrize(
    "base", [int, float, str, bytes, tuple, list, dict, set, frozenset, Exception, iso.Map]
)
def test_unknown_subclasses_are_refused(base):
    assert_refused(type("Sub", (base,), {})())


@pytest.mark.parametrize("base", [int, list, dict, Exception])
def test_a_built_in_base_is_never_passed_over(base):
    cls = dataclasses.dataclass(type("Sub", (base,), {}))
    assert_refused(cls())
    with pytest.raises(TypeError, match="fields="):
        iso.register(cls)


def test_register_with_fields_reads_only_those():
    class Point:
        def __init__(self, x, note):
            self._x, self.note = x, note

        x = property(lambda self: self._x)

    assert named(Point, fields=["x"]) is Point
    assert_same(Point(1, "a"), Point(1, object()))
    assert_differ(Point(1, "a"), Point(2, "a"), at="<root>.x")
    assert_refused(type("Sub", (Point,), {})(1, "a"))


def test_register_without_fields_reads_what_is_stored():
    class Buffer:
        def __init__(self, size):
            self._size, self.twice = size, 2 * size

        def size(self):
            return self._size

        def __getattr__(self, name):
            return Buffer(0)

    named(Buffer)
    assert_distinct(lambda: [Buffer(1), Buffer(2)])


def test_register_gives_kinds_and_roles():
    @dataclasses.dataclass(frozen=True)
    class Name:
        text: str

    class Function:
        def __init__(self, params, body):
            self.body, self.params = body, params

    class Temporary(Name):
        pass

    named(Name, kind="var", roles={"text": "ignore"})
    named(Function, roles={"params": "def"})
    x, y, s, t = Name("x"), Name("y"), Temporary("s"), Temporary("t")
    assert_same(Function([x, y], x), Function([y, x], y))
    assert_differ(Function([x, y], x), Function([x, y], y), at="<root>.body")
    assert_same(Function([s], s), Function([t], t), stable=False)
    assert_differ(s, Temporary("s"), stable=False)


def test_registering_takes_effect_on_values_hashed_before():
    @dataclasses.dataclass(frozen=True)
    class Located:
        line: int

    class Holder(iso.Node, name="test.Holder"):
        item: object

    a, b = Holder(Located(1)), Holder(Located(2))
    assert iso.structural_hash(a) != iso.structural_hash(b)
    named(Located, roles={"line": "ignore"})
    assert_same(a, b)


@pytest.mark.parametrize(
    ("cls", "description", "message"),
    [
        (1, {}, "takes a class"),
        (list, {}, "already"),
        (iso.Node, {}, "already"),
        (Data, {"kind": "graph"}, "a kind is"),
        (Data, {"fields": "ab"}, "list of attribute names"),
        (Data, {"fields": ["a", "a"]}, "twice"),
        (Data, {"roles": {"c": "def"}}, "not a field"),
        (Data, {"roles": {"a": "bind"}}, "a role is"),
        (Data, {"rebuild": 1}, "function"),
    ],
)
def test_bad_registrations_are_refused(cls, description, message):
    with pytest.raises((TypeError, ValueError), match=message):
        iso.register(cls, **description)


class Hooked:
    def __init__(self, *parts):
        self.parts = parts

    def __structure__(self):
        yield from self.parts


class Var(iso.Node, kind="var"):
    pass


def test_the_names_roles_and_order_that_a_hook_yields_all_count():
    parts = [(), [("a", 1)], [("b", 1)], [("a", 1, "def")], [("a", 1), ("b", 1)], [("b", 1), ("a", 1)]]
    assert_distinct(lambda: [Hooked(*each) for each in parts])


def test_a_hook_binds_and_ignores():
    x, y = Var(), Var()
    assert_same(Hooked(("v", x, "def"), ("use", x)), Hooked(("v", y, "def"), ("use", y)))
    assert_same(Hooked(("a", 1), ("note", object(), "ignore")), Hooked(("a", 1)))


@pytest.mark.parametrize("base", [iso.Node, object])
def test_a_hook_stands_in_place_of_the_fields(base):
    class Sum(base):
        terms: tuple

        def __structure__(self):
            yield "sorted", sorted(self.terms)

    cls = dataclasses.dataclass(Sum) if base is object else Sum
    assert_same(cls((1, 2)), cls((2, 1)), stable=False)
    assert_differ(cls((1, 2)), cls((3, 1)), at="<root>.sorted[1]", stable=False)


def test_a_hooks_temporaries_are_not_mistaken_for_each_other():
    class Fresh(Hooked):
        def __structure__(self):
            yield "items", [list(self.parts) * 40] * 2

    named(Fresh)
    assert_distinct(lambda: [[Fresh(n) for n in (*range(50), last)] for last in (0, 1)])


@pytest.mark.parametrize("parts", [[1], [("a",)], [(1, 2)], [("a", 1), ("a", 2)], [("a", 1, "bind")]])
def test_a_bad_hook_is_refused(parts):
    assert_refused([Hooked(*parts)], iso.StructureError, "__structure__", at="<root>[0]")


def scaled(base, decorate=lambda cls: cls):
    """A class with a hook, and a subclass that adds a field."""

    @decorate
    class Size(base):
        n: int

        def __structure__(self):
            yield "size", self.n

    @decorate
    class Scaled(Size):
        unit: str

    return Scaled


@pytest.mark.parametrize(
    "cls",
    [
        *map(scaled, (iso.Node, msgspec.Struct, pydantic.BaseModel)),
        *(scaled(object, decorate) for decorate in (dataclasses.dataclass, attrs.define)),
    ],
)
def test_a_field_that_an_inherited_hook_leaves_out_is_refused(cls):
    for each in (cls, type(cls)("Below", (cls,), {})):
        assert_refused([each(n=1, unit="m")], iso.StructureError, "'unit'.*from Size", at="<root>[0]")

    class Vouched(cls):
        __structure__ = cls.__structure__

    assert_same(Vouched(n=1, unit="m"), Vouched(n=1, unit="s"), stable=False)


def test_so_is_what_a_plain_subclass_stores():
    class Private(Hooked):
        def __init__(self, unit):
            self.parts, self._unit = (), unit

    class Converted(Hooked):
        def __init__(self, text):
            self.parts, self.unit = (), text.lower()

    class Cached(Hooked):
        def __init__(self, n):
            self.parts, self._cache = [("n", n)], object()

    assert_refused(Private("m"), iso.StructureError, "'_unit'")
    assert_refused(Converted("m"), iso.StructureError, "'unit'")
    assert_same(Cached(1), Cached(1), stable=False)


def test_an_inherited_hook_may_read_or_yield_the_new_fields():
    class Commutative:
        __slots__ = ()

        def __structure__(self):
            yield "sorted", sorted(self.terms)
            yield from ((name, getattr(self, name)) for name in self.__match_args__[1:2])

    class Sum(Commutative, iso.Node, name="test.Sum"):
        terms: tuple
        start: int
        line: int = iso.field(role="ignore")

    assert_same(Sum((1, 2), 0, 10), Sum((2, 1), 0, 20))
    assert_differ(Sum((1, 2), 0, 10), Sum((1, 2), 1, 10), at="<root>.start")
