"""Arguments, commands and exit codes. Whatever is slow to import waits until a command runs."""

import argparse
import contextlib
import gc
import io
import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, NoReturn, TextIO

if TYPE_CHECKING:
    from isomorph.cli.files import Program

SAME, DIFFERENT, ERROR, INTERRUPTED = 0, 1, 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit code."""
    args = _parser().parse_args(argv)
    _allow_many_open_files()
    if isinstance(sys.stdout, io.TextIOWrapper):  # As standard error does: a name may be in any script.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status: int = args.run(args)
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
    gc.disable()
    status = main()
    gc.freeze()
    sys.exit(status)


def _parser() -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(add_help=False)
    options.add_argument("--skip-weights", action="store_true", help="ignore the contents of weights")
    options.add_argument(
        "--ignore-io-names", action="store_true", help="match inputs and outputs by position"
    )

    parser = argparse.ArgumentParser(
        prog="isomorph",
        description="Tell whether two programs are the same up to renaming and reordering. "
        "A FILE is an ONNX model, IR text, or a saved graph or model.",
    )
    commands = parser.add_subparsers(dest="command", required=True)
    diff = commands.add_parser(
        "diff",
        parents=[options],
        help="compare two models",
        description="Compare two models. Exits 0 if they are the same, 1 if they differ, 2 on an error.",
    )
    diff.add_argument("files", nargs=2, metavar="FILE")
    diff.add_argument("-q", "--quiet", action="store_true", help="answer by the exit code alone")
    diff.add_argument("--json", action="store_true", help="print every change and the name map as JSON")
    diff.add_argument("--html", metavar="FILE", help="also write a page that draws each change")
    diff.add_argument("--all", action="store_true", help="print the whole report, however long")
    for name, meaning in (("atol", "absolute"), ("rtol", "relative")):
        diff.add_argument(
            f"--{name}", type=_tolerance, metavar="X", help=f"{meaning} tolerance for floating-point weights"
        )
    diff.set_defaults(run=_diff)
    hash_ = commands.add_parser(
        "hash",
        parents=[options],
        help="print each model's fingerprint",
        description="Print fingerprints, which are equal exactly when diff with the same flags says same.",
    )
    hash_.add_argument("files", nargs="+", metavar="FILE")
    hash_.set_defaults(run=_hash)
    show = commands.add_parser(
        "show",
        parents=[options],
        help="print a model as canonical text",
        description="Print text that is the same exactly when diff says same. It serves as a git textconv.",
    )
    show.add_argument("files", nargs=1, metavar="FILE")
    show.set_defaults(run=_show)
    return parser


def _tolerance(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= (number := float(text)) < float("inf"):
            return number
    raise argparse.ArgumentTypeError(f"{text!r} is not a finite number of at least 0")


def _diff(args: argparse.Namespace) -> int:
    from isomorph.cli.diff import compare_files

    return SAME if compare_files(args, lambda file: _load(file, args)) else DIFFERENT


def _hash(args: argparse.Namespace) -> int:
    from isomorph.cli.files import is_open
    from isomorph.structure import fingerprint

    status = SAME
    for file in args.files:
        try:
            program = _load(file, args)
            _print(f"{fingerprint(program, is_open(program))}  {file}")
        except ValueError as error:  # Like sha256sum, go on to the other files.
            _complain(str(error))
            status = ERROR
    return status


def _show(args: argparse.Namespace) -> int:
    from isomorph.cli.show import canonical_lines

    for line in canonical_lines(_load(args.files[0], args)):
        _print(line)
    return SAME


def _load(file: str, args: argparse.Namespace) -> "Program":
    from isomorph.cli.files import load_program

    return load_program(file, args.skip_weights, args.ignore_io_names)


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
    """Otherwise the interpreter tries to flush again as it exits, and reports that failure."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _print(line: str, stream: TextIO | None = None) -> None:
    """Print one line. Names come from the model, so nothing in them may reach the terminal as a command."""
    from isomorph.structure.printing import escaped

    print(escaped(line), file=stream)
