"""Compiled gradients beside autograd's, the time to compile, and growth with the length of a loop."""

import time
import tracemalloc
from functools import partial

import autograd
import autograd.numpy as anp
import numpy as np

from benchmarks.timing import best_times, duration, heading, race, row
from isomorph import compiler
from tests.compiler import grad_cases


def scalar_loop(x, steps):
    y = x
    for _ in range(steps):
        y = y * x * 0.5 + 0.25
    return y


def network(numpy):
    def loss(weights, inputs, targets):
        w1, b1, w2, b2 = weights
        hidden = numpy.tanh(inputs @ w1 + b1)
        return numpy.mean((hidden @ w2 + b2 - targets) ** 2)

    return loss


def compete(label, ours, peer, arguments, target):
    ours, peer = partial(compiler.grad(ours), *arguments), partial(autograd.grad(peer), *arguments)
    results = [result if isinstance(result, tuple) else (result,) for result in (ours(), peer())]
    for a, b in zip(*results, strict=True):
        np.testing.assert_allclose(a, b)
    race(label, lambda: ours, lambda: peer, target, rounds=40)


def slowest_compilation():
    times = []
    for fn, arguments, _, _ in grad_cases.CASES:
        if "grad" not in fn.__code__.co_names:
            start = time.perf_counter()
            compiler.grad(fn)(*arguments)
            times.append(time.perf_counter() - start)
    return max(times)


def main() -> None:
    print(f"The slowest first-order test case compiles and runs in {duration(slowest_compilation())}.\n")
    heading("Gradient of", "Isomorph", "autograd", "Times as fast", "Target")
    compete("a scalar loop of 1,000 steps", scalar_loop, scalar_loop, (0.9, 1000), 5)
    normal = np.random.default_rng(0).normal
    weights = tuple(normal(size=shape) for shape in ((16, 32), (32,), (32, 4), (4,)))
    data = normal(size=(32, 16)), normal(size=(32, 4))
    compete("a 16-32-4 network, batch of 32", network(np), network(anp), (weights, *data), 1.5)
    print()
    heading("Steps of the loop", "Time", "Peak memory")
    slope = compiler.grad(scalar_loop)
    for steps in (10_000, 100_000):
        (seconds,) = best_times(lambda steps=steps: partial(slope, 0.9, steps), rounds=3)
        tracemalloc.start()
        slope(0.9, steps)
        row(f"{steps:,}", duration(seconds), f"{tracemalloc.get_traced_memory()[1] / 1e6:.1f} MB")
        tracemalloc.stop()
