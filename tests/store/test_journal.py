"""What the journal remembers, and for how long."""

import fcntl
import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from helpers import as_json, fill, hygiene, small_disk
from hygiene_tui.core.facts.world import UnfinishedRemoval
from hygiene_tui.core.report import Authority, Estimate, FreeSpaceDelta, ItemResult, Outcome, Report
from hygiene_tui.store import journal, journal_archive
from hygiene_tui.store.journal import Journal

UNFINISHED = UnfinishedRemoval("/a", "/.trash", (1, 2), 3.0, 4, {"/a": "/main/.git"})


@pytest.fixture
def state(home):
    return home / ".local/state/hygiene"


@pytest.fixture
def log(state):
    return Journal(str(state))


@pytest.fixture
def small_bounds(monkeypatch):
    monkeypatch.setattr(journal, "ARCHIVE_AT", 5000)
    monkeypatch.setattr(journal_archive, "LARGE_PURGE", 10_000)
    monkeypatch.setattr(journal_archive, "BOUNDS", dict.fromkeys(journal_archive.BOUNDS, 80_000))


def record(log, name, items=1, by="unattended", started=1.0, meanwhile=lambda: None):
    results = tuple(
        ItemResult(f"/logs/{name}/{number}.log", "log", 9, Outcome.DELETED) for number in range(items)
    )
    report = Report(
        name, started, by, Estimate(1, 2, True, 3, 4), results, (FreeSpaceDelta("/", 5, 7),), ("a note",)
    )
    log.start(report)
    for result in results:
        log.begin(name, replace(result, outcome=Outcome.INTERRUPTED), None)
        meanwhile()
        log.end(name, result)
    assert log.finish(report)
    return report


def test_a_purge_of_40000_items_is_listed_whole_beside_earlier_and_later_ones(log, state):
    made = [record(log, "before"), record(log, "huge", 40_000), record(log, "after")]
    assert log.reports() == made
    assert [len(purge["items"]) for purge in as_json("log")["purges"]] == [1, 40_000, 1]
    assert (state / "journal.jsonl").stat().st_size < journal.ARCHIVE_AT


def test_the_newest_large_purge_stays_whole_even_over_the_bound(log, small_bounds):
    made = [record(log, "small"), record(log, "large", 100), record(log, "huge", 1000)]
    assert log.reports() == made


def test_large_purges_lose_their_items_first_and_say_so(log, small_bounds):
    small, *large = [record(log, "small"), *(record(log, f"large{number}", 100) for number in range(5))]
    kept = log.reports()
    assert (kept[0], kept[-2:]) == (small, large[-2:])
    notes = ("a note", "the journal no longer lists its 100 items")
    assert kept[1] == replace(large[0], results=(), notes=notes)


def test_thousands_of_runs_push_out_only_runs(log, state, small_bounds, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda fd: None)
    purge = record(log, "purge")
    runs = [record(log, f"run{number}", by="run", started=2.0 + number) for number in range(2000)]
    first, *rest = log.reports()
    assert (first, rest) == (purge, runs[-len(rest) :])
    assert 40 < len(rest) < 100
    assert len(os.listdir(state / "journal")) <= 12


def test_it_is_bounded_keeps_its_order_and_carries_what_is_unfinished(log, state, small_bounds):
    log.begin("killed", ItemResult("/a", "log", 1, Outcome.INTERRUPTED), UNFINISHED)
    made = [record(log, str(number), started=1000.0 - number) for number in range(300)]
    kept = log.reports()
    assert (40 < len(kept) < 100, kept) == (True, made[-len(kept) :])
    assert log.unfinished_removals() == (UNFINISHED,)
    log.cleared("later", UNFINISHED)
    record(log, "later", 50)
    assert log.unfinished_removals() == ()


def test_runs_that_end_during_a_purge_do_not_split_it(log, state, small_bounds):
    first, other = record(log, "first"), Journal(str(state))
    huge = record(log, "huge", 400, meanwhile=lambda: record(other, os.urandom(4).hex(), by="run"))
    assert [report for report in log.reports() if report.by != Authority.RUN] == [first, huge]


WRITER = """
import os, sys
from hygiene_tui.store import journal
from test_journal import record
journal.ARCHIVE_AT = 3000
left = int(sys.argv[3])
def hook(event, arguments):
    global left
    if event in ("open", "os.rename", "fcntl.flock") and (left := left - 1) == 0:
        os.kill(os.getpid(), 9)
log = journal.Journal(sys.argv[1])
"""


def writer(state, name, work, kill_at=0):
    command = [sys.executable, "-c", WRITER + work, state, name, str(kill_at)]
    here = Path(__file__).parent
    return subprocess.Popen(command, cwd=here, env=os.environ | {"PYTHONPATH": str(here.parent)})


def test_writers_in_parallel_lose_nothing(log, state):
    work = "for number in range(60): record(log, f'{sys.argv[2]}{number}', 2, 'run')"
    assert [process.wait() for process in [writer(state, name, work) for name in "abc"]] == [0, 0, 0]
    assert [(len(report.results), report.finished) for report in log.reports()] == [(2, True)] * 180
    assert log.damaged == 0


def test_kill_9_at_every_point_of_archiving(tmp_path, monkeypatch):
    for point in range(1, 100):
        log = Journal(str(tmp_path / str(point)))
        monkeypatch.setattr(journal, "ARCHIVE_AT", 10**6)
        log.begin("killed", ItemResult("/a", "log", 1, Outcome.INTERRUPTED), UNFINISHED)
        made = [record(log, "purge", 9), record(log, "run", by="run", started=2.0)]
        status = writer(log.folder, "", "sys.addaudithook(hook); record(log, 'next', 0)", point).wait()
        assert (log.reports()[:2], log.unfinished_removals()) == (made, (UNFINISHED,)), point
        monkeypatch.setattr(journal, "ARCHIVE_AT", 0)
        made.append(record(log, "last", started=3.0))
        assert [report for report in log.reports() if report.id != "next"] == made, point
        if status == 0:
            break
    assert 8 < point < 99


@pytest.mark.mounts
def test_a_full_disk_puts_archiving_off_and_loses_nothing(tmp_path, monkeypatch):
    disk = small_disk(tmp_path / "disk", "2m")
    log = Journal(str(disk))
    made = [record(log, "first")]
    fill(disk)
    monkeypatch.setattr(journal, "ARCHIVE_AT", 0)
    made.append(record(log, "full", 200))
    os.unlink(disk / "filler0")
    made.append(record(log, "roomy"))
    assert (log.reports(), log.damaged) == (made, 0)


def test_a_purge_opens_the_file_once_and_lets_go_of_it(log, state, monkeypatch):
    opened, real_open = [], os.open
    monkeypatch.setattr(os, "open", lambda path, *rest: opened.append(path) or real_open(path, *rest))
    record(log, "purge", 50)
    assert opened.count(log.path) == 1
    with open(log.path) as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_unknown_fields_and_events_are_passed_over(log, state, monkeypatch):
    def with_more(value):
        if isinstance(value, list):
            return list(map(with_more, value))
        if isinstance(value, dict):
            more = {key: inner if key == "common_dirs" else with_more(inner) for key, inner in value.items()}
            return more | {"from_the_future": {"command": ["npm", "ci"]}}
        return value

    log.begin("killed", ItemResult("/a", "log", 1, Outcome.INTERRUPTED), UNFINISHED)
    made = record(log, "purge")
    events = [with_more(json.loads(line)) for line in Path(log.path).read_text().splitlines()]
    events.append(events[0] | {"event": "shelved", "leftover": events[0]["leftover"] | {"trash": "/shelf"}})
    events.append({"version": 1, "event": "remark"})
    Path(log.path).write_text("".join(json.dumps(event) + "\n" for event in events))
    assert (log.reports(), log.unfinished_removals(), log.damaged) == ([made], (UNFINISHED,), 0)
    monkeypatch.setattr(journal, "ARCHIVE_AT", 0)
    later = record(log, "later")
    assert (log.reports(), log.unfinished_removals(), log.damaged) == ([made, later], (UNFINISHED,), 0)


def test_a_damaged_archive_costs_only_its_own_purges(log, state, small_bounds):
    record(log, "lost", 20)
    (file,) = (state / "journal").iterdir()
    file.write_bytes(file.read_bytes()[:40])
    record(log, "kept", 20)
    assert [purge["id"] for purge in as_json("log")["purges"]] == ["kept"]
    assert "1 damaged line" in hygiene("log").stderr
