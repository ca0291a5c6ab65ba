"""A user's module, for test_typing.py. Each `type: ignore` marks an error that mypy must report."""

from typing import ClassVar, assert_type

import isomorph as iso


class Expr(iso.Node):
    arity: ClassVar[int] = 0
    line: int = iso.field(role="ignore", default=0, kw_only=True)


class Var(Expr, kind="var"):
    name: str = iso.field(role="ignore")
    dtype: str = "f32"


class Op(iso.Node, kind="singleton", name="typed.Op"):
    name: str


class Call(Expr, eq=True):
    op: Op
    args: tuple[Expr, ...] = iso.field(default_factory=tuple)


class Function(Expr, kind="dag"):
    params: tuple[Var, ...] = iso.field(role="def")
    body: Expr = iso.field(late=True, default=...)

    def define(self, body: Expr) -> None:
        setattr(self, "body", body)  # noqa: B010


def names(expr: Expr) -> list[str]:
    match expr:
        case Var(name, _):
            return [assert_type(name, str)]
        case Call(Op(name), args):
            return [name, *(each for arg in assert_type(args, tuple[Expr, ...]) for each in names(arg))]
    return []


x = Var("x", line=3)
f = Function((x,))
f.define(Call(Op("neg"), (x,)))
assert names(assert_type(f.body, Expr)) == ["neg", "x"]
assert [assert_type(var, Var) for var in iso.walk(f, of=Var)] == [x]
assert assert_type(iso.replace(x, dtype="i8"), Var).dtype == "i8"
assert assert_type(iso.structural_equal(f, f), bool)
assert assert_type(iso.Map({"a": 1}).set("b", 2)["b"], int) == 2
assert assert_type(iso.diff(1, 2)[0], iso.Change)


def mistakes() -> None:
    Var(1)  # type: ignore[arg-type]
    Var()  # type: ignore[call-arg]
    Var("x", "f32", 3)  # type: ignore[call-arg]
    Var("x", colour="red")  # type: ignore[call-arg]
    Call(Op("neg"), [x])  # type: ignore[arg-type]
    f.define("x")  # type: ignore[arg-type]
    x.name = "y"  # type: ignore[misc]
    x.colour = "red"  # type: ignore[attr-defined]
    iso.field(role="bind")  # type: ignore[arg-type]
    iso.walk(f, "in")  # type: ignore[call-overload]
    iso.structural_equals(x, x)  # type: ignore[attr-defined]
