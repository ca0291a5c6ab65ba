"""The text report, and `Diff` as an object."""

import copy
import pickle
import re

import pytest

from isomorph.report.diff import Change
from isomorph.report.records import Side, View
from isomorph.report.text import render
from tests.compare.made_up import ROOT, change, diff_of, findings, fusion, side

SOFTMAX = change(
    "Softmax: axis 3 -> 2", side("y = Softmax<axis=«3»>(x)"), side("v513 = Softmax<axis=«2»>(v512)")
)


def lines_of(*changes, **options):
    return render(findings(changes), **options).split("\n")[2:]


def test_layout():
    neg = change("v2 = Neg(v1), before y", b=side("v2 = Neg(v1)"), kind="added")
    assert str(diff_of([SOFTMAX, neg], ["metadata differs"], ignored="738 renamed values, node order")) == (
        "2 changes (ignored: 738 renamed values, node order)\n"
        "\n"
        "1. changed  Softmax: axis 3 -> 2\n"
        "     a: y = Softmax<axis=3>(x)\n"
        "     b: v513 = Softmax<axis=2>(v512)\n"
        "                            ^\n"
        "2. added    v2 = Neg(v1), before y\n"
        "\n"
        "note: metadata differs"
    )


def test_no_changes():
    assert str(diff_of([])) == "same"
    assert str(diff_of([], ["a note"], ignored="node order")) == "same (ignored: node order)\nnote: a note"


@pytest.mark.parametrize(
    ("text", "shown", "caret"),
    [
        ("名前 = «値»", "名前 = 値", "       ^^"),
        ("e\u0301 = «x»", "e\u0301 = x", "    ^"),
        ("a\n\u202e = «\x1b»", r"a\n\u202e = \x1b", "            ^^^^"),
        ("f(a«»)", "f(a)", "   ^"),
    ],
)
def test_the_caret_stands_under_the_token(text, shown, caret):
    assert lines_of(change("m", b=side(text)))[1:] == ["     b: " + shown, " " * 8 + caret]


def test_a_has_the_caret_when_b_has_no_mark():
    assert lines_of(change("m", side("f(x, «y»)"), side("f(x)")))[1:] == [
        "     a: f(x, y)",
        "             ^",
        "     b: f(x)",
    ]


@pytest.mark.parametrize("before", [0, 30, 500])
@pytest.mark.parametrize("after", [0, 30, 500])
def test_a_long_line_is_cut_around_its_mark(before, after):
    _, line, caret = lines_of(change("m", b=side("x" * before + "«TOKEN»" + "y" * after)), width=60)
    assert len(line) == min(60, 13 + before + after)
    assert caret == " " * line.index("TOKEN") + "^^^^^"


def test_no_control_character_gets_through():
    bad = "\x1b[2J\r\x00\x9b\u202e\u2066\u2028\ud800"
    one = change(bad, side(bad + "a", scope=("s" + bad,)), side(f"«{bad}»b"), subject=bad)
    at = Change("changed", ROOT.attr(bad), ROOT.map_item(bad), bad)
    for diff in (diff_of([one, at, one], [bad], ignored=bad), diff_of([one], verdict=bad)):
        for limit in (2, None):
            report = render(diff._findings, limit=limit)
            assert report.replace("\n", "").isprintable()
            assert r"\x1b[2J\r\x00\x9b\u202e\u2066\u2028\ud800" in report


def test_paths():
    assert lines_of(
        Change("changed", ROOT.map_item("dt"), ROOT.map_item("dt"), "'f32' -> 'f16'"),
        Change("changed", ROOT.array_item(1), ROOT.array_item(2), "1 -> 2"),
        Change("removed", ROOT.attr("x"), None, "3"),
    ) == [
        "1. changed  <root>['dt']: 'f32' -> 'f16'",
        "2. changed  1 -> 2",
        "     in a at <root>[1]",
        "     in b at <root>[2]",
        "3. removed  <root>.x: 3",
    ]


def test_a_deep_path_is_abridged():
    path = ROOT
    for _ in range(10_000):
        path = path.attr("body")
    first, second = lines_of(Change("changed", path, path, "1 -> 2"))
    assert first == "1. changed  1 -> 2"
    assert second == f"     at <root>{'.body' * 12} ...9,976 steps... {'.body' * 12}"


def test_scope():
    assert lines_of(change("m", side(scope=("loop", "body")))) == ["1. changed  m", "     in loop > body"]


def test_groups_of_one_pattern_are_one_entry():
    diff = diff_of([c for n in range(12) for c in fusion(n)])
    assert render(diff._findings, more_hint="try --all").split("\n") == [
        "24 changes in 1 entry",
        "",
        "1. changed  MatMul, Add -> Gemm (12 times, the first shown)",
        "     a: t0 = MatMul(x, w)",
        "     a: y0 = Add(t0, c)",
        "     b: y0 = Gemm(x, w, c)",
        "",
        "repeated groups are shown once; try --all",
    ]
    whole = diff.report(limit=None)
    assert whole.count("MatMul, Add -> Gemm") == 12
    assert "with y11: Add -> Gemm" in whole
    assert str(diff[1]) == "changed  y0: Add -> Gemm"


def test_a_long_report_is_summed_up_and_cut_without_losing_the_rare_change():
    weights = [change(f"w{i}", subject="weight") for i in range(1500)]
    diff = diff_of([*weights, change("Neg", kind="added", subject="Neg")])
    assert render(diff._findings, limit=3, more_hint="try --all").split("\n") == [
        "1,501 changes",
        "",
        "  changed    added  removed",
        "    1,500        -        -  weight",
        "        -        1        -  Neg",
        "",
        "1. changed  w0",
        "2. changed  w1",
        "3. added    Neg",
        "",
        "1,498 more changes not listed; try --all",
    ]
    assert len(diff.report(limit=None).split("\n")) == 1503


def test_the_summary_is_bounded():
    report = str(diff_of([change("m", subject=f"Op{i}") for i in range(100)]))
    assert "       88        -        -  88 others" in report


def test_what_is_cut_is_not_computed():
    hidden = change("m", Side(lines=pytest.fail, boxes=pytest.fail))
    assert "1 more change not listed" in render(findings([SOFTMAX, hidden]), limit=1)


def test_a_verdict_is_the_short_answer():
    diff = diff_of([SOFTMAX] * 3, verdict="unrelated")
    assert render(diff._findings, more_hint="try --all") == "unrelated\n\n3 changes not listed; try --all"
    assert diff.report(limit=None).count("axis 3 -> 2") == 3


def test_colour_adds_nothing_else():
    diff = diff_of([SOFTMAX, *fusion(0), *fusion(1)], ["note"])
    coloured = render(diff._findings, color=True)
    assert "axis=\x1b[1;32m2\x1b[0m>" in coloured
    assert re.sub("\x1b\\[[0-9;]*m", "", coloured) == str(diff)


def test_a_negative_limit_is_refused():
    with pytest.raises(ValueError, match="limit"):
        diff_of([]).report(limit=-1)


def test_a_diff_equals_a_list_of_its_changes():
    assert diff_of([]) == [] == diff_of([])
    assert diff_of([SOFTMAX]) == (SOFTMAX,)
    assert diff_of([SOFTMAX]) != []
    assert diff_of([]) != ""
    assert repr(diff_of([])) == "<Diff: same>"


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda d: pickle.loads(pickle.dumps(d))])
def test_a_copy_gives_the_same_report(clone):
    diff = diff_of([SOFTMAX, *fusion(0), Change("added", None, ROOT.map_item(1), "m", View())], ["note"])
    twin = clone(diff)
    assert twin == diff
    assert (str(twin), twin._repr_html_()) == (str(diff), diff._repr_html_())
    assert str(clone(SOFTMAX)) == str(SOFTMAX)


def test_a_long_line_loses_folders_before_it_loses_its_operator():
    at = "/encoder/layer.0/attention/self"
    line = f"{at}/y = MatMul({at}/query/q, {at}/k)"
    shortened = ".../layer.0/.../self/y = MatMul(.../layer.0/.../query/q, .../layer.0/.../self/k)"
    assert lines_of(change("m", side(line)), width=90)[1] == f"     a: {shortened}"
    assert lines_of(change("m", side(line)), limit=None)[1] == f"     a: {line}"
