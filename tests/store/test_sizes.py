"""The record of sizes: bounded, shared between processes, and never in the way of an answer."""

import json
import os
import random
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest

from helpers import DAY, HYGIENE, LOW, MB, MIB, as_json, configure, fill, measured, small_disk, write
from hygiene_tui.core.facts.usage import DiskScan
from hygiene_tui.core.sizes import Node
from hygiene_tui.engine import last_rows
from hygiene_tui.engine.scope import read_scope
from hygiene_tui.store.sizes import SizeStore

SAMPLES = Path(__file__).parents[1] / "samples"
NOW = 1_800_000_000


def scan_at(when, nodes=None, mount="/"):
    return DiskScan(mount=mount, time=when, used=1, free=1, nodes=nodes or {}, floor=MB, tops=("/home",))


def times_in(store):
    return [when for when, _ in store.project_sizes("/")]


@pytest.fixture
def state(home):
    return home / ".local/state/hygiene"


def test_the_first_scan_of_each_interval_stays_for_ninety_days(state):
    store = SizeStore(str(state), "all")
    for when in range(NOW - 100 * DAY, NOW + 1, 7200):
        store.add_scans([scan_at(when)])
    ages = [(NOW - when) / DAY for when in times_in(store)]
    assert 89 <= ages[0] <= 90 and ages[-1] == 0 and len(ages) < 120
    assert all(when % DAY < 7200 for when in times_in(store)[1:80])
    assert store.nearest(scan_at(NOW), NOW - 30 * DAY).time == pytest.approx(NOW - 30 * DAY, abs=DAY / 2)


def test_the_scans_of_a_big_disk_fit_in_twenty_megabytes(state):
    chance, nodes = random.Random(1), {"/home": Node()}
    while len(nodes) < 6000:
        path = f"{chance.choice(list(nodes)[:300])}/{chance.getrandbits(40):x}"
        nodes[path] = Node(
            chance.randrange(MB, 900 * MB), inode=chance.getrandbits(26), born=chance.random() * 1e9
        )
    store = SizeStore(str(state), "all")
    store.add_scans([scan := scan_at(NOW, nodes)])
    stored = store.nearest(scan_at(NOW + 1), NOW)
    assert stored.totals["/home"].size == scan.totals["/home"].size
    assert {path for path, node in scan.totals.items() if node.size >= stored.floor} == set(stored.nodes)
    assert 170 * os.path.getsize(store.path) < 20 * MB, "as many scans as the thinning keeps"


def test_several_processes_write_at_once(root, state):
    running = [
        subprocess.Popen([*HYGIENE, "status", root, "--json"], stdout=subprocess.PIPE) for _ in range(4)
    ]
    assert [json.loads(process.communicate()[0])["warnings"] for process in running] == [[]] * 4
    assert as_json("status", root)["changes"][0]["since"]
    assert (state / "sizes.db").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("harm", ["text", "cut short", "no table", "one scan"])
def test_a_damaged_store_costs_samples_and_not_the_answer(root, state, harm):
    as_json("status", root)
    file = state / "sizes.db"
    if harm in ("text", "cut short"):
        write(file, "{broken" if harm == "text" else file.read_bytes()[:5000])
    else:
        with closing(sqlite3.connect(file)) as database, database:
            database.execute("DROP TABLE records" if harm == "no table" else "UPDATE scans SET tree = x'00'")
    status = as_json("status", root)
    assert status["tasks"] and status["changes"][0]["since"] is None
    assert len(list(state.glob("sizes.db.damaged-*"))) == (harm != "one scan")
    assert as_json("status", root)["changes"][0]["since"] == status["time"]


def test_a_newer_store_is_left_alone(root, state):
    as_json("status", root)
    with closing(sqlite3.connect(state / "sizes.db")) as database:
        database.execute("PRAGMA user_version = 2")
    before = (state / "sizes.db").read_bytes()
    assert "newer hygiene" in as_json("status", root)["warnings"][0]
    assert (state / "sizes.db").read_bytes() == before


@pytest.mark.mounts
def test_a_full_disk_is_still_compared_with_its_earlier_scan(tmp_path, monkeypatch):
    disk = small_disk(tmp_path / "disk", "16m")
    monkeypatch.setenv("XDG_STATE_HOME", str(disk / "state"))
    write(disk / "root/task/report.md")
    as_json("status", disk / "root")
    fill(disk / "root/task")
    status = as_json("status", disk / "root")
    (change,) = [disk_change for disk_change in status["changes"] if disk_change["mount"] == str(disk)]
    assert change["causes"][0]["path"] == str(disk / "root/task/filler0")
    assert "cannot write" in status["warnings"][0] and not list(disk.glob("state/hygiene/*damaged*"))


def test_the_files_of_earlier_releases_move_in_whole(state):
    shutil.copytree(SAMPLES / "v1/state", state)
    shutil.copy(SAMPLES / "v1-sessions/usage.json", state)
    write(state / "runaways.json", json.dumps({"version": 1, "files": [["/home/op/a.log", 9, NOW, "node"]]}))
    history, sizes, usage = (
        json.loads((state / f"{name}.json").read_text()) for name in ("history", "sizes", "usage")
    )
    store, (survey,) = SizeStore(str(state), "all"), usage["surveys"]
    assert json.loads(json.dumps(store.free_space())) == history["free"]
    for path, samples in history["sizes"].items():
        assert [
            [when, store.nearest(scan_at(when + 0.01, mount="/home"), when).nodes[path].size]
            for when, _ in samples
        ] == samples
    stored = store.nearest(scan_at(survey["time"] + 1, mount="/home"), survey["time"])
    assert stored.used == survey["used"]
    assert {path: stored.totals[path].size for (path, *_), *_ in survey["branches"]} == {
        path: size for (path, *_), (size, *_), *_ in survey["branches"]
    }
    assert [
        [task.path, task.scan_unit.root.path, task.scan_unit.root.kind, task.size, task.scratch, task.newest]
        for task in last_rows.read(read_scope()).tasks
    ] == sizes["tasks"]
    assert (store.writers(NOW), store.problem) == ({"/home/op/a.log": "node"}, "")
    assert not {"history", "sizes", "usage", "runaways"} & {file.stem for file in state.glob("*.json")}


def test_growth_is_measured_from_the_task_sizes_of_an_earlier_release(home, root, state):
    configure(LOW, tasks=root)
    os.link(write(home / ".cache/uv/archive-v0/a/big", 9 * MIB), write(root / "task/x").with_name("linked"))
    before, when = {task.path: task.size for task in measured().found.tasks}, time.time() - 7 * DAY
    mount = as_json("status")["volumes"][0]["mount"]
    shutil.rmtree(state)
    history = {
        "version": 1,
        "free": {mount: [[when, 1]]},
        "sizes": {path: [[when, size]] for path, size in before.items()},
    }
    write(state / "history.json", json.dumps(history))
    write(root / "task/new", 3 * MIB)
    for _ in range(2):  # a scan of our own from a moment ago does not take its place
        tasks = as_json("status", "--since", "7d")["tasks"]
        assert {task["path"]: task["growth"]["bytes"] for task in tasks if task["growth"]} == {
            f"{root}/task": 3 * MIB
        }
