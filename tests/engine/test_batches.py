"""Logs share their writes to the journal. Each is still checked by itself."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from helpers import age, as_json, configure, open_context, write
from hygiene_tui.core.item import ready
from hygiene_tui.core.policy.planning import BATCH
from hygiene_tui.core.report import Approval, Authority
from hygiene_tui.engine import apply, plans, recheck
from hygiene_tui.engine.scan import scan
from hygiene_tui.store import journal

MIDDLE = BATCH + 5  # of the second batch


@pytest.fixture
def logs(tmp_path):
    files = [write(tmp_path / f"logs/app/{number:03}.log") for number in range(BATCH + 10)]
    age(tmp_path / "logs")
    configure(logs=tmp_path / "logs")
    return files


def purge_with(change, at=MIDDLE, stop=None):
    """Purge, with `change` called just before that item's turn. Returns the outcomes, in order."""
    with closing(open_context()) as context:
        found = scan(context).found.items
        approval = Approval(plans.plan(context, ready(found), found), Authority.UNATTENDED)
        report = apply.apply(context, approval, lambda done, _: done == at and change(), stop)
        assert context.journal.reports()[-1].results == report.results
    assert not any(os.path.lexists(result.path) for result in report.having("deleted"))
    return [result.outcome for result in report.results]


def replaced(path):
    other = write(path.with_name("other"))
    os.utime(other, ns=(path.stat().st_mtime_ns,) * 2)
    other.replace(path)


@pytest.mark.parametrize("change", [lambda path: path.write_text("news"), replaced])
def test_a_file_that_changes_in_the_middle_of_its_batch_stays(logs, change):
    outcomes = purge_with(lambda: change(logs[MIDDLE]))
    assert [path for path in logs if path.exists()] == [logs[MIDDLE]]
    assert (outcomes[MIDDLE], outcomes.count("deleted")) == ("skipped", len(logs) - 1)


@pytest.mark.parametrize("levels", [0, 1])
def test_a_marker_in_the_middle_of_a_batch_keeps_the_rest(logs, levels):
    outcomes = purge_with(lambda: write(logs[0].parents[levels] / ".hygiene-keep"))
    assert outcomes == ["deleted"] * MIDDLE + ["skipped"] * 5
    assert all(path.exists() for path in logs[MIDDLE:])


def test_the_process_list_expires_in_the_middle_of_a_batch(logs, monkeypatch):
    with ExitStack() as stack:

        def open_it():
            with logs[MIDDLE].open() as file:
                holder = stack.enter_context(subprocess.Popen(["sleep", "300"], stdin=file))
            stack.callback(holder.kill)
            monkeypatch.setattr(recheck._Cached, "is_stale", True)

        assert purge_with(open_it)[MIDDLE] == "skipped"
    assert [path for path in logs if path.exists()] == [logs[MIDDLE]]


def test_a_folder_that_is_moved_and_linked_to_in_the_middle_of_a_batch_is_left(logs, tmp_path):
    def move():
        logs[0].parent.rename(tmp_path / "saved")
        logs[0].parent.symlink_to(tmp_path / "saved")

    assert "deleted" not in purge_with(move)[MIDDLE:]
    assert len(os.listdir(tmp_path / "saved")) == 5


def test_a_stop_in_the_middle_of_a_batch_takes_no_more(logs):
    stop, before = threading.Event(), logs[0].parent.stat().st_mtime
    assert purge_with(stop.set, at=5, stop=stop) == ["deleted"] * 5 + ["skipped"] * (len(logs) - 5)
    assert [path for path in logs if path.exists()] == logs[5:]
    assert logs[0].parent.stat().st_mtime == pytest.approx(before, abs=0.001)


def test_a_batch_does_not_hide_a_file_that_arrives(logs, tmp_path):
    old = write(tmp_path / "old/moved.log")
    age(old.parent)
    purge_with(lambda: old.rename(logs[0].with_name(old.name)))
    assert [(Path(row["path"]).name, row["verdict"]) for row in as_json("purge", "--dry-run")["items"]] == [
        ("moved.log", "keep")
    ]


def test_without_room_for_a_batch_each_file_is_recorded_before_it_goes(logs, monkeypatch):
    real, recorded = journal._LiveFile.append, []

    def append(self, lines):
        if lines.count(b"\n") > 1:
            raise OSError(journal.NO_ROOM[0], "no room")
        if b'"begin"' in lines:
            recorded.append(logs[len(recorded)].exists())
        real(self, lines)

    monkeypatch.setattr(journal._LiveFile, "append", append)
    assert purge_with(lambda: None) == ["deleted"] * len(logs)
    assert recorded == [True] * len(logs)


KILLED = """
import signal, sys
from hygiene_tui.cli import main
victim = sys.argv.pop(1)
sys.addaudithook(lambda event, args: event == "os.remove" and args[0] == victim and signal.raise_signal(9))
main()
"""


@pytest.mark.parametrize("at", [0, BATCH - 1, BATCH, MIDDLE])
def test_a_kill_leaves_a_true_record_and_the_next_purge_goes_on(logs, at):
    command = [sys.executable, "-c", KILLED, logs[at].name, "purge", "--yes"]
    assert subprocess.run(command, capture_output=True).returncode == -signal.SIGKILL
    assert [path for path in logs if path.exists()] == logs[at:]
    (listed,) = as_json("log")["purges"]
    outcomes = {Path(row["path"]): row["outcome"] for row in listed["items"]}
    ended = at - at % BATCH
    assert not listed["finished"]
    assert outcomes == dict.fromkeys(logs[:ended], "deleted") | dict.fromkeys(
        logs[ended : ended + BATCH], "interrupted"
    )
    as_json("purge", "--yes")
    assert not any(path.exists() for path in logs)
