"""The Python examples of each page run, top to bottom."""

import re
import sys
from pathlib import Path
from types import ModuleType

import pytest

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md")))
    if BLOCK.search(page.read_text(encoding="utf-8"))
]


def test_examples_are_found():
    assert ROOT / "docs" / "reference" / "equality.md" in PAGES


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_examples_run(page, tmp_path, monkeypatch):
    # Fingerprints and dataclasses look a class's module up by name.
    module = ModuleType("example")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8")
    for block in BLOCK.finditer(text):
        padding = "\n" * text.count("\n", 0, block.start(1))  # So that a traceback shows the page's line.
        source = tmp_path / f"{page.stem}_{len(padding)}.py"  # The compiler reads a function's file.
        source.write_text(padding + block[1], encoding="utf-8")
        exec(compile(padding + block[1], str(source), "exec"), vars(module))
