"""Rewrite rules, and compiling a set of them into a decision tree."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import Any, final

from isomorph.structure._engine import Case, Decision, RuleSet, Template, layout_of, symbol_key
from isomorph.structure.errors import StructureError
from isomorph.structure.printing import brief
from isomorph.structure.terms import orders
from isomorph.structure.terms.patterns import compiled, holes_in, unfolded
from isomorph.structure.terms.rewriting import RuleCallback
from isomorph.structure.terms.templates import spans, template_of, uncaptured

Question = tuple[tuple[int, ...], bool]  # A path, and whether the value there is asked for, or its class.


@final
class Rule(RuleCallback):
    """A callback for `rewrite`: what matches the pattern becomes the template, with its holes filled.

    The template may be a function, which takes the holes as keywords, as `when` does. The rule declines if
    `when` is false, or if the function gives None. No variable is captured.

    >>> import isomorph as iso
    >>> class Add(iso.Node):
    ...     a: object
    ...     b: object
    >>> x = iso.Hole("x")
    >>> iso.rewrite(Add(Add("a", 0), 1), iso.Rule(Add(x, 0), x))
    Add(a='a', b=1)
    """

    def __init__(
        self, pattern: object, template: object, *, when: Callable[..., object] | None = None
    ) -> None:
        if when is not None and not callable(when):
            raise TypeError(f"when= takes a function of the holes, not {brief(when, 60)}")
        self._pattern, self._template, self._when = pattern, template, when
        self._holes = holes_in(unfolded(pattern))
        is_function = callable(template) and not _is_term(template)
        self._fill = template if is_function else template_of(template, self._holes)
        self._set = _rule_set([self], [])

    def __reduce__(self) -> tuple[Any, ...]:
        return _rule, (self._pattern, self._template, self._when)

    def __repr__(self) -> str:
        is_term = isinstance(self._fill, Template)
        template = brief(self._template, 80) if is_term else getattr(self._template, "__name__", "a function")
        return f"Rule({brief(self._pattern, 80)}, {template})"


@final
class Rules(RuleCallback):
    """A callback for `rewrite`, in which the first rule that applies wins.

    `commutative` has classes with two fields, and patterns with two holes. Those match in either order.

    >>> import isomorph as iso
    >>> class Add(iso.Node):
    ...     a: object
    ...     b: object
    >>> x, m, n = iso.Hole("x"), iso.Hole("m", of=int), iso.Hole("n", of=int)
    >>> rules = iso.Rules(iso.Rule(Add(x, 0), x), iso.Rule(Add(m, n), lambda m, n: m + n), commutative=[Add])
    >>> iso.rewrite(Add(Add(1, -1), "y"), rules)
    'y'
    """

    def __init__(self, *rules: Rule, commutative: Iterable[object] = ()) -> None:
        if odd := [each for each in rules if type(each) is not Rule]:
            raise TypeError(f"Rules takes each Rule as an argument, not {brief(odd[0], 60)}")
        if isinstance(commutative, type) or not isinstance(commutative, Iterable):
            raise TypeError(
                f"commutative= takes a tuple of classes and patterns, not {brief(commutative, 60)}"
            )
        self._rules, self._commutative = rules, tuple(commutative)
        self._set = _rule_set(rules, list(map(orders.commutative, self._commutative)))

    def __reduce__(self) -> tuple[Any, ...]:
        return _rules, (self._rules, self._commutative)

    def __repr__(self) -> str:
        return f"<Rules: {len(self._rules)}>"


def _rule(pattern: object, template: object, when: Any) -> Rule:
    return Rule(pattern, template, when=when)


def _rules(rules: tuple[Rule, ...], commutative: tuple[object, ...]) -> Rules:
    return Rules(*rules, commutative=commutative)


def _is_term(template: object) -> bool:
    """A DSL may make its nodes callable, and those are no functions."""
    try:
        layout = layout_of(type(template))
    except StructureError:
        return False
    return layout.shape in ("node", "record") and not layout.opaque and layout.name != "types.MethodType"


def _rule_set(rules: Iterable[Rule], swaps: list[orders.Commutative]) -> RuleSet:
    cases = [
        Case(rule, compiled(*order), rule._when, rule._fill)
        for rule in rules
        for order in orders.orders(rule._pattern, swaps)
    ]
    free = [each for case in cases for each in case.pattern.free]
    free += [each for case in cases if isinstance(case.template, Template) for each in case.template.free]
    symbols = tuple({symbol_key(each): each for each in free}.values())
    return RuleSet(_decision(tuple(cases), frozenset()), symbols, _grow, uncaptured, spans)


def _decision(cases: tuple[Case, ...], asked: frozenset[Question]) -> Decision:
    """Asks what most of the cases care about. A part comes after its holder, and a value after its class."""
    questions = Counter(each for case in cases for each in case.pattern.tests if each not in asked)
    if not questions or (len(cases) == 1 and asked):  # Matching that one is as quick as asking.
        return Decision(cases, None, False, asked, ())
    question = min(questions, key=lambda each: (-questions[each], len(each[0]), each))
    keys = {case.pattern.tests[question] for case in cases if question in case.pattern.tests}
    return Decision(cases, question[0], question[1], asked | {question}, keys)


def _grow(decision: Decision, key: Hashable) -> Decision:
    question = decision.path, decision.asks_value
    cases = tuple(each for each in decision.cases if each.pattern.tests.get(question, key) == key)
    return _decision(cases, decision.asked)
