"""The trial set's folder, which makes each file when it is first asked for.

A model is `FAMILY/CONVERSION.FAULT.onnx`, with `sound` for no fault. The `.json` file beside it is written
last, and holds its output error against A, or the reason why there is no such model.
"""

import json
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.trial.conversions import ORIGINAL, RECIPES, export
from benchmarks.trial.families import (
    FAMILIES,
    FAULTS,
    HELD_OUT,
    RESERVE,
    TUNING,
    WEIGHT_FAULTS,
    example_inputs,
    spoilt_modules,
)

MINILM, PUBLISHED = "minilm", "published"
ALL_FAMILIES = (*FAMILIES, MINILM)
CONVERSIONS = (*(name for name in RECIPES if name != ORIGINAL), PUBLISHED)
# The benchmarks give their figures for each of these apart.
GROUPS = {", ".join(each): each for each in ((*TUNING, MINILM), HELD_OUT, RESERVE)}


def folder() -> Path:
    """Where the benchmarks keep the set. Making it takes a quarter of an hour."""
    return Path(__file__).parents[2] / "build" / "trial"


class Case(NamedTuple):
    """A pair of models: a family's sound export A, and a conversion B, sound or with one fault."""

    family: str
    conversion: str
    precision: str  # "float32", "float16" or "quantised".
    fault: str | None
    spoils_weights: bool
    modules: tuple[str, ...]  # The spoilt ones, as in `named_modules()` of A's module.
    folded_into: str | None  # The convolution that exporters fold a spoilt BatchNorm into.
    a: Path
    b: Path
    fault_error: float  # The output error that the fault alone causes, at float32.
    error: float  # The output error of B against A.

    @property
    def name(self) -> str:
        return f"{self.family}/{self.conversion}.{self.fault or 'sound'}"


def cases(
    folder: str | Path,
    families: Iterable[str] = ALL_FAMILIES,
    conversions: Iterable[str] = CONVERSIONS,
    faults: Iterable[str | None] = (None, *FAULTS),
) -> list[Case]:
    """The pairs of the trial set, after making those that the folder lacks. The fault `None` is no fault.

    A conversion that the tool cannot make, or that onnxruntime cannot run, is left out with a line on
    standard error. The conversion "opset18", made only on request, differs from A by the fault alone.
    """
    families = _known("family", families, ALL_FAMILIES)
    conversions = _known("conversion", conversions, (ORIGINAL, *CONVERSIONS))
    faults = _known("fault", faults, (None, *FAULTS))
    found = []
    for family in families:
        if family != MINILM:
            for conversion in conversions:
                if conversion != PUBLISHED:
                    found += _twins(Path(folder, family), conversion, faults)
        elif PUBLISHED in conversions and None in faults:
            found.append(_minilm())
    return found


def _known(kind: str, names: Iterable, choices: tuple) -> tuple:
    names = tuple(names)
    for name in names:
        if name not in choices:
            raise ValueError(f"there is no {kind} named {name!r}; choose from {choices}")
    return names


def _twins(folder: Path, conversion: str, faults: tuple[str | None, ...]) -> Iterator[Case]:
    family = folder.name
    if reason := _outcome(folder, conversion, None).get("left_out"):
        print(f"left out {family}/{conversion}: {reason}", file=sys.stderr)
        return
    for fault in faults:
        if fault is not None and fault not in FAMILIES[family].spoilt:
            continue
        outcome = _outcome(folder, conversion, fault)
        if reason := outcome.get("left_out"):
            print(f"left out {family}/{conversion}.{fault}: {reason}", file=sys.stderr)
            continue
        modules = spoilt_modules(family, fault)
        in_batch_norm = FAMILIES[family].batch_norm and fault in ("zeroed", "epsilon")
        yield Case(
            family,
            conversion,
            RECIPES[conversion].precision,
            fault,
            spoils_weights=fault in WEIGHT_FAULTS,
            modules=modules,
            folded_into=modules[0].removesuffix("normalization") + "convolution" if in_batch_norm else None,
            a=_path(folder, ORIGINAL, None),
            b=_path(folder, conversion, fault),
            fault_error=_outcome(folder, ORIGINAL, fault)["error"],
            error=outcome["error"],
        )


def _path(folder: Path, conversion: str, fault: str | None) -> Path:
    return folder / f"{conversion}.{fault or 'sound'}.onnx"


def _outcome(folder: Path, conversion: str, fault: str | None) -> dict:
    """What came of making one model, which is made now if need be."""
    path = _path(folder, conversion, fault)
    record = path.with_suffix(".json")
    if record.exists():
        outcome = json.loads(record.read_text())
        if "left_out" in outcome or path.exists():
            return outcome
    is_a = (conversion, fault) == (ORIGINAL, None)
    if not is_a:
        _outcome(folder, ORIGINAL, None)
    if RECIPES[conversion].tool:
        _outcome(folder, ORIGINAL, fault)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".") as scratch:
        made = Path(scratch, path.name)
        try:
            _make(folder, conversion, fault, made)
            a = made if is_a else _path(folder, ORIGINAL, None)
            outcome = {"error": output_error(a, made, example_inputs(folder.name))}
            made.replace(path)
        except Exception as error:
            # A missing package or a full disk says nothing about the tool, and must not be remembered.
            if conversion == ORIGINAL or isinstance(error, ImportError | OSError | MemoryError):
                raise
            outcome = {"left_out": f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"}
        made.write_text(json.dumps(outcome))
        made.replace(record)
    return outcome


def _make(folder: Path, conversion: str, fault: str | None, target: Path) -> None:
    recipe = RECIPES[conversion]
    if recipe.tool:
        # On a copy, since the quantisers write beside their input.
        source = shutil.copyfile(_path(folder, ORIGINAL, fault), target.with_name("source.onnx"))
        recipe.tool(folder.name, source, target)
    else:
        from benchmarks.trial.modules import build

        export(build(folder.name, fault), target, **recipe.settings)


def _minilm() -> Case:
    """MiniLM against its published quantised file. Both stay in the cache of huggingface_hub."""
    from huggingface_hub import hf_hub_download

    a, b = (
        Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}.onnx"))
        for name in ("model", "model_quantized")
    )
    # The low numbers that the small models take are tokens that MiniLM was never trained on.
    inputs = example_inputs("bert")
    inputs["input_ids"] += 2000
    error = output_error(a, b, inputs)
    return Case(MINILM, PUBLISHED, "quantised", None, False, (), None, a, b, 0.0, error)


def output_error(a: Path, b: Path, inputs: dict[str, np.ndarray]) -> float:
    """The norm of the difference between two models' first outputs, over the norm of A's."""
    expected, found = (_run(path, inputs) for path in (a, b))
    if not np.isfinite(found).all():
        raise ArithmeticError("the output is not finite")
    return float(np.linalg.norm(expected - found) / np.linalg.norm(expected))


def _run(path: Path, inputs: dict[str, np.ndarray]) -> np.ndarray:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3  # Errors only.
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return session.run(None, inputs)[0].astype(np.float64)
