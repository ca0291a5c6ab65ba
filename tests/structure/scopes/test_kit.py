"""The kit for passes, and what a diff says of scopes."""

import ast
from itertools import combinations
from random import Random

import pytest

import isomorph as iso
from tests.structure.scopes import oracle
from tests.structure.scopes.language import (
    Abs,
    Add,
    Block,
    Call,
    Decl,
    Fn,
    Lambda,
    Let,
    Letrec,
    Loop,
    Name,
    Region,
    Signature,
    Sub,
    Sum,
    Var,
)
from tests.structure.scopes.programs import LANGUAGES, Alphabet, Build
from tests.structure.verdicts import assert_same

x, y, z = map(Var, "xyz")
f, g = iso.Hole("f"), iso.Hole("g")


def same(a, b):
    assert_same(a, b, stable=False)


def test_children_and_fields():
    inner = Add(x, 1)
    assert iso.children(Sub([inner, {"k": y}], inner)) == [inner, y, inner]
    assert iso.children(Var("v")) == iso.children(3) == iso.children(iso.StructuralKey(inner)) == []
    assert iso.fields(Var("v", "int")) == [("type", "int")]
    with pytest.raises(TypeError, match=r"not a builtins\.list"):
        iso.fields([])


def test_substitute_renames_only_a_binder_that_would_capture():
    term = [Lambda(y, Add(x, y)), Lambda(y, y), Let(y, x, y)]
    captor, bystander, let = iso.substitute(term, {x: y})
    assert captor.params is not y and captor.body.a is y and captor.body.b is captor.params
    assert bystander is term[1] and let.var is y
    same(iso.substitute([Lambda(x, x), x], {x: 1}), [Lambda(x, x), 1])


def test_substitute_takes_names():
    term = Abs("a", (Name("a"), Name("c"), Name("a_1")))
    for replacement in ("a", Name("a")):
        result = iso.substitute(term, {"c": replacement})
        assert (result.params, [name.id for name in result.body]) == ("a_2", ["a_2", "a", "a_1"])
    assert iso.substitute(term, {"c": 5}).body[1] == 5
    assert iso.substitute(1, {"c": 5}) == 1


@pytest.mark.parametrize("replacement", [x, Decl(x, 1), (1, [x])])
def test_substitute_makes_no_new_binder(replacement):
    for term in (Letrec((Name("c"),), x), Lambda(Name("c"), x), Letrec((Decl(Name("c"), 0),), x)):
        with pytest.raises(iso.StructureError, match="directly in a pattern"):
            iso.substitute(term, {"c": replacement})
        assert iso.free_vars(iso.substitute(term, {"c": Add(x, 1)})) == [x]
    assert iso.substitute(Letrec((Decl(y, Name("c")),), 0), {"c": replacement}).decls[0].value is replacement


def test_substitute_goes_through_cycles_and_dag_nodes():
    loop = Loop(x)
    loop.body = Lambda(z, (z, loop))
    result = iso.substitute(Lambda(y, loop), {x: y})
    assert result.params is not y and result.body.label is y and result.body.body.body[1] is result.body
    own = Var("own", [x])
    own.type.append(own)
    result = iso.substitute([Signature(own, own)], {x: 1})[0]
    assert result.params.type == [1, result.params] and result.body is result.params


def test_share_merges_up_to_renaming_and_order():
    a, b, c, d = iso.share([Lambda(x, x), Lambda(y, y), Sum((x, y)), Sum((y, x))])
    assert a is b and c is d
    constants = [Sum((1, 2)), Sum((2, 1))]
    iso.structural_hash(constants)  # What that leaves in the nodes must not hide their unordered fields.
    a, b = iso.share(constants)
    assert a is b


def test_rewrite_top_down_goes_on_into_the_replacement():
    seen = []

    def flip(node):
        seen.append(node)
        return Sub(node.b, node.a)

    inner = Add(1, 2)
    term = Add(inner, Add(inner, 3))
    result = iso.rewrite(term, flip, of=Add, order="pre")
    same(result, Sub(Sub(3, Sub(2, 1)), Sub(2, 1)))
    assert seen == [term, term.b, inner] and result.b is result.a.b


def test_rewrite_top_down_may_wrap_a_node_and_keeps_cycles():
    same(
        iso.rewrite([x, Add(x, 1)], lambda n: Sub(n, 0), order="pre"), [Sub(x, 0), Sub(Add(Sub(x, 0), 1), 0)]
    )
    loop = Loop("old")
    loop.body = Add(loop, 1)
    result = iso.rewrite(loop, lambda n: iso.replace(n, label="new"), of=Loop, order="pre")
    assert result.label == "new" and result.body.a is result


@pytest.mark.parametrize("order", ["pre", "post"])
def test_rewrite_stops_at_a_pruned_node(order):
    result = iso.rewrite(
        [1, Lambda(x, 1)], lambda n: n + 1, of=int, order=order, prune=lambda n: type(n) is Lambda
    )
    same(result, [2, Lambda(x, 1)])


def test_count_uses_leaves_out_def_binders():
    uses = iso.count_uses([Fn((x, y), Add(x, x)), Name("a")])
    assert dict(uses) == {x: 2, "a": 1} and uses[y] == 0 and y not in uses


def groups(value):
    return [[str(path).removeprefix("<root>") for path in group] for group in iso.common_subterms(value)]


def test_common_subterms_need_the_same_binders():
    assert groups([Lambda(x, Add(x, 1)), Lambda(y, Add(y, 1))]) == [["[0]", "[1]"]]
    assert groups(Let(x, Add(x, 1), Add(x, 1))) == []
    assert groups(Lambda(x, [Add(x, 1), Lambda(y, Add(x, 1)), Lambda(x, [Add(x, 1)])])) == [
        [".body[0]", ".body[1].body"]
    ]
    assert groups(Lambda((x, y), [Sum((x, x, y)), Sum((x, y, y)), Sum((y, x, x))])) == [
        [".body[0]", ".body[2]"]
    ]
    assert groups([Add(1, 2)] * 2) == []


@pytest.mark.parametrize("language", ["plain", "unordered"])
def test_common_subterms_agree_with_comparing_every_pair(language):
    """Once each binder has a variable of its own, two subterms are common exactly if they are equal."""
    ops = [op for op in LANGUAGES[language] if op not in ("fan", "name", "abs", "assign", "decl")]
    found = 0
    for seed in range(40):
        seeds = [Random(seed + i).getrandbits(32) for i in range(4)]
        term = Build(seeds, ops, Alphabet(ops), Random(seed), shares=False).value
        unique = iso.refresh(term)
        kinds = (Add, Sub, Lambda, Let, Sum, Block, Letrec)
        forms = {path: oracle.Oracle(node).form for path, node in iso.walk(unique, of=kinds, paths=True)}
        expected = {frozenset(pair) for pair in combinations(forms, 2) if forms[pair[0]] == forms[pair[1]]}
        pairs = {frozenset(pair) for group in iso.common_subterms(term) for pair in combinations(group, 2)}
        assert {pair for pair in pairs if pair <= forms.keys()} == expected
        found += len(expected)
    assert found > 50


def test_match():
    assert iso.match(Add(f, g), Add(x, 1)) == {"f": x, "g": 1}
    assert iso.match(Add(f, 1), Add(x, True)) is iso.match(Add(f, 1), Sub(x, 1)) is None
    assert iso.match(Add(f, iso.Hole("f")), Add(Lambda(x, x), Lambda(y, y))) is not None
    assert iso.match(Add(f, f), Add(x, y)) is None
    assert iso.match({"a": f, "b": 2}, {"b": 2, "a": 1}) == {"f": 1}
    assert iso.match(Block((Decl(x, f),), x), Block((Decl(y, y),), y)) == {"f": y}


@pytest.mark.parametrize("function", [Lambda, Fn])
def test_a_hole_takes_no_term_that_uses_a_binder_of_the_pattern(function):
    eta = function(x, Add(f, x))
    assert iso.match(eta, function(y, Add(z, y))) == {"f": z}
    assert iso.match(eta, function(y, Add(x, y))) == {"f": x}
    assert iso.match(eta, function(y, Add(y, y))) is iso.match(eta, function(x, Add(x, x))) is None


def test_match_with_names():
    eta = Abs("a", Add(Name(f), Name("a")))
    assert iso.match(eta, Abs("b", Add(Name("a"), Name("b")))) == {"f": "a"}
    assert iso.match(eta, Abs("a", Add(Name("a"), Name("a")))) is None


@pytest.mark.parametrize(
    ("pattern", "place", "at"),
    [
        (Lambda((x, f), 0), "a binding field", ".params[1]"),
        (Fn(f, 0), "a binding field", ".params"),
        ([{f: 1}], "a key", "[0]"),
    ],
)
def test_where_a_hole_is_refused(pattern, place, at):
    with pytest.raises(iso.StructureError, match=place) as caught:
        iso.match(pattern, pattern)
    assert str(caught.value.path) == "<root>" + at


def test_a_rule_captures_nothing():
    same(iso.rewrite(Add(x, x), iso.Rule(Add(f, f), Let(x, 0, Sum((f, x))))), Let(y, 0, Sum((x, y))))
    rule = iso.Rule(Sub(f, 0), Abs("a", Add(f, Name("a"))))
    same(rule(Sub(Name("a"), 0)), Abs("b", Add(Name("a"), Name("b"))))
    assert iso.rewrite(Add(Add(1, 2), 4), iso.Rule(Add(f, g), lambda f, g: f + g)) == 7
    with pytest.raises(ValueError, match="hole 'g', which the pattern lacks"):
        iso.Rule(Add(f, 0), g)


def test_check_binders():
    size = Var("n")
    iso.check_binders([Fn((Var("a", size), Var("b", size)), size), Fn(y, y), Lambda(x, Lambda(x, x))])
    iso.check_binders([Call(0, Fn(x, x))] * 2)
    for value, message in [
        ([Fn(x, x)] * 2, r"at <root>\[1\].params: .* bound twice: here, and at <root>\[0\].params"),
        ([Add(x, 1), Fn(x, x)], r"at <root>\[1\].params: .* used before, at <root>\[0\].a"),
    ]:
        with pytest.raises(iso.StructureError, match=message):
            iso.check_binders(value)


def test_check_binders_sees_that_a_dag_node_is_copied_with_its_binder():
    defining = Call(x, Fn(y, y))
    function = Lambda(x, [Add(defining, 0), defining])
    iso.check_binders(function)
    with pytest.raises(iso.StructureError, match=r"at <root>\[1\].body\[0\].a.args.params: .* bound twice"):
        iso.check_binders([function, function])

    # This one belongs to the outer binder, so repeating the inner one does not copy it.
    inner = Lambda(z, [defining, z])
    iso.check_binders(Lambda(x, [inner, inner]))
    inner = Lambda(z, [defining, Call(z, Fn(Var("w"), 0))])
    with pytest.raises(iso.StructureError, match=r"name='w'.* bound twice"):
        iso.check_binders(Lambda(x, [inner, inner]))

    region = Region(x, defining)
    iso.check_binders([region, region])
    with pytest.raises(iso.StructureError, match="bound twice"):
        iso.check_binders([Lambda(z, Region(x, [z, defining]))] * 2)


class Expr:
    def __init__(self, *args):
        self.args = args


class Plus(Expr):
    pass


def test_one_call_registers_a_hierarchy():
    iso.register(
        Expr,
        subclasses=True,
        structure=lambda e: [("args", e.args, iso.field(unordered=isinstance(e, Plus)))],
        rebuild=lambda cls, args: cls(*args),
        label=lambda e: f"<{type(e).__name__} of {len(e.args)}>",
    )
    assert_same(Plus(1, Expr(2)), iso.loads(iso.dumps(Plus(Expr(2), 1))))
    assert iso.fingerprint(Plus(1)) != iso.fingerprint(Expr(1))
    same(iso.rewrite(Plus(1), lambda n: n + 1, of=int), Plus(2))
    assert iso.diff([], [Plus(1, 2)])[0].message == "<Plus of 2>"
    with pytest.raises(ValueError, match="takes no fields="):
        iso.register(Expr, structure=iter, fields=["args"])


def messages(a, b):
    return [f"{change.left or change.right}: {change.message}" for change in iso.diff(a, b)]


def test_a_diff_of_scopes():
    other = Var("x")
    assert messages(Lambda(x, Lambda(x, x)), Lambda(x, Lambda(other, x))) == [
        "<root>.body.body: `x#1` is used in place of `x#2`"
    ]
    assert messages(Abs("a", Name("c")), Abs("c", Name("c"))) == [
        "<root>.body.id: `c` is free on the left, bound on the right"
    ]
    shared = Lambda(x, x)
    assert messages((shared, shared, 1), (Lambda(y, y), Lambda(z, z), 2)) == ["<root>[2]: 1 -> 2"]
    assert messages(Sum((x, Add(y, 1), 3)), Sum((3, Add(y, 2), x))) == ["<root>.terms[1].b: 1 -> 2"]
    before = Block((Decl(x, 1), Decl(x, Add(x, 2))), x)
    after = Block((Decl(x, 1), Decl(z, Sub(x, 5)), Decl(y, Add(z, 2))), y)
    assert [change.kind for change in iso.diff(before, after)] == ["added"]


def test_a_diff_goes_through_dag_nodes_in_unordered_fields():
    def cycle(label):
        loop = Loop(label)
        loop.body = Sum((1, loop))
        return loop.body

    def chain(term):
        for _ in range(400):
            term = Sum((Call(0, term),))
        return term

    assert messages(cycle("a"), cycle("b")) == ["<root>.terms[1].label: 'a' -> 'b'"]
    assert [change.message for change in iso.diff(chain(1), chain(2))] == ["1 -> 2"]


def test_a_diff_shows_the_changed_node_and_the_lines_of_source():
    def term(number):
        return Add("long " * 60, Sub(number, 0))

    assert "b: Sub(a=2, b=0)" in str(iso.diff(term(1), term(2)))
    assert messages(ast.parse("x = 0\ny = 1"), ast.parse("x = 0\n\ny = 2")) == [
        "<root>.body[1].value.value: 1 -> 2 (line 2 -> 3)"
    ]
