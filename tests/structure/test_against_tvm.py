"""The same random programs, built from our nodes and from those of apache-tvm-ffi."""

from collections import Counter
from random import Random
from typing import Any

import pytest

import isomorph as iso
from tests.structure import language
from tests.structure.programs import ORDERED_OPS, family

tvm_ffi = pytest.importorskip("tvm_ffi")
dataclasses = pytest.importorskip("tvm_ffi.dataclasses")
field, py_class = dataclasses.field, dataclasses.py_class


@py_class("isomorph.tests.Var", structural_eq="var")
class Var(tvm_ffi.Object):
    name: str = field(structural_eq="ignore")
    type: Any


@py_class("isomorph.tests.Op", structural_eq="singleton")
class Op(tvm_ffi.Object):
    name: str


@py_class("isomorph.tests.Add", structural_eq="tree")
class Add(tvm_ffi.Object):
    a: Any
    b: Any


@py_class("isomorph.tests.Sub", structural_eq="tree")
class Sub(tvm_ffi.Object):
    a: Any
    b: Any


@py_class("isomorph.tests.Fn", structural_eq="tree")
class Fn(tvm_ffi.Object):
    params: Any = field(structural_eq="def")
    body: Any


@py_class("isomorph.tests.Let", structural_eq="tree")
class Let(tvm_ffi.Object):
    var: Any = field(structural_eq="def-simple")
    value: Any


@py_class("isomorph.tests.Call", structural_eq="dag")
class Call(tvm_ffi.Object):
    op: Any
    args: Any


TWINS = {getattr(language, cls.__name__): cls for cls in (Var, Op, Add, Sub, Fn, Let, Call)}
# Atoms that both libraries hold as they are, and compare by type and value.
ATOMS = (0, 1, -1, 1.0, 2.5, True, False, None, "", "a", "a longer string", b"a", language.Op("add"))


def translated(value, twins):
    """`twins` keeps the sharing, within a value and between values."""
    if not isinstance(value, tuple | iso.Node):
        return value
    if id(value) not in twins:
        if isinstance(value, tuple):
            twins[id(value)] = tvm_ffi.Array([translated(item, twins) for item in value])
        else:
            fields = [translated(getattr(value, name), twins) for name in value.__match_args__]
            twins[id(value)] = TWINS[type(value)](*fields)
    return twins[id(value)]


def steps(path):
    return [(int(step.kind), step.key) for step in path.to_steps()]


def is_variable(path, value):
    missing = path.depth and path.step.kind is iso.AccessKind.ARRAY_ITEM_MISSING
    return not missing and type(path.resolve(value)) is language.Var


@pytest.mark.parametrize("map_free_vars", [False, True])
def test_verdicts_and_paths_agree(map_free_vars):
    verdicts = Counter()
    for seed in range(1500):
        a, b = family(Random(seed), ORDERED_OPS, 2, ATOMS)
        twins = {}
        peers = translated(a, twins), translated(b, twins)
        equal = iso.structural_equal(a, b, map_free_vars)
        assert equal == tvm_ffi.structural_equal(*peers, map_free_vars), seed
        verdicts[equal] += 1
        if equal:
            continue
        ours = iso.get_first_structural_mismatch(a, b, map_free_vars)
        theirs = tvm_ffi.get_first_structural_mismatch(*peers, map_free_vars)
        # We stop at two different free variables, where the peer first looks inside them.
        at_variables = not map_free_vars and is_variable(ours[0], a) and is_variable(ours[1], b)
        for our_path, their_path in zip(ours, theirs, strict=True):
            assert steps(our_path) == steps(their_path)[: our_path.depth if at_variables else None], seed
    assert min(verdicts[True], verdicts[False]) >= 300
