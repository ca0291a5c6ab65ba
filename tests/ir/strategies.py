"""Random plain data, types and abstract values."""

import numpy as np
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from isomorph import ir
from isomorph.ir import types as T

seeded = settings(derandomize=True, max_examples=150, deadline=None, suppress_health_check=list(HealthCheck))

keys = st.sampled_from(["a", "b", "c d", ""])

plain = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | st.floats(allow_nan=False)
    | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.lists(inner, max_size=3).map(tuple)
        | st.dictionaries(keys, inner, max_size=3)
        | st.builds(slice, inner, inner, inner)
    ),
    max_leaves=12,
)

elements = st.sampled_from(
    [
        T.Bool(),
        T.Number(),
        T.Int(),
        T.Int(32),
        T.UInt(8),
        T.Float(),
        T.Float(32),
        T.FloatFormat("bfloat16"),
        T.Anything(),
    ]
)
tensors = st.just(T.Tensor()) | elements.map(T.Tensor)
types = st.recursive(
    elements
    | tensors
    | tensors.map(T.Ref)
    | st.sampled_from([T.Ref(), T.Tuple(), T.List(), T.Dictionary(), T.Class(), T.Function(), T.NoneType()]),
    lambda inner: (
        st.lists(inner, max_size=2).map(T.Tuple)
        | st.lists(inner, max_size=2).map(T.List)
        | st.dictionaries(keys, inner, max_size=2).map(T.Dictionary)
        | st.builds(T.Class, st.just("P"), st.dictionaries(keys, inner, max_size=2))
        | st.builds(T.Slice, inner, inner, inner)
        | st.builds(T.Keyword, keys, inner)
        | st.builds(T.Function, st.lists(inner, max_size=2), inner)
        | st.builds(T.Mapping, inner, inner)
        | inner.map(T.Sequence)
        | inner.map(T.Optional)
    ),
    max_leaves=5,
)

_N, _M = ir.Dim("N"), ir.Dim("N")
_dims = st.sampled_from([None, 1, 2, _N, _M, ir.DimExpr((_N, "+1"))])
_shapes = st.none() | st.tuples(_dims, _dims)
_tensors = st.builds(ir.AbstractTensor, st.just(T.Float(64)), _shapes) | st.sampled_from(
    [np.zeros((1, 2)), np.ones((1, 2)), np.ones((2, 2))]
).map(lambda array: ir.TensorValue(array).to_abstract())
_callees = [ir.Primitive("add"), ir.Primitive("mul"), ir.FuncGraph([]), ir.FuncGraph([])]


def _scalars(scalar_type, values):
    return st.builds(ir.AbstractScalar, st.just(scalar_type), st.sampled_from([*values, ir.AnyValue()]))


_leaves = [
    _scalars(T.Int(32), [0, 1]),
    _scalars(T.Float(64), [0.0, -0.0, float("nan")]),
    _scalars(T.String(), ["a", "b"]),
    _tensors,
    st.builds(ir.AbstractSparseTensor, st.just(T.Int(8)), _shapes),
    st.builds(ir.AbstractRef, _tensors, st.sampled_from([ir.RefKey("w"), ir.RefKey("v"), ir.AnyValue()])),
    st.just(ir.AbstractNone()),
    st.sampled_from([T.Int(8), T.Bool(), ir.AnyValue()]).map(ir.AbstractType),
    st.lists(st.sampled_from(_callees), min_size=1, max_size=3).map(ir.AbstractFunction),
]
_containers = [
    lambda a, b: ir.AbstractTuple([a, b]),
    lambda a, b: ir.AbstractList([a, b]),
    lambda a, b: ir.AbstractDictionary({"x": a, "y": b}),
    lambda a, b: ir.AbstractClass("P", {"x": a, "y": b}),
    lambda a, b: ir.AbstractSlice(a, b, a),
    lambda a, b: ir.AbstractKeyword("k", a),
    lambda a, b: ir.AbstractSequence(a),
    lambda a, b: ir.AbstractOptional(a),
    lambda a, b: ir.AbstractMapping(T.String(), a),
]


@st.composite
def joinable(draw, depth=2):
    """Three abstract values of one type."""
    if depth == 0 or draw(st.integers(0, 2)) == 2:
        leaf = draw(st.sampled_from(_leaves))
        return [draw(leaf) for _ in range(3)]
    make = draw(st.sampled_from(_containers))
    return list(map(make, draw(joinable(depth - 1)), draw(joinable(depth - 1))))
