"""Seeded random programs that change values in place: each is refused, or does just what Python does."""

import copy
import random
import runpy

import numpy as np
import pytest

from isomorph import compiler

HEAD = """\
import numpy as np
TABLE = np.arange(9.0).reshape(3, 3)
def same(v):
    return v
def put(v, s):
    v[0] = s
    return v
def twice(v):
    return v, v
def program(x):
    def near():
        return TABLE[0]
    a, b, m, k, s = x * 2, np.zeros(3), np.outer(x, x), np.zeros((3, 3)), x[0] * x[1]
    p, q, d = [x + 1, np.zeros(3)], [np.zeros(3), np.zeros(3)], {"u": x * x}
"""
FORMS = {
    "v": [
        *["a", "b"] * 3,
        "({v} * {s})",
        "{v}.copy()",
        "({v} + 1)",
        "{v}[::-1]",
        "{m}[{i}]",
        "{m}[:, {i}]",
        "{l}[{j}]",
        "np.asarray({v})",
        "same({v})",
        "{v}[[2, 0, 1]]",
        "d['u']",
        "np.ravel({m})[:3]",
        "x",
        "near()",
        "np.zeros(3)",
        "twice({v})[1]",
        "put({v}, {s})",
        "np.roll({v}, 1)",
        "np.flip({v})",
        "list(d.values())[0]",
    ],
    "m": [*["m", "k"] * 3, "{m}.T", "{m}.copy()", "np.stack([{v}, {v}, {v}])", "{m}[::-1]", "({m} * 0.5)"],
    "l": [
        *["p", "q"] * 3,
        "[{v}, {v}]",
        "([{v}] * 2)",
        "{l}.copy()",
        "list({l})",
        "[v for v in {l}]",
        "[v + 1 for v in {l}]",
    ],
    "s": ["s", "0.5", "{v}[{i}]", "{m}[{i}, {i}]", "np.sin({s})"],
    "i": ["0", "1", "-1"],
    "j": ["0", "1"],
    "V": ["a", "b"],
    "M": ["m", "k"],
    "L": ["p", "q"],
}
STATEMENTS = [
    *[
        "{V} = {v}",
        "{M} = {m}",
        "{L} = {l}",
        "s = {s}",
        "{V}, {V} = {v}, {v}",
        "{V} = {v}",
        "a, b = twice({v})",
    ],
    *[
        "{V}[{i}] = {s}",
        "{V}[1:] = {v}[:2]",
        "{V}[[0, 0]] += {s}",
        "{V} += {v}",
        "{V}[{i}] *= {s}",
        "{M} += {m}",
    ],
    *["{M}[{i}] = {v}", "{M}[{i}][{i}] = {s}", "{M}[:, {i}] -= {v}", "np.fill_diagonal({M}, {s})"],
    *["{M}[0], {M}[1] = {M}[1], {M}[0]", "{V}[0], {V}[1] = {V}[1], {V}[0]", "np.add.at({V}, [1, 1], {s})"],
    *["{L}.append({v})", "{L}[{j}] = {v}", "{L}[{j}] += {v}", "{L}[{j}][{i}] = {s}", "{L}.reverse()"],
    *["d['u'] = {v}", "d['u'][{i}] = {s}", "d['u'] *= {s}", "{M}[{i}].fill({s})"],
]
HEADERS = ["for _ in range(2):", "if s > 0.3:", "for {V} in {m}:", "for {V} in tuple({l}):"]
RESULTS = ["a", "b", "m", "k", "np.array(p)", "np.array(q)", "d['u']", "s"]


class Writer:
    def __init__(self, seed):
        self.random, self.depth = random.Random(seed), 0

    def __getitem__(self, kind):
        self.depth += 1
        forms = FORMS[kind] if self.depth < 3 else FORMS[kind][:2]
        text = self.random.choice(forms).format_map(self)
        self.depth -= 1
        return text

    def block(self, level, count):
        for _ in range(count):
            if level < 2 and self.random.random() < 0.15:
                yield self.random.choice(HEADERS).format_map(self)
                yield from ("    " + line for line in self.block(level + 1, 2))
            else:
                yield self.random.choice(STATEMENTS).format_map(self)

    def program(self):
        total = " + ".join(f"np.sum(np.sin(np.cumsum({name})))" for name in self.random.sample(RESULTS, 5))
        lines = [*self.block(0, self.random.randint(2, 6)), f"return {total}"]
        return HEAD + "".join(f"    {line}\n" for line in lines)


def is_accepted(seed, folder, with_gradient):
    path = folder / f"program{seed}.py"
    path.write_text(source := Writer(seed).program())
    space, x = runpy.run_path(str(path)), np.array([0.7, 0.9, -0.4])
    program, table = space["program"], space["TABLE"]
    before = copy.deepcopy((x, table))
    try:
        value = compiler.jit(program, optimize=seed % 3 > 0)(x)
    except (compiler.CompileError, TypeError) as error:
        assert "would change" in str(error), source
        return False
    finally:
        np.testing.assert_equal((x, table), before, source)
    assert value == program(x), source
    np.testing.assert_equal(table, before[1], source)
    if "+=" not in source:  # Only that may be applied to an argument, which it then leaves as it is.
        np.testing.assert_equal(x, before[0], source)
    if with_gradient:
        x, direction = before[0], np.array([0.3, -0.5, 0.8])
        slope = (program(x + 1e-7 * direction) - program(x - 1e-7 * direction)) / 2e-7
        assert compiler.grad(program)(x) @ direction == pytest.approx(slope, rel=1e-4, abs=1e-5), source
    return True


@pytest.mark.parametrize("start", range(0, 80, 20))
def test_random_updates(start, tmp_path):
    accepted = [is_accepted(seed, tmp_path, seed % 4 == 0) for seed in range(start, start + 20)]
    assert 8 <= sum(accepted) < 20


@pytest.mark.sweep
def test_many_random_updates(tmp_path):
    assert sum(is_accepted(seed, tmp_path, seed % 8 == 0) for seed in range(1000, 2000)) > 500
