import gc

import pytest


def pytest_collection_finish():
    """Many tests run the cycle collector, which would scan all test modules and parameters each time."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def fallbacks(monkeypatch):
    """The changes that came from the engine's first mismatch, because the differ found nothing.

    That fallback makes a diff non-empty whenever the values differ, so tests must bound its use.
    """
    from isomorph.compare.differ import Differ

    found, first_mismatch = [], Differ.first_mismatch

    def counted(*arguments):
        found.append(first_mismatch(*arguments))
        return found[-1]

    monkeypatch.setattr(Differ, "first_mismatch", counted)
    return found
