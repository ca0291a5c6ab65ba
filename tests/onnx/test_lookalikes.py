"""Different models that are easily taken for the same."""

import struct

import numpy as np
import onnx
import pytest

from isomorph.onnx import ModelError, load
from tests.onnx.models import all_differ, holding, model, same


def looping(body, before=""):
    return model(f'{before} y = Loop<body = g (i, c) => (c, u) {{ {body} }}>(x, "")')


@pytest.mark.parametrize("use", ["u = Neg(x)", "u = local.Op<g = h () => (r) { r = Neg(x) }>()"])
@pytest.mark.parametrize("hiding", ["x = Abs(i)", "x = Constant<value_int = 1>()"])
def test_a_use_before_the_output_that_hides_an_outer_name(use, hiding):
    load(looping(f"{hiding} {use}"))
    with pytest.raises(ModelError, match="cannot decide: 'x' is used before"):
        load(looping(f"{use} {hiding}"))


def test_a_node_inside_a_loop_is_not_the_one_outside():
    draw = "r = RandomNormal<shape = [1]>()"
    assert all_differ(looping("u = Neg(r)", draw), looping(f"{draw} u = Neg(r)"))


@pytest.mark.parametrize(("name", "tag", "shape"), [("value_float", 0x15, ()), ("value_floats", 0x3D, (1,))])
def test_a_constant_keeps_a_signalling_nan(name, tag, shape):
    def spelled(bits):
        proto = model("w = Constant() y = Add(x, w)")
        attribute = proto.graph.node[0].attribute.add(name=name)
        attribute.type = onnx.AttributeProto.FLOATS if shape else onnx.AttributeProto.FLOAT
        attribute.MergeFromString(struct.pack("<BI", tag, bits))
        return proto

    assert all_differ(spelled(0x7F800001), spelled(0x7FC00001))
    assert same(spelled(0x7F800001), holding(np.full(shape, 0x7F800001, np.uint32).view(np.float32)))
