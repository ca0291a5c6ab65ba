"""Damaged and false files, and replacing a file."""

import io
import os
import stat
import struct
import sys
import tracemalloc
from random import Random

import msgspec
import numpy as np
import pytest

import isomorph as iso
from isomorph.structure.storage.frame import view_sections, write_sections
from tests.structure.language import Add, Fn, Var

X = Var("x")
DATA = iso.dumps(Fn((X,), Add(X, [np.arange(3), 2**70, "é"])))


def framed(sections):
    stream = io.BytesIO()
    write_sections(stream, [[section] for section in sections])
    return stream.getvalue()


def edited(value, edit):
    """A false file with a true checksum."""
    *rest, packed = view_sections(iso.dumps(value))
    table = msgspec.msgpack.decode(packed)
    edit(table)
    return framed([*rest, msgspec.msgpack.encode(table)])


def test_every_truncation_and_flipped_byte(tmp_path):
    flipped = [DATA[:i] + bytes([DATA[i] ^ 1 << i % 8]) + DATA[i + 1 :] for i in range(len(DATA))]
    path = tmp_path / "a.iso"
    for data in [DATA[:i] for i in range(len(DATA))] + flipped + [DATA + b"\0", DATA + DATA]:
        path.write_bytes(data)
        with pytest.raises(ValueError, match="altered"):
            iso.loads(data)
        with pytest.raises(ValueError, match=r"a\.iso: .*altered"):
            iso.load(path)


def test_a_newer_version():
    with pytest.raises(ValueError, match="version 2, which is newer"):
        iso.loads(DATA[:8] + struct.pack("<I", 2) + DATA[12:])


@pytest.mark.parametrize("origin", ["user", "library", "array"])
@pytest.mark.parametrize("name", ["this.s", "os.system", "numpy.f2py", "builtins.eval", "isomorph.ir.x.y"])
def test_what_a_file_names_is_not_imported(origin, name):
    data = edited(Add(1, 2), lambda table: table["classes"][0].update(origin=origin, name=name))
    with pytest.raises(ValueError, match="know"):
        iso.loads(data)
    assert "this" not in sys.modules


def test_false_sizes_allocate_nothing():
    def swap(old, new):
        return lambda table: table.update(leaves=[new if x == old else x for x in table["leaves"]])

    false = [
        edited(np.zeros(7), swap(7, 2**40)),
        edited(np.zeros(7), swap(7, -7)),
        edited(np.zeros(7), swap("f8", "O")),
        edited(np.zeros(7), swap("f8", "O,")),
        edited(np.zeros(7, object), swap(7, 2**40)),
        edited(np.void(b"abc"), swap(b"abc", 2**30)),
        edited(np.zeros((), [("a", "S3")])[()], swap("S3", "S2000000000")),
        edited([1], lambda table: table.update(count=2**40)),
        framed([b"", b"\x81\xa6leaves\xdd\x7f\xff\xff\xff"]),
        framed([b"", b"\x81\xa6leaves" + b"\x91" * 100_000 + b"\x00"]),
    ]
    tracemalloc.start()
    try:
        for data in false:
            with pytest.raises(ValueError):
                iso.loads(data)
        assert tracemalloc.get_traced_memory()[1] < 10 << 20
    finally:
        tracemalloc.stop()


def test_random_edits_under_a_true_checksum():
    rng, refused = Random(0), 0
    for _ in range(3000):
        sections = [bytearray(section) for section in view_sections(DATA)]
        section = rng.choice(sections[-2:])
        section[rng.randrange(len(section))] = rng.choice([0, 1, 2, 3, rng.randrange(256)])
        try:
            iso.loads(framed(sections))
        except ValueError:
            refused += 1
    assert refused > 2000


def test_save_keeps_permissions_and_links(tmp_path):
    path, link = tmp_path / "a.iso", tmp_path / "link"
    iso.save(1, path)
    (tmp_path / "plain").touch()
    assert path.stat().st_mode == (tmp_path / "plain").stat().st_mode
    path.chmod(0o660)
    link.symlink_to(path)
    iso.save([2], link)
    assert link.is_symlink() and path.read_bytes() == iso.dumps([2])
    assert stat.S_IMODE(path.stat().st_mode) == 0o660


@pytest.mark.parametrize("error", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch, error):
    def fail(_):
        raise error

    path = tmp_path / "a.iso"
    iso.save("old", path)
    with pytest.raises(iso.StructureError):
        iso.save([eval], path)
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(error)):
        iso.save("new", path)
    assert iso.load(path) == "old"
    assert os.listdir(tmp_path) == ["a.iso"]


def test_a_missing_folder_is_reported_by_the_given_path(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"a\.iso"):
        iso.save(1, tmp_path / "missing" / "a.iso")


@pytest.mark.skipif(sys.platform == "win32" or os.geteuid() != 0, reason="only root may give a file away")
def test_a_replaced_file_keeps_its_owner(tmp_path):
    path = tmp_path / "a.iso"
    iso.save("old", path)
    os.chown(path, 1234, 5678)
    path.chmod(0o4750)
    iso.save("new", path)
    assert (path.stat().st_uid, path.stat().st_gid, stat.S_IMODE(path.stat().st_mode)) == (1234, 5678, 0o4750)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's access lists")
def test_a_replaced_file_keeps_its_access_list(tmp_path):
    path, name = tmp_path / "a.iso", "system.posix_acl_access"
    iso.save("old", path)
    # The owner and user 1234 may read and write, and the group may not.
    entries = [(1, 6, -1), (2, 6, 1234), (4, 0, -1), (16, 6, -1), (32, 0, -1)]
    listed = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.setxattr(path, name, listed)
    except OSError:
        pytest.skip("this file system has no access lists")
    iso.save("new", path)
    assert os.getxattr(path, name) == listed


@pytest.mark.skipif(sys.platform == "win32", reason="a folder cannot be opened")
def test_the_folder_is_synced_after_the_rename(tmp_path, monkeypatch):
    path, synced = tmp_path / "a.iso", []
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append((os.fstat(fd).st_ino, path.exists())))
    iso.save(1, path)
    assert synced == [(path.stat().st_ino, False), (tmp_path.stat().st_ino, True)]
