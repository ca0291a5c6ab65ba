from pathlib import Path

import pytest

from isomorph.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run the command on models saved as a.onnx and b.onnx; give its exit code, output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(command, *protos):
        files = ["a.onnx", "b.onnx"][: len(protos)]
        for file, proto in zip(files, protos, strict=True):
            Path(file).write_bytes(proto if isinstance(proto, bytes) else proto.SerializeToString())
        return main([*command.split(), *files]), *capsys.readouterr()

    return run
