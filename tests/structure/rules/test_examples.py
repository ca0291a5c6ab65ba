"""Rules: what they match, what they build, and where they must not fire."""

import dataclasses
import enum
import gc
import pickle
import weakref

import pytest

import isomorph as iso
from tests.structure.scopes.language import (
    Abs,
    Add,
    Block,
    Decl,
    For,
    Lambda,
    Let,
    Letrec,
    Name,
    Sub,
    Sum,
    Var,
    Where,
)

a, b, c = map(iso.Hole, "abc")
m, n = iso.Hole("m", of=int), iso.Hole("n", of=int)
x, y, z = map(Var, "xyz")
same = iso.assert_structural_equal
fixed = iso.rewrite_to_fixed_point


class Neg(iso.Node):
    a: object


class Read(iso.Node, kind="dag"):
    port: object


class Apply(iso.Node):
    function: object
    argument: object


class Op(enum.Enum):
    ADD, MUL, SUB = range(3)


class Binary(iso.Node):
    op: object
    left: object
    right: object
    line: int = iso.field(role="ignore", default=0)


def test_the_first_rule_that_applies_wins_and_may_decline():
    rules = iso.Rules(
        iso.Rule(Add(m, n), lambda m, n: m + n, when=lambda m, n: m > 0),
        iso.Rule(Add(a, n), lambda a, n: "big" if n > 5 else None),
        iso.Rule(Add(a, 0), a),
        iso.Rule(Add(a, b), "other"),
    )
    terms = [Add(1, 0), Add(0, 6), Add(-3, 0), Add(0, 1), Add(True, 1), Add(1, False), Neg(1)]
    same(iso.rewrite(terms, rules), [1, "big", -3, "other", "other", "other", Neg(1)])
    assert (
        rules(terms[-1]) is terms[-1] and pickle.loads(pickle.dumps(iso.Rule(Add(n, 0), n)))(Add(4, 0)) == 4
    )


def test_a_pattern_passes_the_checks_of_its_classes():
    class Checked(iso.Node):
        value: int
        width: int = iso.field(late=True)

        def __post_init__(self):
            self.width = self.value.bit_length()

    @dataclasses.dataclass
    class Foreign:
        value: int

        def __post_init__(self):
            assert isinstance(self.value, int)

    assert iso.Rule(Neg(Checked(a)), Checked(a))(Neg(Checked(5))).width == 3
    assert iso.match(Foreign(n), Foreign(2)) == {"n": 2}
    with pytest.raises(AttributeError):
        iso.Rule(Neg(a), Checked(a))(Neg("text"))


def test_commutative_classes_and_patterns():
    seen = []
    tried = iso.Rule(Add(Add(a, b), c), 0, when=lambda a, b, c: seen.append((a, b, c)))
    iso.Rules(tried, commutative=[Add])(Add(Add(1, 2), 3))
    assert seen == [(1, 2, 3), (2, 1, 3)]
    rules = iso.Rules(
        iso.Rule(Binary(c, a, 0), lambda a, c: (c.name, a)),
        iso.Rule(Neg(Add(1, 2)), -3),
        iso.Rule(Apply(Apply("max", a), None), a),
        commutative=(Add, Binary(Op.ADD, a, b), Binary(Op.MUL, a, b), Apply(Apply("max", a), b)),
    )
    assert [rules(Binary(op, 0, 7)) for op in (Op.ADD, Op.MUL)] == [("ADD", 7), ("MUL", 7)]
    assert rules(Binary(Op.SUB, 7, 0)) == ("SUB", 7) and rules(Binary(Op.SUB, 0, 7)).right == 7
    assert rules(Neg(Add(2, 1))) == -3 and rules(Apply(Apply("max", None), 4)) == 4


@pytest.mark.parametrize("entry", [Neg, Binary, Lambda, Add(a, a), Add(a, 1), Add(m, n), Lambda(x, (a, b))])
def test_what_cannot_be_commutative(entry):
    with pytest.raises(ValueError, match="commutative"):
        iso.Rules(commutative=[entry])


def test_holes_in_an_unordered_field():
    assert iso.match(Sum((Neg(a), a, n)), Sum((3, x, Neg(x)))) == {"a": x, "n": 3}
    assert iso.match(Sum((a, b)), Sum((1, 2, 3))) is None
    assert iso.match(Add(Sum((1, 2)), a), Add(Sum((2, 1)), 3)) == {"a": 3}
    assert iso.match(Lambda(x, Sum((x, 1))), Lambda(y, Sum((1, y)))) == {}
    with pytest.raises(iso.StructureError, match="5,040 orders"):
        iso.Rule(Sum(tuple(map(iso.Hole, "abcdefgh"))), 0)


def test_a_repeated_hole_takes_only_what_is_interchangeable():
    rule, read = iso.Rule(Sub(a, a), 0), Read(0)
    for left, right in ((read, read), (Neg(read), Neg(read)), (Lambda(x, x), Lambda(y, y))):
        assert rule(Sub(left, right)) == 0
    for left, right in ((read, Read(0)), (Neg(read), Neg(Read(0))), (1, True), (0.0, -0.0)):
        assert rule(Sub(left, right)) != 0
    shared = Read(a)
    assert iso.match(Sub(shared, shared), Sub(read, Read(0))) is iso.match(
        Sub(Read(a), Read(b)), Sub(read, read)
    )
    assert iso.match(Sub(shared, shared), Sub(read, read)) == {"a": 0}


ABS = Name("abs")
TWICE = iso.Rule(Apply(ABS, Apply(ABS, a)), Apply(ABS, a))


@pytest.mark.parametrize("run", [iso.rewrite, fixed, lambda *given: iso.rewrite(*given, order="pre")])
def test_a_free_variable_of_a_pattern_matches_only_where_it_is_free(run):
    term = Neg(Apply(ABS, Apply(ABS, 1)))
    for program in ([term, Abs("abs", term), term], [Abs("abs", term), term, Abs("abs", term)]):
        for old, new in zip(program, run(program, TWICE), strict=True):
            same(new, Neg(Apply(ABS, 1)) if old is term else old)
    same(run(Block((Decl(y, x), Decl(x, x)), x), iso.Rule(x, 0)), Block((Decl(y, 0), Decl(x, 0)), x))


def test_a_free_variable_of_a_template_is_never_captured():
    rule = iso.Rule(Neg(a), Apply(x, a))
    same(iso.rewrite(Let(x, Neg(1), 2), rule), Let(y, Apply(x, 1), 2))
    with pytest.raises(iso.StructureError, match="rewrite that binder's body instead") as caught:
        iso.rewrite(Let(x, 1, Neg(2)), rule)
    assert str(caught.value.path) == "<root>.body"


def test_a_rule_inside_another_callback():
    term = Apply(ABS, Apply(ABS, 1))
    same(iso.rewrite(Abs("f", term), lambda node: TWICE(node)), Abs("f", Apply(ABS, 1)))
    with pytest.raises(iso.StructureError, match="scope=True"):
        iso.rewrite(Abs("abs", term), lambda node: TWICE(node))
    same(iso.rewrite(Abs("abs", term), lambda node, _: TWICE(node), scope=True), Abs("abs", term))


@pytest.mark.parametrize(
    ("template", "variable", "expected"),
    [
        (lambda a, b: Let(x, a, Add(x, b)), x, Let(y, 1, Add(y, x))),
        (lambda a, b: For(x, a, Add(x, b)), x, For(y, 1, Add(y, x))),
        (lambda a, b: Abs("t", Add(Name("t"), b)), Name("t"), Abs("u", Add(Name("u"), Name("t")))),
    ],
)
def test_a_function_does_not_capture(template, variable, expected):
    same(iso.Rule(Add(a, b), template)(Add(1, variable)), expected)


def test_a_binder_from_the_matched_term_stays():
    beta = iso.Rule(Apply(iso.Hole("f", of=Lambda), a), lambda f, a: Let(f.params, a, f.body))
    assert beta(Apply(Lambda(x, x), 1)).var is x
    same(beta(Apply(Lambda(x, Neg(x)), x)), Let(y, x, Neg(y)))


def test_a_replacement_takes_the_span():
    old = Binary(Op.SUB, Binary(Op.MUL, 1, 2, line=3), 0, line=7)
    pattern = Binary(Op.SUB, a, b)
    templates = [
        Binary(Op.ADD, a, b),
        Binary(Op.ADD, 1, 1),
        lambda a, b: Binary(Op.ADD, a, b),
        Binary(Op.ADD, a, b, line=1),
        a,
        lambda a, b: a,
    ]
    assert [iso.Rule(pattern, each)(old).line for each in templates] == [7, 7, 7, 1, 3, 3]
    assert templates[1].line == 0 and iso.Rule(pattern, a)(iso.replace(old, left=templates[1])).line == 0


@pytest.mark.parametrize("template", [Add(Neg(a), Neg(b)), lambda a, b: Add(Neg(a), Neg(b))])
def test_a_fixed_point_visits_each_node_a_few_times(template):
    visits = []
    rules = iso.Rules(iso.Rule(c, 0, when=lambda c: visits.append(0)), iso.Rule(Neg(Add(a, b)), template))
    term = x
    for _ in range(5000):
        term = Add(term, y)
    assert len(list(iso.walk(fixed(Neg(term), rules), of=Neg))) == 5001
    assert len(visits) < 30_000


def test_rules_that_keep_firing_are_named():
    rules = iso.Rules(
        iso.Rule(Neg(Neg(a)), a), iso.Rule(Add(a, b), Sub(b, a)), iso.Rule(Sub(a, b), Add(a, b))
    )
    with pytest.raises(iso.StructureError, match=r"within 30 firings; .*Rule\(Sub") as caught:
        fixed([Neg(Neg(1)), Add(1, 2)], rules, limit=10)
    assert "Neg" not in str(caught.value) and str(caught.value.path) == "<root>[1]"
    with pytest.raises(iso.StructureError, match="keep firing"):
        fixed(Add(1, 2), iso.Rule(iso.Hole("t", of=Add), Neg(iso.Hole("t"))))


def test_a_fixed_point_keeps_sharing_and_cycles():
    from tests.structure.language import Loop

    rules = iso.Rules(iso.Rule(Neg(Neg(a)), a), iso.Rule(Sub(a, b), Neg(Neg(Read(a)))))
    shared = Sub(1, 2)
    left, right = fixed([shared, shared], rules)
    assert left is right and left.port == 1
    loop = Loop("loop")
    loop.body = Neg(Neg(Add(loop, Neg(Neg(1)))))
    result = fixed(loop, rules)
    assert result.body.a is result and result.body.b == 1


def test_dead_lets_go_in_one_pass():
    variables, body = [Var("v") for _ in range(3000)], 0
    for position, each in reversed(list(enumerate(variables))):
        body = Let(each, position, Add(body, each) if position % 3 == 0 else body)
    assert len(list(iso.walk(iso.rewrite(body, iso.Rule(Let(x, a, b), b)), of=Let))) == 1000


def inline(node, scope):
    binder = scope.binder(node.id if type(node) is Name else node)
    return binder.value if isinstance(binder, Let | Decl) else node.body if type(node) is Let else node


def test_a_callback_that_knows_the_scope():
    same(iso.rewrite(Let(x, 1, Let(y, Add(x, x), Add(y, z))), inline, scope=True), Add(Add(1, 1), z))
    same(iso.rewrite(Let(y, x, Lambda(x, Add(x, y))), inline, scope=True), Lambda(z, Add(z, x)))
    same(iso.rewrite(Let(y, Name("a"), Abs("a", y)), inline, scope=True), Abs("b", Name("a")))
    same(iso.rewrite(Let(x, x, Let(x, Neg(x), x)), inline, scope=True), Neg(x))
    block = Block((Decl(x, 1), Decl(x, Neg(x))), x)
    same(iso.rewrite(block, inline, scope=True), Block((Decl(x, 1), Decl(y, Neg(1))), Neg(1)))
    untouched = Letrec((Decl(x, y), Decl(y, 1)), Where(z, z, ()))
    assert iso.rewrite(untouched, lambda node, _: node, scope=True) is untouched


def test_a_binder_s_value_is_rewritten_first_wherever_it_is_declared():
    class Given(iso.Node):
        body: object
        var: Var = iso.field(binds="body")
        value: object

    def step(node, scope):
        if type(node) is Neg:
            assert scope.binder(typed) is None
            return -node.a
        kept.append(scope)
        return scope.binder(node).value if type(node) is Var else node

    kept, typed = [], Var("t", Neg(2))
    result = iso.rewrite(Given(Add(typed, typed), typed, Neg(1)), step, scope=True)
    assert (result.body.a, result.body.b, result.var.type) == (-1, -1, -2)
    with pytest.raises(ValueError, match="only while"):
        kept[0].binder(x)


def test_a_pruned_declaration_still_binds():
    program = Block((Decl(x, Neg(1)),), Add(x, Neg(2)))
    step = lambda node, scope: 0 if type(node) is Neg or scope.binder(node) else node  # noqa: E731
    result = iso.rewrite(program, step, scope=True, prune=lambda node: type(node) is Decl)
    same(result, Block((Decl(x, Neg(1)),), Add(0, 0)))


def test_an_analysis_is_remembered_for_immutable_nodes():
    visited = []

    @iso.analysis
    def size(node, results):
        visited.append(node)
        return 1 + sum(map(results, iso.children(node)))

    term = x
    for _ in range(20_000):
        term = Add(term, term)
    assert size(term).bit_length() == 20_001 == len(visited)
    assert size(Neg(term)) == size(term) + 1 and len(visited) == 20_002
    holder = Neg(Neg(items := [x]))
    assert size(holder) == 3
    items.append(y)
    assert size(holder) == 4


def test_an_analysis_is_not_remembered_above_what_can_still_change():
    from tests.structure.language import Loop

    shared, loop, now = Neg([]), Loop("unassigned"), "before"
    first, second, unfinished, constant = Neg(shared), Neg(shared), Neg(loop), Neg((1, Neg(2)))
    when = iso.analysis(lambda node, results: now)
    when([first, second, unfinished, constant])
    now = "after"
    assert list(map(when, (first, second, unfinished, constant))) == ["after", "after", "after", "before"]


def test_a_result_is_collected_with_its_node_even_if_it_holds_it():
    leaves = iso.analysis(lambda node, results: [node, *map(results, iso.children(node))])
    term = Neg(Neg(1))
    assert leaves(term)[0] is term and leaves(term) is leaves(term)
    dead = [weakref.ref(term), weakref.ref(term.a)]
    del term
    gc.collect()
    assert [each() for each in dead] == [None, None]


def test_an_analysis_on_a_cycle():
    from tests.structure.language import Loop

    loop = Loop("loop")
    loop.body = Neg(loop)
    with pytest.raises(iso.CycleError):
        iso.analysis(lambda node, results: list(map(results, iso.children(node))))(loop)
    assert iso.analysis(lambda node, results: results(node.body) if type(node) is Loop else 1)(loop) == 1


def test_enums_and_opaque_values_in_a_pattern():
    import datetime

    flags, day = enum.Flag("flags", "A B"), datetime.date(2020, 1, 1)
    for ours, equal, other in (
        (Op.ADD, Op(0), Op.MUL),
        (flags(3), flags.A | flags.B, flags.A),
        (day, day.replace(), 0),
    ):
        assert iso.match(Add(ours, a), Add(equal, 1)) == {"a": 1} and iso.Rule(Neg(ours), 1)(Neg(equal)) == 1
        assert iso.match(Add(ours, a), Add(other, 1)) is iso.match(Add(a, a), Add(ours, other)) is None
