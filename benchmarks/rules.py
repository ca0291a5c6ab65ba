"""Rule sets beside tinygrad's `PatternMatcher`, and how their time grows."""

import operator
import random
import timeit
from functools import partial

from tinygrad import dtypes
from tinygrad.uop.ops import Ops, PatternMatcher, UOp, UPat, graph_rewrite

import isomorph as iso
from benchmarks.programs import Const, LetIn, Var
from benchmarks.timing import best_times, duration, heading, race, row


class Binary(iso.Node):
    op: Ops
    left: object
    right: object


MEANING = {
    Ops.ADD: operator.add,
    Ops.MUL: operator.mul,
    Ops.AND: operator.and_,
    Ops.OR: operator.or_,
    Ops.XOR: operator.xor,
    Ops.MAX: max,
}
# An operator, a constant on either side, and what that gives: a constant, or None for the other operand.
UNITS = [
    *[(op, 0, None) for op in (Ops.ADD, Ops.OR, Ops.XOR)],
    *[(Ops.MUL, 1, None), (Ops.AND, 255, None), (Ops.MAX, 0, None)],
    *[(Ops.MUL, 0, 0), (Ops.AND, 0, 0), (Ops.OR, 255, 255), (Ops.MAX, 255, 255)],
]
TWICE = [(Ops.AND, None), (Ops.OR, None), (Ops.MAX, None), (Ops.XOR, 0)]
ABSORBING = [(Ops.AND, Ops.OR), (Ops.OR, Ops.AND), (Ops.MAX, Ops.AND)]
FURTHER = [(op, 1000 + number, None) for number in range(45) for op in MEANING]


def our_rules(units=UNITS):
    """Thirty, on bytes: units, folding, reassociation, a term with itself, absorption and a cancellation."""
    x, y, m, n = iso.Hole("x"), iso.Hole("y"), iso.Hole("m", of=int), iso.Hole("n", of=int)
    rules = [iso.Rule(Binary(op, x, Const(c)), x if r is None else Const(r)) for op, c, r in units]
    for op, f in MEANING.items():
        rules.append(iso.Rule(Binary(op, Const(m), Const(n)), lambda m, n, f=f: Const(f(m, n) % 256)))
        rules.append(
            iso.Rule(
                Binary(op, Binary(op, x, Const(m)), Const(n)),
                lambda x, m, n, op=op, f=f: Binary(op, x, Const(f(m, n) % 256)),
            )
        )
    rules += [iso.Rule(Binary(op, x, x), x if r is None else Const(r)) for op, r in TWICE]
    rules += [iso.Rule(Binary(outer, x, Binary(inner, x, y)), x) for outer, inner in ABSORBING]
    rules.append(iso.Rule(Binary(Ops.XOR, x, Binary(Ops.XOR, x, y)), y))
    return iso.Rules(*rules, commutative=[Binary(op, x, y) for op in MEANING])


def constant(value):
    return UOp.const(value, dtypes.int32)


def peer_rules():
    x, y, m, n = UPat.var("x"), UPat.var("y"), UPat(Ops.CONST, name="m"), UPat(Ops.CONST, name="n")

    def either(op, *operands):
        return UPat(op, src=list(operands))

    def function(parameters, body, **values):
        return eval(f"lambda {parameters}: {body}", globals() | values)  # It takes no closures.

    def giving(result):
        return function("x", "x" if result is None else f"constant({result})")

    def folding(op, f):
        folded = "constant(f(m.arg, n.arg) % 256)"
        yield either(op, m, n), function("m, n", folded, f=f)
        yield either(op, either(op, x, m), n), function("x, m, n", f"UOp(op, src=(x, {folded}))", f=f, op=op)

    rules = [(either(op, x, UPat(Ops.CONST, arg=c)), giving(r)) for op, c, r in UNITS]
    rules += [rule for op, f in MEANING.items() for rule in folding(op, f)]
    rules += [(UPat(op, src=(x, x)), giving(r)) for op, r in TWICE]
    rules += [(either(outer, x, either(inner, x, y)), lambda x, y: x) for outer, inner in ABSORBING]
    rules.append((either(Ops.XOR, x, either(Ops.XOR, x, y)), lambda x, y: y))
    return PatternMatcher(rules)


def expression(leaves, variable, const, binary):
    rng = random.Random(leaves)
    variables = [variable(f"v{number}") for number in range(50)]
    terms = [
        rng.choice(variables) if rng.random() < 0.6 else const(rng.choice([0, 1, 2, 3, 7, 255]))
        for _ in range(leaves)
    ]
    while len(terms) > 1:
        at = rng.randrange(len(terms) - 1)
        terms[at : at + 2] = [binary(rng.choice(list(MEANING)), *terms[at : at + 2])]
    return terms[0]


def ours(leaves):
    return expression(leaves, Var, Const, Binary)


def theirs(leaves):
    return expression(
        leaves,
        lambda name: UOp.variable(name, 0, 255, dtypes.int32),
        constant,
        lambda op, *operands: UOp(op, src=operands),
    )


def lets(count):
    """Every third is used."""
    body = Const(0)
    for number in range(count):
        variable = Var("v")
        body = LetIn(variable, Const(number), body if number % 3 else Binary(Ops.ADD, variable, body))
    return body


def time_match():
    def by_statement(term):
        match term:
            case Binary(Ops.ADD, x, Const(0)):
                return {"x": x}

    term, pattern = Binary(Ops.ADD, Var("x"), Const(0)), Binary(Ops.ADD, iso.Hole("x"), Const(0))
    assert iso.match(pattern, term) == by_statement(term)
    calls = partial(iso.match, pattern, term), partial(by_statement, term)
    return [min(timeit.repeat(each, number=1000, repeat=50)) / 1000 for each in calls]


def main():
    few, many, peer = our_rules(), our_rules(UNITS + FURTHER), peer_rules()

    def fixing(leaves, rules):
        return lambda: partial(iso.rewrite_to_fixed_point, ours(leaves), rules)

    heading("30 rules to a fixed point", "Isomorph", "tinygrad", "Times as fast", "Target")
    for leaves, target in ((14_000, 4), (20, 2)):
        trial = lambda leaves=leaves: partial(graph_rewrite, theirs(leaves), peer)  # noqa: E731
        race(f"{leaves:,} leaves", fixing(leaves, few), trial, target)
    left = len(list(iso.walk(fixing(14_000, few)()(), of=Binary)))
    peer_left = sum(each.op in MEANING for each in graph_rewrite(theirs(14_000), peer).toposort())
    print(
        f"\nOf 13,999 operators, we leave {left:,}, and tinygrad, which merges equal ones, {peer_left:,}.\n"
    )

    dead = iso.Rule(LetIn(Var("v"), iso.Hole("a"), iso.Hole("b")), iso.Hole("b"))
    heading("Work", "Time", "Baseline", "Ratio", "Target")
    for label, times, target in (
        ("300 rules, beside 30", best_times(fixing(14_000, many), fixing(14_000, few)), 2),
        (
            "Dead lets among 20,000, beside 2,000",
            best_times(*[lambda n=n: partial(iso.rewrite, lets(n), dead) for n in (20_000, 2000)], rounds=3),
            "about 10",
        ),
        ("`iso.match`, beside a `match` statement", time_match(), 5),
    ):
        row(label, *map(duration, times), f"{times[0] / times[1]:.1f}", target)


if __name__ == "__main__":
    main()
