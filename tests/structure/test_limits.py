"""Depth, sharing, cycles, leaks and hooks that misbehave."""

import collections
import dataclasses
import enum
import gc
import subprocess
import sys
import tracemalloc
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import isomorph as iso
from tests.structure.language import Data, Hooked
from tests.structure.verdicts import OPERATIONS, assert_differ, assert_refused, assert_same


class Box(iso.Node):
    item: object


class Dag(iso.Node, kind="dag"):
    item: object = iso.field(late=True)


class Var(iso.Node, kind="var"):
    item: object = iso.field(late=True)


class Knot(iso.Node):
    item: object = iso.field(late=True)


class Single(iso.Node, kind="singleton"):
    item: object


@pytest.fixture
def no_collection():
    """Collecting while a million objects are built takes most of the time, and deallocation needs none."""
    gc.disable()
    yield
    gc.enable()


def nest(wrap, depth, value):
    for _ in range(depth):
        value = wrap(value)
    return value


CHAINS = {
    "node": (Box, 10**6),
    "list": (lambda x: [x], 10**6),
    "tuple": (lambda x: (x,), 10**6),
    "dict": (lambda x: {"k": x}, 10**6),
    "dataclass": (Data, 10**6),
    "dag": (Dag, 30_000),
    "map": (lambda x: iso.Map({"k": x}), 30_000),
    "deque": (lambda x: collections.deque([x]), 10_000),
    "hook": (Hooked, 20_000),
    "singleton": (Single, 20_000),
    "set": (lambda x: frozenset([x, 0]), 20_000),
    "set of sets": (lambda x: frozenset([x, frozenset([None])]), 5000),
    "key": (iso.StructuralKey, 20_000),
}


@pytest.mark.parametrize(
    ("shape", "depth"),
    [(shape, 3000) for shape in CHAINS]
    + [pytest.param(shape, depth, marks=pytest.mark.sweep) for shape, (_, depth) in CHAINS.items()],
)
@pytest.mark.usefixtures("no_collection")
def test_a_deep_chain(shape, depth):
    wrap, _ = CHAINS[shape]
    bottom = Box(1)
    freed = weakref.ref(bottom)
    a, b = nest(wrap, depth, bottom), nest(wrap, depth, Box(2))
    # The results are named, because pytest would print the operands of an assertion that failed.
    equal = iso.structural_equal(a, a)
    digests = {digest(x) for digest in (iso.structural_hash, iso.fingerprint) for x in (a, b)}
    reached, shown = iso.get_first_structural_mismatch(a, b)[0].depth, repr(Box(a))
    del a, b, bottom
    assert equal
    assert len(digests) == 4
    assert reached == (1 if shape.startswith("set") else depth + 1)
    assert len(shown) <= 600
    assert freed() is None


DOUBLINGS = {
    "node": lambda x: Box((x, x)),
    "dag": lambda x: Dag((x, x)),
    "list": lambda x: [x, x],
    "tuple": lambda x: (x, x),
    "dict": lambda x: {"a": x, "b": x},
    "dict of tuples": lambda x: {(0,): x, (1,): x},
    "map": lambda x: iso.Map({"a": x, "b": x}),
    "ordered dict": lambda x: collections.OrderedDict(a=x, b=x),
    "deque": lambda x: collections.deque([x, x]),
    "namespace": lambda x: SimpleNamespace(a=x, b=x),
    "dataclass": lambda x: Data([x, x]),
    "hook": lambda x: Hooked([x, x]),
    "set": lambda x: frozenset([Box((0, x)), Box((1, x))]),
    "key": lambda x: iso.StructuralKey([x, x]),
    "object array": lambda x: np.fromiter([x, x], object),
}


@pytest.mark.parametrize("shape", DOUBLINGS)
def test_a_doubling_graph(shape):
    a, b, c = (Box(nest(DOUBLINGS[shape], 200, leaf)) for leaf in (1, 1, 2))
    assert_same(a, b)
    assert_differ(a, c)
    assert len(repr(a)) <= 600


@pytest.mark.parametrize("shape", [shape for shape in DOUBLINGS if shape not in ("set", "key")])
def test_a_doubling_graph_over_a_variable(shape):
    a, b = (Box(nest(DOUBLINGS[shape], 200, Var(0))) for _ in range(2))
    assert_same(a, b, map_free_vars=True)
    assert_differ(a, b, stable=False)


def test_maps_compare_deep_and_shared_values():
    for wrap, depth in (CHAINS["map"], (DOUBLINGS["map"], 200)):
        assert len({nest(wrap, depth, leaf) for leaf in (1, 1, 2)}) == 2


@pytest.mark.parametrize("cls", [Dag, Var])
def test_a_cycle_through_a_numbered_node(cls):
    def ring(length):
        first = cls()
        first.item = [nest(cls, length - 1, first)]
        return first

    assert_same(ring(3), ring(3), map_free_vars=True)
    assert_differ(ring(3), ring(2), map_free_vars=True)
    assert len(repr(ring(1))) <= 600


@pytest.mark.parametrize("shape", [shape for shape in DOUBLINGS if shape not in ("dag", "key")])
def test_any_other_cycle_is_refused(shape):
    knot = Knot()
    knot.item = DOUBLINGS[shape](knot)
    assert_refused(knot, iso.CycleError)


def test_cycles_of_lists_dicts_and_keys_are_refused():
    items, table, through_key = [], {}, []
    items.append(nest(Box, 1000, items))
    table["self"] = table
    through_key.append(iso.StructuralKey(through_key))
    for value in (items, table):
        assert_refused(value, iso.CycleError)
    with pytest.raises(iso.CycleError):
        iso.fingerprint(through_key)


def fail():
    raise ZeroDivisionError


def test_an_error_in_a_hook_reaches_the_caller():
    assert_refused({"k": [Hooked(1, fail)]}, ZeroDivisionError)
    assert_refused({Hooked(1, fail), Hooked(2, fail)}, ZeroDivisionError)


@pytest.mark.parametrize("change", [list.clear, list.pop, lambda items: items.extend(range(1000))])
@pytest.mark.parametrize("operation", OPERATIONS)
def test_a_hook_that_resizes_the_list_being_walked(operation, change):
    items = []
    items += [Hooked([1], lambda: change(items)), *([n] for n in range(100))]
    with pytest.raises(RuntimeError, match="changed"):
        operation(items)


def test_a_hook_that_starts_another_walk():
    def make(x, y, use):
        def walk(depth):
            inner = [y, x, Hooked(0, lambda: depth and walk(depth - 1))]
            assert iso.structural_equal(inner, inner, map_free_vars=True)

        return [x, y, Hooked(1, lambda: walk(2)), use]

    x, y = Var(0), Var(0)
    assert_same(make(x, y, x), make(y, x, y), map_free_vars=True)
    assert_differ(make(x, y, x), make(x, y, y), at="<root>[3]", map_free_vars=True)


def cyclic():
    items = []
    items.append(items)
    return items


ENDINGS = {
    "success": lambda: 1,
    "unsupported": object,
    "cycle": cyclic,
    "unassigned": Dag,
    "hook": lambda: Hooked(1, fail),
    "hook in a key": lambda: {Hooked(1, fail), Hooked(2, fail)},
    "ambiguous keys": lambda: {Box(1), Box(1)},
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_nothing_leaks(ending):
    shared = [list(range(1000, 1030)), "text" * 100, 2**100]
    parts = [shared, shared, Dag(shared), Data(shared), Hooked(shared), {(1,): shared, (2,): 0}, np.arange(3)]
    parts += [iso.StructuralKey(shared), iso.Map({"a": shared}), ENDINGS[ending]()]
    value, other = Box(parts), Box([*parts[:-1], 2])
    watched = [value, *parts[:-1], *shared, Box, Data]

    def work(times):
        failures = 0
        for _ in range(times):
            assert iso.get_first_structural_mismatch(Box(parts[:-1]), other) is not None
            for operation in OPERATIONS:
                try:
                    operation(value)
                except (iso.StructureError, ZeroDivisionError):
                    failures += 1
        assert failures == (0 if ending == "success" else times * len(OPERATIONS))
        gc.collect()
        sys._clear_type_cache()  # It keeps the names of recent look-ups.
        return tracemalloc.get_traced_memory()[0], [sys.getrefcount(each) for each in watched]

    tracemalloc.start()
    try:
        (size, counts), (later_size, later_counts) = work(20), work(200)
    finally:
        tracemalloc.stop()
    assert later_counts == counts
    assert later_size - size < 200 * 16


def test_a_failed_constructor_lets_go_of_its_arguments():
    item = []
    before = sys.getrefcount(item)
    for attempt in (lambda: Box(item, item), lambda: Box(item, item=item), lambda: Single(item)):
        with pytest.raises((TypeError, iso.StructureError)):
            attempt()
    gc.collect()
    assert sys.getrefcount(item) == before


def rebuilt_by_itself():
    cls = type("Local", (), {"__slots__": ("item",), "__init__": lambda self, n: setattr(self, "item", n)})
    return iso.register(cls, rebuild=cls)


def test_classes_made_at_run_time_are_freed():
    classes = [
        *(type(base)("Local", (base,), {}) for base in (Box, Dag, Var, Single, Hooked)),
        dataclasses.make_dataclass("Local", ["item"]),
        dataclasses.make_dataclass("Local", ["item"], slots=True),
        collections.namedtuple("Local", "item"),
        enum.Enum("Local", "A"),
        rebuilt_by_itself(),
    ]
    assert len({iso.structural_hash([cls(1), cls]) for cls in classes}) == len(classes)
    references = [weakref.ref(cls) for cls in classes]
    del classes
    gc.collect()
    assert [reference() for reference in references] == [None] * len(references)


def test_a_new_class_at_a_dead_ones_address_is_described_anew():
    for n in range(30):
        cls = dataclasses.make_dataclass("Local", [f"field{n}"])
        assert_differ(cls(1), cls(2), at=f"<root>.field{n}", stable=False)
        del cls
        gc.collect(1)


def test_importing_and_walking_load_no_array_library():
    program = (
        "import sys, isomorph, fractions; isomorph.fingerprint([1, {'a': fractions.Fraction(1)}]);"
        "print(sorted({'numpy', 'onnx', 'torch', 'jax'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
