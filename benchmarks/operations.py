"""Every public operation, on a small and a large input, beside a baseline, with the widest gap first.

A row's ratio is its CPU time over its baseline's, and its gap is that ratio over its target. For values, the
baseline is a recursive copy in plain Python. For files, it is loading or running them with their own library.
"""

import copy
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import isomorph as iso
from benchmarks.programs import SCOPED, Add, Const, Decl, Mul, ScopedFunc, Var, bindings
from benchmarks.timing import duration, heading, row
from isomorph import ir, models

Work = Callable[[], object]
COPY = "a recursive copy"


class Race(NamedTuple):
    label: str
    work: Work
    baseline_label: str
    baseline: Work
    target: float


def cpu_time(work: Work) -> float:
    """The best of a few, with that of child processes."""
    import resource

    def now() -> float:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    times: list[float] = []
    while len(times) < 2 or (sum(times) < 0.3 and len(times) < 30):
        start, _result = now(), work()
        times.append(now() - start)
        del _result
    return min(times)


def copied(node: Any) -> Any:
    cls = type(node)
    if cls is Add or cls is Mul:
        return cls(copied(node.a), copied(node.b))
    if cls is Decl:
        return Decl(node.var, copied(node.value))
    if cls is ScopedFunc:
        return ScopedFunc(*map(copied, (getattr(node, name) for name in cls.__match_args__)))
    if cls is tuple:
        return tuple(map(copied, node))
    return Const(node.value) if cls is Const else node


def values(nodes: int) -> Iterator[Race]:
    program, twin, free = bindings(SCOPED, nodes), bindings(SCOPED, nodes), Var("free")
    edited = iso.rewrite(twin, lambda c: Const(-1) if c.value == nodes // 10 else c, of=Const)
    opened = iso.rewrite(program, lambda c: free if c.value % 2 else Const(c.value % 7), of=Const)
    saved, pickled, hole = iso.dumps(program), pickle.dumps(program), iso.Hole("a")
    rule = iso.Rule(Mul(hole, Const(1)), hole)
    for name, work, target in (
        ("structural_equal", lambda: iso.structural_equal(program, twin), 1),
        ("get_first_structural_mismatch", lambda: iso.get_first_structural_mismatch(program, edited), 1),
        ("structural_hash", lambda: iso.structural_hash(opened), 1),
        ("fingerprint", lambda: iso.fingerprint(program), 1),
        ("walk", lambda: list(iso.walk(program)), 1),
        ("free_vars", lambda: iso.free_vars(opened), 1),
        ("rewrite", lambda: iso.rewrite(program, lambda c: Const(c.value + 1), of=Const), 1),
        (
            "rewrite(scope=True)",
            lambda: iso.rewrite(program, lambda x, s: s.binder(x) and x, of=Var, scope=True),
            10,
        ),
        ("rewrite_to_fixed_point", lambda: iso.rewrite_to_fixed_point(program, rule), 2),
        ("substitute", lambda: iso.substitute(opened, {free: Const(0)}), 2),
        ("refresh", lambda: iso.refresh(program), 2),
        ("share", lambda: iso.share(opened), 3),
        ("common_subterms", lambda: iso.common_subterms(opened), 8),
        ("count_uses", lambda: iso.count_uses(program), 8),
        ("check_binders", lambda: iso.check_binders(program), 8),
        ("analysis", lambda: iso.analysis(lambda node, results: 1)(program), 10),
        ("diff", lambda: str(iso.diff(program, edited)), 10),
        ("dumps", lambda: iso.dumps(program), 2),
        ("loads", lambda: iso.loads(saved), 2),
        ("pickle.dumps", lambda: pickle.dumps(program), 5),
        ("pickle.loads", lambda: pickle.loads(pickled), 5),
        ("copy.deepcopy", lambda: copy.deepcopy(program), 5),
    ):
        yield Race(f"`{name}`, {nodes:,} nodes", work, COPY, partial(copied, program), target)


def foreign(size: int) -> Iterator[Race]:
    import sqlglot
    from xdsl.dialects import arith, builtin

    import examples.xdsl_recipe  # noqa: F401

    def module() -> Any:
        operations = [arith.ConstantOp.from_int_and_width(1, 32)]
        for _ in range(size):
            operations.append(arith.AddiOp(operations[-1], operations[0]))
        return builtin.ModuleOp(operations)

    a, b = module(), module()
    equal = partial(iso.structural_equal, a, b)
    yield Race(
        f"xDSL, {size:,} operations", equal, "its own equality", lambda: a.is_structurally_equivalent(b), 5
    )
    text = f"select {', '.join(f'a{i} + {i} * b as c{i}' for i in range(size))} from t where x > 1"
    pairs = [(sqlglot.parse_one(text), sqlglot.parse_one(text)) for _ in range(31)]  # It keeps its hashes.
    x, y = pairs.pop()
    own = lambda: sqlglot.exp.Expression.__eq__(*pairs.pop())  # noqa: E731
    yield Race(f"sqlglot, {size:,} columns", partial(iso.structural_equal, x, y), "its own equality", own, 2)


def snapshots(layers: int) -> Iterator[Race]:
    from torch import nn

    module = nn.Sequential(*[nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8)) for _ in range(layers)])
    before = iso.Code(module)
    module[layers // 2][1].eps = 0.1
    compare = partial(iso.diff, before, iso.Code(module))
    yield Race(f"`diff` of `Code`, {layers} layers", compare, "one snapshot", partial(iso.Code, module), 2)


def files(folder: Path, layers: int) -> Iterator[Race]:
    import numpy as np
    import onnx.parser
    import onnxruntime

    a, b = (str(folder / f"{name}{layers}.onnx") for name in "ab")
    for path, odd in ((a, "Tanh"), (b, "Relu")):
        steps = [
            f"m{i} = MatMul(x{i}, w{i})  x{i + 1} = {odd if i == 1 else 'Tanh'}(m{i})" for i in range(layers)
        ]
        head = f'<ir_version: 10, opset_import: ["": 21]> g (float[N, 256] x0) => (float[N, 256] x{layers})'
        model, random = onnx.parser.parse_model(f"{head} {{ {'  '.join(steps)} }}"), np.random.default_rng(0)
        for i in range(layers):
            weight = random.standard_normal((256, 256), "f") / 12
            model.graph.initializer.append(onnx.numpy_helper.from_array(weight, f"w{i}"))
        onnx.save(model, path)
    feeds, recording = {"x0": np.ones((2, 256), "f")}, str(folder / "run.safetensors")

    def loading(*paths: str) -> tuple[str, Work, str]:
        return (
            "`onnx.load`",
            lambda: list(map(onnx.load, paths)),
            f"import onnx; list(map(onnx.load, {paths}))",
        )

    def running(*paths: str) -> tuple[str, Work, str]:
        given = "{'x0': numpy.ones((2, 256), 'f')}"
        code = f"[onnxruntime.InferenceSession(x).run(None, {given}) for x in {paths}]"
        work = lambda: [onnxruntime.InferenceSession(each).run(None, feeds) for each in paths]  # noqa: E731
        return "a plain run", work, f"import numpy, onnxruntime; {code}"

    for command, work, (name, baseline, script), target in (
        (("diff", a, b), lambda: str(models.diff(a, b)), loading(a, b), 2),
        (("hash", a), lambda: iso.fingerprint(models.load(a)), loading(a), 2),
        (("show", a), lambda: models.show(models.load(a)), loading(a), 2),
        (("check", a, a), lambda: models.check(a, a), running(a, a), 5),
        (("check", a, b), lambda: models.check(a, b), running(a, b), 10),
        (("record", a, recording), lambda: models.record(a, recording), running(a), 5),
    ):
        label = f"{command[0]}`{', with a fault' if command == ('check', a, b) else ''}, {layers} layers"
        yield Race(f"`models.{label}", work, name, baseline, target)
        yield Race(
            f"`isomorph {label}", _python("-m", "isomorph", *command), name, _python("-c", script), target
        )


def graphs(calls: int) -> Iterator[Race]:
    import ast

    lines = [f"%v{i + 1} = add(%v{i}, {i})" for i in range(calls)]
    graph = ir.from_text("\n".join(["graph @f(%v0) {", *lines, f"return %v{calls}", "}"]))
    source = "\n".join(lines).replace("%", "")
    tree, text = ast.parse(source), ir.to_text(graph)
    for name, work, rival, baseline in (
        ("to_text", partial(ir.to_text, graph), "unparse", partial(ast.unparse, tree)),
        ("from_text", partial(ir.from_text, text), "parse", partial(ast.parse, source)),
        ("verify", partial(ir.verify, graph), "walk", lambda: list(ast.walk(tree))),
    ):
        yield Race(f"`ir.{name}`, {calls:,} calls", work, f"`ast.{rival}`", baseline, 2)


def _python(*arguments: str) -> Work:
    return partial(subprocess.run, [sys.executable, *arguments], capture_output=True)


def main(groups: list[str] | None = None) -> None:
    import sqlglot

    iso.register(sqlglot.exp.Expression, subclasses=True, structure=lambda node: node.args.items())
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name, races, sizes in (
            ("values", values, (60, 60_000)),
            ("foreign", foreign, (10, 1000)),
            ("snapshots", snapshots, (4, 240)),
            ("graphs", graphs, (20, 20_000)),
            ("files", partial(files, Path(folder)), (4, 120)),
        ):
            for size in sizes if not groups or name in groups else ():
                timed = [(race, cpu_time(race.work), cpu_time(race.baseline)) for race in races(size)]
                # A copy gets slower as earlier rows leave the heap in pieces, which would flatter later ones.
                best = min(theirs for _, _, theirs in timed)
                rows += [(x, ours, best if x.baseline_label == COPY else theirs) for x, ours, theirs in timed]
    heading("Work", "Time", "Baseline", "Ratio", "Target")
    for race, ours, theirs in sorted(rows, key=lambda each: -each[1] / each[2] / each[0].target):
        row(race.label, duration(ours), race.baseline_label, f"{ours / theirs:.1f}", race.target)


if __name__ == "__main__":
    main(sys.argv[1:])
