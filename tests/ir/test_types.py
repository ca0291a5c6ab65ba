import ml_dtypes
import numpy as np
import pytest
from hypothesis import given

from isomorph import ir
from isomorph.ir import types as T
from isomorph.structure import fingerprint, structural_equal
from tests.ir import strategies

B, I32, F32, NONE = T.Bool(), T.Int(32), T.Float(32), T.NoneType()

FORMS = [
    (B, "Bool", None),
    (T.Number(), "Number", None),
    (T.String(), "String", None),
    (I32, "Int32", "I32"),
    (T.UInt(8), "UInt8", "U8"),
    (F32, "Float32", "F32"),
    (T.Complex(64), "Complex64", "C64"),
    (T.FloatFormat("bfloat16"), "BFloat16", None),
    (T.FloatFormat("float8_e4m3fn"), "Float8E4M3FN", None),
    (T.Tensor(F32), "Tensor[Float32]", "Tensor(F32)"),
    (T.SparseTensor(F32), "SparseTensor[Float32]", "SparseTensor(F32)"),
    (T.Ref(T.Tensor(F32)), "Ref[Tensor[Float32]]", "Ref[Tensor(F32)]"),
    (T.Tuple([B, B, B, I32, F32, F32]), "Tuple[Bool*3,Int32,Float32*2]", "Tuple[Bool*3,I32,F32*2]"),
    (T.Tuple([B, I32, B]), "Tuple[Bool,Int32,Bool]", "Tuple[Bool,I32,Bool]"),
    (T.Tuple([]), "Tuple[]", None),
    (T.List([I32, T.Int(32)]), "List[Int32*2]", "List[I32*2]"),
    (T.List([]), "List[]", None),
    (T.Dictionary([("a", I32), ("b", I32)]), "Dictionary[[a,b,],[Int32*2]]", None),
    (T.Dictionary([("b", I32), ("a", I32)]), "Dictionary[[b,a,],[Int32*2]]", None),
    (T.Dictionary({"a,b": B, "": I32}), 'Dictionary[["a,b","",],[Bool,Int32]]', None),
    (T.Dictionary([]), "Dictionary[[],[]]", None),
    (T.Class("Point", [("x", I32), ("y", I32)]), "Cls.Point[x:Int32, y:Int32]", "Cls.Point[x:I32, y:I32]"),
    (T.Slice(I32, I32, NONE), "Slice[Int32 : Int32 : None]", None),
    (T.Keyword("k", type=I32), "Keyword[key : k, value : Int32]", None),
    (T.Function([I32, F32], B), "Func[(Int32, Float32), Bool]", None),
    (T.Function([], B), "Func[(), Bool]", None),
    (T.Sequence(T.Tensor(F32)), "Sequence[Tensor[Float32]]", "Sequence[Tensor(F32)]"),
    (T.Optional(I32), "Optional[Int32]", "Optional[I32]"),
    (T.Mapping(I32, F32), "Mapping[Int32, Float32]", "Mapping[I32, F32]"),
    (T.Opaque("", "Blob"), 'Opaque["", "Blob"]', None),
    (NONE, "None", None),
    (T.Anything(), "Any", None),
    (T.EnvType(), "EnvType", None),
    (T.SymbolicKeyType(), "SymbolicKeyType", None),
    (T.RefKeyType(), "RefKeyType", None),
    (T.TypeType(), "TypeType", None),
]
GENERIC_NAMES = (
    "Int UInt Float Complex FloatFormat Tensor SparseTensor Ref Tuple List Dictionary Slice Keyword "
    "Sequence Optional Mapping Opaque"
)
GENERICS = [(getattr(T, name)(), name) for name in GENERIC_NAMES.split()]
GENERICS += [(T.Class(), "Cls"), (T.Function(), "Func")]


@pytest.mark.parametrize(("t", "text", "dump"), FORMS, ids=[row[1] for row in FORMS])
def test_forms(t, text, dump):
    assert (str(t), t.dump_text()) == (text, dump or text)
    assert not t.is_generic
    assert t.type == T.TypeType()
    assert t


@pytest.mark.parametrize(("generic", "text"), GENERICS, ids=[row[1] for row in GENERICS])
def test_a_generic_names_its_family(generic, text):
    assert str(generic) == generic.dump_text() == text
    assert generic.is_generic and generic.deep_copy().is_generic
    members = [t for t, *_ in FORMS if type(t) is type(generic)]
    assert members
    assert all(t.is_subtype_of(generic) and not generic.is_subtype_of(t) for t in members)


def test_each_type_equals_only_its_copy():
    every = [row[0] for row in FORMS + GENERICS]
    for t in every:
        copy = t.deep_copy()
        assert copy is not t
        assert [other for other in every if other == copy] == [t]
    assert len({hash(t) for t in every}) == len({fingerprint(t) for t in every}) == len(every)


def test_classes_are_equal_by_tag_attributes_and_methods():
    def point(tag="P", x=I32, **methods):
        return T.Class(tag, [("x", x)], methods)

    f, g = ir.Primitive("f"), ir.FuncGraph([])
    assert point(f=f, g=g) == point(g=g, f=f) == point(f=f, g=g).deep_copy()
    assert hash(point(f=f, g=g)) == hash(point(g=g, f=f))
    for other in [point(), point("Q", g=g), point(x=F32, g=g), point(f=g), point(g=ir.FuncGraph([]))]:
        assert point(g=g) != other


@pytest.mark.parametrize("cls", [T.Tuple, T.List])
def test_indexing(cls):
    t = cls([B, I32])
    assert (len(t), t[0], t[-1], list(t)) == (2, B, I32, [B, I32])
    with pytest.raises(IndexError, match=r"index 5 .* length 2"):
        t[5]
    with pytest.raises(TypeError, match="generic"):
        len(cls())


@pytest.mark.parametrize(
    ("lower", "upper"),
    [
        (B, T.Number()),
        (T.Int(), T.Number()),
        (T.Complex(64), T.Number()),
        (T.FloatFormat("bfloat16"), T.Float()),
        (T.Tuple([I32]), T.Anything()),
        (T.Ref(T.Tensor(F32)), T.Tensor(F32)),
        (T.Ref(T.Tensor(F32)), T.Tensor(T.Number())),
        (T.Ref(), T.Tensor()),
        (T.List([T.Tuple([I32, B])]), T.List([T.Tuple([T.Int(), T.Number()])])),
        (T.Dictionary({"a": I32}), T.Dictionary({"a": T.Number()})),
        (T.Class("P", {"a": I32}), T.Class("P", {"a": T.Number()})),
        (T.Function([T.Number()], I32), T.Function([I32], T.Number())),
    ],
)
def test_strict_subtypes(lower, upper):
    assert lower.is_subtype_of(upper)
    assert not upper.is_subtype_of(lower)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (I32, T.Int(64)),
        (T.UInt(8), T.Int()),
        (T.String(), T.Number()),
        (T.List([B]), T.Tuple()),
        (T.Tuple([B]), T.Tuple([B, B])),
        (T.Ref(T.Tensor(F32)), T.Tensor(I32)),
        (T.Dictionary({"a": B}), T.Dictionary({"b": B})),
        (T.Keyword("a", B), T.Keyword("b", B)),
        (T.Class("P"), T.Class("Q")),
        (T.Function([B], B), T.Function([], B)),
        (T.Opaque("a", "b"), T.Opaque("a", "c")),
    ],
)
def test_unrelated_types(a, b):
    assert not a.is_subtype_of(b) and not b.is_subtype_of(a)


@strategies.seeded
@given(strategies.types, strategies.types)
def test_equality_copying_printing_and_subtyping_agree(a, b):
    copy = a.deep_copy()
    assert a == copy and hash(a) == hash(copy) and a.is_subtype_of(copy)
    same = a == b
    assert same == structural_equal(a, b) == (str(a) == str(b)) == (a.dump_text() == b.dump_text())
    assert same == (a.is_subtype_of(b) and b.is_subtype_of(a))


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [
        (np.dtype(">f4"), F32),
        (np.bool_, B),
        (np.uint16, T.UInt(16)),
        (np.complex128, T.Complex(128)),
        (ml_dtypes.int4, T.Int(4)),
        (ml_dtypes.bfloat16, T.FloatFormat("bfloat16")),
        (ml_dtypes.float8_e5m2, T.FloatFormat("float8_e5m2")),
        (object, T.String()),
        ("U3", T.String()),
        ("S3", T.String()),
    ],
)
def test_from_dtype(dtype, expected):
    assert T.from_dtype(dtype) == expected


@pytest.mark.parametrize(
    ("make", "error", "named"),
    [
        (lambda: T.Int(7), ValueError, "7"),
        (lambda: T.Float(8), ValueError, "8"),
        (lambda: T.Int(32.0), TypeError, "32.0"),
        (lambda: T.FloatFormat("float9"), ValueError, "float9"),
        (lambda: T.Tensor("f32"), TypeError, "f32"),
        (lambda: T.Tensor(T.Tuple([])), TypeError, "Tuple"),
        (lambda: T.Ref(I32), TypeError, "Int"),
        (lambda: T.Tuple([T.Int]), TypeError, "Int"),
        (lambda: T.Tuple(I32), TypeError, "Int"),
        (lambda: T.Dictionary([("a", B), ("a", B)]), ValueError, "'a'"),
        (lambda: T.Dictionary([(1, B)]), TypeError, "1"),
        (lambda: T.Slice(None, I32, I32), TypeError, "None"),
        (lambda: T.Function([I32]), TypeError, "None"),
        (lambda: T.Class(None, [("x", B)]), TypeError, "None"),
        (lambda: T.from_dtype("M8[s]"), TypeError, "datetime64"),
        (lambda: T.from_dtype(None), TypeError, "None"),
        (lambda: B.is_subtype_of(int), TypeError, "int"),
    ],
)
def test_refusals(make, error, named):
    with pytest.raises(error, match=named):
        make()
