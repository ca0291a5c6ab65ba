"""The `diff` command."""

import argparse
import json
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from isomorph.cli.files import Program, is_open
from isomorph.cli.progress import Progress
from isomorph.compare.differ import Differ, diff_with
from isomorph.onnx import Model
from isomorph.report.records import SHOWN, Change, Diff, Side
from isomorph.report.text import render
from isomorph.structure import structural_equal


def compare_files(args: argparse.Namespace, load: Callable[[str], Program]) -> bool:
    """Print and write what was asked for. Returns whether the models are the same, or within tolerance."""
    if args.html and os.path.exists(args.html):
        for file in args.files:
            if os.path.exists(file) and os.path.samefile(file, args.html):
                raise ValueError(f"{args.html}: the page would overwrite a model")
    with Progress(not args.quiet) as progress:
        progress.stage("reading")
        left, right = map(load, args.files)
        progress.stage("comparing")
        if isinstance(left, Model) and isinstance(right, Model):
            diff = _compare_models(left, right, args, progress)
        else:
            diff = _compare_graphs(left, right, args, progress)
    if isinstance(diff, bool):
        return diff
    if args.html:
        _write_page(diff, args.html, args.files)
    if not args.quiet:
        print(json.dumps(_document(diff), indent=1) if args.json else _report(diff, args.all))
    return any(_verdicts(diff))


def _compare_models(left: Model, right: Model, args: argparse.Namespace, progress: Progress) -> Diff | bool:
    """Only the verdict, if no report is wanted."""
    # These need NumPy, and `load` has the better message if the extra is not installed.
    from isomorph.programs.diff import diff_models
    from isomorph.programs.notes import doubted_weights
    from isomorph.programs.tolerance import Judge, Tolerance

    tolerance = None
    if args.atol is not None or args.rtol is not None:
        tolerance = Tolerance(args.atol or 0.0, args.rtol or 0.0)
    if args.quiet and not args.html:
        return structural_equal(left, right) or bool(tolerance and Judge(left, right, tolerance).allows_all())
    diff = diff_models(left, right, Differ(False, False, progress=progress.advance), tolerance)
    if args.skip_weights:
        diff._ignored = ", ".join(filter(None, ["the contents of weights", diff._ignored]))
    if (args.skip_weights or tolerance) and any(change._view.subject == "constant" for change in diff):
        diff.notes += tuple(doubted_weights(left, right))
    if diff.within_tolerance:
        diff._verdict = "same within tolerance"
    return diff


def _compare_graphs(
    left: Program, right: Program, args: argparse.Namespace, progress: Progress
) -> Diff | bool:
    if isinstance(left, Model) or isinstance(right, Model):
        model, graph = args.files if isinstance(left, Model) else args.files[::-1]
        raise ValueError(f"cannot compare the model {model} with {graph}, which is a bare graph")
    if args.atol is not None or args.rtol is not None:
        raise ValueError("--atol and --rtol apply to a model's weights, and these files hold bare graphs")
    map_free_vars = is_open(left) and is_open(right)
    if args.quiet and not args.html:
        return structural_equal(left, right, map_free_vars)
    return diff_with(Differ(map_free_vars, False, progress=progress.advance), left, right)


def _verdicts(diff: Diff) -> tuple[bool, bool]:
    """Equal, and within tolerance. A model's diff holds both; any other is empty exactly when equal."""
    return getattr(diff, "equal", not diff), getattr(diff, "within_tolerance", False)


def _report(diff: Diff, whole: bool) -> str:
    terminal = sys.stdout.isatty()
    color = terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    width = shutil.get_terminal_size().columns if terminal else None
    limit = None if whole else SHOWN
    return render(diff, limit=limit, color=color, width=width, more_hint="--all lists everything")


def _write_page(diff: Diff, file: str, titles: list[str]) -> None:
    from isomorph.report.html import page

    text = page(diff, titles[0], titles[1])
    try:
        Path(file).write_text(text, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise ValueError(f"{file}: {error.strerror}") from error


def _document(diff: Diff) -> dict[str, Any]:
    equal, within_tolerance = _verdicts(diff)
    groups = {group.number: group.pattern for change in diff if (group := change._view.group)}
    notes = [diff._verdict, f"ignored: {diff._ignored}" if diff._ignored else "", *diff.notes]
    return {
        "equal": equal,
        "within_tolerance": within_tolerance,
        "changes": [_entry(change) for change in diff],
        "groups": [{"group": number, "pattern": pattern} for number, pattern in groups.items()],
        "notes": [note for note in notes if note],
        "names": getattr(diff, "names", {}),
    }


def _entry(change: Change) -> dict[str, Any]:
    view = change._view
    return {
        "kind": change.kind,
        "left": None if change.left is None else _place(view.a),
        "right": None if change.right is None else _place(view.b),
        "message": change.message,
        "group": view.group.number if view.group else None,
    }


def _place(side: Side) -> dict[str, Any]:
    return {"name": side.name, "op": side.op} | ({"scope": side.scope} if side.scope else {})
