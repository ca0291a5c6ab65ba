"""Inference is precise where it can be, sound everywhere, and ends."""

import math
import random
import runpy
import subprocess
import sys
import warnings

import numpy as np
import pytest

from isomorph import compiler, ir
from isomorph.compiler.inference import infer
from isomorph.compiler.operations import OPERATIONS, Operation
from isomorph.ir import types

F32, F64, I64 = types.Float(32), types.Float(64), types.Int(64)
FLOAT, INT, BOOL = ir.AbstractScalar(F64), ir.AbstractScalar(I64), ir.AbstractScalar(types.Bool())
NUMBER, ANY = ir.AbstractScalar(types.Number()), ir.AbstractScalar(types.Anything())


def tensor(*shape, element=F64):
    return ir.AbstractTensor(element, shape)


def exactly(value):
    return ir.make_value(value).to_abstract()


def result(fn, *arguments):
    graph = compiler.parse(fn)
    return infer(graph, *arguments)[graph.output]


def call(name, *arguments):
    graph = ir.FuncGraph([ir.Parameter("x") for _ in arguments])
    graph.output = ir.CNode(graph, [ir.ValueNode(ir.Primitive(name)), *graph.parameters])
    return infer(graph, *arguments)[graph.output]


def holds(abstract, value):
    """Whether `abstract` describes the plain `value`."""
    if abstract == ANY:
        return True
    match abstract:
        case ir.AbstractOptional():
            return value is None or holds(abstract.element, value)
        case ir.AbstractNone():
            return value is None
        case ir.AbstractFunction():
            return callable(value)
        case ir.AbstractType():
            return abstract.value == types.from_dtype(value)
        case ir.AbstractSequence():
            return isinstance(value, tuple | list | range) and all(holds(abstract.element, x) for x in value)
        case ir.AbstractTuple() | ir.AbstractList():
            cls = tuple if isinstance(abstract, ir.AbstractTuple) else list
            return type(value) is cls and len(value) == len(abstract) and all(map(holds, abstract, value))
        case ir.AbstractDictionary():
            return list(abstract) == list(value) and all(holds(abstract[key], value[key]) for key in value)
        case ir.AbstractSlice():
            return all(holds(getattr(abstract, a), getattr(value, a)) for a in ("start", "stop", "step"))
        case ir.AbstractTensor():
            is_array = isinstance(value, np.ndarray) or abstract.shape is None
            if not (is_array and ir.shapes.admits(abstract.shape, value.shape)):
                return False
            wanted = abstract.element
        case _:
            if not np.isscalar(value):
                return False
            wanted = abstract.type
    actual = I64 if type(value) is int else types.from_dtype(np.asarray(value).dtype)
    known = abstract.value
    same = isinstance(known, ir.AnyValue) or np.all((known.value == value) | (value != value))
    return actual.is_subtype_of(wanted) and bool(same)


def blurred(value, rng):
    """An argument that describes `value`, often with less detail."""
    if rng.random() < 0.35 or value is None:
        return value
    if type(value) in (tuple, list):
        return type(value)(blurred(item, rng) for item in value)
    if type(value) is slice:
        return slice(blurred(value.start, rng), blurred(value.stop, rng), value.step)
    if type(value) is np.ndarray:
        shape = [None if rng.random() < 0.2 else size for size in value.shape]
        return ir.AbstractTensor(types.from_dtype(value.dtype), None if rng.random() < 0.05 else shape)
    return exactly(value).broaden() if type(value) in (bool, int, float, str, np.float32) else value


ARRAYS = [
    np.arange(1, 1 + math.prod(shape)).reshape(shape).astype(dtype)
    for shape in [(), (1,), (3,), (2, 3), (3, 1), (3, 3), (2, 3, 3), (0, 3)]
    for dtype in ("?", "u1", "i4", "f4", "f8")
]
SCALARS = [True, False, 0, 1, 2, -1, -3, 0.5, -2.5, 2.0, np.float32(1.5), np.float64(2), np.int8(2), np.True_]
OTHERS = [None, "ab", (), (1, 2), (1, 0), [2.0, 3.0, 1], (3, -1), {"ab": 1.0}, range(3), slice(1, None)]
INDICES = [
    0,
    -1,
    1,
    None,
    slice(None),
    slice(1, 3),
    slice(None, None, -2),
    [0, 1],
    np.array([[1], [0]]),
    True,
    ...,
]
INDICES += [np.array([True, False, True]), np.array(1)]


def operands(name, rng):
    def anything():
        return rng.choice(rng.choice([ARRAYS, ARRAYS, SCALARS, SCALARS, OTHERS]))

    array, axis = rng.choice(ARRAYS), rng.choice([None, 0, -1, 1, 2, (0, 1), (1, 0), (2, 0, 1), ()])
    if name in ("np.sum", "np.mean", "np.max", "np.min"):
        return [anything(), axis, rng.random() < 0.5]
    if name == "np.transpose":
        return [anything(), axis]
    if name == "np.reshape":
        return [anything(), rng.choice([-1, (), 3, (3, -1), (-1, 1, 3), (3, 2), [1]])]
    if name == "np.concatenate":
        return [(array, rng.choice([array, rng.choice(ARRAYS), anything()])), rng.choice([0, -1, 1, None])]
    if name == "getitem" and rng.random() < 0.8:
        return [array, tuple(rng.choices(INDICES, k=rng.randrange(4)))]
    if name == "unpack":
        return [anything(), rng.randrange(4)]
    if name in ("lt", "ge", "items_of"):  # An empty array compares with anything, having nothing to compare.
        return [rng.choice(ARRAYS[5:-5] + SCALARS + OTHERS) for _ in range(1 if name == "items_of" else 2)]
    if name == "augment":
        return [rng.choice(ARRAYS + SCALARS[-4:]), anything()]
    if name == "materialize":
        return [compiler.primitives.ZERO, anything()]
    count = compiler.primitives.lookup(OPERATIONS[name]).arity
    count = {"range": 3, "np.where": 3, "make_slice": 3, "math.hypot": 2}.get(name, count or 1)
    return [anything() for _ in range(count)]


PUBLIC = """add sub mul div floordiv mod pow matmul neg pos not_ lt ge eq ne is_ contains and_ or_ xor invert
    augment unshared switch make_slice getitem len unpack items_of range shape ndim size dtype abs float int
    bool min2 max2 tuple list materialize math.sin math.floor math.log math.acosh math.pow math.isnan np.sin
    np.abs np.sign np.floor np.isnan np.square np.power np.add np.divide np.less np.maximum np.where np.clip
    np.dot np.sum np.mean np.max np.reshape np.transpose np.concatenate np.zeros np.ones_like np.array"""


@pytest.mark.parametrize("name", PUBLIC.split())
def test_rules_are_sound_and_refuse_nothing_that_runs(name, rounds=80):
    rng = random.Random(name)
    for _ in range(rounds * (6 if name == "getitem" else 1)):
        values = operands(name, rng)
        arguments = [blurred(value, rng) for value in values]
        try:
            with warnings.catch_warnings(action="ignore"):
                expected = OPERATIONS[name].run(*values)
        except Exception:
            try:  # noqa: SIM105
                call(name, *arguments)
            except compiler.CompileError:
                pass
        else:
            assert holds(call(name, *arguments), expected), (values, arguments, expected)


def test_every_primitive_has_a_rule():
    # A fresh process, since other tests register primitives of their own.
    code = (
        "from isomorph.compiler.inference.rules import OPERATIONS, RULES\n"
        "print(sorted(RULES.keys() ^ OPERATIONS.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


N = ir.Dim("N")


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("mul", [tensor(3, element=F32), FLOAT], tensor(3, element=F32)),
        ("mul", [tensor(3, element=F32), np.float64(2)], tensor(3)),
        ("add", [tensor(N, 1), tensor(4)], tensor(N, 4)),
        ("add", [BOOL, BOOL], INT),
        ("add", [2, 0.5], exactly(2.5)),
        ("add", [ANY, (1,)], ANY),
        ("div", [1, 0], FLOAT),
        ("pow", [INT, 2], INT),
        ("pow", [INT, INT], NUMBER),
        ("pow", [FLOAT, 0.5], NUMBER),
        ("pow", [7, 10**12], INT),
        ("matmul", [tensor(5, N, 3), tensor(3, 2)], tensor(5, N, 2)),
        ("np.sum", [tensor(2, 3), -1, True], tensor(2, 1)),
        ("np.mean", [tensor(2, 3, element=I64), None, False], FLOAT),
        ("np.reshape", [tensor(2, 6), (3, -1)], tensor(3, 4)),
        ("np.concatenate", [(tensor(2, 3), tensor(4, None)), 0], tensor(6, 3)),
        ("np.zeros", [(10**9, 10**9)], tensor(10**9, 10**9)),
        ("getitem", [tensor(4, 5), (slice(1, None), None, INT)], tensor(3, 1)),
        ("getitem", [(1, 2.0), INT], NUMBER),
        ("shape", [tensor(2, N)], ir.AbstractTuple([exactly(2), INT])),
    ],
)
def test_rules_are_precise(name, arguments, expected):
    assert call(name, *arguments) == expected


def double(x):
    return x + x


def helper_at_two_types(x, n):
    return double(x), double(n), double((n,))


def layers(parameters, x):
    for w, b in parameters:
        x = np.tanh(x @ w + b)
    return x


def accumulate(x, n):
    total = 0
    for i in range(n):
        total = total + x * i
    return total


def factorial(n):
    return 1 if n <= 1 else n * factorial(n - 1)


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def longer(x, n):
    items = ()
    while len(items) < n:
        items = items + (x,)  # noqa: RUF005
    return items


def deeper(x, n):
    pair = (x, x)
    for _ in range(n):
        pair = (pair, pair)
    return pair


def nested(x, n):
    return (x,) if n <= 0 else (nested(x, n - 1), [nested(x, n - 2)])


def compose(f, g):
    return lambda z: f(g(z))


def closures(x, n):
    f = double
    for i in range(n):
        f = compose(f, scaler(i))
    return f(x)


def scaler(factor):
    return lambda z: z * factor


def continuations(x, n):
    def go(n, k):
        if n == 0:
            return k(x)
        return go(n - 1, lambda r: k(r * n))

    return go(n, lambda r: r)


def buried(x, n):
    chain = (None, double)
    for _ in range(n + 20):
        chain = (chain, scaler(0.5))
    while chain[0] is not None:
        chain = chain[0]
    return chain[1](x), double(1)


def smallest(x, n):
    best = None
    for i in range(n):
        if best is None or x * i < best:
            best = x * i
    return best


def guarded(x, n):
    y = None
    if n > 1:
        y = x
    if n > 1:
        return y + 1
    return x


def test_a_helper_keeps_its_precision_at_each_call():
    assert result(helper_at_two_types, tensor(3), 2) == ir.AbstractTuple(
        [tensor(3), exactly(4), exactly((2, 2))]
    )


def test_a_loop_over_a_tuple_follows_each_item():
    parameters = [(tensor(3, 5), tensor(5)), (tensor(5, 2), tensor(2))]
    assert result(layers, parameters, tensor(N, 3)) == tensor(N, 2)


@pytest.mark.parametrize(
    ("fn", "arguments", "expected"),
    [
        (accumulate, [1.5, 4], exactly(9.0)),
        (accumulate, [INT, INT], INT),
        (accumulate, [FLOAT, INT], NUMBER),
        (accumulate, [FLOAT, 10**9], FLOAT),
        (accumulate, [tensor(2), INT], ANY),
        (lambda n: factorial(n), [10], exactly(3628800)),
        (factorial, [INT], INT),
        (lambda n: fibonacci(n), [20], exactly(6765)),
        (fibonacci, [1000], INT),
        (longer, [FLOAT, INT], ir.AbstractSequence(FLOAT)),
        (closures, [FLOAT, INT], FLOAT),
        (continuations, [tensor(2), INT], tensor(2)),
        (smallest, [FLOAT, INT], ir.AbstractOptional(FLOAT)),
        (guarded, [FLOAT, INT], FLOAT),
    ],
)
def test_loops_and_recursion(fn, arguments, expected):
    assert result(fn, *arguments) == expected


@pytest.mark.parametrize(
    "fn", [accumulate, longer, deeper, nested, closures, continuations, buried, smallest, guarded]
)
def test_results_hold_on_real_runs(fn):
    loose = result(fn, FLOAT, INT)
    for n in (0, 1, 2, 7):
        assert holds(loose, fn(1.5, n))
        assert holds(result(fn, 1.5, n), fn(1.5, n))


def statements(rng, depth):
    def expression():
        a, b = rng.choices(["a", "b", "c", "2", "0.5", "True"], k=2)
        forms = ["{} + {}", "{} * {}", "np.maximum({}, {})", "np.sum({}) / 2 + {}", "({}, {})[n % 2]"]
        forms += ["(lambda z: z + x)({}) * {}", "{} if n > 1 else {}"]
        return rng.choice(forms).format(a, b)

    for _ in range(rng.randint(1, 3)):
        if depth and rng.random() < 0.6:
            yield rng.choice(["if n > 1:", "if np.sum(a) > 2:", "for _ in range(n):", "for _ in (1, 2):"])
            yield from ("    " + line for line in statements(rng, depth - 1))
        else:
            yield f"{rng.choice('abc')} = {expression()}"


@pytest.mark.parametrize("seed", range(25))
def test_random_programs(seed, tmp_path):
    rng = random.Random(seed)
    lines = ["a, b, c = x, y, n", *statements(rng, 2), "return a, b, c"]
    path = tmp_path / "program.py"
    path.write_text("import numpy as np\ndef fn(x, y, n):\n" + "".join(f"    {line}\n" for line in lines))
    fn = runpy.run_path(str(path))["fn"]
    for n in (0, 1, 2):
        values = [*rng.choices([1, 0.5, np.float32(2), np.ones(3, "f4"), np.ones((2, 1), "i4")], k=2), n]
        with np.errstate(all="ignore"):
            assert holds(result(fn, *[blurred(value, rng) for value in values]), fn(*values)), lines


def test_a_closure_that_was_lost_sight_of_may_get_anything():
    graph = compiler.parse(buried)
    found = infer(graph, FLOAT, INT)
    [helper] = [g for g in ir.Analysis(graph).graphs if g.name == "double"]
    assert holds(found[helper.parameters[0]], 1.5)
    assert holds(found[helper.parameters[0]], 1)


def test_only_the_taken_branch_is_followed():
    def fn(x):
        return x @ x if x.ndim == 1 else x.T @ x

    assert result(fn, tensor(2, 3)) == tensor(3, 3)
    assert result(fn, tensor(2)) == FLOAT


def test_every_node_is_described():
    graph = compiler.parse(helper_at_two_types)
    found, analysis = infer(graph, FLOAT, INT), ir.Analysis(graph)
    for each in analysis.graphs:
        for node in analysis.calls(each):
            assert {node, *node.inputs} <= found.keys()
    [helper] = [g for g in analysis.graphs if g.name == "double"]
    assert found[helper.output] == ANY


def test_a_loop_that_never_ends():
    def forever(x):
        while True:
            x = x + 1

    assert result(forever, 0) == ANY


def two_kinds(x):
    return (x, x) if x > 0 else x


def changes_kind(x):
    y = x
    while x > 0:
        y = (y, x)
        x = x - 1
    return y


@pytest.mark.parametrize(
    ("fn", "arguments", "message"),
    [
        (two_kinds, [FLOAT], "cannot join the branches"),
        (changes_kind, [FLOAT], "cannot join the types of 'y'"),
        (double, [None], "cannot take None and None"),
        (layers, [[(tensor(3, 5), tensor(4))], tensor(3)], r"\[5\] and \[4\] do not broadcast"),
        (layers, [[(tensor(3, 5), 0.0)] * 2, tensor(3)], "5 is not 3"),
        (layers, [[(1, 2, 3)], 1.0], "expected 2 values, but there are 3"),
        (factorial, [tensor(2)], "neither true nor false"),
        (accumulate, [1, FLOAT], "needs an integer, not Float64"),
        (accumulate, [{"a": 1}, INT], "cannot take a dict"),
        (lambda t: t[2], [(1, 2)], "index 2 is out of range"),
        (lambda t: t["b"], [{"a": 1}], "no key 'b'"),
        (lambda f: f(1), [3], "Int64 cannot be called"),
        (lambda x: compose(compose, double)(x), [1], "takes 2 arguments, but is given 1"),
    ],
)
def test_errors_point_at_the_source(fn, arguments, message):
    with pytest.raises(compiler.CompileError, match=message) as caught:
        result(fn, *arguments)
    assert caught.value.file == __file__
    assert "^" in str(caught.value)


def test_the_error_is_at_the_failing_call():
    with pytest.raises(compiler.CompileError) as caught:
        result(helper_at_two_types, 1.0, None)
    assert caught.value.line == double.__code__.co_firstlineno + 1


def test_the_number_of_arguments_is_checked():
    with pytest.raises(compiler.CompileError, match="takes 1 argument, but is given 2"):
        result(double, 1, 2)


def test_users_primitives(monkeypatch):
    def rule(x):
        if len(x.shape) != 2:
            raise ValueError("needs a matrix")
        return tensor(x.shape[0])

    monkeypatch.setitem(OPERATIONS, "diagonal", Operation("diagonal", np.diag, infer=rule))
    monkeypatch.setitem(OPERATIONS, "silent", Operation("silent", np.diag))
    assert call("diagonal", tensor(3, 3)) == tensor(3)
    assert call("diagonal", ANY) == call("silent", tensor(3, 3)) == ANY
    with pytest.raises(compiler.CompileError, match="diagonal: needs a matrix"):
        call("diagonal", tensor(3))


def loss(parameters, x):
    return np.sum(layers(parameters, x) ** 2)


@pytest.mark.parametrize("fn", [accumulate, closures, continuations])
def test_gradients(fn):
    assert result(compiler.grad(fn), FLOAT, INT) == FLOAT


def test_higher_and_structured_gradients():
    assert result(compiler.grad(compiler.grad(accumulate)), FLOAT, INT) == FLOAT
    parameters = ir.AbstractList([ir.AbstractTuple([tensor(3, 5, element=F32), tensor(5)])])
    assert result(compiler.value_and_grad(loss), parameters, tensor(3)) == ir.AbstractTuple(
        [FLOAT, parameters]
    )


def test_depth_takes_no_python_stack():
    graph = ir.FuncGraph([ir.Parameter("x")])
    graph.output = graph.parameters[0]
    value = 1.0
    for _ in range(1500):
        inner, graph, value = graph, ir.FuncGraph([ir.Parameter("x")]), (value,)
        wrapped = ir.CNode(graph, [ir.ValueNode(ir.Primitive("make_list")), *graph.parameters])
        graph.output = ir.CNode(graph, [ir.ValueNode(inner), wrapped])
    assert isinstance(infer(graph, value)[graph.output], ir.AbstractList)
