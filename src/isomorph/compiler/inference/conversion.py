"""Converts plain, constant and abstract values to facts, and facts to abstract values and to text."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from types import EllipsisType
from typing import Any

import numpy as np

from isomorph import ir
from isomorph.compiler.inference import facts
from isomorph.compiler.inference.facts import Array, Case, Closure, Fact, Items, Many, Scalar
from isomorph.compiler.primitives.language import Unassigned
from isomorph.ir import types

_PYTHON_TYPES: dict[type, types.Type] = {
    bool: types.Bool(),
    int: types.Int(64),
    float: types.Float(64),
    complex: types.Complex(128),
    str: types.String(),
    ir.EnvInstance: types.EnvType(),
    ir.SymbolicKeyInstance: types.SymbolicKeyType(),
}
_PYTHON_CLASSES = {type_: cls for cls, type_ in _PYTHON_TYPES.items()}
_DTYPES = {types.from_dtype(code): np.dtype(code) for code in "?bhiqBHIQefdFD"}
_ANY = ir.AbstractScalar(types.Anything())


def fact_of(x: object, close: Callable[[ir.FuncGraph], Closure] = Closure) -> Fact:
    """The fact for a plain, constant or abstract value. `close` gives the graphs in it their scope."""
    done: dict[int, Fact] = {}
    # Each item stays in `opened` to the end, or its address could be reused.
    opened: dict[int, tuple[object, type | None, list[str], list[Any]]] = {}
    stack = [x]
    while stack:
        item = stack[-1]
        if id(item) not in opened:
            opened[id(item)] = (item, *_open(item))
            stack += [part for part in opened[id(item)][3] if id(part) not in opened]
            continue
        stack.pop()
        _, cls, keys, parts = opened[id(item)]
        if id(item) in done:
            continue
        # Only a container that holds itself has an unfinished part.
        inner = [done.get(id(part), facts.ANY) for part in parts]
        if cls is None:
            fact = _leaf(item, close)
        elif cls is ir.AbstractOptional:
            fact = facts.join([facts.NONE, *inner])
        elif cls is ir.AbstractSequence:
            fact = Fact(Many(tuple, inner[0]), Many(list, inner[0]))
        else:
            fact = facts.container(cls, inner, keys)
        done[id(item)] = facts.bounded(fact)
    return done[id(x)]


def _open(x: Any) -> tuple[type | None, list[str], list[Any]]:
    """A container's class, keys and parts."""
    if type(x) in (tuple, list):
        return type(x), [], list(x)
    if type(x) is dict and all(type(key) is str for key in x):
        return dict, list(x), list(x.values())
    if isinstance(x, ir.Value | slice):
        match x:
            case slice() | ir.ValueSlice() | ir.AbstractSlice():
                return slice, [], [x.start, x.stop, x.step]
            case ir.ValueSequence():
                return tuple if isinstance(x, ir.ValueTuple) else list, [], list(x.value)
            case ir.AbstractTuple() | ir.AbstractList():
                return tuple if isinstance(x, ir.AbstractTuple) else list, [], list(x.elements)
            case ir.ValueDictionary(value=entries) | ir.AbstractDictionary(entries=entries):
                return dict, [key for key, _ in entries], [part for _, part in entries]
            case ir.AbstractOptional() | ir.AbstractSequence():
                return type(x), [], [x.element]
    return None, [], []


def _leaf(x: Any, close: Callable[[ir.FuncGraph], Closure]) -> Fact:
    if not isinstance(x, ir.Value):
        return plain_fact(x)
    match x:
        case ir.FuncGraph():
            return Fact(close(x))
        case ir.Primitive():
            return Fact(Closure(x))
        case ir.AbstractFunction():
            return facts.join(_leaf(candidate, close) for candidate in x.candidates)
        case ir.NoneValue() | ir.AbstractNone():
            return facts.NONE
        case ir.EnvInstance() | ir.SymbolicKeyInstance():
            return Fact(Scalar(type(x)))
        case ir.TensorValue():
            return plain_fact(x.value)
        case ir.BoolImm() | ir.StringImm() | ir.IntImm() | ir.UIntImm() | ir.FloatImm():
            if x.type in _PYTHON_CLASSES:
                return plain_fact(x.value)
            return plain_fact(_DTYPES[x.type].type(x.value)) if x.type in _DTYPES else facts.ANY
        case ir.AbstractScalar() | ir.AbstractTensor() if not isinstance(x.value, ir.AnyValue):
            return _leaf(x.value, close)
        case ir.AbstractScalar() if x.type in _PYTHON_CLASSES:
            return Fact(Scalar(_PYTHON_CLASSES[x.type]))
        case ir.AbstractScalar() if x.type == types.Number():
            python = Fact(*map(Scalar, facts.NUMBERS))
            return facts.join([python, *(facts.array(dtype, ()) for dtype in _DTYPES.values())])
        case ir.AbstractScalar() if x.type in _DTYPES:
            return facts.array(_DTYPES[x.type], ())
        case ir.AbstractTensor() | ir.ElidedTensor() if x.element in _DTYPES:
            return facts.array(_DTYPES[x.element], x.shape, unwrap=False)
    return facts.ANY


def plain_fact(x: Any) -> Fact:
    """The fact for a plain value that is no container."""
    cls = type(x)
    if x is None:
        return facts.NONE
    if x is ...:
        return Fact(Scalar(EllipsisType, "...", x))
    if cls is np.ndarray or isinstance(x, np.generic):
        if x.dtype not in _DTYPES.values():
            return facts.ANY
        if x.size > facts.MAX_VALUE:
            return facts.array(x.dtype, x.shape)
        return Fact(Array(x.dtype, x.shape, cls is not np.ndarray, x.tobytes(), x))
    if (cls is int and x.bit_length() > facts.MAX_VALUE) or (cls is str and len(x) > facts.MAX_VALUE):
        return Fact(Scalar(cls))
    if cls in (*facts.NUMBERS, str, range):
        return Fact(Scalar(cls, repr(x), x))
    return Fact(Scalar(np.dtype, x.str, x)) if isinstance(x, np.dtype) else facts.ANY


class Abstracts:
    """Turns facts into abstract values, each only once."""

    def __init__(self) -> None:
        self._made: dict[Fact, ir.Abstract] = {}

    def of(self, fact: Fact) -> ir.Abstract:
        if fact not in self._made:
            self._made[fact] = self._make(fact)
        return self._made[fact]

    def _make(self, fact: Fact) -> ir.Abstract:
        fact = Fact(*[case for case in fact if facts.class_of(case) is not Unassigned])
        if not fact or fact.is_unknown or any(facts.class_of(case) is EllipsisType for case in fact):
            return _ANY
        if fact == facts.NONE:
            return ir.AbstractNone()
        cases = [case for case in fact if case != facts.NONE.only]
        if len(cases) < len(fact):
            inner = self.of(Fact(*cases))
            return inner if inner == _ANY else ir.AbstractOptional(inner)
        if all(isinstance(case, Closure) for case in cases):
            return ir.AbstractFunction({case.code for case in cases if isinstance(case, Closure)})
        if all(map(facts.is_numeric, cases)):
            return _numeric(cases)
        if fact.only is not None:
            return self._single(fact.only)
        if all(facts.class_of(case) in (tuple, list) for case in cases):
            return ir.AbstractSequence(self.of(facts.join(p for c in cases for p in facts.parts_of(c))))
        return _ANY

    def _single(self, case: Case) -> ir.Abstract:
        if isinstance(case, Many):
            return ir.AbstractSequence(self.of(case.item))
        if isinstance(case, Items):
            parts = list(map(self.of, case.parts))
            if case.cls is dict:
                return ir.AbstractDictionary(zip(case.keys, parts, strict=True))
            if case.cls is slice:
                return ir.AbstractSlice(*parts)
            return ir.AbstractTuple(parts) if case.cls is tuple else ir.AbstractList(parts)
        assert isinstance(case, Scalar)
        if case.cls is range:
            return ir.AbstractSequence(self.of(facts.INT))
        if case.cls is np.dtype:
            known = case.token is not None and case.value in _DTYPES.values()
            return ir.AbstractType(types.from_dtype(case.value)) if known else ir.AbstractType()
        return _scalar(_PYTHON_TYPES[case.cls], case)


def _scalar(type_: types.Type, case: Scalar | Array) -> ir.Abstract:
    fits = not isinstance(type_, types.Complex)
    if type(case.value) is int:
        fits = -(2**63) <= case.value < 2**63
    return (
        ir.AbstractScalar(type_, case.value) if fits and case.token is not None else ir.AbstractScalar(type_)
    )


def _numeric(cases: list[Case]) -> ir.Abstract:
    arrays = [case for case in cases if isinstance(case, Array)]
    kinds = {types.from_dtype(case.dtype) for case in arrays}
    kinds |= {_PYTHON_TYPES[case.cls] for case in cases if isinstance(case, Scalar)}
    element = kinds.pop() if len(kinds) == 1 else types.Number()
    first = cases[0]
    assert isinstance(first, Scalar | Array)
    tensors = [case for case in arrays if not case.is_scalar]
    if not tensors:
        values = {str(facts.value_of(case)) if facts.is_known(case) else None for case in cases}
        is_one = len(values) == 1 and element != types.Number()
        return _scalar(element, first) if is_one else ir.AbstractScalar(element)
    if len(tensors) < len(cases):
        return _ANY
    if len(cases) == 1 and first.token is not None:
        return ir.AbstractTensor(element, tensors[0].shape, first.value)
    shapes = [case.shape for case in tensors if case.shape is not None]
    if len(shapes) < len(cases) or len(set(map(len, shapes))) > 1:
        return ir.AbstractTensor(element)
    return ir.AbstractTensor(element, [d[0] if len(set(d)) == 1 else None for d in zip(*shapes, strict=True)])


def describe(cases: Iterable[Case]) -> str:
    """Types and shapes, for a message."""
    names = []
    for case in cases:
        cls = facts.class_of(case)
        if isinstance(case, Closure):
            names.append("a function")
        elif isinstance(case, Items) and cls is not slice:
            names.append(f"a {case.cls.__name__} of length {len(case.parts)}")
        elif cls in (tuple, list, slice, range):
            names.append(f"a {cls.__name__}")
        elif cls is str:
            names.append("String")
        else:
            names.append(str(Abstracts().of(facts.broaden(Fact(case)))))
    return " or ".join(names)
