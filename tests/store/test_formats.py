"""Files that earlier releases wrote open whole. See samples/README.md."""

import json
import pickle
import shutil
import zlib
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from test_journal import record

from helpers import as_json, open_context, write
from hygiene_tui.core.config.reader import read_config
from hygiene_tui.core.facts.runs import ProcessId
from hygiene_tui.harness.compare.results import record_file
from hygiene_tui.harness.handoff.project import parse_project
from hygiene_tui.harness.handoff.results import handoffs_file
from hygiene_tui.store import journal, journal_archive, pickles
from hygiene_tui.store.baselines import baseline_of
from hygiene_tui.store.runs import RunRecords
from hygiene_tui.store.state_files import times_file

V1 = Path(__file__).parents[1] / "samples/v1"


@pytest.fixture
def state(home):
    write(home / ".config/hygiene/protected.json", (V1 / "config/protected.json").read_text())
    return shutil.copytree(V1 / "state", home / ".local/state/hygiene")


def sample(name):
    return json.loads((V1 / name).read_text())


def as_known_to(old, new):
    """`new`, without the fields that were added since `old`."""
    if isinstance(old, dict):
        return {key: as_known_to(old[key], new[key]) for key in old}
    if isinstance(old, list):
        return [as_known_to(*pair) for pair in zip(old, new, strict=True)]
    return new


def test_the_journal_and_its_generations_read_as_they_did(state):
    then = sample("log.json")
    assert [purge["finished"] for purge in then["purges"]] == [True, True, False, True, True]
    assert as_known_to(then, as_json("log")) == then


def test_the_generations_move_into_the_archive_once(state):
    journal_before = (state / "journal.jsonl").read_bytes()
    log = journal.Journal(str(state))
    (state / "journal").touch()  # so the archive cannot be written
    before = log.entries()
    assert (len(before), len(list(state.glob("journal.jsonl.*")))) == (5, 4)
    (state / "journal").unlink()
    assert log.entries() == before
    assert (list(state.glob("journal.jsonl.*")), (state / "journal.jsonl").read_bytes()) == (
        [],
        journal_before,
    )
    assert (log.entries(), log.damaged) == (before, 0)


@pytest.mark.parametrize("removed", [0, 1, 2, 3])
def test_a_move_of_the_generations_that_was_killed_is_finished(state, removed):
    def entries():
        reports = journal.Journal(str(state)).entries()
        return [replace(report, results=sorted(report.results, key=repr)) for report in reports]

    before = entries()
    for age in range(1, 5 - removed):
        shutil.copy(V1 / f"state/journal.jsonl.{age}", state)
    assert (entries(), list(state.glob("journal.jsonl.*"))) == (before, [])


def test_the_journal_stays_whole_when_it_is_added_to_and_archived(state, monkeypatch):
    log = journal.Journal(str(state))
    before, (removal,) = log.reports(), log.unfinished_removals()
    assert removal.path == "/home/op/out/search/node_modules"
    monkeypatch.setattr(journal, "ARCHIVE_AT", 0)
    added = record(log, "added")
    assert list((state / "journal").iterdir())
    assert (log.reports(), log.unfinished_removals(), log.damaged) == ([*before, added], (removal,), 0)


def test_no_bound_drops_the_first_releases_numbered_journals(state, monkeypatch):
    log = journal.Journal(str(state))
    monkeypatch.setattr(journal, "ARCHIVE_AT", 0)
    monkeypatch.setattr(journal_archive, "BOUNDS", dict.fromkeys(journal_archive.BOUNDS, 0))
    first = log.reports()[0]
    for name in ("a", "b", "c"):
        record(log, name)
    ids = [report.id for report in log.reports()]
    assert (log.reports()[0], "a" in ids, ids[-1]) == (first, False, "c")


def test_protected_paths_times_and_run_records(state):
    with closing(open_context()) as context:
        records = context.records()
        assert (context.problems, context.last_ran()) == ((), sample("state/ran.json")["times"])
    assert records.protected == ("/home/op/out/launch",)
    assert times_file(str(state), "alerts").read() == sample("state/alerts.json")["times"]
    (run,) = records.runs
    then = sample(f"state/runs/{run.id}.json")
    assert (run.state, run.command, run.user) == ("kept", ("false",), "op")
    assert (run.folder, run.started, run.boot, run.scratch_inode) == tuple(
        then[key] for key in ("folder", "started", "boot", "scratch_inode")
    )
    assert (run.wrapper.pid, run.wrapper.started) == (then["wrapper"]["pid"], then["wrapper"]["started"])


def test_a_run_record_with_processes(state):
    (file,) = (state / "runs").iterdir()
    write(file, json.dumps(json.loads(file.read_text()) | {"processes": [{"pid": 5, "started": 6.0}]}))
    assert [run.processes for run in RunRecords(str(state)).read()] == [(ProcessId(5, 6.0),)]


def test_handoffs(state):
    (then,) = sample("state/handoffs.json")["projects"]["/home/op/shop"]
    (now,) = handoffs_file(str(state)).read()["/home/op/shop"]
    assert [[check.name, check.result, check.seconds] for check in now.checks] == then["checks"]
    assert (now.started, now.time, now.scores) == (then["started"], then["time"], then["scores"])


def test_a_handoff_with_scores(state):
    file = state / "handoffs.json"
    write(file, file.read_text().replace('"scores": {}', '"scores": {".": 90}'))
    assert [handoff.scores for handoff in handoffs_file(str(state)).read()["/home/op/shop"]] == [{".": 90}]


def test_both_configuration_files():
    config = read_config((V1 / "config/config.toml").read_bytes(), "/etc", {"HOME": "/home/op"})
    assert [(root.path, root.kind) for root in config.roots] == [
        ("/home/op/shop", "repos"),
        ("/home/op/out", "repos"),
        ("/home/op/out", "tasks"),
    ]
    commands = parse_project((V1 / "project.toml").read_bytes()).commands
    assert commands == {"build": "true", "tests": "false", "startup": "true"}


def test_sessions_baselines_and_comparisons_open_whole_and_are_written_alike(tmp_path):
    samples = Path(__file__).parents[1] / "samples/v1-sessions"
    state = str(shutil.copytree(samples, tmp_path / "state"))
    (session,) = (records := RunRecords(state)).sessions()
    records.save(session)
    comparison = record_file(state, next(samples.glob("comparisons/*")).stem)
    for file in (baseline_of(state, session), comparison):
        assert file.update(lambda value: value)
    (migrated,) = Path(state, "baselines").iterdir()
    assert migrated.stem != session.id
    for old in samples.rglob("*.json"):
        new = migrated if old.parent.name == "baselines" else Path(state, old.relative_to(samples))
        then = json.loads(old.read_text())
        assert as_known_to(then, json.loads(new.read_text())) == then


def test_a_cache_from_another_build_or_of_a_class_that_has_moved_is_ignored():
    body = pickle.dumps(ProcessId(5, 6.0), protocol=2)
    assert pickles.unpack(pickles.head() + zlib.compress(body)) == ProcessId(5, 6.0)
    build = pickles.head().split()[-1]
    assert pickles.unpack(b"hygiene look 2 %s\n" % build + zlib.compress(body)) is None
    for name in (b"facts.runs", b"ProcessId"):
        assert pickles.unpack(pickles.head() + zlib.compress(body.replace(name, b"gone"))) is None
