"""The `diff` command."""

import argparse
import json
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from isomorph.cli._progress import Progress
from isomorph.compare.changes import SHOWN, Change, Diff, Side
from isomorph.compare.text import render
from isomorph.compare.values import Differ
from isomorph.onnx import Model
from isomorph.structure import structural_equal

if TYPE_CHECKING:
    from isomorph.onnx._diff import ModelDiff


def compare_files(args: argparse.Namespace, load: Callable[[str], Model]) -> bool:
    """Print and write what was asked for. Returns whether the models are the same, or within tolerance."""
    if args.html and os.path.exists(args.html):
        for file in args.files:
            if os.path.exists(file) and os.path.samefile(file, args.html):
                raise ValueError(f"{args.html}: the page would overwrite a model")
    with Progress(not args.quiet) as progress:
        progress.stage("reading")
        left, right = map(load, args.files)
        # These need NumPy, and `load` has the better message if the extra is not installed.
        from isomorph.onnx._diff import diff_models
        from isomorph.onnx._tolerance import Judge, Tolerance

        progress.stage("comparing")
        tolerance = None
        if args.atol is not None or args.rtol is not None:
            tolerance = Tolerance(args.atol or 0.0, args.rtol or 0.0)
        if args.quiet and not args.html:
            return structural_equal(left, right) or bool(
                tolerance and Judge(left, right, tolerance).allows_all()
            )
        diff = diff_models(left, right, Differ(False, False, progress=progress.advance), tolerance)
    if args.skip_weights:
        diff._ignored = ", ".join(filter(None, ["the contents of weights", diff._ignored]))
    if diff.within_tolerance:
        diff._verdict = "same within tolerance"
    if args.html:
        _write_page(diff, args.html, args.files)
    if not args.quiet:
        text = json.dumps(_document(diff), indent=1) if args.json else _report(diff, args.all)
        encoding = sys.stdout.encoding or "utf-8"
        print(text.encode(encoding, "backslashreplace").decode(encoding))
    return diff.equal or diff.within_tolerance


def _report(diff: Diff, whole: bool) -> str:
    terminal = sys.stdout.isatty()
    color = terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    width = shutil.get_terminal_size().columns if terminal else None
    limit = None if whole else SHOWN
    return render(diff, limit=limit, color=color, width=width, more_hint="--all lists everything")


def _write_page(diff: Diff, file: str, titles: list[str]) -> None:
    from isomorph.compare.html import page

    text = page(diff, titles[0], titles[1])
    try:
        Path(file).write_text(text, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise ValueError(f"{file}: {error.strerror}") from error


def _document(diff: "ModelDiff") -> dict[str, Any]:
    groups = {group.number: group.pattern for change in diff if (group := change._view.group)}
    notes = [diff._verdict, f"ignored: {diff._ignored}" if diff._ignored else "", *diff.notes]
    return {
        "equal": diff.equal,
        "within_tolerance": diff.within_tolerance,
        "changes": [_entry(change) for change in diff],
        "groups": [{"group": number, "pattern": pattern} for number, pattern in groups.items()],
        "notes": [note for note in notes if note],
        "names": diff.names,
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
