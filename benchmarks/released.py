"""The first release, as a baseline. It is built from the repository's history."""

import subprocess
import sys
from pathlib import Path

COMMIT = "1b43aee9a851971cdf591c6244dfb6291098cbb5"
REPOSITORY = Path(__file__).resolve().parent.parent


def released() -> Path:
    """The folder to put on `PYTHONPATH`. The first call compiles it."""
    folder = REPOSITORY / "build" / f"released-{sys.implementation.cache_tag}"
    if not folder.exists():
        install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", str(folder)]
        subprocess.run([*install, f"git+{REPOSITORY.as_uri()}@{COMMIT}"], check=True)
    return folder
