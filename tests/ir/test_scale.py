"""Nothing recurses on depth, and nothing but printing unfolds shared parts."""

import pytest

from isomorph import ir
from isomorph.ir import types as T
from isomorph.structure import structural_equal

DEPTH = 100_000
# The first is already deeper than Python's recursion limit.
DEPTHS = [5000, pytest.param(DEPTH, marks=pytest.mark.sweep)]


def nest(wrap, item, depth=DEPTH):
    for _ in range(depth):
        item = wrap(item)
    return item


@pytest.mark.parametrize("depth", DEPTHS)
def test_deep_values(depth):
    plain = nest(lambda x: [x], 1, depth)
    value = ir.make_value(plain)
    assert value.dump_text() == "[" * depth + "I64(1)" + "]" * depth
    assert structural_equal(ir.get_value(value), plain)
    assert value in {value.to_abstract().build_value()}
    assert str(value.type) == "List[" * depth + "Int64" + "]" * depth


@pytest.mark.parametrize("depth", DEPTHS)
def test_deep_types(depth):
    deep = nest(T.Optional, T.Int(8), depth)
    assert deep.deep_copy() == deep
    assert deep.is_subtype_of(nest(T.Optional, T.Number(), depth))


@pytest.mark.parametrize("depth", DEPTHS)
def test_deep_abstracts(depth):
    a, b = (nest(ir.AbstractOptional, ir.AbstractScalar(T.Int(8), i), depth) for i in (1, 2))
    assert a != b and a.join(b) == a.broaden()
    assert a.build_shape() == ()
    assert str(a.build_type()) == "Optional[" * depth + "Int8" + "]" * depth


def test_deeply_nested_candidates():
    def wrap(inner):
        return ir.AbstractFunction([ir.Primitive("partial", {"of": inner}), ir.Primitive("neg")])

    a, b = (nest(wrap, ir.AbstractNone(), 5000) for _ in range(2))
    assert a == b
    assert str(a).count("partial") == 5000


def test_shared_parts_are_visited_once():
    one, twin, two = (ir.make_value(nest(lambda x: (x, x), leaf, 200)) for leaf in (1, 1, 2))
    assert one == twin != two and hash(one) == hash(twin)
    assert ir.make_value(ir.get_value(one)) == one
    assert one.to_abstract().join(two.to_abstract()) == one.to_abstract().broaden()
    assert one.type.deep_copy().is_subtype_of(two.type)
    assert str(one.type) == "Tuple[" * 200 + "Int64" + "*2]" * 200
    with pytest.raises(TypeError, match="expected int"):
        ir.get_value(one, int)


def test_a_long_chain_of_calls():
    def chain():
        g = ir.FuncGraph([ir.Parameter("x")])
        neg = ir.new_value_node(ir.Primitive("neg"))
        g.output = nest(lambda node: ir.CNode(g, (neg, node)), g.parameters[0])
        return g

    g = chain()
    assert structural_equal(g, chain())
    assert str(g.output) == "neg(%_)"
