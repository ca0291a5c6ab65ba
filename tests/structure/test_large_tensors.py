"""Tensors that are read by several threads, or from a mapped file."""

import itertools
import mmap
import re
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from blake3 import blake3

import isomorph as iso
from isomorph.structure.tensors import content
from isomorph.structure.tensors.arrays import read_array
from isomorph.structure.tensors.mapped import release
from isomorph.structure.tensors.threads import holds_for_all
from tests.structure.verdicts import assert_differ, assert_same

BLOCK = content.BLOCK_BYTES // 4
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture(params=[1, 3])
def threads(request, monkeypatch):
    monkeypatch.setattr(content, "thread_count", lambda _: request.param)
    return request.param


@pytest.fixture
def large():
    return np.arange(5 * BLOCK + 7, dtype=np.float32)


@pytest.fixture
def file(large, tmp_path):
    np.save(tmp_path / "large.npy", large)
    return tmp_path / "large.npy"


def resident_kib(file):
    maps = Path("/proc/self/smaps").read_text()
    return sum(
        map(int, re.findall(rf"{re.escape(str(file))}\n.*?^Rss: +(\d+)", maps, re.DOTALL | re.MULTILINE))
    )


@pytest.mark.parametrize("at", [0, BLOCK - 1, BLOCK, 3 * BLOCK, -1])
def test_one_element_counts_in_any_block(large, threads, at):
    other = large.copy()
    other[at] += 1
    assert_differ(large, other)


def test_the_order_of_blocks_counts(large, threads):
    blocks = large[: 4 * BLOCK].reshape(4, -1)
    assert_differ(blocks, blocks[[1, 0, 2, 3]])


def test_hashes_do_not_depend_on_the_threads(large, monkeypatch):
    hashes = set()
    for count in (1, 2, 5):
        monkeypatch.setattr(content, "thread_count", lambda _, count=count: count)
        hashes.add(iso.structural_hash(large))
        assert read_array(large)[-1].digest() == blake3(large.tobytes()).digest()
    assert len(hashes) == 1


def test_a_mapped_array_equals_its_copy(large, file, threads):
    mapped = np.load(file, mmap_mode="r")
    assert_same(mapped, large)
    assert_same(mapped[3::2], large[3::2].copy())


@linux_only
@pytest.mark.parametrize("operation", [iso.structural_hash, iso.fingerprint])
@pytest.mark.parametrize("part", [slice(None), slice(3 * BLOCK + 5, 3 * BLOCK + 5000)])
def test_pages_are_given_back(file, operation, part):
    mapped = np.load(file, mmap_mode="r")
    operation(mapped[part])
    assert resident_kib(file) == 0
    mapped.sum()
    assert resident_kib(file) > 10_000
    assert iso.structural_equal(mapped, np.load(file))
    assert resident_kib(file) == 0


def test_what_was_written_to_a_private_map_stays(file):
    copy_on_write = np.load(file, mmap_mode="c")
    copy_on_write[BLOCK] = -1
    copy_on_write.flags.writeable = False
    copy_on_write.mode = "r"
    with file.open("rb") as stream:
        bare = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_COPY)
    bare[-1] = 255
    view = np.frombuffer(memoryview(bare).toreadonly(), np.uint8)
    for array in (copy_on_write, view):
        before = np.array(array)
        release(array)
        assert_same(array, before)
    assert (copy_on_write[BLOCK], view[-1]) == (-1, 255)


def test_every_item_is_checked_once():
    seen = []
    assert holds_for_all(lambda item: not seen.append(item), range(1000), 4)
    assert sorted(seen) == list(range(1000))


def test_a_failure_ends_the_work():
    assert not holds_for_all(lambda item: item != 50, itertools.count(), 3)


@pytest.mark.parametrize(("error", "in_caller"), [(MemoryError, False), (KeyboardInterrupt, True)])
def test_an_error_in_any_thread_stops_them_all(error, in_caller):
    caller, before = threading.current_thread(), set(threading.enumerate())

    def check(_):
        if (threading.current_thread() is caller) == in_caller:
            raise error
        return True

    with pytest.raises(error):
        holds_for_all(check, itertools.count(), 3)
    assert set(threading.enumerate()) <= before


def test_the_caller_does_it_all_if_no_thread_starts(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert holds_for_all(lambda item: item < 9, range(9), 3)
    assert not holds_for_all(lambda item: item < 9, range(10), 3)
