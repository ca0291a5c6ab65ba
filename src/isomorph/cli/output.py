"""A report for where it goes: a terminal, a pipe or a file."""

import json
import os
import shutil
import sys
from pathlib import Path

from isomorph.report.json import document
from isomorph.report.records import SHOWN, Findings
from isomorph.report.text import render


def as_text(findings: Findings, whole: bool) -> str:
    terminal = sys.stdout.isatty()
    color = terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    width = shutil.get_terminal_size().columns if terminal else None
    limit = None if whole else SHOWN
    return render(findings, limit=limit, color=color, width=width, more_hint="--all lists everything")


def as_json(findings: Findings) -> str:
    return json.dumps(document(findings), indent=1)


def write_page(findings: Findings, file: str, titles: list[str]) -> None:
    from isomorph.report.html import page

    try:
        Path(file).write_text(page(findings, titles[0], titles[1]), encoding="ascii")
    except OSError as error:
        raise ValueError(f"{file}: {error.strerror}") from error
