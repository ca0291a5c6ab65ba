"""Differences between plain `ir` graphs."""

import pytest

import isomorph as iso
from isomorph import ir
from tests.ir.random_graphs import random_graph

BASE = """
graph @f(%x, %k) {
  %a = neg(%x)
  %b = add(%a, 1)
  graph @g(%z) { %p = mul(%z, %k)  %q = @g(%p)  return %q }
  %c = @g(%b)
  %d = sub(%c, %a)
  return %d
}
"""


def changes(old, new):
    assert old in BASE
    left, right = ir.from_text(BASE), ir.from_text(BASE.replace(old, new))
    found = iso.diff(left, right)
    assert str(found)
    return [
        (c.kind, c.left and c.left.resolve(left), c.right and c.right.resolve(right), c.message)
        for c in found
    ]


@pytest.mark.parametrize(
    ("old", "new", "kind", "name"),
    [
        ("neg(%x)", "abs(%x)", "changed", "a"),
        ("sub(%c, %a)", "sub(%a, %c)", "changed", "d"),
        ("sub(%c, %a)", "sub(%c, %b)", "changed", "d"),
        ("mul(%z, %k)", "mul(%z, %x)", "changed", "p"),
        ("%q = @g(%p)", "%n = exp(%p)  %q = @g(%n)", "added", "n"),
        ("%a = neg(%x)", "%n = exp(%x)  %a = neg(%n)", "added", "n"),
        ("%c = @g(%b)", "%c = @g(%a)", "removed", "b"),
        ("%d = sub(%c, %a)", "%n = neg(%x)  %d = sub(%c, %n)", "added", "n"),
        ("(%x, %k)", "(%x, %new, %k)", "added", "new"),
        ("(%x, %k)", "(%x, %k: Int32)", "changed", "k"),
    ],
)
def test_one_edit_is_one_change(old, new, kind, name):
    [(found, left, right, _)] = changes(old, new)
    assert (found, (left or right).name) == (kind, name)


def test_a_changed_constant_shows_both_values():
    [(kind, _, _, message)] = changes("add(%a, 1)", "add(%a, 2)")
    assert kind == "changed"
    assert "1 -> 2" in message


def test_random_graphs_have_changes_exactly_when_they_differ(fallbacks):
    for seed in range(60):
        left, right = random_graph(seed), random_graph(seed + 1)
        assert iso.diff(left, ir.clone(left)) == []
        found = iso.diff(left, right)
        assert bool(found) != iso.structural_equal(left, right)
        assert found.report(limit=None)
        for change in found:
            for path, root in ((change.left, left), (change.right, right)):
                assert path is None or path.resolve(root) is not None
    assert fallbacks == []
