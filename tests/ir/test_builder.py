import pytest

from isomorph import ir
from isomorph.structure import structural_equal
from tests.ir.evaluator import run


def test_it_builds_what_the_constructors_do():
    f = ir.GraphBuilder("f", "x")
    x = ir.Parameter("x")
    plain = ir.FuncGraph([x])
    plain.output = ir.CNode(plain, [ir.Primitive("add"), x, "s"])
    assert structural_equal(f.returns(f.call("add", *f.parameters, "s")), plain)
    assert ir.GraphBuilder().returns(None).output.value == ir.NoneValue()


def test_recursion_and_if():
    f = ir.GraphBuilder("factorial", "n")
    (n,) = f.parameters
    positive = f.call("gt", n, 0)
    graph = f.returns(
        f.if_(positive, lambda b: b.call("mul", n, b.call(f, b.call("sub", n, 1))), lambda b: 1)
    )
    ir.verify(graph)
    assert [run(graph, i) for i in range(6)] == [1, 1, 2, 6, 24, 120]


def test_closure():
    outer, inner = ir.GraphBuilder("outer", "x"), ir.GraphBuilder("inner", "y")
    inner.returns(inner.call("sub", *outer.parameters, *inner.parameters))
    assert run(outer.returns(inner), 10)(3) == 7


def test_while():
    f = ir.GraphBuilder("power", "x", "n")
    x, n = f.parameters
    loop = f.while_(
        (0, 1),
        test=lambda b, i, total: b.call("lt", i, n),
        step=lambda b, i, total: (b.call("add", i, 1), b.call("mul", total, x)),
        result=lambda b, i, total: total,
    )
    graph = f.returns(loop)
    ir.verify(graph)
    assert (run(graph, 3, 4), run(graph, 3, 0)) == (81, 1)


def test_refusals():
    f = ir.GraphBuilder("f")
    with pytest.raises(TypeError, match="must be a Parameter, not 3"):
        ir.GraphBuilder("f", 3)
    with pytest.raises(TypeError, match=r"then branch must be a function .*not 5"):
        f.if_(True, 5, lambda b: 0)
    with pytest.raises(ValueError, match="has 1 variables, but its step returns 2"):
        f.while_([0], lambda b, i: True, lambda b, i: (i, i), lambda b, i: i)
    f.returns(1)
    with pytest.raises(ValueError, match="'f' has its output already"):
        f.returns(2)


def test_a_graph_prints_one_call_a_line_but_not_inside_a_value():
    f = ir.GraphBuilder("f", "x")
    assert str(f.graph) == "@f"
    graph = f.returns(f.call("neg", f.call("abs", *f.parameters)))
    assert str(graph) + "\n" == ir.to_text(graph)
    assert [line.count("abs(") + line.count("neg(") for line in str(graph).splitlines()].count(1) == 2
    assert (str(ir.make_value((graph, 1))), str(ir.ValueNode(graph))) == ("(@f, 1)", "@f")
