import numpy as np
import pytest
from hypothesis import given

from isomorph import ir
from isomorph.ir import types as T
from isomorph.structure import structural_equal
from tests.ir import strategies

F32, I64, ANY = T.Float(32), T.Int(64), ir.AnyValue()
N = ir.Dim("N")


def of(x):
    return ir.make_value(x).to_abstract()


def tensor(*shape):
    return ir.AbstractTensor(F32, shape)


@pytest.mark.parametrize(
    ("abstract", "text", "type_text", "shape"),
    [
        (ir.AbstractScalar(I64), "Int64", "Int64", ()),
        (ir.AbstractScalar(T.Anything()), "Any", "Any", None),
        (tensor(2, None, N), "Float32[2,?,N]", "Tensor[Float32]", (2, None, N)),
        (tensor(), "Float32[]", "Tensor[Float32]", ()),
        (ir.AbstractTensor(F32), "Float32[...]", "Tensor[Float32]", None),
        (ir.AbstractSparseTensor(F32, [2]), "Sparse[Float32[2]]", "SparseTensor[Float32]", (2,)),
        (
            ir.AbstractRef(tensor(2), ir.RefKey("w")),
            "Ref[Float32[2]] = RefKey[w]",
            "Ref[Tensor[Float32]]",
            (2,),
        ),
        (
            ir.AbstractTuple([tensor(2), of(1)]),
            "(Float32[2], Int64 = 1)",
            "Tuple[Tensor[Float32],Int64]",
            ((2,), ()),
        ),
        (ir.AbstractList([tensor(2)]), "[Float32[2]]", "List[Tensor[Float32]]", [(2,)]),
        (of({"a": 1}).broaden(), "{'a': Int64}", "Dictionary[[a,],[Int64]]", {"a": ()}),
        (of(slice(1)).broaden(), "Slice[None : Int64 : None]", "Slice[None : Int64 : None]", ((), (), ())),
        (ir.AbstractClass("P", {"x": of(1)}), "Cls.P[x: Int64 = 1]", "Cls.P[x:Int64]", {"x": ()}),
        (ir.AbstractSequence(tensor(2)), "Sequence[Float32[2]]", "Sequence[Tensor[Float32]]", (2,)),
        (ir.AbstractOptional(of(1)), "Optional[Int64 = 1]", "Optional[Int64]", ()),
        (ir.AbstractMapping(I64, of("s")), "Mapping[Int64, String = s]", "Mapping[Int64, String]", ()),
        (of(I64).broaden(), "TypeType", "TypeType", ()),
        (ir.AbstractFunction([ir.Primitive("g"), ir.Primitive("f")]), "Func{f, g}", "Func", ()),
    ],
)
def test_what_is_built_without_a_value(abstract, text, type_text, shape):
    assert (str(abstract), str(abstract.build_type()), abstract.build_shape()) == (text, type_text, shape)
    assert abstract.build_value() is ANY
    assert abstract.type == abstract.build_type()


def test_a_plain_number_takes_the_given_width():
    assert ir.AbstractScalar(T.Int(8), 3).value == ir.IntImm(3, 8)
    assert ir.AbstractScalar(T.UInt(8), 3).value == ir.UIntImm(3, 8)
    assert ir.AbstractScalar(F32, 3).value == ir.FloatImm(3.0, 32)


def test_join_keeps_what_agrees():
    assert of((1, 2)).join(of((1, 3))) == ir.AbstractTuple([of(1), ir.AbstractScalar(I64)])
    assert of(0.0).join(of(-0.0)).value is ANY
    assert tensor(2, 3, N, N).join(tensor(2, 4, N, ir.Dim("N"))) == tensor(2, None, N, None)
    assert tensor(2).join(ir.AbstractTensor(F32)).shape is None
    zeros = of(np.zeros(2, "f4"))
    assert zeros.join(of(np.zeros(2, "f4"))) == zeros
    assert zeros.join(of(np.ones(2, "f4"))) == zeros.broaden() == tensor(2)


def test_candidates_are_a_set_that_broadening_keeps():
    f, g, add = ir.FuncGraph([], 1), ir.FuncGraph([], 1), ir.Primitive("add")
    joined = of(f).join(of(g)).join(of(add)).join(of(ir.Primitive("add")))
    assert joined.broaden().candidates == {f, g, add}
    assert of(f) != of(g) and structural_equal(of(f), of(g))
    assert of(f).build_value() is f


@pytest.mark.parametrize(
    ("a", "b", "what"),
    [
        (of(1), of(1.0), "types"),
        (of((1,)), of([1]), "kinds"),
        (of(1), of(None), "kinds"),
        (tensor(2), tensor(2, 2), "ranks"),
        (tensor(2), ir.AbstractTensor(I64, (2,)), "types"),
        (of([1]), of([1, 2]), "lengths"),
        (of({"a": 1, "b": 1}), of({"b": 1, "a": 1}), "keys"),
        (of(ir.KeywordArg("a", 1)), of(ir.KeywordArg("b", 1)), "keys"),
        (ir.AbstractClass("P"), ir.AbstractClass("Q"), "tags"),
        (ir.AbstractClass("P"), ir.AbstractClass("P", {"x": of(1)}), "attributes"),
        (ir.AbstractClass("P"), ir.AbstractClass("P", (), {"f": ir.Primitive("f")}), "methods"),
        (ir.AbstractMapping(I64, of(1)), ir.AbstractMapping(T.String(), of(1)), "key types"),
    ],
)
def test_a_failed_join_gives_the_path(a, b, what):
    def nested(x):
        return ir.AbstractTuple([of(0), ir.AbstractDictionary({"w": x})])

    with pytest.raises(TypeError, match=rf"at <root>\[1\]\['w'\]: the {what} differ"):
        nested(a).join(nested(b))


@strategies.seeded
@given(strategies.joinable())
def test_laws(three):
    a, b, c = three
    assert a.join(a) == a
    assert a.join(b) == b.join(a) and hash(a.join(b)) == hash(b.join(a))
    assert a.join(b).join(c) == a.join(b.join(c))
    assert a.join(b).join(a) == a.join(b)
    broad = a.broaden()
    assert broad.broaden() == broad == a.join(broad)
    assert broad.build_shape() == a.build_shape()
    assert broad.build_type() == a.build_type() == a.join(b).build_type()


@pytest.mark.parametrize(
    ("make", "error", "named"),
    [
        (lambda: ir.AbstractScalar(3), TypeError, "3"),
        (lambda: ir.AbstractScalar(T.Tensor(F32)), TypeError, "Tensor"),
        (lambda: ir.AbstractScalar(I64, "s"), TypeError, '"s"'),
        (lambda: ir.AbstractScalar(I64, True), TypeError, "Bool"),
        (lambda: ir.AbstractScalar(T.Int(8), 300), ValueError, "300"),
        (lambda: tensor(-1), ValueError, "-1"),
        (lambda: tensor("N"), TypeError, "'N'"),
        (lambda: ir.AbstractTensor(F32, (2,), np.zeros(3, "f4")), ValueError, r"\[3\]"),
        (lambda: ir.AbstractTensor(F32, (2,), np.zeros(2)), TypeError, "Float64"),
        (lambda: ir.AbstractTuple([7]), TypeError, "7"),
        (lambda: ir.AbstractSequence(F32), TypeError, "Float"),
        (lambda: ir.AbstractRef(of(7)), TypeError, "AbstractScalar"),
        (lambda: ir.AbstractFunction([ir.IntImm(7)]), TypeError, "7"),
        (lambda: ir.DimExpr((N, 7)), TypeError, "7"),
        (lambda: of(1).join(7), TypeError, "7"),
    ],
)
def test_refusals(make, error, named):
    with pytest.raises(error, match=named):
        make()
