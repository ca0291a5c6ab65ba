"""A child that is forked while another thread is in the middle of something."""

import gc
import os
import signal
import threading

import pytest

import isomorph as iso
from isomorph.structure import node
from isomorph.structure.collector import collector_paused

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*fork"),
]


class Unit(iso.Node, kind="singleton"):
    size: int


class Cell(iso.Node):
    item: object = iso.field(late=True)


def holds_in_a_child(check, *, while_inside):
    entered, forked = threading.Event(), threading.Event()

    def stay():
        with while_inside:
            entered.set()
            forked.wait()

    thread = threading.Thread(target=stay)
    thread.start()
    entered.wait()
    try:
        if (child := os.fork()) == 0:
            try:
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.alarm(20)  # Ends a child that hangs.
                os._exit(0 if check() else 1)
            finally:
                os._exit(2)
    finally:
        forked.set()
        thread.join()
    return os.waitpid(child, 0)[1] == 0


def test_the_child_makes_singletons():
    before = Unit(1)
    assert holds_in_a_child(
        lambda: Unit(1) is before and Unit(2) is Unit(2), while_inside=node._interning.current
    )


def test_the_child_assigns_late_fields():
    assert holds_in_a_child(lambda: setattr(Cell(), "item", 1) is None, while_inside=node._assigning.current)


def test_the_child_collects_cycles_unless_the_user_turned_that_off():
    assert holds_in_a_child(gc.isenabled, while_inside=collector_paused())
    gc.disable()
    try:
        assert holds_in_a_child(lambda: not gc.isenabled(), while_inside=collector_paused())
    finally:
        gc.enable()
