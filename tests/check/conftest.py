import pytest

from tests.cli.conftest import run  # noqa: F401


@pytest.fixture(autouse=True)
def _needs_onnxruntime():
    pytest.importorskip("onnxruntime")
