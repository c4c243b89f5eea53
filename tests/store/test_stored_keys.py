"""The keys that are written to disk, and that every stored value reads back as it was.

These dataclasses are stored under their field names. If a test here fails after a rename, undo the rename.
A new field needs a default, and its name added here.
"""

import dataclasses
import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from hygiene_tui.actions.run_work import Uncommitted
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.facts.runs import AgentSession, Pin, ProcessId, Run
from hygiene_tui.core.facts.sessions import SessionCost
from hygiene_tui.core.facts.world import UnfinishedRemoval
from hygiene_tui.core.report import Authority, Estimate, FreeSpaceDelta, ItemResult, Outcome, Report
from hygiene_tui.core.saving import Recipe, Shelf
from hygiene_tui.harness.handoff.results import Check, CheckResult, HandoffRecord, handoffs_file
from hygiene_tui.harness.runs.receipts import Receipt, Residue
from hygiene_tui.store import shelves
from hygiene_tui.store.baselines import Baseline, baseline_of
from hygiene_tui.store.journal import Journal
from hygiene_tui.store.reservations import HeldReservation, Reservation, read_reservations
from hygiene_tui.store.runs import RunRecords
from hygiene_tui.store.settings import protected_file
from hygiene_tui.store.shelves import IndexEntry, SavedCheckout, ShelfContents, ShelfEntry, WorktreeState
from hygiene_tui.store.sizes import SizeStore
from hygiene_tui.store.state_files import (
    GuardedPath,
    GuardLog,
    SnapshotHold,
    compose_file,
    guard_file,
    times_file,
)

NAME = os.fsdecode(b"caf\xe9")  # not UTF-8
PATH = f"/work/{NAME}"
RECIPE = Recipe(PATH, "/work", (("npm", "ci", NAME),), inputs=(PATH,), requests={NAME: NAME})
RUN = Run(NAME, PATH, (NAME,), "op", 1.0, "boot", ProcessId(2, 3.0), 4)
SESSION = AgentSession(
    NAME,
    PATH,
    (),
    "op",
    1.0,
    "boot",
    ProcessId(2, 3.0),
    4,
    tool="codex",
    session_id=NAME,
    project=PATH,
    began=5.0,
)
RUN_KEYS = (
    "id folder command user started boot wrapper scratch_inode processes state shortcut around"
    " keep_on_failure"
)
FIELD_NAMES = {
    ItemResult: "path rule size outcome detail branch commit kind way_back lockfile lockfile_sha256 ignored"
    " git_dir remote shelf shelf_size recipes lost unchecked stake frees is_partial",
    Estimate: "low high up_to linked shared",
    FreeSpaceDelta: "mount before after",
    UnfinishedRemoval: "path trash identity begun parent_mtime_ns common_dirs",
    Recipe: "path folder commands records inputs fallback is_empty packages tool version top requests"
    " lock_sha256",
    SavedCheckout: "name git_dir branch commit refs settings remote origin config base packed pack"
    " is_submodule",
    ProcessId: "pid started",
    GuardLog: "taken time freed items refused held",
    GuardedPath: "times maker",
    SnapshotHold: "mount size time purgeable snapshots",
    Reservation: "name disk need memory run is_inner until",
    SessionCost: "key name folder started measured is_hooked first_size size is_final",
    HandoffRecord: "time checks scores started commit",
    Receipt: "id owner command cwd commit lockfiles started seconds status stopped_by peak_bytes mount"
    " df_delta_bytes processes_stopped scratch_kept residue pinned evidence_copied name dirty"
    " unexplained_bytes uncommitted peak_memory_bytes peak_processes",
    Residue: "what where whose why size_bytes remedy",
    Pin: "commit ref repository worktree",
    Uncommitted: "checkout files saved shelf",
}


@pytest.fixture
def state(tmp_path):
    return str(tmp_path / "state")


def stored(path):
    return json.loads(Path(path).read_text())


def keys(names):
    return set(names.split())


@pytest.mark.parametrize("kind", FIELD_NAMES)
def test_the_field_names_of_stored_records(kind):
    assert {field.name for field in dataclasses.fields(kind)} == keys(FIELD_NAMES[kind])


def test_the_journal(state):
    journal = Journal(state)
    result = ItemResult(PATH, "log", 1, Outcome.DELETED, ignored=(NAME,), recipes=(RECIPE,))
    removal = UnfinishedRemoval(PATH, f"{PATH}.trash", (1, 2), 3.0, 4, {PATH: PATH})
    deltas = (FreeSpaceDelta(PATH, 1, 2),)
    report = Report("id", 1.0, Authority.PERSON, Estimate(1, 2), (result,), deltas, (NAME,))
    journal.start(report)
    journal.begin(report.id, result, removal)
    journal.end(report.id, result)
    journal.finish(report)
    assert (journal.reports(), journal.unfinished_removals()) == ([report], (removal,))
    start, begin, end, finish = map(json.loads, Path(journal.path).read_text().splitlines())
    assert set(start) == keys("version purge event time by estimate act")
    assert set(begin) == keys("version purge event result leftover")
    assert set(end["result"]) == keys("path rule size outcome detail branch commit ignored recipes")
    assert set(finish) == keys("version purge event deltas notes items")


@pytest.fixture
def shelf(tmp_path):
    (folder := tmp_path / "0123abcd").mkdir()
    return Shelf(
        id=folder.name,
        folder=str(folder),
        path=PATH,
        created=1.0,
        whole=True,
        left_out=(NAME,),
        recipes=(RECIPE,),
    )


def test_a_shelf(shelf):
    contents = ShelfContents(
        entries=(ShelfEntry(NAME, 1, 2, blob="blob", sha256="hash", target=NAME),),
        state=WorktreeState(
            index=(IndexEntry(NAME, "100644", "blob", 0, skip_worktree=True),), settings={NAME: NAME}
        ),
        checkouts=(SavedCheckout(name=NAME, refs={NAME: "id"}, settings={}, config=((NAME, NAME),)),),
        packages={PATH: {NAME: "1.0"}},
    )
    shelves.write_descriptions(shelf, contents)
    assert dataclasses.replace(shelves.read_shelf(shelf.folder), size=0) == shelf
    assert shelves.read_contents(shelf.folder) == contents
    assert set(stored(f"{shelf.folder}/shelf.json")) == keys(
        "version id path created whole git_dir remote branch commit left_out files is_file twin clones needs"
        " expires recipes"
    )
    listing = json.loads(gzip.decompress(Path(shelf.folder, "contents.json.gz").read_bytes()))
    assert set(listing) == keys("version entries branch commit index refs settings staged checkouts packages")
    assert listing["entries"] == [[NAME, 1, 2, "blob", "hash", NAME]]
    assert listing["index"] == [[NAME, "100644", "blob", 0, False, True, False]]


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ('"git_dir"', '"git_dix"'),
        ('"whole": true', '"whole": "no"'),
        ('"left_out": ["', '"left_out": ["../'),
        ('"folder": "/work"', '"folder": "work"'),
        ('"commands": [', '"commands": [[], '),
        ('"inputs"', '"inputz"'),
    ],
)
def test_a_damaged_shelf_is_told_from_a_good_one(shelf, good, bad):
    shelves.write_descriptions(shelf, ShelfContents((), WorktreeState()))
    file = Path(shelf.folder, "shelf.json")
    file.write_text(file.read_text().replace(good, bad))
    with pytest.raises(HygieneError, match="damaged"):
        shelves.read_shelf(shelf.folder)


def test_runs_and_sessions(state):
    records = RunRecords(state)
    records.save(RUN)
    records.save(SESSION)
    assert records.read() == [RUN, SESSION]
    assert set(stored(f"{state}/runs/{NAME}.json")) == keys(f"version {RUN_KEYS}")
    session = stored(f"{state}/sessions/{NAME}.json")
    assert set(session) == keys(f"version session {RUN_KEYS}")
    assert set(session["session"]) == keys(
        "id tool project began terminal transcript repository worktrees_before ended stopped agent_gone"
    )


def test_a_baseline_which_outlives_its_sessions_record(state):
    baseline = Baseline(1.0, "abc", frozenset([NAME]), frozenset([PATH]), frozenset(["told"]))
    file = baseline_of(state, SESSION)
    file.update(lambda _: baseline)
    assert stored(file.path) == {
        "version": 1,
        "baseline": {"time": 1.0, "commit": "abc", "litter": [NAME], "worktrees": [PATH]},
        "told": ["told"],
    }
    RunRecords(state).forget(SESSION)
    resumed = dataclasses.replace(SESSION, id="resumed")
    assert baseline_of(state, resumed).read() == baseline


@pytest.mark.parametrize(
    ("open_file", "key", "value"),
    [
        (protected_file, "paths", (PATH,)),
        (compose_file, "folders", {NAME: PATH}),
        (lambda state: times_file(state, "ran"), "times", {PATH: 1.0}),
        (
            handoffs_file,
            "projects",
            {PATH: [HandoffRecord(1.0, (Check(NAME, CheckResult.PASS),), {NAME: 9})]},
        ),
        (
            guard_file,
            "taken",
            GuardLog({PATH: GuardedPath((1.0,), NAME)}, held=(SnapshotHold(PATH, 1, 2.0, 3, None),)),
        ),
    ],
)
def test_small_files(state, open_file, key, value):
    file = open_file(state)
    file.update(lambda _: value)
    assert file.read() == value
    assert key in stored(file.path)


def test_a_reservation_and_a_sessions_cost(state):
    reservation = Reservation(NAME, PATH, 1, 2)
    held = HeldReservation(state, reservation)
    assert read_reservations(state) == {1: reservation}
    held.release()
    cost = SessionCost(NAME, NAME, PATH, 1.0, 2.0, True)
    SizeStore(state).add_sessions([cost])
    assert SizeStore(state).sessions() == {NAME: cost}


@pytest.mark.parametrize("module", ["harness.hooks.fast_path", "core.saving", "core.report"])
def test_the_brakes_fast_path_and_the_core_do_not_import_msgspec(module):
    script = f"import sys, hygiene_tui.{module}; sys.exit('msgspec' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
