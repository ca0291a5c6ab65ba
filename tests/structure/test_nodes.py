"""Declaring nodes: constructors, kinds, roles and class options."""

import dataclasses
import gc
import inspect
import weakref
from typing import ClassVar, Generic, TypeVar

import pytest

import isomorph as iso
from tests.structure.verdicts import assert_differ, assert_refused, assert_same

T = TypeVar("T")


class Var(iso.Node, kind="var"):
    name: str = iso.field(role="ignore")
    type: object = "f32"


class Add(iso.Node):
    a: object
    b: object


class Sub(Add):
    pass


class Lambda(iso.Node):
    params: object = iso.field(role="def")
    body: object


class Let(iso.Node):
    var: object = iso.field(role="def-simple")
    value: object


class Call(iso.Node, kind="dag"):
    args: object


class Op(iso.Node, kind="singleton"):
    name: object


class Function(iso.Node, kind="dag"):
    body: object = iso.field(late=True, default=...)


class Shape(iso.Node, eq=True):
    dims: object


def test_arguments_go_by_position_or_keyword():
    for node in (Add(1, 2), Add(1, b=2), Add(b=2, a=1)):
        assert (node.a, node.b) == (1, 2)


@pytest.mark.parametrize(
    ("args", "keywords", "message"),
    [
        ((1,), {}, "'b'"),
        ((1, 2, 3), {}, "2 positional"),
        ((1, 2), {"a": 1}, "two"),
        ((1, 2), {"c": 1}, "'c'"),
    ],
)
def test_bad_arguments_are_named(args, keywords, message):
    with pytest.raises(TypeError, match=message):
        Add(*args, **keywords)


def test_defaults_factories_and_keyword_only_fields():
    class Base(iso.Node):
        span: object = iso.field(default=None, kw_only=True)

    class Child(Base):
        count: ClassVar[int] = 3
        label: "ClassVar[str]" = "child"
        a: int
        items: list = iso.field(default_factory=list)

    assert (Child(1).span, Child(1, span=2).span, Child.count, Child.label) == (None, 2, 3, "child")
    assert Child(1).items == []
    assert Child(1).items is not Child(1).items
    assert list(inspect.signature(Child).parameters) == ["a", "items", "span"]
    with pytest.raises(TypeError, match="positional"):
        Child(1, [], 2)


def test_nodes_are_immutable_slotted_and_weakly_referenced():
    node = Add(1, 2)
    for change in (lambda: setattr(node, "a", 0), lambda: setattr(node, "c", 0), lambda: delattr(node, "a")):
        with pytest.raises(AttributeError, match="immutable"):
            change()
    assert not hasattr(node, "__dict__")
    assert weakref.ref(node)() is node


def test_subclasses_inherit_fields_roles_and_kind():
    class Sized(Var, name="test.Sized"):
        size: int = 0

    x, y = Sized("x", size=2), Sized("y", size=2)
    assert_same(Lambda(x, x), Lambda(y, y))
    assert_differ(Lambda(x, 0), Lambda(Sized("x", size=3), 0), at="<root>.params.size")
    assert_differ(Add(1, 2), Sub(1, 2), at="<root>")


def test_match():
    match Sub(1, Add(2, 3)):
        case Add(a, Add(b, b=c)):
            found = (a, b, c)
    assert found == (1, 2, 3)


def test_generic_classes_and_mixins():
    class Doubling:
        __slots__ = ()

        def doubled(self):
            return 2 * self.item

    class Box(Doubling, iso.Node, Generic[T], name="test.Box"):
        item: T

    assert Box[int](2).doubled() == 4
    assert_same(Box[int](2), Box(2))


def test_post_init_checks():
    class Positive(iso.Node):
        n: int

        def __post_init__(self):
            if self.n <= 0:
                raise ValueError("not positive")

    assert Positive(1).n == 1
    with pytest.raises(ValueError, match="not positive"):
        Positive(0)


def test_new_may_convert_arguments():
    class Items(iso.Node):
        items: tuple

        def __new__(cls, items):
            return super().__new__(cls, tuple(items))

    class More(Items):
        pass

    assert Items([1]).items == More([1]).items == (1,)


def test_repr_is_bounded():
    assert repr(Add(1, (Var("x"),))) == "Add(a=1, b=(Var(name='x', type='f32'),))"
    for big in ("x" * 10**6, 10**10000, list(range(10**5)), dict.fromkeys(range(10**5)), range(10**10000)):
        assert len(repr(Add(big, big))) <= 600


def test_eq_goes_by_identity_unless_asked():
    assert Add(1, 2) != Add(1, 2)
    assert len({Add(1, 2), Add(1, 2)}) == 2
    assert Shape((1, 2)) == Shape((1, 2))
    assert Shape((1, 2)) != Shape((1, 2.0))
    assert len({Shape([1]), Shape([1])}) == 1


def test_the_engine_never_calls_eq_or_hash():
    armed = []

    class Symbol(iso.Node, name="test.Symbol"):
        n: int

        def __eq__(self, other):
            assert not armed
            return self is other

        def __hash__(self):
            assert not armed
            return 0

    def make(n):
        return [{Symbol(1): 1}, {Symbol(1): 1, Symbol(2): 2}, iso.Map({Symbol(1): 0}), {Symbol(1), Symbol(n)}]

    a, b, c = make(2), make(2), make(3)
    armed.append(True)
    assert_same(a, b)
    assert_differ(a, c)


def test_overloading_eq_leaves_a_node_hashable():
    class Symbol(iso.Node):
        def __eq__(self, other):
            return Add(self, other)

    symbol = Symbol()
    assert {symbol: 1}[symbol] == 1
    assert isinstance(symbol == 1, Add)


def test_name_stands_for_the_class_in_fingerprints():
    def declare(**options):
        class Local(iso.Node, **options):
            a: int

        return Local

    assert iso.fingerprint(declare(name="l.A")(1)) == iso.fingerprint(declare(name="l.A")(1))
    assert iso.fingerprint(declare(name="l.A")(1)) != iso.fingerprint(declare(name="l.B")(1))
    assert iso.fingerprint(declare(name="l.A")(1)) != iso.fingerprint(declare(name="l.A", kind="dag")(1))
    for value in (declare()(1), declare()):
        with pytest.raises(iso.StructureError, match="name="):
            iso.fingerprint(value)


def test_sharing_counts_only_for_dag_nodes():
    tree, dag = Add(1, 2), Call(1)
    assert_same((tree, tree), (tree, Add(1, 2)))
    assert_same((dag, dag), (Call(1),) * 2)
    assert_differ((dag, dag), (dag, Call(1)), at="<root>[1]")


def test_bound_variables_are_renamed_and_free_ones_are_not():
    x, y = Var("x"), Var("y")
    assert_same(Lambda((x,), Add(x, 1)), Lambda((y,), Add(y, 1)))
    assert_differ(Add(x, 1), Add(Var("x"), 1), at="<root>.a", stable=False)
    assert_same(Add(x, 1), Add(y, 1), map_free_vars=True)
    with pytest.raises(iso.StructureError, match="map_free_vars"):
        iso.fingerprint(Add(x, 1))


def test_numbers_never_expire():
    x, y, z = Var("x"), Var("y"), Var("z")
    assert_same([Let(x, 1), Add(x, x)], [Let(y, 1), Add(y, y)])
    assert_differ([Lambda(x, x), Lambda(x, x)], [Lambda(y, y), Lambda(z, z)], at="<root>[1].params")


def test_def_binds_the_fields_of_variables_and_def_simple_does_not():
    n, m = Var("n"), Var("m")
    x, y = Var("x", (n,)), Var("y", (m,))
    assert_same(Lambda(x, n), Lambda(y, m))
    assert_differ(Let(x, 0), Let(y, 0), at="<root>.var.type[0]", stable=False)
    assert_same(Let(x, 0), Let(Var("z", (n,)), 0), stable=False)
    assert_same(Lambda(Let(x, 0), n), Lambda(Let(y, 0), m))


def test_singletons_are_interned_by_exact_value():
    assert Op("add") is Op(name="add")
    assert Op((Op("a"), float("nan"))) is Op((Op("a"), float("nan")))
    assert len({Op(1), Op(1.0), Op(True), Op(0.0), Op(-0.0)}) == 5
    reference = weakref.ref(Op("short-lived"))
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize("value", [Var("x"), Call(1), [1], ({},), Add(1, bytearray()), iso.Map({1: {2}})])
def test_singletons_hold_only_constants(value):
    with pytest.raises(iso.StructureError, match="singleton"):
        Op(value)


def test_a_late_field_is_assigned_once():
    f, g = Function(), Function()
    assert_refused([f], iso.StructureError, "late", at="<root>[0].body")
    f.body, g.body = Add(f, 1), Add(g, 1)
    assert_same(f, g)
    for assigned in (f, Function(1)):
        with pytest.raises(AttributeError, match="already"):
            assigned.body = 2


def test_getattr_does_not_make_a_late_field_look_assigned():
    class Symbol(Function):
        def __getattr__(self, name):
            return Add(self, name)

    symbol = Symbol()
    symbol.body = 1
    assert symbol.body == 1


def declare(namespace, annotated="a", bases=(iso.Node,), **options):
    namespace = {"__annotations__": dict.fromkeys(annotated, object), **namespace}
    return type(iso.Node)("Bad", bases, namespace, **options)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: declare({}, kind="graph"), "a kind is"),
        (lambda: declare({}, name=""), "name="),
        (lambda: declare({"a": []}), "default_factory"),
        (lambda: declare({"a": 1}, "ab"), "follows"),
        (lambda: declare({"b": iso.field()}), "annotation"),
        (lambda: declare({"a": dataclasses.field(compare=False)}), "isomorph.field"),
        (lambda: declare({"__init__": lambda self: None}), "__post_init__"),
        (lambda: declare({"a": 1}, "", (Add,)), "hides"),
        (lambda: declare({"a": iso.field(late=True)}, eq=True), "late"),
        (lambda: declare({"a": iso.field(late=True), "__hash__": lambda self: 0}, eq=True), "late"),
        (lambda: declare({"a": iso.field(late=True)}, bases=(Shape,)), "late"),
        (lambda: declare({"a": iso.field(late=True)}, kind="singleton"), "late"),
        (lambda: iso.field(role="define"), "a role is"),
        (lambda: iso.field(default=1, default_factory=int), "not both"),
        (lambda: iso.field(late=True, default=1), "no default"),
    ],
)
def test_bad_declarations_are_refused(attempt, message):
    with pytest.raises((TypeError, ValueError), match=message):
        attempt()


@pytest.mark.parametrize("marker", [dataclasses.KW_ONLY, "dataclasses.KW_ONLY"])
def test_the_marker_of_keyword_only_fields(marker):
    cls = type(iso.Node)("Marked", (iso.Node,), {"__annotations__": {"a": int, "_": marker, "b": int}})
    assert repr(cls(1, b=2)) == "Marked(a=1, b=2)"
    with pytest.raises(TypeError, match="takes 1 positional"):
        cls(1, 2)


def test_two_bases_with_fields():
    with pytest.raises(TypeError, match="two bases with fields"):
        type(iso.Node)("Both", (Add, Var), {})


def test_our_field_in_a_dataclass_is_not_silently_a_default():
    @dataclasses.dataclass
    class Binder:
        variable: object = iso.field(role="def")

    with pytest.raises(iso.StructureError, match=r"Binder\.variable .* only a Node reads"):
        iso.structural_hash(Binder(1))
