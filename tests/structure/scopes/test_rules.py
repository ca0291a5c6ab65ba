"""Each rule of docs/reference/scopes.md by example, what is refused, and the limits."""

import dataclasses
import enum

import pytest

import isomorph as iso
from tests.structure.scopes.language import (
    Abs,
    Add,
    Alias,
    Block,
    Call,
    Decl,
    Def,
    Fn,
    For,
    Lambda,
    Let,
    Letrec,
    Loop,
    Name,
    Signature,
    Sub,
    Sum,
    Var,
    Where,
)
from tests.structure.verdicts import assert_differ, assert_different, assert_refused, assert_same

x, y, z, w, n = map(Var, "xyzwn")


def named(name, *uses):
    return Abs(name, tuple(map(Name, uses)))


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ([Lambda(x, x), Lambda(x, x)], [Lambda(y, y), Lambda(z, z)]),
        (Lambda(x, Lambda(x, x)), Lambda(y, Lambda(z, z))),
        ([Lambda(x, x), x], [Lambda(y, y), x]),
        (Let(x, x, x), Let(y, x, y)),
        (Letrec((Decl(x, y), Decl(y, x)), x), Letrec((Decl(z, w), Decl(w, z)), z)),
        (Block((Decl(x, 1), Decl(x, x)), x), Block((Decl(y, 1), Decl(z, y)), z)),
        (Block((Def(Add(x, y), x, y),), x), Block((Def(Add(z, w), z, w),), z)),
        (Where(x, x, x), Where(z, y, z)),
        (Lambda((x, x), x), Lambda((y, y), y)),
        (named("a", "a", "c"), named("b", "b", "c")),
        (Lambda((x, y), Sum((x, y))), Lambda((x, y), Sum((y, x)))),
        (Sum((x, Sum((y, 1)))), Sum((Sum((1, y)), x))),
        (Lambda((x, y), {x: 1, y: 2}), Lambda((y, x), {x: 2, y: 1})),
        (Lambda(x, Fn(y, Add(x, y))), Lambda(y, Fn(x, Add(y, x)))),
    ],
)
def test_equal(a, b):
    assert_same(a, b, stable=all(type(each) is str for each in iso.free_vars(a)))


@pytest.mark.parametrize(
    ("a", "b", "at"),
    [
        (Lambda(x, Lambda(x, x)), Lambda(y, Lambda(z, y)), "<root>.body.body"),
        ([Lambda(x, x), x], [Lambda(y, y), y], "<root>[1]"),
        (Let(x, x, x), Let(y, y, y), "<root>.value"),
        (Block((Block((Decl(x, 1),), 0),), x), Block((Block((Decl(y, 1),), 0),), y), "<root>.result"),
        (named("a", "a", "c"), named("c", "c", "c"), "<root>.body[1].id"),
        (Lambda((x, x), 0), Lambda((x, y), 0), "<root>.params[1]"),
        (Lambda(x, 0), Lambda(Var("x", "int"), 0), "<root>.params.type"),
        (Decl(x, 0), Decl(y, 0), "<root>.var"),
        (Sum((x, x, y)), Sum((x, y, y)), ("<root>.terms[1]", "<root>.terms[2]")),
        (Sum((1, 2)), Sum((2,)), ("<root>.terms[0]", "<root>.terms[<missing:1>]")),
        (Sum((1, Sum((2, 3)))), Sum((1, 2, 3)), "<root>.terms[1]"),
        (
            Lambda((x, y, z, w), Sum((Sub(x, y), Sub(z, w)))),
            Lambda((x, y, z, w), Sum((Sub(x, w), Sub(z, y)))),
            "<root>.body.terms[0]",
        ),
        # The edit changes the height of the outer binder, and must not be blamed on its first use.
        (
            Lambda(x, [x, Sum((x,)), {x: 0}, 0]),
            Lambda(x, [x, Sum((x,)), {x: 0}, Lambda(y, y)]),
            "<root>.body[3]",
        ),
    ],
)
def test_different(a, b, at):
    assert_differ(a, b, at=at, stable=False)


def test_a_shared_term_may_come_before_patterns_of_which_one_is_empty():
    shared = Add(z, (0,) * 40)
    for body in ([shared] * 2, [Lambda(y, shared)] * 6):
        assert_different(Where(body, (x,), ()), Where(body, (), ()), stable=False)


def test_a_variables_fields_are_uses_at_its_binder():
    def function(cls, size):
        return cls((size, Var("a", size)), 0)

    assert_same(function(Signature, n), function(Signature, w))
    assert iso.free_vars(function(Lambda, n)) == [n]
    typed = Var("a", n)
    result = iso.substitute(Lambda(typed, [typed, typed]), {n: 4})
    assert result.params.type == 4 and result.body == [result.params] * 2


def test_two_classes_with_one_name_differ_in_an_unordered_field():
    def leaf():
        class Leaf(iso.Node, name="scoped.Leaf"):
            pass

        return Leaf

    a, b = leaf(), leaf()
    assert iso.structural_equal(Sum((a(), b(), a, b)), Sum((b, a, b(), a())))
    assert not iso.structural_equal(Sum((a(),)), Sum((b(),)))
    assert not iso.structural_equal(Sum((a,)), Sum((b,)))


def test_the_fingerprint_is_pinned():
    term = Block((Decl(x, 1), Decl(y, named("a", "a", "b"))), Sum((x, Lambda(x, Add(x, y)))))
    assert iso.fingerprint(term) == "iso1-ec1a9448265bfc62cfea69107093e73b196ca154e414468da5f6ea8ce39efe88"


def cyclic_binder():
    variable = Var("v", [])
    variable.type.append(Lambda(variable, 0))
    return variable.type[0]


def cycle_under_a_binder():
    loop = Loop(0)
    loop.body = (Lambda(y, loop), y)
    return loop


class Keyword(enum.StrEnum):
    A = "a"


shared_call = Call(0, x)


@pytest.mark.parametrize(
    ("value", "message", "at"),
    [
        (Lambda((x, {y}), 0), "not through a set", "<root>.params[1]"),
        (Name({"a": 1}), "field of names", "<root>.id"),
        (Abs("a", Name(Keyword.A)), "plain str, not a Keyword", "<root>.body.id"),
        (Abs(("a", Keyword.A), 0), "plain str, not a Keyword", "<root>.params[1]"),
        (Block((Decl(x, 1), x), 0), "bare variable", "<root>.statements[1]"),
        (Block(Decl(x, 1), 0), "sequential field must hold", "<root>.statements"),
        (Sum(x), "unordered field must hold", "<root>.terms"),
        ([Sum((Fn(x, x), Fn(y, y)))], "would decide", "<root>[0].terms"),
        (Sum((Call(0, 1), Call(0, 2))), "would decide", "<root>.terms"),
        (cycle_under_a_binder(), "copied without end", "<root>.body[0].body.body[0].body"),
        (Lambda(x, Sum((Call(0, x), Call(1, x)))), "would decide", "<root>.body.terms"),
        (Sum((Lambda(x, Sum((Call(0, x), Call(1, x)))),)), "would decide", "<root>.terms[0].body.terms"),
        (Lambda(n, Call(0, Var("a", n))), "unscoped variable", "<root>.body"),
        (Lambda(n, Var("a", n)), "unscoped variable", "<root>.body"),
        (Lambda(x, Lambda(y, [Sum((0, [object()]))])), "cannot tell", "<root>.body.body[0].terms[1][0]"),
        (cyclic_binder(), "without end", None),
    ],
)
def test_refused_with_the_path(value, message, at):
    assert_refused(value, iso.StructureError, message, at)


def test_an_unordered_field_may_bind_where_its_order_decides_nothing():
    assert_same(Sum((x, 1, Add(x, y))), Sum((Add(z, w), z, 1)), map_free_vars=True)
    assert_same(Sum((shared_call, shared_call)), Sum((shared_call, shared_call)), stable=False)
    with pytest.raises(iso.StructureError, match="would decide"):
        iso.structural_hash(Sum((x, y)), map_free_vars=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"binds": "body", "unordered": True}, "cannot bind"),
        ({"role": "def", "unordered": True}, "cannot bind"),
        ({"role": "def", "binds": "body"}, "cannot go with binds="),
        ({"sequential": True}, "needs binds="),
        ({"binds": 3}, "takes a field's name"),
        ({"binds": "bdoy"}, "binds in 'bdoy'"),
        ({"binds": "note"}, "no field that counts"),
        ({"binds": "var", "sequential": True}, "cannot also bind in itself"),
    ],
)
def test_a_bad_declaration_is_refused(options, message):
    with pytest.raises((TypeError, ValueError), match=message):

        class Bad(iso.Node):
            var: object = iso.field(**options)
            body: object
            note: object = iso.field(role="ignore")


def test_foreign_classes_bind_and_are_checked():
    assert_same(For(x, 3, Block((Alias(y, x),), y)), For(y, 3, Block((Alias(y, y),), y)))

    @dataclasses.dataclass
    class Misspelt:
        var: object

    with pytest.raises(ValueError, match="binds in 'body'"):
        iso.register(Misspelt, roles={"var": iso.field(binds="body")})
    iso.register(
        Misspelt, name="scoped.Misspelt", structure=lambda m: [("var", m.var, iso.field(binds="body"))]
    )
    assert_refused([Misspelt(x)], iso.StructureError, "binds in 'body'", "<root>[0]")


def test_a_declaration_with_a_hook_is_read_once_in_a_walk():
    reads = []

    class Fickle:
        def __structure__(self):
            reads.append(self)
            yield "var", Var("new"), iso.field(binds=iso.OUTER)

    iso.register(Fickle, name="scoped.Fickle")
    a, b = Block((Fickle(),), 0), Block((Fickle(),), 0)
    assert iso.structural_equal(a, b) and len(reads) == 2
    assert iso.fingerprint(a) == iso.fingerprint(b)
    with pytest.raises(iso.StructureError, match="read again"):
        iso.count_uses(a)


def test_a_pattern_that_changes_during_the_walk_is_refused():
    class Meddler:
        def __structure__(self):
            pattern[0] = Var("other")
            yield "value", 0

    class Late(iso.Node, name="scoped.Meddled"):
        first: object
        params: list = iso.field(binds="body")
        body: object

    iso.register(Meddler, name="scoped.Meddler")
    pattern = [x]
    assert_refused(Late(Meddler(), pattern, x), iso.StructureError, "read again")


def test_a_file_is_refused_if_a_scope_has_changed():
    def define(binds):
        class Changing(iso.Node, name="scoped.Changing"):
            var: object = iso.field(binds=binds)
            body: object

        return Changing

    saved = iso.dumps(define("body")(x, x))
    with pytest.raises(ValueError, match="was 'binds=body' and is now 'binds='"):
        iso.loads(saved, types=[define(())])


def nested_lets(count, variable, last):
    term = Add(variable, last)
    for _ in range(count):
        term = Let(variable, Add(variable, 1), term)
    return Lambda(variable, term)


@pytest.mark.parametrize("count", [3_000, pytest.param(1_000_000, marks=pytest.mark.sweep)])
def test_nested_lets(count):
    a, b = nested_lets(count, x, 1), nested_lets(count, y, 1)
    assert iso.structural_equal(a, b)
    assert iso.structural_hash(a) == iso.structural_hash(b)
    assert iso.fingerprint(a) == iso.fingerprint(b)


def test_the_kit_takes_deep_terms():
    term = nested_lets(5_000, x, z)
    assert iso.free_vars(iso.substitute(term, {z: x})) == [x]
    assert iso.count_uses(term)[x] == 5_001
    assert iso.common_subterms(term) == []
    assert len(iso.diff(term, nested_lets(5_000, y, w))) == 1


def doubling(step, outer, inner, leaf):
    term = Add(outer, leaf)
    for _ in range(200):
        term = step(term, inner)
    return Lambda(outer, term)


@pytest.mark.parametrize(
    "step",
    [
        lambda t, v: Add(t, Lambda(v, t)),
        lambda t, v: Add(t, Lambda(v, Add(v, t))),
        lambda t, v: Sum((t, Lambda(v, t))),
        lambda t, v: Block((Decl(v, t),) * 2, v),
        lambda t, v: Lambda(v, Block((For(v, 0, t),) * 2, v)),
        lambda t, v: For(v, t, t),
    ],
)
def test_doubling_200_times_ends(step):
    a = doubling(step, x, y, 1)
    assert_same(a, doubling(step, z, w, 1))
    assert not iso.structural_equal(a, doubling(step, x, y, 2))
    assert len(iso.diff(a, doubling(step, z, w, 2))) == 1
    assert iso.count_uses(a)[x] == 2**200
    assert_same(iso.refresh(a), iso.share(a))
    assert_same(iso.substitute(doubling(step, x, y, z), {z: 1}), a)


def test_a_long_chain_of_shared_terms_over_many_variables_is_not_quadratic():
    variables = tuple(Var("v") for _ in range(20_000))
    term = 0
    for variable in variables:
        term = Add(term, Sub(term, variable))
    assert_same(
        Lambda(variables, term), Lambda(variables, term)
    )  # Listing each one's variables would be refused.


@pytest.mark.sweep
@pytest.mark.parametrize("operation", [iso.fingerprint, iso.count_uses, lambda t: iso.structural_equal(t, t)])
def test_the_exponential_family_is_refused(operation):
    variables = [Var("x") for _ in range(60)]
    term = tuple(variables)
    for variable in variables:
        term = Add(Lambda(variable, term), term)
    with pytest.raises(iso.StructureError, match="work budget") as caught:
        operation(Lambda(variables, term))
    assert caught.value.path.depth > 1


@pytest.mark.sweep
@pytest.mark.parametrize("make", [lambda part: Lambda(part, 0), Name])
def test_a_field_that_unfolds_without_bound_is_refused(make):
    part = ()
    for _ in range(200):
        part = (part, part)
    with pytest.raises(iso.StructureError, match="at most 16,777,216 parts"):
        iso.structural_hash(make(part))
