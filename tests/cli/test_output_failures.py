"""Output that cannot be written is an error: the exit code never passes for a verdict."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

COMMANDS = ["diff a a", "diff --json a b", "hash a", "show a"]
needs_full_disk = pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")


@pytest.fixture
def command(tmp_path):
    (tmp_path / "a").write_text("graph @f(%x) { %y = add(%x, 1) return %y }")
    (tmp_path / "b").write_text("graph @f(%x) { %y = add(%x, 2) return %y }")

    def command(line, stdout, stderr=subprocess.PIPE):
        arguments = [sys.executable, "-m", "isomorph", *line.split()]
        done = subprocess.run(arguments, cwd=tmp_path, stdout=stdout, stderr=stderr, text=True)
        return done.returncode, done.stderr

    return command


@pytest.mark.parametrize("line", COMMANDS)
def test_a_closed_pipe(command, line):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe:
        assert command(line, pipe) == (2, "")


@needs_full_disk
@pytest.mark.parametrize("line", COMMANDS)
def test_a_full_disk(command, line):
    with open("/dev/full", "w") as full:
        assert command(line, full) == (2, "isomorph: cannot write the output: No space left on device\n")


@needs_full_disk
def test_a_page_on_a_full_disk(command):
    result = command("diff --html /dev/full a b", subprocess.DEVNULL)
    assert result == (2, "isomorph: /dev/full: No space left on device\n")


@needs_full_disk
@pytest.mark.parametrize("line", ["diff a a", "diff a gone"])
def test_a_full_disk_that_takes_the_complaint_too(command, line):
    with open("/dev/full", "w") as full:
        assert command(line, full, full) == (2, None)


@pytest.mark.parametrize("line", ["diff a c", "show c"])
def test_a_name_that_the_terminal_cannot_show(command, line, tmp_path, monkeypatch):
    (tmp_path / "c").write_text('graph @f(%x) { %y = add(%x, "é") return %y }', encoding="utf-8")
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    with open(tmp_path / "out", "w") as out:
        assert command(line, out)[1] == ""
    assert r"\xe9" in (tmp_path / "out").read_text()
