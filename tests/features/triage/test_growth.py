"""Growth and causes are differences between scans, on real disks."""

import os
import random
import shutil
import time
from collections import Counter
from contextlib import ExitStack

import pytest

from helpers import (
    DAY,
    LOW,
    MB,
    MIB,
    ROOMY,
    age,
    as_json,
    configure,
    du,
    eventually,
    git,
    hygiene,
    installed,
    layout,
    live_on,
    loop_disk,
    measured,
    open_context,
    python,
    refused,
    repository,
    thresholds,
    worktree,
    write,
)
from hygiene_tui.core.facts.usage import CauseKind
from hygiene_tui.engine.monitor.monitor import Monitor
from hygiene_tui.engine.projects import owners
from hygiene_tui.reports import usage_text
from hygiene_tui.tui.panes.activity import activity_rows

SLACK = 60_000  # the blocks of folders, and what ext4 keeps in hand for a file


def cause_in(text):
    return next(line.strip().removeprefix("Cause: ") for line in text.splitlines() if "Cause: " in line)


def change(*arguments):
    (found,) = as_json("status", *arguments)["changes"]
    assert (
        sum(cause["bytes"] for cause in found["causes"]) + found["unexplained_bytes"]
        == found["used_change_bytes"]
    )
    return found


class Disk:
    """Changes files at random, and keeps its own account of what each folder has really gained."""

    def __init__(self, folders, chance, handles):
        self.folders, self.chance, self.handles = folders, chance, handles
        self.names = {}  # the paths of each file, by a number
        self.made = self.held = 0

    def name(self):
        self.made += 1
        return self.chance.choice(self.folders) / self.chance.choice(["", "deep/er/"]) / f"f{self.made}"

    def size(self):
        return self.chance.randint(1, 4) * MIB

    def create(self):
        file = write(self.name(), self.size())
        self.names[self.made] = [file]

    def change(self):
        number = self.chance.choice(sorted(self.names))
        paths, other = self.names[number], self.name()
        file = self.chance.choice(paths)
        other.parent.mkdir(parents=True, exist_ok=True)
        what = self.chance.choice(
            ["create", "append", "delete", "move", "link", "touch", "rewrite", "copy", "delete while open"]
        )
        if what == "append":
            with file.open("ab") as stream:
                stream.write(bytes(self.size()))
        elif what in ("delete", "delete while open") and len(self.names) > 2:
            if what != "delete" and len(paths) == 1:
                self.held += du(file)
                self.handles.enter_context(file.open("rb"))
            file.unlink()
            paths.remove(file)
            if not paths:
                del self.names[number]
        elif what == "move":
            paths[paths.index(file)] = file.rename(other)
        elif what == "link":
            os.link(file, other)
            paths.append(other)
        elif what == "touch":
            os.utime(file)
        elif what == "rewrite":
            with file.open("r+b") as stream:
                stream.write(b"x" * MIB)
        elif what == "copy":
            self.names[self.made] = [age(shutil.copy2(file, other))]
        else:
            self.create()
        return what

    def state(self):
        """Each file's size, and the folder that counts it: a root's before any other, then by name."""
        os.sync()
        return {
            number: (
                du(paths[0]),
                self.folder_of(min(paths, key=lambda path: ("tasks" not in path.parts, str(path)))),
            )
            for number, paths in self.names.items()
        }

    def folder_of(self, path):
        return next(folder for folder in self.folders if folder in path.parents)

    @staticmethod
    def gains(then, now):
        gained = Counter()
        for number in then | now:
            gained[(now.get(number) or then[number])[1]] += now.get(number, [0])[0] - then.get(number, [0])[0]
        return gained


@pytest.mark.mounts
@pytest.mark.parametrize("seed", range(int(os.environ.get("GROWTH_SEEDS", "3"))))
def test_each_growth_figure_is_right_and_the_sum_is_df_whatever_changes(tmp_path, monkeypatch, seed):
    mount = live_on(loop_disk(tmp_path / "disk", "ext4", 400 * MIB), monkeypatch)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))  # or the record would grow too
    home, start = mount / "home", time.time()
    folders = [home / "tasks/one", home / "tasks/two", home / "Downloads", mount / "tmp"]
    configure(LOW, tasks=home / "tasks")
    with ExitStack() as handles:
        disk = Disk(folders, random.Random(seed), handles)
        for folder in folders:
            write(folder / "deep/er/kept")
        for _ in range(6):
            disk.create()
        states = [(disk.state(), 0, shutil.disk_usage(mount).used)]
        measured(clock=lambda: start)
        for day in range(1, 7):
            done = [disk.change() for _ in range(4)]
            states.append((disk.state(), disk.held, shutil.disk_usage(mount).used))
            days = disk.chance.randint(1, day)
            snapshot = measured(clock=lambda day=day: start + day * DAY, period=days * DAY)
            (then, held_then, used_then), (now, held, used) = states[-1 - days], states[-1]
            found, gains = snapshot.usage[0].change, Disk.gains(then, now)
            for folder in folders:
                assert found.by_path[str(folder)] == pytest.approx(gains[folder], abs=SLACK), (done, folder)
            for task in (task for task in snapshot.found.tasks if task.path.startswith(f"{home}/tasks/")):
                assert found.by_task[task.key] == found.by_path[task.path]
            assert (
                sum(cause.bytes for cause in found.causes if cause.kind is CauseKind.DELETED)
                == held - held_then
            )
            assert sum(cause.bytes for cause in found.causes) + found.unexplained == used - used_then
            assert abs(found.unexplained) < SLACK, done


@pytest.mark.mounts
def test_a_swarm_of_new_worktrees_is_one_cause_and_its_projects_growth(home_on):
    home = home_on("200m") / "home"
    web = repository(home / "code/web", **{"asset.bin": os.urandom(2 * MIB)})
    layout(home / "models", {"old.bin": 30 * MIB})
    configure(thresholds("150MB", "1B"))
    assert "Cause" not in hygiene("status").stdout
    trees = [worktree(web, home / f"code/web-{name}") for name in ("login", "cart", "search")]
    trees += [worktree(web, home / f".codex/worktrees/{n}/web", "-b", f"job{n}") for n in range(12)]
    status = as_json("status")
    (first, *_), (project, *_) = status["changes"][0]["causes"], status["projects"]
    assert (first["kind"], first["path"], len(first["worktrees"])) == ("worktrees", str(web), 15)
    assert first["bytes"] == sum(map(du, trees)) == pytest.approx(project["growth"]["bytes"], abs=MB)
    for command in ("status", "alert"):
        assert "(15 new worktrees of web)" in cause_in(hygiene(command).stdout)
    for tree in trees:
        git(web, "worktree", "remove", tree)
    assert "Cause" not in hygiene("status").stdout


@pytest.mark.mounts
def test_a_deleted_file_that_is_still_open_is_the_cause(home_on, spawn):
    home = home_on() / "home"
    layout(home / "models", {"old.bin": 12 * MIB})
    configure(thresholds("40MB", "1B"))
    change()
    holder = spawn(
        *python("file = open(sys.argv[1]); os.unlink(sys.argv[1])", write(home / "a.tmp", 30 * MIB))
    )
    (cause,) = change()["causes"]
    assert (cause["kind"], cause["bytes"], cause["pids"]) == ("deleted", 30 * MIB, [holder.pid])
    said = cause_in(hygiene("status").stdout)
    assert said.startswith("+31.5 MB ~/a.tmp (deleted, but still open in") and f"pid {holder.pid}" in said


@pytest.mark.mounts
def test_a_live_writer_comes_before_what_grew_more_and_has_stopped(home_on, spawn):
    home = home_on("200m") / "home"
    configure(LOW)
    log = write(home / "app/db.sqlite", 11 * MIB)
    change()
    write(home / "Downloads/big.bin", 60 * MIB)
    assert change()["causes"][0]["path"] == str(home / "Downloads/big.bin")
    # It holds the file open only for a moment at a time.
    grow = "print(flush=True)\nwhile True: open(sys.argv[1], 'ab').write(b'x' * 50_000); time.sleep(0.05)"
    writer = spawn(*python(grow, log))
    status = as_json("status")
    assert (status["changes"][0]["causes"][0]["path"], status["stopped_writers"]) == (str(log), [])
    writer.kill()
    writer.wait()
    (stopped,) = measured(clock=lambda: time.time() + 60).stopped_writers
    assert (stopped.path, stopped.size) == (str(log), du(log))
    log.write_text("")
    assert measured(clock=lambda: time.time() + 61).stopped_writers == ()


@pytest.mark.mounts
def test_what_no_scan_can_see_is_unexplained_and_a_short_disk_with_no_past_says_so(home_on):
    disk = home_on()
    layout(disk / "home/models", {"old.bin": 12 * MIB})
    write(disk / "home/new.bin", 4 * MIB)
    configure(LOW)
    said = cause_in(hygiene("status").stdout)
    assert said.startswith("4.2 MB ~/new.bin (written") and said.endswith("no earlier scan to compare with)")
    write(disk / "someone-else/x", 30 * MIB)
    assert change()["unexplained_bytes"] == pytest.approx(30 * MIB, abs=MB)
    assert "not in the places that I can read" in cause_in(hygiene("status").stdout)


@pytest.mark.mounts
def test_an_install_that_links_to_a_store_and_a_moved_project_are_no_growth(home_on):
    home = home_on() / "home"
    store = layout(home / ".cache/uv/archive-v0/a", {f"pkg/{n}.py": 100_000 for n in range(80)})
    installed(repository(home / "code/web"), {"big.js": 5 * MIB})
    repository(home / "code/api")
    configure(LOW)
    change()
    shutil.copytree(store, home / "code/api/.venv", copy_function=os.link)
    (home / "code/web").rename(home / "code/shop")
    assert change()["causes"] == []
    assert all(
        abs((project["growth"] or {"bytes": 0})["bytes"]) < MB for project in as_json("status")["projects"]
    )


def test_any_period_is_measured_from_the_scan_nearest_to_its_start(root):
    now = time.time()
    for days, size in ((20, 1), (7, 3), (1, 7)):
        write(root / "task/deep/node_modules/data", size * MIB)
        measured(root, clock=lambda days=days: now - days * DAY, whole=False)
    write(root / "task/deep/node_modules/data", 15 * MIB)
    for period, days, size in (((), 1, 8), (("--since", "7d"), 7, 12), (("--since", "8w"), 20, 14)):
        status = as_json("status", root, *period)
        (task, _), (project,) = status["tasks"], status["projects"]
        assert task["growth"] == project["growth"]
        assert (task["growth"]["bytes"], round(task["growth"]["seconds"] / DAY)) == (size * MIB, days)
    shutil.rmtree(root / "task")
    assert as_json("status", root)["projects"][0]["growth"]["bytes"] == pytest.approx(-7 * MIB, abs=SLACK)
    refused(hygiene("status", "--since", "soon"), "--since", "7d")


def test_a_folder_that_the_earlier_scan_did_not_read_has_not_grown(home, root):
    configure(LOW, tasks=root)
    layout(home / "models", {"old.bin": 5 * MIB})
    measured(seconds=0)
    measured(whole=False)
    assert not any(usage.change.by_path[str(home / "models")] for usage in measured().usage)
    write(home / "models/new.bin", 3 * MIB)
    assert [usage.change.by_path[str(home / "models")] for usage in measured().usage] == [3 * MIB]


@pytest.mark.mounts(own_disk=True)
def test_the_scheduled_alert_takes_one_scan_a_day(home):
    configure(ROOMY)
    hygiene("alert")
    write(home / "first.bin", 2 * MIB)
    hygiene("alert", "--scheduled")
    write(home / "second.bin", 3 * MIB)
    hygiene("alert", "--scheduled")
    causes = [cause for disk in as_json("status")["changes"] for cause in disk["causes"]]
    assert [cause["path"] for cause in causes if cause["kind"] == "file"] == [str(home / "second.bin")]


@pytest.mark.mounts
def test_the_dashboard_finds_a_write_anywhere_and_says_what_status_does(home_on):
    home, posted = home_on("400m") / "home", []
    packages = installed(repository(home / "code/web"), {"lib/a.js": MIB})
    layout(home / "archive", {"a/b/c/old.bin": MIB})
    configure(thresholds("350MB", "1B"))
    monitor = Monitor(open_context(), posted.append)
    monitor.start()
    monitor.rescan()

    def cause():
        return str(usage_text.cause(posted[-1], posted[-1].volumes[0], str(home)))

    with ExitStack() as stack:
        stack.callback(monitor.stop)
        eventually(lambda: posted and posted[-1].since)
        for file, size in ((packages / "pkg/lib/a.js", 91), (home / "archive/a/b/c/old.bin", 201)):
            write(file, size * MIB)
            eventually(lambda file=file: f"~/{file.relative_to(home)} " in cause())
        assert activity_rows(posted[-1], ())[0].path == str(file)
        assert owners(posted[-1].found).projects(posted[-1])[0].growth.change == 90 * MIB
        said = cause_in(hygiene("status").stdout)
        eventually(lambda: cause() == said)
        file.unlink()
        eventually(lambda: "a.js" in cause() and "old.bin" not in str(activity_rows(posted[-1], ())))
