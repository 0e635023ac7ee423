"""Settings for all tests."""

import os
import time
from types import SimpleNamespace

import pytest

# Tests run in several processes, and OpenMP's idle threads would spin on the others' cores.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


@pytest.fixture
def round_clock(monkeypatch):
    """A clock by which each round of any model takes a second, and nothing else takes time."""
    from plugboost.training.history import History  # Only after OpenMP's setting.

    clock, record = SimpleNamespace(now=0.0), History.record

    def slowly(history, kept):
        clock.now += 1
        record(history, kept)

    monkeypatch.setattr(History, "record", slowly)
    monkeypatch.setattr(time, "perf_counter", lambda: clock.now)
    return clock
