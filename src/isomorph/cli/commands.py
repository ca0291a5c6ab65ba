"""The commands and their exit codes. Whatever is slow to import waits until a command runs."""

import argparse
import contextlib
import gc
import io
import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn, TextIO

from isomorph.cli.arguments import make_parser

SAME, DIFFERENT, ERROR, INTERRUPTED = 0, 1, 2, 130
_FILES_NAMED = 4


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit code."""
    args = make_parser().parse_args(argv)
    _allow_many_open_files()
    if isinstance(sys.stdout, io.TextIOWrapper):  # As standard error does: a name may be in any script.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = _run_on_mapped_files(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return INTERRUPTED
    except OSError as error:  # `load` reports its own, so this one is from writing.
        if not isinstance(error, BrokenPipeError):
            _complain(f"cannot write the output: {error.strerror}")
        _abandon(sys.stdout)
        return ERROR
    except (ValueError, ImportError) as error:
        _complain(str(error))
        return ERROR
    except Exception as error:  # An escaping exception would exit with 1, which means "different".
        _complain(f"{', '.join(args.files)}: {type(error).__name__}: {error}")
        return ERROR
    return status


def run() -> NoReturn:
    """The program: `main`, and an exit that does not first scan and free a large graph."""
    # Or NumPy's threads spin for a tenth of a second each, when it is imported and after each product.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    gc.disable()
    status = main()
    gc.freeze()
    sys.exit(status)


def _run_on_mapped_files(args: argparse.Namespace) -> int:
    """No model outlives the command, so its weights need not be copied from their file."""
    from isomorph.cli._bus_error import exit_on_bus_error
    from isomorph.structure.printing import escaped
    from isomorph.structure.tensors.mapped import MAY_MAP_MODELS

    command = {"diff": _diff, "check": _check, "hash": _hash, "show": _show}[args.command]
    files = escaped(", ".join(args.files[:_FILES_NAMED])) + ", ..." * (len(args.files) > _FILES_NAMED)
    message = f"isomorph: {files}: a file was cut short, or became unreadable, while it was being read\n"
    token = MAY_MAP_MODELS.set(True)
    try:
        return exit_on_bus_error(lambda: command(args), message.encode(errors="backslashreplace"), ERROR)
    finally:
        MAY_MAP_MODELS.reset(token)


def _diff(args: argparse.Namespace) -> int:
    from isomorph.cli import output
    from isomorph.cli.progress import Progress
    from isomorph.models.operations import compare

    page = args.html
    opened: list[str] = []
    with Progress(not args.quiet) as progress:
        progress.stage("reading")
        comparison = compare(args.files[0], args.files[1], args.atol, args.rtol, opened, **_flags(args))
        _refuse_overwriting(page, "the page", opened)
        progress.stage("comparing")
        findings = comparison.findings(progress.advance) if page or not args.quiet else None
    if findings and page:
        output.write(page, lambda file: output.write_page(findings, file, args.files))
    if findings and not args.quiet:
        print(output.as_json(findings) if args.json else output.as_text(findings, args.all))
    return SAME if comparison.equal or comparison.within_tolerance else DIFFERENT


def _check(args: argparse.Namespace) -> int:
    from isomorph.cli import output
    from isomorph.cli.progress import Progress
    from isomorph.models.operations import Options, checker

    options = Options(
        args.inputs, dict(args.dim or ()), args.runs, args.seed, args.tolerance, args.ignore_io_names
    )
    opened: list[str] = []
    with Progress(not args.quiet) as progress:
        check = checker(args.files[0], args.files[1], options, opened, progress.stage)
        _refuse_overwriting(args.html, "the page", [*opened, *(args.inputs or ())])
        _refuse_overwriting(args.save_inputs, "the saved inputs", [*opened, *(args.inputs or ())])
        outcome = check.outcome(with_profile=bool(args.html))
    if args.save_inputs:
        output.write(args.save_inputs, check.save_inputs)
    if args.html:
        output.write(args.html, lambda file: output.write_check_page(outcome, file, args.files))
    if not args.quiet:
        print(output.check_as_json(outcome) if args.json else output.check_as_text(outcome))
    return SAME if outcome.agree else DIFFERENT


def _refuse_overwriting(target: str | None, what: str, sources: Sequence[str]) -> None:
    if target and os.path.exists(target):
        for source in filter(os.path.exists, sources):
            if os.path.samefile(source, target):
                victim = "the inputs" if source.endswith(".npz") else "a model"
                raise ValueError(f"{target}: {what} would overwrite {victim}")


def _hash(args: argparse.Namespace) -> int:
    from isomorph.models.operations import fingerprint

    status = SAME
    for position, file in enumerate(args.files):
        if position:
            gc.collect(0)  # A graph is a cycle, and holds its file's mapping open.
        try:
            _print(f"{fingerprint(file, **_flags(args))}  {file}")
        except ValueError as error:  # Like sha256sum, go on to the other files.
            _complain(str(error))
            status = ERROR
    return status


def _show(args: argparse.Namespace) -> int:
    from isomorph.models import show

    print(show(args.files[0], **_flags(args)))
    return SAME


def _flags(args: argparse.Namespace) -> dict[str, Any]:
    names = ("skip_weights", "ignore_io_names", "normalize", "architecture", "key")
    return {name: getattr(args, name) for name in names}


def _allow_many_open_files() -> None:
    """Each mapped data file holds a descriptor, and a large model may have a file for every tensor."""
    with contextlib.suppress(ImportError, ValueError, OSError):
        import resource

        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def _complain(message: str) -> None:
    try:
        _print(f"isomorph: {message}", sys.stderr)
    except OSError:  # The exit code must still say "error".
        _abandon(sys.stderr)


def _abandon(stream: TextIO) -> None:
    """Point a broken stream at nothing, or the interpreter would fail to flush it again as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _print(line: str, stream: TextIO | None = None) -> None:
    """Print one line. Names come from the model, so nothing in them may reach the terminal as a command."""
    from isomorph.structure.printing import escaped

    print(escaped(line), file=stream)
