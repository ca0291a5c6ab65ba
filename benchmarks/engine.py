"""Equality, hashing and construction beside apache-tvm-ffi, on values built anew for each timing."""

import subprocess
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import tvm_ffi

import isomorph as iso
from benchmarks.programs import OURS, PEER, PROGRAMS
from benchmarks.timing import Trial, best_times, duration, heading, race

BUILT = 100_000


def on_fresh(operation: Callable[..., object], build: Callable[[], object], operands: int = 1) -> Trial:
    return lambda: partial(operation, *(build() for _ in range(operands)))


def expect_equal(equal: Callable[[Any, Any], bool], lhs: object, rhs: object) -> None:
    if not equal(lhs, rhs):
        raise AssertionError("the walk stopped early, so its time means nothing")


def construct(language: Any) -> Callable[[], None]:
    add, x = language.Add, language.Var("x")

    def work() -> None:
        for _ in range(BUILT):
            add(x, x)

    return work


def doubling() -> Callable[[], object]:
    a, b = OURS.Var("a"), OURS.Var("b")
    for _ in range(200):
        a, b = OURS.Add(a, a), OURS.Add(b, b)
    return lambda: (iso.structural_equal(a, b, True), iso.structural_hash(a, True), iso.fingerprint(a, True))


def import_time() -> float:
    script = "import time; t = time.perf_counter(); import isomorph; print(time.perf_counter() - t)"
    return min(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(7))


def main() -> None:
    heading("Operation", "Isomorph", "tvm-ffi", "Times as fast", "Target")
    for build, size in PROGRAMS:
        ours, peer = partial(build, OURS, size), partial(build, PEER, size)
        label, rounds = f"{build.__name__} of {size:,}", 25 if size < 10_000 else 4
        race(
            f"`structural_equal`, {label}",
            on_fresh(partial(expect_equal, iso.structural_equal), ours, 2),
            on_fresh(partial(expect_equal, tvm_ffi.structural_equal), peer, 2),
            2 if size < 10_000 else 1.5,
            rounds,
        )
        for operation, target in ((iso.structural_hash, 4), (iso.fingerprint, 1)):
            peer_hash = on_fresh(tvm_ffi.structural_hash, peer)
            race(f"`{operation.__name__}`, {label}", on_fresh(operation, ours), peer_hash, target, rounds)
    race("constructing a node", partial(construct, OURS), partial(construct, PEER), 10, per=BUILT)
    weights = np.random.default_rng(0).random(32 << 20, dtype=np.float32)
    race(
        "`structural_hash`, 128 MB tensor",
        on_fresh(iso.structural_hash, lambda: weights),
        on_fresh(tvm_ffi.structural_hash, lambda: tvm_ffi.from_dlpack(weights)),
        5,
    )
    print(f"\n`import isomorph`: {duration(import_time())}.")
    print(f"Equality, hash and fingerprint of a 200-level doubling graph: {duration(*best_times(doubling))}.")
