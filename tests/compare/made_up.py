"""Changes written by hand, for the tests of the reports."""

import isomorph as iso
from isomorph.report.diff import Change, Diff
from isomorph.report.records import Findings, Group, Line, Side, View

ROOT = iso.AccessPath.root()


def marked(text):
    """A line whose mark is written in «guillemets»."""
    if "«" not in text:
        return Line(text)
    return Line(text.replace("«", "").replace("»", ""), (text.index("«"), text.index("»") - 1))


def side(*lines, boxes=(), scope=()):
    return Side(lambda: [marked(line) for line in lines], lambda: boxes, scope=scope)


def change(message, a=Side(), b=Side(), kind="changed", subject="", group=None):
    left, right = None if kind == "added" else ROOT, None if kind == "removed" else ROOT
    return Change(kind, left, right, message, View(a, b, subject, False, group))


def findings(changes, notes=(), **fields):
    return Findings(tuple(changes), tuple(notes), **fields)


def diff_of(changes, notes=(), **fields):
    return Diff(findings(changes, notes, **fields))


def fusion(n):
    a, b = side(f"t{n} = MatMul(x, w)", f"y{n} = Add(t{n}, c)"), side(f"y{n} = Gemm(x, w, c)")
    group = Group(n, "MatMul, Add -> Gemm", a, b)
    return [
        change(f"t{n} = MatMul(x, w)", kind="removed", subject="MatMul", group=group),
        change(f"y{n}: Add -> Gemm", subject="Add", group=group),
    ]
