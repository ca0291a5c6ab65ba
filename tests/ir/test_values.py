import subprocess
import sys
from collections import namedtuple

import numpy as np
import pytest
from hypothesis import given

from isomorph import ir
from isomorph.ir import types as T
from isomorph.structure import CycleError, field, fingerprint, structural_equal
from tests.ir import strategies

I64 = T.Int(64)

FORMS = [
    (ir.BoolImm(True), "true", "Bool(1)", T.Bool()),
    (ir.BoolImm(False), "false", "Bool(0)", T.Bool()),
    (ir.IntImm(3), "3", "I64(3)", I64),
    (ir.IntImm(-128, bits=8), "-128", "I8(-128)", T.Int(8)),
    (ir.UIntImm(3, 8), "3", "U8(3)", T.UInt(8)),
    (ir.FloatImm(1.5), "1.5", "F64(1.5)", T.Float(64)),
    (ir.FloatImm(0.1, 32), "0.1", "F32(0.1)", T.Float(32)),
    (ir.FloatImm(0), "0.0", "F64(0.0)", T.Float(64)),
    (ir.FloatImm(-0.0), "-0.0", "F64(-0.0)", T.Float(64)),
    (ir.FloatImm(float("nan")), "nan", "F64(nan)", T.Float(64)),
    (ir.StringImm("abc"), "abc", '"abc"', T.String()),
    (ir.StringImm('é"\\\n\ud800'), 'é"\\\n\ud800', r'"é\"\\\n\ud800"', T.String()),
    (ir.ValueTuple([1, "s"]), "(1, s)", '(I64(1), "s")', T.Tuple([I64, T.String()])),
    (ir.ValueTuple([1]), "(1,)", "(I64(1),)", T.Tuple([I64])),
    (ir.ValueTuple([]), "()", "()", T.Tuple([])),
    (ir.ValueList([]), "[]", "[]", T.List([])),
    (ir.ValueList([1, 2]), "[1, 2]", "[I64(1), I64(2)]", T.List([I64, I64])),
    (ir.ValueSlice(1, 5, None), "Slice[1 : 5 : None]", None, T.Slice(I64, I64, T.NoneType())),
    (ir.KeywordArg("k", 1), "KeywordArg[key : k, value : 1]", None, T.Keyword("k", I64)),
    (ir.ValueDictionary([("a", 1)]), "{'a': 1}", "{'a': I64(1)}", T.Dictionary([("a", I64)])),
    (ir.RefKey("w"), "RefKey[w]", 'RefKey["w"]', T.RefKeyType()),
    (ir.AnyValue(), "AnyValue", None, T.Anything()),
    (ir.NoneValue(), "None", None, T.NoneType()),
    (
        ir.TensorValue(np.float32([[0.1, 2]])),
        "Float32[1,2]{0.1, 2.0}",
        "F32[1,2]{0.1, 2.0}",
        T.Tensor(T.Float(32)),
    ),
    (ir.TensorValue(np.array(["a"], object)), 'String[1]{"a"}', None, T.Tensor(T.String())),
    (ir.Primitive("add"), "add", None, T.Function()),
    (ir.Primitive("f", {"b": 1, "a": "s"}), "f<a=s, b=1>", 'f<a="s", b=I64(1)>', T.Function()),
    (T.Int(8), "Int8", "I8", T.TypeType()),
]


@pytest.mark.parametrize(("value", "text", "dump", "value_type"), FORMS, ids=[ascii(row[1]) for row in FORMS])
def test_forms(value, text, dump, value_type):
    assert (str(value), value.dump_text(), value.type) == (text, dump or text, value_type)
    abstract = value.to_abstract()
    assert (abstract.build_value(), abstract.build_type()) == (value, value_type)
    assert ir.make_value(value) is value


def test_each_value_equals_only_its_copy():
    every = [row[0] for row in FORMS]
    for value in every:
        twin = type(value)(*(getattr(value, name) for name in value.__match_args__))
        assert [other for other in every if other == twin] == [value]
        assert hash(twin) == hash(value)
    assert len({hash(v) for v in every}) == len({fingerprint(v) for v in every}) == len(every)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (1, 1.0),
        (1, True),
        ([1], (1,)),
        ((-1,), (-2,)),
        ([1, 2], [2, 1]),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
    ],
)
def test_near_misses_differ(a, b):
    a, b = ir.make_value(a), ir.make_value(b)
    assert a != b and hash(a) != hash(b) and not structural_equal(a, b)


def test_the_order_of_attributes_does_not_count():
    a, b = ir.Primitive("f", {"x": 1, "y": [2]}), ir.Primitive("f", {"y": [2], "x": ir.IntImm(1)})
    assert a == b and hash(a) == hash(b) and fingerprint(a) == fingerprint(b)
    assert a != ir.Primitive("f", {"x": 1, "y": [3]}) and a != ir.Primitive("f", {"x": 1, "z": [2]})


def test_narrow_floats_round_and_print_as_numpy_does():
    assert ir.FloatImm(0.1, 32).value == float(np.float32(0.1))
    halves = np.arange(0, 0x7C01, 16, dtype=np.uint16).view(np.float16)
    singles = [np.float32(2.0**e) for e in range(-149, 128)] + [np.finfo("f4").max, np.float32(-1 / 3)]
    for x in [*halves, np.finfo("f2").max, *singles]:
        assert float(str(ir.make_value(x))) == float(str(x))


@pytest.mark.parametrize("cls", [ir.ValueTuple, ir.ValueList])
def test_sequences(cls):
    v = cls([1, "s", 2.0])
    assert isinstance(v, ir.ValueSequence)
    assert (len(v), v[1], v[-1]) == (3, ir.StringImm("s"), ir.FloatImm(2.0))
    assert v.erase(1) == cls([1, 2.0]) and v.erase(-1) == cls([1, "s"]) and len(v) == 3
    assert list(v.erase(1).type) == [I64, T.Float(64)]
    for operation in (v.erase, v.__getitem__):
        with pytest.raises(IndexError, match=r"index 3 .* length 3"):
            operation(3)


def test_dictionaries():
    d = ir.ValueDictionary([("b", 1), ("a", None)])
    assert (len(d), list(d), d["b"], "a" in d, "c" in d) == (2, ["b", "a"], ir.IntImm(1), True, False)
    with pytest.raises(KeyError, match="c"):
        d["c"]


def test_a_writable_array_is_copied_and_a_read_only_one_is_not():
    array = np.arange(9)
    value = ir.TensorValue(array)
    array[0] = 5
    assert value == ir.TensorValue(np.arange(9)) != ir.TensorValue(array)
    assert array.flags.writeable and not value.value.flags.writeable
    assert ir.TensorValue(value.value).value is value.value
    assert str(value) == "Int64[9]{0, 1, 2, 3, 4, 5, 6, 7, ...}"


def test_torch_tensors():
    torch = pytest.importorskip("torch")
    tensor = torch.ones(2, dtype=torch.bfloat16)
    value = ir.make_value(tensor)
    tensor[0] = 5
    assert str(value) == "BFloat16[2]{1.0, 1.0}"
    assert value == ir.make_value(torch.ones(2, dtype=torch.bfloat16))


def test_jax_arrays():
    jnp = pytest.importorskip("jax.numpy")
    value = ir.make_value(jnp.arange(2))
    assert str(value) == "Int32[2]{0, 1}"
    assert value == ir.make_value(jnp.arange(2)) != ir.make_value(np.int32([0, 1]))


def test_an_elided_tensor_has_no_known_value():
    value = ir.ElidedTensor(T.Float(32), [2, 3])
    assert str(value) == "Float32[2,3]{elided}"
    assert value.to_abstract() == ir.AbstractTensor(T.Float(32), (2, 3))


def test_numpy_scalars_keep_their_width():
    made = ir.make_value(
        [np.bool_(1), np.int8(1), np.uint16(1), np.float32(1), np.str_("s"), np.complex64(1)]
    )
    assert made.dump_text() == '[Bool(1), I8(1), U16(1), F32(1.0), "s", C64[]{(1+0j)}]'


@strategies.seeded
@given(strategies.plain)
def test_round_trips(x):
    value = ir.make_value(x)
    back = ir.get_value(value)
    assert back == x and structural_equal(back, x)
    assert value == ir.make_value(back) and hash(value) == hash(ir.make_value(back))
    assert value.to_abstract().build_value() == value
    assert value.to_abstract().broaden().build_type() == value.type


@pytest.mark.parametrize(
    ("x", "as_type", "expected"),
    [
        (3, int, 3),
        (ir.UIntImm(3, 8), int, 3),
        ("s", str, "s"),
        ((1, 2), list[int], [1, 2]),
        ([("a",), []], list[list[str]], [["a"], []]),
        (((1,), 2), list, [(1,), 2]),
        ((1, "s"), tuple[int, str], (1, "s")),
        ((1, None), tuple[int | None, ...], (1, None)),
        ({"a": (1.0,)}, dict[str, list[float]], {"a": [1.0]}),
        ([1], list[ir.IntImm], [ir.IntImm(1)]),
        (np.arange(2), np.ndarray, np.arange(2)),
        ([ir.KeywordArg("k", 1), T.Bool()], None, [ir.KeywordArg("k", 1), T.Bool()]),
    ],
)
def test_get_value_as_a_type(x, as_type, expected):
    assert structural_equal(ir.get_value(ir.make_value(x), as_type), expected)


@pytest.mark.parametrize(
    ("x", "as_type", "message"),
    [
        (True, int, r"expected int, got Bool\(1\) of type Bool"),
        (1, float, "Int64"),
        ("ab", list[str], '"ab" of type String'),
        ([1, "s"], list[int], r'"s" of type String, inside \[I64\(1\), "s"\]'),
        ([1], tuple[int], r"List\[Int64\]"),
        ((1,), tuple[int, int], r"Tuple\[Int64\]"),
        (ir.AnyValue(), int, "AnyValue"),
        (1, "int", "as_type"),
    ],
)
def test_get_value_refuses(x, as_type, message):
    with pytest.raises(TypeError, match=message):
        ir.get_value(ir.make_value(x), as_type)


@pytest.mark.parametrize("base", [ir.ValueTuple, ir.ValueList])
@pytest.mark.parametrize("as_type", [list, list[int], list[str], tuple])
def test_a_subclass_of_a_sequence_has_no_plain_form(base, as_type):
    class Pair(base):
        pass

    pair = Pair((1, 2))
    with pytest.raises(TypeError, match=r"expected .*, got .I64\(1\), I64\(2\)"):
        ir.get_value(pair, as_type)
    assert ir.get_value(pair) is ir.get_value(pair, list | base) is pair


@pytest.mark.parametrize(
    ("make", "error", "named"),
    [
        (lambda: ir.IntImm(128, 8), ValueError, "128"),
        (lambda: ir.UIntImm(-1), ValueError, "-1"),
        (lambda: ir.make_value(2**63), ValueError, str(2**63)),
        (lambda: ir.IntImm(True), TypeError, "True"),
        (lambda: ir.IntImm(1.5), TypeError, "1.5"),
        (lambda: ir.IntImm(1, 7), ValueError, "7"),
        (lambda: ir.BoolImm(1), TypeError, "1"),
        (lambda: ir.FloatImm("1.5"), TypeError, "1.5"),
        (lambda: ir.FloatImm(1e40, 32), ValueError, r"1e\+40"),
        (lambda: ir.StringImm(b"x"), TypeError, "b'x'"),
        (lambda: ir.ValueTuple("abc"), TypeError, "abc"),
        (lambda: ir.ValueList({1, 2}), TypeError, "set"),
        (lambda: ir.ValueSequence([]), TypeError, "ValueTuple"),
        (lambda: ir.ValueDictionary([("a", 1), ("a", 2)]), ValueError, "'a'"),
        (lambda: ir.make_value({7: 1}), TypeError, "7"),
        (lambda: ir.make_value([1j]), TypeError, "1j"),
        (lambda: ir.make_value(namedtuple("Pair", "a b")(1, 2)), TypeError, "Pair"),
        (lambda: ir.TensorValue([7]), TypeError, "7"),
        (lambda: ir.TensorValue(np.ma.array([1])), TypeError, "MaskedArray"),
        (lambda: ir.TensorValue(np.array([7], object)), TypeError, "7"),
        (lambda: ir.ElidedTensor(T.Bool(), (None,)), TypeError, "None"),
        (lambda: ir.Primitive("f", {7: 1}), TypeError, "7"),
    ],
)
def test_refusals(make, error, named):
    with pytest.raises(error, match=named):
        make()


def test_a_list_that_holds_itself_is_refused():
    loop = [1]
    loop.append(loop)
    with pytest.raises(CycleError):
        ir.make_value(loop)


class Closure(ir.Value):
    graph: ir.FuncGraph
    bound: tuple = field(default=(), kw_only=True)
    note: str = field(default="", role="ignore")

    @property
    def type(self):
        return T.Function()


def test_a_subclass_compares_the_fields_that_count():
    g = ir.FuncGraph([], name="g")
    a = Closure(g, bound=(ir.IntImm(1),), note="a")
    assert a in {Closure(g, bound=(ir.IntImm(1),), note="b")}
    assert a != Closure(g, bound=(ir.IntImm(2),)) and Closure(g) != Closure(ir.FuncGraph([]))
    assert a.to_abstract() == ir.AbstractFunction([a])
    assert str(Closure(g)) == "Closure(@g, ())"


def test_numpy_is_not_imported():
    code = (
        "import sys; from isomorph import ir; hash(ir.make_value([1.0])); assert 'numpy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
