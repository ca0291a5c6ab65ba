"""A user's node classes pass mypy --strict, and mistakes with them do not."""

import runpy
import shutil
import subprocess
import sys
from pathlib import Path

MODULE = Path(__file__).with_name("typed_language.py")


def test_the_module_runs():
    runpy.run_path(str(MODULE))


def test_mypy_reports_the_mistakes_and_nothing_else(tmp_path):
    # Away from the checkout, mypy reads the package as an installed one. --strict reports unused ignores.
    shutil.copy(MODULE, tmp_path)
    command = [sys.executable, "-m", "mypy", "--strict", "--config-file=", MODULE.name]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
