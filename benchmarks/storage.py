"""Saving and loading beside apache-tvm-ffi's JSON graph."""

import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
from tvm_ffi.serialization import from_json_graph_str, to_json_graph_str

import isomorph as iso
from benchmarks.programs import OURS, PEER, PROGRAMS
from benchmarks.timing import heading, race


def tensor_memory() -> None:
    weights = np.random.default_rng(0).random(32 << 20, dtype=np.float32)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "weights.iso")
        for name, work in (("save", partial(iso.save, weights, path)), ("load", partial(iso.load, path))):
            tracemalloc.start()
            work()
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            print(f"\n`{name}` of a 128 MiB tensor allocates at most {peak / 2**20:.1f} MiB.")


def main() -> None:
    heading("Operation", "Isomorph", "tvm-ffi", "Times as fast", "Target")
    for build, size in PROGRAMS:
        ours, peer = build(OURS, size), build(PEER, size)
        data, text = iso.dumps(ours), to_json_graph_str(peer)
        if not iso.structural_equal(iso.loads(data), ours):
            raise AssertionError("the value did not come back, so its time means nothing")
        label, rounds = f"{build.__name__} of {size:,}", 25 if size < 10_000 else 3
        for name, mine, theirs in (
            ("dumps", partial(iso.dumps, ours), partial(to_json_graph_str, peer)),
            ("loads", partial(iso.loads, data), partial(from_json_graph_str, text)),
        ):
            race(f"`{name}`, {label}", lambda work=mine: work, lambda work=theirs: work, 3, rounds)
    tensor_memory()
