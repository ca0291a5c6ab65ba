"""`assert_structural_equal` and the pytest plug-in."""

import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

import isomorph as iso
from _isomorph_pytest import pytest_assertrepr_compare
from isomorph import ir
from tests.structure.language import Add, Fn, Let, Var

pytest_plugins = ["pytester"]


class Point(iso.Node, eq=True):
    x: object
    y: object


def bindings(changed=None):
    names = [Var(f"x{i}") for i in range(501)]
    steps = [Let(names[i + 1], Add(names[i], -1 if i == changed else i)) for i in range(500)]
    return Fn((names[0],), steps)


def test_equal_values_pass_under_the_options():
    assert iso.assert_structural_equal(bindings(), bindings()) is None
    for option, a, b in (("map_free_vars", Var("x"), Var("y")), ("skip_tensor_content", *np.eye(2))):
        iso.assert_structural_equal(a, b, **{option: True})
        with pytest.raises(AssertionError):
            iso.assert_structural_equal(a, b)


def test_one_change_in_500_bindings_fits_on_a_screen():
    with pytest.raises(AssertionError) as caught:
        iso.assert_structural_equal(bindings(), bindings(changed=250))
    message = str(caught.value)
    assert str(iso.diff(bindings(), bindings(changed=250))) in message
    assert "<root>.body[250].value.b: 250 -> -1" in message
    assert len(message.split("\n")) <= 10
    assert max(map(len, message.split("\n"))) <= 120


def test_many_changes_are_cut():
    with pytest.raises(AssertionError, match="492 more changes not listed") as caught:
        iso.assert_structural_equal(dict.fromkeys(range(500), 0), dict.fromkeys(range(500), 1))
    assert len(str(caught.value).split("\n")) <= 50


def test_a_refusal_is_not_a_failed_assertion():
    with pytest.raises(iso.UnsupportedTypeError):
        iso.assert_structural_equal([object()], [object()])


@pytest.fixture
def explain(pytestconfig):
    return lambda left, right, op="==": pytest_assertrepr_compare(pytestconfig, op, left, right)


def test_keys_are_compared_under_their_options(explain):
    a, b = (iso.StructuralKey([Var("x"), n], map_free_vars=True) for n in (1, 2))
    assert explain(a, b)[1:3] == ["1 change", "1. changed  <root>[1]: 1 -> 2"]
    lines = explain(iso.StructuralKey(1), iso.StructuralKey(1, skip_tensor_content=True))
    assert lines[1:] == ["the keys' options differ: skip_tensor_content False -> True"]


def test_a_key_whose_value_changed(explain):
    a, b = iso.StructuralKey([1]), iso.StructuralKey([])
    b.key.append(1)
    assert a != b
    assert "changed after its key was made" in explain(a, b)[1]


def test_ir_values(explain):
    assert explain(ir.make_value((1, 2)), ir.make_value((1, 3)))[1] == "1 change"


def test_other_comparisons_are_left_to_pytest(explain):
    assert explain([1], [2]) is None
    assert explain(Add(1, 2), Add(1, 3)) is None
    assert explain(Point(1, 2), (1, 2)) is None
    assert explain(Point(1, 2), Point(1, 2), "!=") is None


def test_pytest_shows_the_report(pytester, monkeypatch):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.makepyfile("""
        import isomorph as iso

        class Pair(iso.Node, eq=True):
            a: object
            b: object

        def test_nodes():
            assert Pair(1, "f32") == Pair(1, "f16")

        def test_keys():
            assert iso.StructuralKey({"n": 4}) == iso.StructuralKey({"n": 5})

        def test_assertion():
            iso.assert_structural_equal([1, 2], [1, 3])
    """)
    result = pytester.runpytest_subprocess("-p", project["entry-points"]["pytest11"]["isomorph"])
    result.assert_outcomes(failed=3)
    for line in ("<root>.b: 'f32' -> 'f16'", "<root>['n']: 4 -> 5", "<root>[1]: 2 -> 3"):
        assert f"1. changed  {line}" in result.stdout.str()
    assert "assertion.py" not in result.stdout.str()


def test_the_plug_in_imports_nothing_for_those_who_do_not_use_isomorph():
    script = """
import sys, _isomorph_pytest
assert _isomorph_pytest.pytest_assertrepr_compare(None, "==", 1, 2) is None
assert "isomorph" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
