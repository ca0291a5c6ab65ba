"""The examples in docstrings run."""

import doctest
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

import isomorph
from isomorph.structure import _engine

SOURCE = Path(isomorph.__file__).parent
WITH_EXAMPLES = [
    ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(SOURCE.rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]
ENGINE_FUNCTIONS = [
    name for name in isomorph.__all__ if getattr(isomorph, name).__module__ == _engine.__name__
]


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    for examples in doctest.DocTestFinder().find(import_module(name)):
        if "models.check(" not in examples.docstring or find_spec("onnxruntime"):
            runner.run(examples)
    assert runner.tries and not runner.failures


@pytest.mark.parametrize("name", ENGINE_FUNCTIONS)
def test_the_examples_of_the_engine_run(name):
    """They are in no Python file, so each is taken from the compiled function."""
    examples = doctest.DocTestParser().get_doctest(
        getattr(_engine, name).__doc__, {"__name__": "example"}, name, None, None
    )
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples)
    assert attempted and not failed
