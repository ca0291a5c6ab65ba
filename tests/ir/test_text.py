import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from isomorph import ir
from isomorph.ir import types as T
from isomorph.ir.types.scalars import FLOAT_FORMATS
from isomorph.structure import structural_equal
from tests.ir import strategies
from tests.ir.random_graphs import random_graph

seeded = settings(strategies.seeded, max_examples=60)


def round_trip(graph, **options):
    text = ir.to_text(graph, full=True)
    copy = ir.from_text(text)
    assert structural_equal(copy, graph, **options), text
    assert all(line.isprintable() for line in text.split("\n"))
    return copy


def holding(value):
    """A graph with `value` as an attribute, a callee, an argument and a named constant."""
    graph = ir.FuncGraph([])
    first = ir.CNode(graph, [ir.Primitive("p", {"a": value}), value, ir.ValueNode(value, "w")])
    graph.output = ir.CNode(graph, [ir.ValueNode(value), first])
    return graph


@seeded
@given(strategies.types)
def test_types_are_read_in_both_forms(t):
    assert T.parse(str(t)) == t
    assert T.parse(t.dump_text()) == t
    round_trip(holding(t))


@seeded
@given(st.text() | st.sampled_from(["key", "value", "Tuple", "type", "nan", "b", "e\u0301", "\ud800", "1"]))
def test_any_name_survives(name):
    for t in (
        T.Class(name, {name: T.Bool()}),
        T.Dictionary({name: T.Int()}),
        T.Keyword(name, T.Opaque(name, name)),
    ):
        assert T.parse(str(t)) == t
    x = ir.Parameter(name, ir.AbstractTensor(T.Bool(), [ir.Dim(name), ir.Dim(name)]))
    graph = ir.FuncGraph([x], name=name)
    graph.output = ir.CNode(graph, [ir.Primitive(name, {name: name}), x, ir.Primitive(name)], name)
    copy = round_trip(graph)
    assert copy.name == copy.parameters[0].name == (name or "1")


def test_types_with_spaces_and_depth():
    assert T.parse(" Tuple [ Bool * 2 , I32 ] ") == T.Tuple([T.Bool(), T.Bool(), T.Int(32)])
    text = "List[" * 3000 + "Bool" + "]" * 3000
    assert str(T.parse(text)) == text
    round_trip(holding(T.parse(text)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "column 1: expected"),
        ("Tuple[Int32", "column 12: expected '*', ',' or ']', found the end"),
        ("Tuple[Int33]", "column 7: expected a type"),
        ("Bool Bool", "column 6: expected the end of the text"),
        ("Tuple[Bool*99999999999]", "column 7: expected a count"),
        ("Ref[Bool]", "column 1: a parameter of Ref must be"),
        ("Dictionary[[a,],[]]", "as many types as keys"),
    ],
)
def test_bad_types(text, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        T.parse(text)


def test_random_graphs():
    for seed in range(60):
        graph = random_graph(seed)
        assert ir.to_text(round_trip(graph)) == ir.to_text(graph)


@seeded
@given(strategies.plain)
def test_plain_values(value):
    round_trip(holding(value))


def test_rare_values():
    callee = ir.FuncGraph([], 1)
    tensor = ir.AbstractTensor(T.Float(32), [2, None])
    for value in [
        (
            float("nan"),
            -0.0,
            float("-inf"),
            5e-324,
            ir.FloatImm(0.1, 32),
            ir.IntImm(1, 2),
            ir.UIntImm(2**64 - 1),
        ),
        (
            callee,
            [callee],
            ir.KeywordArg("k", 1),
            ir.RefKey("w"),
            ir.AnyValue(),
            ir.ElidedTensor(T.Int(4), [3]),
        ),
        T.Tuple([T.Class("P", {"x": T.Bool()}, {"m": callee, "n": 1})] * 2),
        T.List([T.Bool()] * 100),
        ir.AbstractTuple(
            [tensor, ir.AbstractNone(), ir.AbstractRef(tensor, ir.RefKey("w")), ir.AbstractList([])]
        ),
        ir.AbstractFunction([callee, ir.Primitive("add")]),
        ir.AbstractClass("P", {"x": ir.AbstractType(T.Bool())}, {"m": callee}),
        ir.AbstractMapping(T.String(), ir.AbstractOptional(ir.AbstractSparseTensor(T.Int(8), [1]))),
        ir.make_value({"a": (1, slice(1, None), np.ones(2), "s")}).to_abstract(),
    ]:
        round_trip(holding(value))
        round_trip(ir.FuncGraph([ir.Parameter("x", ir.make_value(value).to_abstract())], 1))


def test_keys_and_environments_follow_their_nodes():
    x = ir.Parameter("x")
    graph = ir.FuncGraph([x])
    y = ir.CNode(graph, [ir.Primitive("neg"), x])
    keys = [ir.SymbolicKeyInstance(node, ir.AbstractNone()) for node in (x, y)]
    env = ir.EnvInstance([(keys[0], 1.5), (keys[1], (1, ir.newenv))])
    graph.output = ir.CNode(graph, [ir.Primitive("f"), y, env, keys[1]])
    round_trip(graph)


@pytest.mark.parametrize(
    "name",
    [
        *["int8", "uint64", "int64", "float16", "float32", ">f4", "float64", "complex64", "int4", "uint2"],
        *[name for name in FLOAT_FORMATS if hasattr(ml_dtypes, name)],
    ],
)
def test_tensors_keep_their_bits(name):
    dtype, random = np.dtype(name), np.random.default_rng(0)
    for shape in [(), (0, 2), (3, 2), (40,)]:
        size = int(np.prod(shape)) * dtype.itemsize
        for data in (random.bytes(size), b"\xff" * size):
            round_trip(holding(np.frombuffer(data, dtype).reshape(shape).T))


def test_tensors_of_bools_and_strings():
    round_trip(holding((np.array([True, False]), np.array(["a\0", b"\xff"], object), np.array(["é"], "U5"))))
    round_trip(holding((np.array([b"a"]), np.array(["a"] * 40, "T"))))


def test_tensors_keep_their_library():
    torch, jnp = pytest.importorskip("torch"), pytest.importorskip("jax.numpy")
    grid = torch.arange(40).reshape(8, 5)
    round_trip(holding((grid.T, grid.bfloat16(), grid[:0], grid[0, 0].bool(), grid[0].cfloat().conj())))
    round_trip(holding((jnp.ones((2, 3), jnp.bfloat16), jnp.arange(40))))
    round_trip(holding((jnp.asarray(2), jnp.full((8, 5), 0.5))))


def test_a_torch_tensor_is_written_only_from_real_storage():
    torch = pytest.importorskip("torch")
    torch.func.functionalize(lambda x: round_trip(holding(x + 1)))(torch.ones(3))
    freed = torch.ones(100)
    freed.untyped_storage().resize_(0)
    with pytest.raises(ValueError, match="freed"):
        ir.TensorValue(freed)


def test_the_golden_file():
    text = (Path(__file__).parent / "format1.ir").read_text(encoding="utf-8")
    n, P = ir.Dim("N"), ir.Primitive
    x = ir.Parameter("x", ir.AbstractTensor(T.Float(32), [n, ir.DimExpr(["2*", n]), None, 3]))
    pair = ir.AbstractTuple([ir.AbstractScalar(T.Int(64)), ir.AbstractList([ir.AbstractTensor(T.Bool())])])
    main = ir.FuncGraph([x, ir.Parameter("", pair), ir.Parameter("")])
    matmul = P("matmul", {"transpose": True, "a b": (1, [2.5, "s\n"], {"k": None})})
    y = ir.CNode(main, [matmul, x, np.array([[1, -0.0], [np.inf, np.nan]], "f")])
    inner = ir.FuncGraph([ir.Parameter("x")])
    inner.output = ir.CNode(inner, [inner, ir.CNode(inner, [P("add"), inner.parameters[0], y])])
    numbers = [ir.IntImm(-3, 8), ir.UIntImm(7), ir.FloatImm(0.1, 16)]
    c = ir.CNode(
        main, [P("com.example::Op"), inner, *numbers, T.Tuple([T.Bool(), T.Bool(), T.Tensor(T.Float(32))])]
    )
    nan = np.array([0x7FC1], "u2").view(ml_dtypes.bfloat16)
    strings = [np.array(["a", b"\xff"], object), np.array(["ab"], "U3")]
    t = ir.CNode(main, [c, nan, *strings, ir.ElidedTensor(T.Int(8), [9])])
    rest = [ir.RefKey("w"), slice(1, None, 2), ir.AbstractScalar(T.Int(32)), ir.AnyValue()]
    main.output = ir.CNode(main, [P("pack"), t, *rest])
    for spelling in (text, "\ufeff" + text.replace("\n", "\r\n").replace("  ", "\t")):
        assert structural_equal(ir.from_text(spelling), main)
    round_trip(main)


def test_free_variables_and_unfinished_graphs():
    graph = ir.FuncGraph([], ir.Parameter("x", ir.AbstractScalar(T.Bool())), "f")
    assert ir.to_text(graph) == "free %x: Bool\n\ngraph @f() {\n  return %x\n}\n"
    round_trip(graph, map_free_vars=True)
    assert not hasattr(ir.from_text(ir.to_text(ir.FuncGraph([]))), "output")


def test_what_cannot_be_written_is_refused():
    class Custom(ir.Value, name="test_text.Custom"):
        item: object

    round_trip(holding(Custom((1, ir.IntImm(1), b"x"))))
    with pytest.raises(ValueError, match="complex has no text form"):
        ir.to_text(holding(Custom(1j)))
    x = ir.Parameter("x")
    with pytest.raises(ValueError, match="two graphs have it"):
        ir.to_text(ir.FuncGraph([x], ir.FuncGraph([x], x)))


def test_a_summary_is_not_read_back():
    with pytest.raises(ValueError, match=r"line 1, column \d+: .*summary.*full=True"):
        ir.from_text(ir.to_text(holding(np.zeros(100))))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("%y = f(%x %x)", "column 11: expected ')' or ',', found '%x'"),
        ("%y = f(;)", "column 8: expected"),
        ("%y = f(%z)", "column 8: expected a name with one definition, but %z is not defined"),
        ("%x = f()", "column 1: expected a new name, but %x is defined on line 1"),
        ("%y = f(%y)", "column 8: this depends on itself"),
        ("%y = f(I8(300))", "column 8: 300 is out of range"),
        ("%y = f(Int4[1]{9})", "column 8: "),
        ("%y = f(Float16[1]{1e9})", "column 8: 1000000000.0 is out of range"),
        ("%y = f(Int8[999999999999]{1})", "column 8: expected 999999999999 elements"),
        ('%y = f(String[1]{"a"} as "U400000000")', "column 8: expected at most"),
        ('%y = f("\\q")', "column 8: expected only the escapes"),
        ("%y = f(!Popen())", "column 9: expected one class"),
    ],
)
def test_errors(line, message):
    with pytest.raises(ValueError, match=re.escape(f"line 2, {message}")):
        ir.from_text(f"graph @f(%x) {{\n{line}\nreturn %x }}")


def test_size_depth_and_sharing():
    graph = ir.FuncGraph([])
    node, deep, shared = ir.ValueNode(1), ir.make_value(()), ir.make_value(())
    for _ in range(2000):
        node, deep = ir.CNode(graph, [ir.Primitive("neg"), node]), ir.ValueTuple([deep])
    for _ in range(80):
        shared = ir.ValueTuple([shared, shared])
    graph.output = ir.CNode(graph, [node, deep, shared])
    round_trip(graph)
    nested = ir.from_text("graph @f(%x) {" * 2000 + "return %x }" + "return @f }" * 1999)
    round_trip(nested)
