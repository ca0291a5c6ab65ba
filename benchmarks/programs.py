"""One small language in each library's own node classes, and programs written in either."""

import random
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import tvm_ffi
from tvm_ffi.dataclasses import field, py_class

import isomorph as iso


class Var(iso.Node, kind="var"):
    name: str = iso.field(role="ignore")


class Const(iso.Node):
    value: int


class Add(iso.Node):
    a: object
    b: object


class Mul(iso.Node):
    a: object
    b: object


class Let(iso.Node):
    var: Var = iso.field(role="def")
    value: object


class Func(iso.Node):
    params: tuple[Var, ...] = iso.field(role="def")
    bindings: tuple[Let, ...]
    result: object


class Decl(iso.Node):
    var: Var = iso.field(binds=iso.OUTER)
    value: object


class ScopedFunc(iso.Node):
    params: tuple[Var, ...] = iso.field(binds=("bindings", "result"))
    bindings: tuple[Decl, ...] = iso.field(binds="result", sequential=True)
    result: object


class Module(iso.Node):
    functions: tuple[ScopedFunc, ...]


class LetIn(iso.Node):
    var: Var = iso.field(binds="body")
    value: object
    body: object


@py_class("bench.Var", structural_eq="var")
class PeerVar(tvm_ffi.Object):
    name: str = field(structural_eq="ignore")


@py_class("bench.Const")
class PeerConst(tvm_ffi.Object):
    value: int


@py_class("bench.Add")
class PeerAdd(tvm_ffi.Object):
    a: tvm_ffi.Object
    b: tvm_ffi.Object


@py_class("bench.Mul")
class PeerMul(tvm_ffi.Object):
    a: tvm_ffi.Object
    b: tvm_ffi.Object


@py_class("bench.Let")
class PeerLet(tvm_ffi.Object):
    var: PeerVar = field(structural_eq="def")
    value: tvm_ffi.Object


@py_class("bench.Func")
class PeerFunc(tvm_ffi.Object):
    params: tvm_ffi.Array[PeerVar] = field(structural_eq="def")
    bindings: tvm_ffi.Array[PeerLet]
    result: tvm_ffi.Object


OURS = SimpleNamespace(Var=Var, Const=Const, Add=Add, Mul=Mul, Let=Let, Func=Func)
SCOPED = SimpleNamespace(Var=Var, Const=Const, Add=Add, Mul=Mul, Let=Decl, Func=ScopedFunc)
PEER = SimpleNamespace(Var=PeerVar, Const=PeerConst, Add=PeerAdd, Mul=PeerMul, Let=PeerLet, Func=PeerFunc)


def tree(language: Any, nodes: int) -> Any:
    """A balanced expression whose leaves are constants and four variables."""
    rng = random.Random(0)
    params = tuple(language.Var(name) for name in "wxyz")
    level = [rng.choice(params) if rng.random() < 0.5 else language.Const(i) for i in range(nodes // 2)]
    while len(level) > 1:
        pairs = zip(level[::2], level[1::2], strict=False)
        odd = level[-1:] if len(level) % 2 else []
        level = [rng.choice((language.Add, language.Mul))(a, b) for a, b in pairs] + odd
    return language.Func(params, (), level[0])


def bindings(language: Any, nodes: int) -> Any:
    """A function of bindings `v = a + b * c`, where a and b are among the last 16 variables."""
    rng = random.Random(0)
    known = [language.Var(name) for name in "wxyz"]
    lets = []
    for i in range(nodes // 5):
        a, b = rng.choices(known[-16:], k=2)
        known.append(language.Var(f"v{i}"))
        lets.append(language.Let(known[-1], language.Add(a, language.Mul(b, language.Const(i)))))
    return language.Func(tuple(known[:4]), tuple(lets), known[-1])


Builder = Callable[[Any, int], Any]
PROGRAMS: list[tuple[Builder, int]] = [
    (build, size) for size in (4_000, 250_000) for build in (tree, bindings)
]
