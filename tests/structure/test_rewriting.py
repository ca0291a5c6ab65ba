"""Walking, rewriting, replacing and sharing."""

import ast
import dataclasses
import gc
import sys
import threading
from collections import OrderedDict, defaultdict, deque, namedtuple
from types import SimpleNamespace

import attrs
import msgspec
import numpy as np
import pydantic
import pytest

import isomorph as iso
from isomorph import ir
from tests.ir.random_graphs import random_graph
from tests.structure.language import Add, Call, Fn, Loop, Op, Sub, Var
from tests.structure.programs import ORDERED_OPS
from tests.structure.test_properties import formed_family, is_stable, seeded
from tests.structure.verdicts import assert_same


class Num(iso.Node):
    value: int
    span: object = iso.field(role="ignore", default=None)


def bump(node):
    return iso.replace(node, value=node.value + 1) if isinstance(node, Num) else node


def test_walk_gives_each_distinct_node_once_in_either_order():
    one, two = Num(1), Num(2)
    shared = Add(one, two)
    root = Sub([shared, {"k": shared}], one)
    assert list(iso.walk(root)) == [one, two, shared, root]
    assert list(iso.walk(root, "pre")) == [root, shared, one, two]
    assert list(iso.walk(root, of=(Add, Sub))) == [shared, root]
    assert list(iso.walk(root, of=int)) == [1, 2]
    assert list(iso.walk(root, prune=lambda node: node is shared)) == [shared, one, root]
    with pytest.raises(TypeError, match="prune= takes a function"):
        iso.walk(root, prune=True)
    assert list(iso.walk(Num(1, span=two), of=Num)) != [two]
    for order in ("pre", "post"):
        assert all(path.resolve(root) is node for path, node in iso.walk(root, order, paths=True))
    with pytest.raises(ValueError, match="'in'"):
        iso.walk(root, "in")
    with pytest.raises(iso.UnsupportedTypeError, match=r"<root>\.b"):
        list(iso.walk(Add(1, object())))


def test_the_path_of_a_node_inside_a_key_is_that_of_its_entry():
    root = [{Add(Num(1), 0): Num(2)}, Num(3)]
    paths = [str(path) for path, _ in iso.walk(root, of=Num, paths=True)]
    assert paths[0] == paths[1]
    assert paths[2] == "<root>[1]"


def test_rewrite_keeps_sharing_ignored_fields_and_what_did_not_change():
    shared, untouched, span = Add(Num(1, span="here"), 0), Add(Var("x"), [1]), object()
    seen = []
    result = iso.rewrite((shared, untouched, shared, Num(5, span)), lambda n: seen.append(n) or bump(n))
    assert result[0] is result[2]
    assert (result[0].a.value, result[0].a.span, result[3].span) == (2, "here", span)
    assert result[1] is untouched
    assert [type(node) for node in seen] == [Num, Add, Var, Add, Num]
    assert seen[1].a.value == 2


@dataclasses.dataclass(frozen=True)
class Data:
    item: object
    note: str = dataclasses.field(default="", compare=False)


@dataclasses.dataclass
class Derived:
    item: Num
    double: int = dataclasses.field(init=False)

    def __post_init__(self):
        self.double = 2 * self.item.value


@attrs.frozen
class Attrs:
    _item: object


class Struct(msgspec.Struct, frozen=True):
    item: object


class Model(pydantic.BaseModel, extra="allow"):
    item: object


@iso.register
class Plain:
    def __init__(self, item):
        self.items = [item]


class Hooked:
    def __init__(self, item):
        self.hidden = item

    def __structure__(self):
        yield "item", self.hidden


class Rebuilt(Hooked):
    @classmethod
    def __rebuild__(cls, item):
        return cls(item)


Pair = namedtuple("Pair", "a b")


def objects(item):
    array = np.empty((1, 2), object)
    array[0, 0] = item
    return array


HOLDERS = [
    lambda n: (0, [n]),
    lambda n: {n: 1, "k": n},
    lambda n: iso.Map({iso.StructuralKey([n], map_free_vars=True): n}),
    lambda n: ({n}, frozenset([n])),
    lambda n: OrderedDict(b=n, a=1),
    lambda n: defaultdict(list, a=n),
    lambda n: deque([n], maxlen=3),
    lambda n: slice(n, None),
    lambda n: Data(n, "note"),
    lambda n: Pair(n, 1),
    lambda n: Model(item=n, more=n),
    lambda n: ast.Constant(n, lineno=3),
    *(Derived, Attrs, Struct, Plain, Rebuilt, objects),
]


@pytest.mark.parametrize("holder", HOLDERS)
def test_rewrite_reaches_into_every_kind_of_holder(holder):
    before = holder(Num(1))
    assert_same(iso.rewrite(before, bump), holder(Num(2)))
    assert_same(before, holder(Num(1)))
    assert iso.rewrite(before, lambda node: node) is before


def test_what_cannot_be_rebuilt_is_refused_with_its_path():
    with pytest.raises(iso.StructureError, match=r"<root>\[1\].*__rebuild__"):
        iso.rewrite([0, Hooked(Num(1))], bump)
    with pytest.raises(iso.StructureError, match="two keys"):
        iso.rewrite({Num(1): "a", Num(2): "b"}, lambda _: 0)
    knot = [Num(1)]
    knot.append(knot)
    with pytest.raises(iso.CycleError):
        iso.rewrite(knot, bump)


def test_an_exception_carries_the_path_and_leaks_nothing():
    leaf = Num(0)
    root = Add(1, [Num(1), leaf])
    count = sys.getrefcount(leaf)
    with pytest.raises(ZeroDivisionError, match=r"<root>\.b\[1\]") as caught:
        iso.rewrite(root, lambda node: Num(1 // node.value), of=Num)
    assert caught.value.path.resolve(root) is leaf
    del caught
    gc.collect()
    assert sys.getrefcount(leaf) == count


def loop(number):
    result = Loop("l")
    result.body = Add(Call(Op("f"), (result,)), Num(number))
    return result


def test_one_change_rebuilds_the_whole_cycle():
    old = loop(1)
    targets = []
    new = iso.rewrite(old, lambda n: (isinstance(n, Call) and targets.append(n.args[0])) or bump(n))
    assert targets == [old]
    assert new.body.a.args[0] is new
    assert_same(new, loop(2))
    assert_same(old, loop(1))
    assert_same(iso.rewrite(old.body, bump), loop(2).body)


def test_a_cycle_may_be_wrapped():
    new = iso.rewrite(loop(1), lambda node: Call(Op("g"), (node,)), of=Loop)
    assert new.args[0].body.a.args[0] is new


@dataclasses.dataclass(eq=False)
class Block:
    value: object
    next: object = None


iso.register(Block, kind="dag")


def test_cycles_through_lists_and_foreign_objects_are_kept():
    def through_list(number):
        call = Call(Num(number), [])
        call.args.append({"back": call})
        return call

    def through_blocks(number):
        first = Block(Num(number))
        first.next = Block(0, first)
        return first

    def through_namespace(number):
        call = Call(Num(number), SimpleNamespace())
        call.args.back = call
        return call

    for make in (through_list, through_blocks, through_namespace):
        assert_same(iso.loads(iso.dumps(make(1))), make(1))
        assert_same(iso.rewrite(make(1), bump), make(2))


def test_rewritten_graphs_stay_well_formed():
    for seed in range(40):
        graph = random_graph(seed)
        there = iso.rewrite(graph, lambda p: ir.Primitive(p.name + "_", p.attributes), of=ir.Primitive)
        ir.verify(there)
        back = iso.rewrite(there, lambda p: ir.Primitive(p.name[:-1], p.attributes), of=ir.Primitive)
        assert_same(back, graph)


def test_fixed_point():
    def lower(node):
        return Num(node.value - 1) if node.value else node

    assert iso.rewrite_to_fixed_point([Num(5)], lower)[0].value == 0
    with pytest.raises(iso.StructureError, match="within 3 passes"):
        iso.rewrite_to_fixed_point([Num(5)], lower, limit=3)


def test_replace():
    assert iso.replace(Data(1, "note"), item=2) == Data(2)
    assert iso.replace(Data(1, "note"), item=2).note == "note"
    assert iso.replace(Op("a"), name="b") is Op("b")
    assert not hasattr(iso.replace(Loop("a"), label="b"), "body")
    with pytest.raises(TypeError, match="no field 'c'"):
        iso.replace(Add(1, 2), c=3)
    with pytest.raises(TypeError, match="list"):
        iso.replace([1], a=2)


@pytest.mark.parametrize("make", [lambda n: complex(n, 1), range, np.float32, lambda n: (n, [n])])
def test_share_tells_apart_the_fields_that_a_hook_makes_anew(make):
    class Hooked:
        def __init__(self, number):
            self.number = number

        def __structure__(self):
            yield "made", make(self.number)

    values = [Hooked(number) for number in range(20)]
    assert [each.number for each in iso.share(values)] == list(range(20))


def test_share_merges_equal_values_whose_hook_makes_a_tuple():
    class Row:
        def __init__(self, cells):
            self.cells = list(cells)

        def __structure__(self):
            yield "cells", tuple(self.cells)

        __rebuild__ = classmethod(lambda cls, cells: cls(cells))

    rows = iso.share([Row([number % 5, 0]) for number in range(20)])
    assert [row.cells[0] for row in rows] == [0, 1, 2, 3, 4] * 4
    assert len(set(map(id, rows))) == 5


def test_share_merges_equal_subtrees_but_no_variables_or_dag_nodes():
    x, y = Var("x"), Var("y")
    twins = [Add(x, (1.5,)), Add(x, (1.5,)), np.arange(3), np.arange(3)]
    others = [Add(y, (1.5,)), Add(x, (1,)), Add(x, (True,)), Fn(x, x), Fn(y, y), Call(0, ()), Call(0, ())]
    result = iso.share(twins + others)
    assert result[0] is result[1]
    assert result[2] is result[3]
    assert len(set(map(id, result))) == len(others) + 2


@seeded(200)
def test_laws(ops, rng, map_free_vars):
    for value in formed_family(rng, ops, 2, False):
        assert iso.rewrite(value, lambda node: node) is value
        seen = []
        iso.rewrite(value, lambda node, seen=seen: seen.append(node) or node)
        assert list(map(id, seen)) == list(map(id, iso.walk(value)))
        assert len(set(map(id, seen))) == len(seen)
        stable = is_stable(value, False)
        if stable:
            assert_same(iso.rewrite(value, iso.replace, of=(Add, Sub, Call, Loop)), value)
        if stable or ops is ORDERED_OPS:  # Otherwise the addresses of variables may decide an order of keys.
            assert_same(iso.share(value), value, stable=stable)
            assert_same(iso.refresh(value), value, stable=stable)


@pytest.mark.parametrize("depth", [20_000, pytest.param(1_000_000, marks=pytest.mark.sweep)])
def test_depth_and_sharing(depth):
    deep = wide = Num(0)
    for _ in range(depth):
        deep = Add(deep, 0)
    for _ in range(200):
        wide = Add(wide, wide)
    for root, count in ((deep, depth + 1), (wide, 201)):
        assert sum(1 for _ in iso.walk(root)) == count
        assert next(iso.walk(iso.rewrite(root, bump, of=Num))).value == 1


@dataclasses.dataclass
class Rotation:
    """Its constructor converts, sorts, derives, resets and makes a variable."""

    items: list
    angle: float
    rank: int = dataclasses.field(init=False, default=0)
    lock: object = dataclasses.field(init=False, compare=False)

    def __post_init__(self):
        self.items = sorted(self.items, key=repr)
        self.angle = self.angle / 180
        self.rank = len(self.items)
        self.lock = threading.Lock()
        self.dtype = None
        self.result = Var("result")


@attrs.frozen
class Scaled:
    item: object
    size: int = attrs.field(converter=lambda size: 8 * size)


@dataclasses.dataclass
class Product:
    """Its constructor orders, derives and keeps a closure, and leaves `note` to a later pass."""

    a: object
    b: object
    note: str = dataclasses.field(init=False, default="")
    count: int = dataclasses.field(init=False, default=0)
    first: object = dataclasses.field(init=False, compare=False)

    def __post_init__(self):
        self.a, self.b = sorted((self.a, self.b), key=repr)
        self.count = len({self.a, self.b})
        self.first = lambda a=self.a: a


def test_refresh_and_share_keep_what_a_constructor_would_convert_or_reset():
    x = Var("x")
    rotation = Rotation([x], 90.0)
    rotation.dtype = "f16"
    program = Fn((x, rotation.result), (rotation, Scaled(x, 2), [1], Scaled([1], 3)))
    for copy in (iso.refresh(program), iso.share(program)):
        assert copy is not program and iso.structural_equal(copy, program)
    assert iso.refresh(program).body[0].lock is not rotation.lock


def test_a_second_conversion_is_refused():
    x = Var("x")
    with pytest.raises(iso.StructureError, match=r"Rotation\(\) changes its field 'angle'"):
        iso.substitute(Rotation([x], 90.0), {x: 1})
    with pytest.raises(iso.StructureError, match=r"Scaled\(\) changes its field 'size'"):
        iso.replace(Scaled(1, 2), item=2)
    assert iso.replace(Rotation([1], 90.0), angle=45.0).angle == 0.25


def test_replace_derives_anew_and_sets_what_it_is_asked_to():
    product = Product(2, 2)
    product.note = "later"
    changed = iso.replace(product, b=1)
    assert (changed.a, changed.b, changed.count, changed.first(), changed.note) == (1, 2, 2, 1, "later")
    assert iso.replace(product, count=7).count == 7
