"""Walking and rewriting with a callback on one class, beside apache-tvm-ffi."""

from functools import partial
from typing import Any

import tvm_ffi

import isomorph as iso
from benchmarks.engine import on_fresh
from benchmarks.programs import OURS, PEER, PROGRAMS
from benchmarks.timing import heading, race


def our_walk(root: object) -> list[object]:
    found: list[object] = []
    for constant in iso.walk(root, of=OURS.Const):
        found.append(constant)
    return found


def peer_walk(root: object) -> list[object]:
    found: list[object] = []
    tvm_ffi.structural_walk(root, (PEER.Const, found.append))
    return found


def our_rewrite(root: object) -> Any:
    return iso.rewrite(root, lambda c: OURS.Const(c.value + 1), of=OURS.Const)


def peer_rewrite(root: object) -> Any:
    return tvm_ffi.structural_map(root, (PEER.Const, lambda c: PEER.Const(c.value + 1)))


def main() -> None:
    heading("Operation", "Isomorph", "tvm-ffi", "Times as fast", "Target")
    for build, size in PROGRAMS:
        ours, peer = partial(build, OURS, size), partial(build, PEER, size)
        found = [c.value for c in our_walk(our_rewrite(ours()))]
        if found != [c.value for c in peer_walk(peer_rewrite(peer()))]:
            raise AssertionError("the two libraries did not do the same work")
        for name, our_work, peer_work, target in (
            ("walk", our_walk, peer_walk, 2.5),
            ("rewrite", our_rewrite, peer_rewrite, 3),
        ):
            label, rounds = f"`{name}`, {build.__name__} of {size:,}", 15 if size < 10_000 else 3
            race(label, on_fresh(our_work, ours), on_fresh(peer_work, peer), target, rounds)
