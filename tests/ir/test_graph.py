import pytest

from isomorph import ir
from isomorph.ir import types as T
from isomorph.structure import StructureError, fingerprint, structural_equal, structural_hash

SUB = ir.Primitive("sub")


def graph(body, names="xy", abstracts=(None, None)):
    g = ir.FuncGraph(map(ir.Parameter, names, abstracts), name=names)
    g.output = body(g, *g.parameters)
    return g


def sub(g, a, b):
    return ir.CNode(g, [SUB, a, b])


def agree(a, b):
    """The one verdict of equality and both hashes."""
    (same,) = {
        structural_equal(a, b),
        structural_hash(a) == structural_hash(b),
        fingerprint(a) == fingerprint(b),
    }
    return same


def test_names_do_not_count_but_positions_do():
    named = graph(lambda g, x, y: ir.CNode(g, [ir.ValueNode(SUB, "op"), x, y], name="t"), "ab")
    assert agree(graph(sub), named)
    assert agree(graph(sub).output, named.output)
    assert not agree(graph(sub), graph(lambda g, x, y: sub(g, y, x), "yx"))


def test_the_sharing_of_calls_counts_and_that_of_constants_does_not():
    once = graph(lambda g, x, y: sub(g, *[sub(g, x, y)] * 2))
    assert not agree(once, graph(lambda g, x, y: sub(g, sub(g, x, y), sub(g, x, y))))
    one = ir.new_value_node(1)
    assert agree(graph(lambda g, x, y: sub(g, one, one)), graph(lambda g, x, y: sub(g, 1, 1)))


def test_the_owner_of_a_call_counts():
    def closure(inside):
        def body(g, x, y):
            inner = ir.FuncGraph([])
            inner.output = sub(inner if inside else g, x, y)
            return inner

        return graph(body)

    assert agree(closure(True), closure(True))
    assert not agree(closure(True), closure(False))


def test_dimensions_rename_one_to_one():
    def shaped(*dims):
        return graph(sub, abstracts=[ir.AbstractTensor(T.Float(32), [d]) for d in dims])

    n, m = ir.Dim("N"), ir.Dim("M")
    assert agree(shaped(n, n), shaped(m, m))
    assert agree(shaped(n, ir.DimExpr((n, "+1"))), shaped(m, ir.DimExpr([m, "+1"])))
    assert not agree(shaped(n, n), shaped(n, m))
    assert not agree(shaped(n, None), shaped(n, m))


def test_a_graph_may_mention_itself():
    def recursive():
        return graph(lambda g, x, y: ir.CNode(g, [g, y, x]))

    g = recursive()
    assert g.output.inputs[0].value is g
    assert agree(g, recursive())


def test_the_output_is_assigned_once():
    g = ir.FuncGraph([])
    with pytest.raises(StructureError):
        structural_hash(g)
    with pytest.raises(TypeError, match="1j"):
        g.output = 1j
    g.output = 1
    with pytest.raises(AttributeError):
        g.output = 2
    assert agree(g, ir.FuncGraph([], 1))


@pytest.mark.parametrize(
    "hold",
    [
        lambda g: g,
        lambda g: ir.make_value([{"f": g}]),
        lambda g: ir.Primitive("if", {"then": g}).to_abstract(),
    ],
)
def test_graphs_keep_identity_inside_values(hold):
    f, g = ir.FuncGraph([]), ir.FuncGraph([])
    table = {hold(f): "f", hold(g): "g"}
    f.output = g.output = ir.new_value_node(1)
    assert (table[hold(f)], table[hold(g)]) == ("f", "g")
    assert hold(f) != hold(g) and structural_equal(hold(f), hold(g))


def test_nodes_keep_identity():
    assert ir.Parameter("x") != ir.Parameter("x")
    a, b = ir.new_value_node((1,)), ir.new_value_node((1,))
    assert a != b and a.value == b.value == ir.ValueTuple([1])


def test_forms():
    x = ir.Parameter("x", ir.AbstractScalar(T.Int(8)))
    g = ir.FuncGraph([x], name="g")
    call = ir.CNode(g, [g, ir.CNode(g, [SUB, x, x], "t"), x, "s"], "u")
    assert (str(x), x.dump_text(), str(g), g.type) == ("x", "x: I8", "@g", T.Function())
    assert (str(call), call.dump_text()) == ("%u = @g(%t, x, s)", '%u = @g(%t, x, "s")')


@pytest.mark.parametrize(
    ("make", "error", "named"),
    [
        (lambda: ir.Parameter(7), TypeError, "7"),
        (lambda: ir.Parameter("x", T.Bool()), TypeError, "Bool"),
        (lambda: ir.ValueNode(ir.Parameter("x")), TypeError, "Parameter"),
        (lambda: ir.CNode(None, [SUB]), TypeError, "None"),
        (lambda: ir.CNode(ir.FuncGraph([]), []), ValueError, "callee"),
        (lambda: ir.CNode(ir.FuncGraph([]), [SUB, 1j]), TypeError, "1j"),
        (lambda: ir.FuncGraph(["x"]), TypeError, "'x'"),
        (lambda: ir.FuncGraph([ir.Parameter("x")] * 2), ValueError, "'x'"),
        (lambda: ir.FuncGraph([], None), TypeError, "None"),
    ],
)
def test_refusals(make, error, named):
    with pytest.raises(error, match=named):
        make()
