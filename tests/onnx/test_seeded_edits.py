"""A report lists the edits that were made, however the copy names and orders its nodes."""

import onnx
import pytest

from isomorph.onnx import load
from tests.onnx.models import LIGHT
from tests.onnx.seeded_edits import listed, trial


@pytest.mark.parametrize("path", LIGHT, ids=lambda path: path.stem)
def test_the_report_lists_exactly_the_edits(path):
    proto = onnx.load(path)
    original = load(proto)
    for seed in range(6):
        editor, changes = trial(proto, original, seed)
        assert listed(changes, original) == editor.expected, (seed, editor.made)
