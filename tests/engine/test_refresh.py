"""The policy for when the dashboard reads something again."""

from types import SimpleNamespace

import pytest

from helpers import MB
from hygiene_tui.engine.monitor import refresh as policy
from hygiene_tui.engine.monitor.refresh import Chore, Refresh


@pytest.fixture
def runs(monkeypatch):
    """Return the times at which a job with that cost runs, if it is asked about ten times a second."""
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(policy, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def run(job, cost, seconds, **news):
        refresh, times = Refresh(), []
        for tick in range(10 * seconds):
            clock.now = tick / 10
            if refresh.is_due(job, **news):
                refresh.done(job, cost)
                times.append(clock.now)
        return times

    return run


def test_an_idle_job_keeps_to_its_share_of_a_core(runs):
    assert len(runs(Chore.SWEEP, 2, 3100)) == 4


def test_a_big_movement_of_df_has_everything_read_within_seconds(runs):
    assert runs(Chore.SWEEP, 2, 20, moved=300 * MB)[1] < 5


def test_changes_are_followed_at_once_and_a_storm_of_them_takes_a_small_share(runs):
    times = runs(Chore.CHANGES, 0.05, 600, heard=True)
    assert times[5] < 2.1
    assert 0.05 * len(times) / 600 < 0.01
