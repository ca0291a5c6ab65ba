"""Plain Python data: beside the usual tools, and at one and at ten times the size."""

import copy
import dataclasses
import operator
import pickle
from collections.abc import Callable
from functools import partial

import joblib
from deepdiff import DeepDiff

import isomorph as iso
from benchmarks.programs import OURS, bindings
from benchmarks.timing import best_times, heading, race, row


@dataclasses.dataclass
class Record:
    name: str
    size: int
    tags: tuple[str, ...]
    weight: float


# Each takes the size and a last item, in which two values may differ.
SHAPES: dict[str, Callable[[int, int], object]] = {
    "small dicts": lambda n, last: [*({"id": i, "op": "add", "dt": "f32"} for i in range(n // 2)), last],
    "one dict": lambda n, last: {f"key{i * 7919 % n}": i for i in range(n)} | {"last": last},
    "long strings": lambda n, last: [*(f"{i}" + "x" * 10_000 for i in range(n // 50)), last],
    "dataclasses": lambda n, last: [*(Record(f"r{i}", i, ("a", "b"), i / 2) for i in range(n // 4)), last],
    "nodes": lambda n, last: [bindings(OURS, n), last],
}

# Each takes a value, an equal one and a slightly different one, and gives the work to time.
OPERATIONS: dict[str, Callable[..., Callable[[], object]]] = {
    "structural_equal": lambda a, b, _: partial(iso.structural_equal, a, b),
    "structural_hash": lambda a, *_: partial(iso.structural_hash, a),
    "fingerprint": lambda a, *_: partial(iso.fingerprint, a),
    "get_first_structural_mismatch": lambda a, _, c: partial(iso.get_first_structural_mismatch, a, c),
    "diff": lambda a, _, c: partial(iso.diff, a, c),
    "walk": lambda a, *_: lambda: sum(1 for _ in iso.walk(a)),
    "rewrite": lambda a, *_: partial(iso.rewrite, a, lambda number: number + 1, of=int),
    "refresh": lambda a, *_: partial(iso.refresh, a),
    "share": lambda a, *_: partial(iso.share, a),
    "dumps": lambda a, *_: partial(iso.dumps, a),
    "loads": lambda a, *_: partial(iso.loads, iso.dumps(a), types=[Record]),
    "pickle.dumps": lambda a, *_: partial(pickle.dumps, a),
    "copy.deepcopy": lambda a, *_: partial(copy.deepcopy, a),
}
SMALL = 10_000


def baselines() -> None:
    heading("On 5,000 dataclasses", "Isomorph", "Baseline", "Times as fast", "Baseline")
    a, b, c = (SHAPES["dataclasses"](20_000, last) for last in (0, 0, 1))
    for name, peer_name, peer in (
        ("structural_equal", "`==`", partial(operator.eq, a, b)),
        ("fingerprint", "`joblib.hash`", partial(joblib.hash, a)),
        ("diff", "`deepdiff.DeepDiff`", partial(DeepDiff, a, c)),
    ):
        race(f"`{name}`", partial(OPERATIONS[name], a, b, c), lambda peer=peer: peer, peer_name, rounds=5)


def growth() -> None:
    heading("Time at ten times the size", *SHAPES)
    values = {
        name: [[make(size, last) for last in (0, 0, 1)] for size in (SMALL, 10 * SMALL)]
        for name, make in SHAPES.items()
    }
    for name, operation in OPERATIONS.items():
        times = [best_times(*(partial(operation, *v) for v in sizes), rounds=5) for sizes in values.values()]
        row(f"`{name}`", *(f"{large / small:.0f}" for small, large in times))


def main() -> None:
    baselines()
    print()
    growth()
