"""A progress bar that appears only on a terminal, and only once the work has proved long."""

import os
import sys
import threading
from typing import Any, Self

_PATIENCE = 2.0


class Progress:
    """Shows the stage and the steps done. How many remain is unknown, so the bar pulses."""

    def __init__(self, wanted: bool) -> None:
        self._stage = ""
        self._steps = 0
        self._done = threading.Event()
        shown = wanted and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._thread = threading.Thread(target=self._show, daemon=True) if shown else None

    def __enter__(self) -> Self:
        if self._thread:
            self._thread.start()
        return self

    def __exit__(self, *_: Any) -> None:
        self._done.set()
        if self._thread:
            self._thread.join()

    def stage(self, name: str) -> None:
        self._stage, self._steps = name, 0

    def advance(self, steps: int) -> None:
        self._steps += steps

    def _show(self) -> None:
        if self._done.wait(_PATIENCE):
            return
        from rich import console, progress

        with progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            console=console.Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        ) as bar:
            task = bar.add_task(self._stage, total=None)
            while not self._done.wait(0.1):
                bar.update(
                    task, description=self._stage + (f", {self._steps:,} steps" if self._steps else "")
                )
