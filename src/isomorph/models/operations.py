"""The operations on models. `isomorph.models` exports some, and the command calls the others too."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from isomorph import structure
from isomorph.check.options import PROBES
from isomorph.check.options import Options as Options
from isomorph.formats import registry
from isomorph.programs.errors import ModelError
from isomorph.programs.program import Place, Program
from isomorph.structure.printing import escaped

if TYPE_CHECKING:
    from isomorph.check.verdict import Checker
    from isomorph.programs.format import Compared
    from isomorph.report.check.result import Check
    from isomorph.report.diff import Diff
    from isomorph.runtimes.runner import Settings


def load(
    source: object,
    *,
    skip_weights: bool = False,
    ignore_io_names: bool = False,
    normalize: bool = False,
    architecture: bool = False,
    key: str | None = None,
) -> Any:
    """Read a model into a value for `structural_equal`, `fingerprint`, `diff` and `save`.

    `source` is a path, whose content tells its format, or a model in memory. `skip_weights` leaves out the
    contents of weights, and `ignore_io_names` matches inputs and outputs by position. `normalize` leaves out
    Identity nodes, repeated computations, the order of commutative operands and opset numbers that change
    nothing. `architecture` leaves out that, and all that training or calibration sets. `key` selects one
    entry of a checkpoint that has it. What cannot be read raises `ModelError`.

    >>> from pathlib import Path
    >>> from isomorph import models
    >>> _ = Path("f.ir").write_text("graph @f(%x) { %y = neg(%x) return %y }")
    >>> models.load("f.ir").name
    'f'
    """
    return registry.load(
        source,
        {
            "skip_weights": skip_weights,
            "ignore_io_names": ignore_io_names,
            "normalize": normalize,
            "architecture": architecture,
            "key": key,
        },
    )


def show(
    source: object,
    *,
    skip_weights: bool = False,
    ignore_io_names: bool = False,
    normalize: bool = False,
    architecture: bool = False,
    key: str | None = None,
) -> str:
    """A model as canonical text: two texts are the same exactly when `diff` finds the models equal.

    >>> from isomorph import ir, models
    >>> print(models.show(ir.from_text("graph @identity(%x) { return %x }")))
    graph @main(%arg) {
      return %arg
    }
    """
    from isomorph.programs.show import canonical_lines

    program = _view(
        load(
            source,
            skip_weights=skip_weights,
            ignore_io_names=ignore_io_names,
            normalize=normalize,
            architecture=architecture,
            key=key,
        )
    )
    with _model_errors():
        return "\n".join(map(escaped, canonical_lines(program)))


def diff(
    a: object,
    b: object,
    *,
    atol: float | None = None,
    rtol: float | None = None,
    skip_weights: bool = False,
    ignore_io_names: bool = False,
    normalize: bool = False,
    architecture: bool = False,
    key: str | None = None,
) -> Diff:
    """Every difference between two models, with the verdict and notes on what does not count.

    With `atol` or `rtol`, an element of a floating-point weight may differ by ``atol + rtol * |b|``.

    >>> from onnx.parser import parse_model
    >>> from isomorph import models
    >>> text = '<ir_version: 10, opset_import: ["": 21]> g (x) => (y) <float[1] w = {%s}> { y = Add(x, w) }'
    >>> a, b = parse_model(text % 1.0), parse_model(text % 1.25)
    >>> models.diff(a, b)[0].message
    'weight w: [1.0] -> [1.25]'
    >>> print(models.diff(a, b, atol=0.5))
    same within tolerance
    note: 1 weight differs within tolerance (atol 0.5, rtol 0), by at most 0.25
    """
    from isomorph.report.diff import Diff

    with _model_errors():
        comparison = compare(
            a,
            b,
            atol,
            rtol,
            skip_weights=skip_weights,
            ignore_io_names=ignore_io_names,
            normalize=normalize,
            architecture=architecture,
            key=key,
        )
        return Diff(comparison.findings())


def check(
    a: object,
    b: object,
    *,
    inputs: object = None,
    dims: Mapping[str, int] | None = None,
    runs: int = 3,
    seed: int = 0,
    tolerance: float | None = None,
    ignore_io_names: bool = False,
    allow_rounding: float | None = None,
    skip_probes: Collection[str] = (),
    text: str | Sequence[str] | None = None,
    outputs: Collection[str] = (),
    gradients: bool = False,
    precision: str | None = None,
    provider: str | None = None,
) -> Check:
    """Run two models on the same inputs. The result is true if they agree, and else names where error arises.

    Each is an ONNX model, a PyTorch module, an `ExportedProgram` or any callable; or the path of an ONNX
    file, of a Hugging Face folder or of a recording. `precision` declares what a callable computes in if that
    cannot be seen, and `provider` is the execution provider that onnxruntime runs B with.

    `inputs` is a dict of keywords, a tuple of arguments, an .npz file, or a list of those. Without it,
    `runs` sets are made from `seed` or from `text`, with the symbolic sizes in `dims`, and then probes look
    for faults, but for `skip_probes`. What rounding may cost follows the models' precision, and
    `allow_rounding` raises that limit. With a `tolerance`, the outputs' error alone decides. `outputs`
    chooses among A's, and `gradients` adds those of the inputs and the parameters. What cannot be decided
    raises `ModelError`.

    >>> from onnx.parser import parse_model
    >>> from isomorph import models
    >>> text = '<ir_version: 10, opset_import: ["": 21]> g (float[N] x) => (float[N] y) { y = %s }'
    >>> print(models.check(parse_model(text % "Relu(x)"), parse_model(text % "LeakyRelu<alpha=0.0>(x)")))
    agree on 3 inputs and 5 probes: y has error 0 (tolerance 0.01%, for float32)
    tried N=1, 13, 160
    """
    from isomorph.report.check.result import Check

    with _model_errors():
        options = Options(
            inputs, dims, runs, seed, tolerance, ignore_io_names, allow_rounding, skip_probes, text
        )._replace(outputs=outputs, gradients=gradients, precision=precision, provider=provider)
        return Check(checker(a, b, options, lambda stage: None).outcome(with_profile=False))


def record(
    model: object,
    path: str | os.PathLike[str],
    *,
    inputs: object = None,
    dims: Mapping[str, int] | None = None,
    runs: int = 1,
    seed: int = 0,
    text: str | Sequence[str] | None = None,
    outputs: Collection[str] = (),
    precision: str | None = None,
    provider: str | None = None,
) -> None:
    """Run a model, and save its inputs, its outputs and a sample of each inner value as a safetensors file.

    `check` takes that file in the model's place, in any process and at any later time. The keywords are those
    of `check`. It replaces only an earlier recording.

    >>> from onnx.parser import parse_model
    >>> from isomorph import models
    >>> text = '<ir_version: 10, opset_import: ["": 21]> g (float[N] x) => (float[N] y) { y = %s(x) }'
    >>> models.record(parse_model(text % "Tanh"), "before.safetensors")
    >>> [models.check("before.safetensors", parse_model(text % name)).agree for name in ("Tanh", "Erf")]
    [True, False]
    """
    from isomorph.check.verdict import Checker
    from isomorph.runtimes.recording.writer import is_recording, write
    from isomorph.runtimes.registry import open_model
    from isomorph.runtimes.runner import RunError
    from isomorph.structure.storage.target import Target

    options, settings = _settled(
        Options(inputs, dims, runs, seed, text=text, outputs=outputs, precision=precision, provider=provider)
    )
    target = Target("record", os.fspath(path), is_recording)
    try:
        target.require_replaceable()
        runner = open_model(model, settings)
        runner.name = runner.name or "the model"
        if runner.recorded:
            raise ModelError(f"{runner.name} is a recording already")
        made = Checker(runner, runner, options, lambda stage: None).runs()
        target.write(lambda stream: write(runner, made, stream))
    except RunError as error:
        raise ModelError(f"the inner values cannot be traced: {error}") from error
    except ValueError as error:
        raise ModelError(str(error).removeprefix("cannot decide: ")) from error


def checker(a: object, b: object, options: Options, stage: Callable[[str], object]) -> Checker:
    """Read two models for `check`. `stage` hears of the progress."""
    from isomorph.check.gradients import CheckerWithGradients
    from isomorph.check.verdict import Checker
    from isomorph.runtimes.registry import open_pair

    options, settings = _settled(options)
    stage("reading")
    runners = open_pair(a, b, settings)
    for runner, letter in zip(runners, "AB", strict=True):
        runner.name = runner.name or letter
    return (CheckerWithGradients if options.gradients else Checker)(runners[0], runners[1], options, stage)


def _settled(options: Options) -> tuple[Options, Settings]:
    """The options with their lists as lists, and what runtimes get of them. Raises `ModelError`."""
    from isomorph.check.inputs.given import has_tensors
    from isomorph.runtimes.runner import TOLERANCES, Settings

    _require_size("tolerance", options.tolerance)
    _require_size("allow_rounding", options.allow_rounding)
    if options.tolerance is not None and options.allow_rounding is not None:
        raise ModelError(
            "with --tolerance the outputs' error alone decides, so it cannot go with --allow-rounding"
        )
    if options.inputs is not None and (options.dims or options.text is not None):
        flag = "--dim chooses the sizes of" if options.dims else "--text goes into"
        raise ModelError(f"{flag} generated inputs, so it cannot go with --inputs")
    skipped, chosen = (
        [x] if isinstance(x, str) else list(x or ()) for x in (options.skip_probes, options.outputs)
    )
    if unknown := [name for name in skipped if name not in PROBES]:
        raise ModelError(f"there is no probe named {unknown[0]!r}; choose from {', '.join(PROBES)}")
    counts = {"runs": (options.runs, 1), "seed": (options.seed, 0)}
    counts |= {f"the size of {name}": (size, 0) for name, size in (options.dims or {}).items()}
    for name, (number, least) in counts.items():
        if not (isinstance(number, Integral) and number >= least):
            raise ModelError(f"{name} must be a whole number of at least {least}, not {number!r}")
    precision = next((each for each in TOLERANCES if each == options.precision), None)
    if options.precision != precision:
        raise ModelError(f"precision must be one of {', '.join(TOLERANCES)}, not {options.precision!r}")
    text = [options.text] if isinstance(options.text, str) else options.text
    if text is not None and not all(isinstance(each, str) for each in text):
        raise ModelError("text must be a string, or a list of strings")
    settings = Settings(has_tensors(options.inputs), precision, options.provider)
    return options._replace(skip_probes=skipped, outputs=chosen, text=text), settings


def compare(a: object, b: object, atol: float | None, rtol: float | None, **flags: Any) -> Compared:
    """Read two models, and check that they can be compared in this way."""
    from isomorph.programs.comparison import Comparison

    _require_size("atol", atol)
    _require_size("rtol", rtol)
    left, right = (_view(registry.load(source, flags)) for source in (a, b))
    if type(left.root.value) is not type(right.root.value):
        for own, other in ((left, right), (right, left)):
            entry = registry.format_of(own.root.value)
            if entry and (converted := entry.conversion(own, other, is_b=own is right)):
                if atol is not None or rtol is not None:
                    raise ModelError("--atol and --rtol cannot make two formats the same")
                return converted
        names = [os.fsdecode(x) if isinstance(x, str | os.PathLike) else n for x, n in ((a, "a"), (b, "b"))]
        (model, _), (name, other) = sorted(zip(names, (left, right), strict=True), key=lambda x: x[1].is_bare)
        what = "a bare graph" if other.is_bare else "of another format"
        for x, y in ((left.root.value, right.root.value), (right.root.value, left.root.value)):
            if (entry := registry.format_of(x)) and (advice := entry.advice(x, y)):
                raise ModelError(f"cannot compare {names[0]} with {names[1]}: {advice}")
        raise ModelError(f"cannot compare the model {model} with {name}, which is {what}")
    tolerance = None if atol is None and rtol is None else (float(atol or 0), float(rtol or 0))
    if tolerance and left.is_bare:
        raise ModelError("--atol and --rtol apply to a model's weights, and these are bare graphs")
    return Comparison(left, right, tolerance, any(map(flags.get, ("skip_weights", "architecture"))))


def fingerprint(source: object, **flags: Any) -> str:
    """The fingerprint that is equal for two models exactly when `diff` finds them equal."""
    program = _view(load(source, **flags))
    return structure.fingerprint(program.root.value, map_free_vars=program.is_open)


def _require_size(name: str, number: float | None) -> None:
    if number is not None and not (isinstance(number, Real) and 0 <= number < math.inf):
        raise ModelError(f"{name} must be a finite number of at least 0, not {number!r}")


@contextmanager
def _model_errors() -> Iterator[None]:
    """The engine may refuse a model that has loaded, as when its data file has changed since."""
    try:
        yield
    except structure.StructureError as error:
        raise ModelError(str(error)) from error


def _view(value: object) -> Program:
    entry = registry.format_of(value)
    assert entry is not None  # `load` has checked.
    return entry.view(Place(value, structure.AccessPath.root()))
