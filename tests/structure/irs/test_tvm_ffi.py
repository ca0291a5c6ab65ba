"""tvm-ffi's own objects, and the same programs in our nodes, with tvm-ffi as the oracle."""

import ctypes
import gc
import subprocess
import sys
from collections import Counter
from itertools import product
from random import Random
from typing import Any

import numpy as np
import pytest

import isomorph as iso
from isomorph.structure._engine import layout_of
from tests.structure import language
from tests.structure.programs import ORDERED_OPS, family

ffi = pytest.importorskip("tvm_ffi")
dataclasses = pytest.importorskip("tvm_ffi.dataclasses")
field, py_class = dataclasses.field, dataclasses.py_class


@py_class("isomorph.irs.Var", structural_eq="var")
class Var(ffi.Object):
    name: str = field(structural_eq="ignore")
    type: Any = None


@py_class("isomorph.irs.Box")
class Box(ffi.Object):
    value: Any
    note: Any = field(default=None, structural_eq="ignore")


@py_class("isomorph.irs.Typed")
class Typed(Box):
    dtype: ffi.dtype = field(kw_only=True)


@py_class("isomorph.irs.Load", structural_eq="dag")
class Load(ffi.Object):
    value: Any


@py_class("isomorph.irs.Fn")
class Fn(ffi.Object):
    params: Any = field(structural_eq="def")
    body: Any


@py_class("isomorph.irs.Let")
class Let(ffi.Object):
    var: Any = field(structural_eq="def-simple")
    value: Any


@py_class("isomorph.irs.Add")
class Add(ffi.Object):
    a: Any
    b: Any


@py_class("isomorph.irs.Sub")
class Sub(ffi.Object):
    a: Any
    b: Any


@py_class("isomorph.irs.Call", structural_eq="dag")
class Call(ffi.Object):
    op: Any
    args: Any


@py_class("isomorph.irs.Unique", structural_eq="singleton")
class Unique(ffi.Object):
    name: str


class Colour(dataclasses.Enum, type_key="isomorph.irs.Colour"):
    red = dataclasses.auto()
    green = dataclasses.auto()


FREE, UNIQUE = Var("free"), Unique("u")


def samples():
    x, y, n, load = Var("x"), Var("y"), Var("n"), Load(0)
    sized = Var("s", n)
    atoms = [
        None,
        0,
        1,
        True,
        1.0,
        0.0,
        -0.0,
        float("nan"),
        1 << 80,
        "",
        "int8",
        "long " * 9,
        b"int8",
        b"b" * 40,
    ]
    values = [ffi.dtype("int8"), ffi.dtype("int8x4"), ffi.device("cpu", 0), ffi.device("cpu", 1)]
    tensors = [ffi.from_dlpack(each) for each in (np.zeros(2), np.ones(2), np.zeros(3), np.zeros(2, "i8"))]
    containers = [ffi.Array([1, 2]), ffi.List([1, 2]), ffi.Shape([1, 2]), ffi.Shape([1]), ffi.Array([[1], 2])]
    maps = [cls({"long " * 9: last, "k": 1, 3: 4}) for cls in (ffi.Map, ffi.Dict) for last in (1, 2)]
    nodes = [
        *(Fn([x, y], body) for body in (x, y, FREE, ffi.Map({x: 1, y: 2}), ffi.Map({x: 2, y: 1}))),
        *(Fn([x, x], x), Fn(sized, n), Let(sized, n), Let(x, x), FREE, Var("other")),
        *(Box([load, load]), Box([load, Load(0)]), Box(1, note=x), Box(1)),
        *(Typed(1, dtype=ffi.dtype(name)) for name in ("int8", "uint8", "int8x2")),
        *(UNIQUE, Unique("u"), Colour.red, Colour.green),
    ]
    return [Box(each) for each in atoms + values + tensors + containers + maps + nodes]


@pytest.mark.parametrize("options", [(False, False), (True, False), (False, True)])
def test_verdicts_are_tvms(options):
    for a, b in product(samples(), samples()):
        same = ffi.structural_equal(a, b, *options)
        assert iso.structural_equal(a, b, *options) == same, (a, b)
        assert (iso.get_first_structural_mismatch(a, b, *options) is None) == same
        assert bool(iso.diff(a, b, *options)) != same
        if same:
            assert iso.structural_hash(a, *options) == iso.structural_hash(b, *options)


TWINS = {language.Op: Unique} | {getattr(language, x.__name__): x for x in (Var, Add, Sub, Fn, Let, Call)}
# Atoms that both libraries hold as they are, and compare by type and value.
ATOMS = (0, 1, -1, 1.0, 2.5, True, False, None, "", "a", "a longer string", b"a", language.Op("add"))


def translated(value, twins):
    """`twins` keeps the sharing, within a value and between values."""
    if not isinstance(value, tuple | iso.Node):
        return value
    if id(value) not in twins:
        if isinstance(value, tuple):
            twins[id(value)] = ffi.Array([translated(item, twins) for item in value])
        else:
            fields = [translated(getattr(value, name), twins) for name in value.__match_args__]
            twins[id(value)] = TWINS[type(value)](*fields)
    return twins[id(value)]


def steps(path):
    return [(int(step.kind), step.key) for step in path.to_steps()]


def is_variable(path, value):
    missing = path.depth and path.step.kind is iso.AccessKind.ARRAY_ITEM_MISSING
    return not missing and type(path.resolve(value)) is language.Var


@pytest.mark.parametrize("map_free_vars", [False, True])
def test_our_own_nodes_get_the_same_verdicts_and_paths(map_free_vars):
    verdicts = Counter()
    for seed in range(1500):
        a, b = family(Random(seed), ORDERED_OPS, 2, ATOMS)
        twins = {}
        peers = translated(a, twins), translated(b, twins)
        equal = iso.structural_equal(a, b, map_free_vars)
        assert equal == ffi.structural_equal(*peers, map_free_vars), seed
        verdicts[equal] += 1
        if equal:
            continue
        ours = iso.get_first_structural_mismatch(a, b, map_free_vars)
        theirs = ffi.get_first_structural_mismatch(*peers, map_free_vars)
        # We stop at two different free variables, where the peer first looks inside them.
        at_variables = not map_free_vars and is_variable(ours[0], a) and is_variable(ours[1], b)
        for our_path, their_path in zip(ours, theirs, strict=True):
            assert steps(our_path) == steps(their_path)[: our_path.depth if at_variables else None], seed
    assert min(verdicts[True], verdicts[False]) >= 300


def test_fingerprints_follow_the_verdicts():
    left, right = ([each for each in samples() if type(each.value) is not Unique] for _ in range(2))
    for a, b in product(left, right):
        assert (iso.fingerprint(a, True) == iso.fingerprint(b, True)) == ffi.structural_equal(a, b, True)


def test_a_singleton_without_a_registry_has_no_fingerprint():
    with pytest.raises(iso.StructureError, match="no identity outside this process"):
        iso.fingerprint(UNIQUE)


def test_paths_and_messages():
    x = Var("x")
    a, b = (Fn([x], ffi.Map({"a long key": [x, text]})) for text in ("a long text", "another text"))
    [change] = iso.diff(a, b)
    assert (str(change.left), change.message) == (
        "<root>.body['a long key'][1]",
        "'a long text' -> 'another text'",
    )
    assert iso.get_first_structural_mismatch(a, b)[0] == change.left
    assert change.right.resolve(b) == "another text"


def test_a_long_string_is_a_str():
    text = Box("long " * 9).value
    assert type(text) is not str and iso.structural_equal(text, "long " * 9)
    assert iso.fingerprint(text) == iso.fingerprint("long " * 9)


def test_depth_and_sharing():
    def tower():
        top = Box(0)
        for _ in range(1500):
            top = Box([top, top])
        return top

    a, b = tower(), tower()
    assert iso.structural_equal(a, b) and iso.fingerprint(a) == iso.fingerprint(b)
    assert sum(1 for _ in iso.walk(a)) == 1501


def test_a_list_that_holds_itself():
    knot = ffi.List([])
    knot.append(knot)
    with pytest.raises(iso.CycleError):
        iso.structural_hash(knot)
    knot.clear()


def test_no_handle_is_kept():
    x = Var("x")
    load = Load(Box(x))
    references = [ctypes.c_uint32.from_address(each.__chandle__()) for each in (x, load)]
    gc.collect()
    program = Fn([x], [load, load])
    before = [each.value for each in references]
    del x, load
    assert iso.structural_equal(program, program) and iso.fingerprint(program)
    assert str(iso.diff(program, Fn([], []))) and list(iso.walk(program))
    gc.collect()
    assert [each.value + 1 for each in references] == before


def test_refusals():
    @py_class("isomorph.irs.Hooked")
    class Hooked(ffi.Object):
        value: int

        def __s_equal__(self, other, equal):
            return False

        def __s_hash__(self, seed, combine):
            return seed

    @py_class("isomorph.irs.Plain", structural_eq=None)
    class Plain(ffi.Object):
        value: int

    for value, reason in [
        (Hooked(1), "an equality of its own"),
        (Plain(1), "no structural equality"),
        (ffi.convert(len), "cannot tell"),
        (ffi.get_global_func("ffi.Map")(1, "a", True, "b"), "keys"),
        (Box.__new__(Box), "holds no object"),
    ]:
        with pytest.raises(iso.StructureError, match=reason):
            iso.structural_hash([value])


def test_a_wrapper_of_another_type_is_refused():
    wrong = Typed.__new__(Typed)
    wrong.__move_handle_from__(Load(1))
    with pytest.raises(iso.StructureError, match="another type"):
        iso.structural_hash(wrong)


@pytest.mark.parametrize("value", [Box(1), ffi.Array([1]), ffi.Map({"k": 1})])
def test_rebuilding_is_refused(value):
    assert iso.rewrite(value, lambda node: node) is value
    with pytest.raises(iso.StructureError, match="structural_map"):
        iso.rewrite(value, lambda number: number + 1, of=int)
    with pytest.raises(iso.StructureError, match="structural_map"):
        iso.dumps(value)


def test_a_registration_wins():
    @py_class("isomorph.irs.Mine")
    class Mine(ffi.Object):
        kept: str
        dropped: int

    iso.register(Mine, fields=["kept"])
    assert iso.structural_equal(Box(Mine("long " * 9, 1)), Box(Mine("long " * 9, 2)))
    assert not iso.structural_equal(Mine("a", 1), Mine("b", 1))


@pytest.mark.parametrize("version", ["0.1.14", "0.1.15b1", "0.1.16+local", "0.1.13", "0.2.0", "0.10.14"])
def test_only_known_releases_are_read(version, monkeypatch):
    class Fresh(Box):
        """The version is looked at when a class is first met."""

    monkeypatch.setattr(ffi, "__version__", version)
    if version in ("0.1.13", "0.2.0", "0.10.14"):
        with pytest.raises(iso.UnsupportedTypeError, match="cannot read the objects of tvm-ffi"):
            layout_of(Fresh)
    else:
        assert layout_of(Fresh) is layout_of(Box)


def test_nothing_is_imported_until_a_value_is_met():
    code = "import sys, isomorph; isomorph.diff([1], [2]); sys.exit(any('tvm_' in m for m in sys.modules))"
    subprocess.run([sys.executable, "-c", code], check=True)
