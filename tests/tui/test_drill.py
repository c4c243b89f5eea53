"""From an alert to green and back to a worktree, without leaving the screen."""

import os
import signal
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from helpers import (
    HYGIENE,
    MB,
    age,
    commit,
    configure,
    free,
    git,
    hygiene,
    installed,
    is_running,
    layout,
    program,
    repository,
    small_disk,
    state_of,
    thresholds,
    worktree,
    write,
)
from hygiene_tui.tui.screens import dialogs
from packages import serving
from terminal import Terminal

LOW = 130 * MB
WRITE = "import time\nfor _ in range(1200): print(*['x' * 999] * 20, sep='\\n', flush=True); time.sleep(0.1)"


FILL = """
import sqlite3, sys, time
db = sqlite3.connect("events.db", isolation_level=None)
db.executescript(f"pragma journal_mode={sys.argv[1]}; create table events(body)")
for number in range(1000):
    db.execute("insert into events values(zeroblob(?))", [1_000_000 if number < 80 else 50_000])
    if number >= 80:
        print(flush=True)
        time.sleep(0.1)
"""
RETRY = "while :; do n=$((n+1)); mkdir test-results/run-$n; head -c 300K /dev/zero >$_/t; sleep .5; done"


def live_on_a_small_disk(tmp_path, monkeypatch):
    """With every folder on this disk, no other disk's writers are listed."""
    disk = small_disk(tmp_path / "disk", "200m")
    for name in ("HOME", "TMPDIR", *(f"XDG_{kind}_HOME" for kind in ("CONFIG", "STATE", "DATA", "CACHE"))):
        (disk / name).mkdir()
        monkeypatch.setenv(name, str(disk / name))
    monkeypatch.chdir(disk)
    return disk


class Operator(Terminal):
    keys = 0

    def press(self, typed, then):
        if typed == "y":
            time.sleep(dialogs.PAUSE + 0.1)
        self.keys, self.output = self.keys + len(typed), b""
        self.type(typed)
        return self.until(then)


@pytest.mark.mounts
def test_a_retry_loop_is_stopped_and_its_folder_deleted_in_eight_keys(tmp_path, monkeypatch, spawn):
    disk = live_on_a_small_disk(tmp_path, monkeypatch)
    main = repository(disk / "HOME/code/web", **{".gitignore": "test-results\nnode_modules\n"})
    tree, idle = (worktree(main, disk / "HOME/code" / name) for name in ("fix-login", "other"))
    for checkout in (main, tree, idle):
        installed(checkout, {"big.js": 8 * MB}, days=3)
    layout(tree / "test-results", {f"run-{900 + number}/trace": 3 * MB for number in range(30)}, days=0)
    configure(thresholds(f"{LOW}B", "1MB"))
    claude = program(tmp_path, "claude", 'bash -c "$1" & echo $!; read x')
    agent, bystander = spawn(claude, RETRY, cwd=tree), spawn(claude, "sleep 300", cwd=idle)
    before = {path for path in state_of(disk / "HOME") if "test-results" not in path}
    try:
        with Operator(*HYGIENE) as terminal:
            terminal.until("LOW")
            said = terminal.press("g", "Stop the writer")
            assert "test-results" in said and f"pid {agent.said}" in said
            assert f"pid {bystander.said}" not in said
            terminal.press("x", f"pid {agent.said}?")
            terminal.press("y", "Stopped")
            terminal.press("D", "then Enter")
            terminal.press("yes\r", "Now OK")
        assert [is_running(pid) for pid in (agent.pid, agent.said, bystander.said)] == [True, False, True]
    finally:
        for process in (agent, bystander):
            os.killpg(process.pid, signal.SIGKILL)
    assert (terminal.keys, free(disk) > LOW, set(state_of(disk / "HOME"))) == (8, True, before)


def green_project(tmp_path, monkeypatch):
    """A repository on a green disk with 70 MB to spare, and an earlier scan of that disk."""
    disk = live_on_a_small_disk(tmp_path, monkeypatch)
    ignored = "build/*\n!build/.gitkeep\nnode_modules\n*.db*\n.claude\n"
    main = repository(disk / "HOME/code/web", **{".gitignore": ignored, "build/.gitkeep": ""})
    configure(thresholds(f"{LOW}B", "1MB"))
    age(disk / "HOME")
    return main


@contextmanager
def alerted(disk_holding):
    """The dashboard of a low disk. By the end it must be green, in twelve keys at most."""
    with Operator(*HYGIENE) as terminal:
        terminal.until("LOW")
        yield terminal
    assert terminal.keys <= 12 and free(disk_holding) > LOW


@pytest.mark.mounts
def test_a_build_folder_in_a_live_worktree_goes_but_for_its_tracked_file(tmp_path, monkeypatch, spawn):
    project = green_project(tmp_path, monkeypatch)
    tree = worktree(project, project / ".claude/worktrees/fix-login")
    work = write(tree / "notes.md")
    hygiene("status")
    layout(tree / "build", {f"part-{number}.o": 5 * MB for number in range(20)}, days=0)
    agent = spawn(program(tmp_path, "claude", "echo; read x"), cwd=tree)
    with alerted(project) as terminal:
        terminal.press("g", "(keeps .gitkeep)")
        terminal.press("D", "then Enter")
        terminal.press("yes\r", "Now OK")
    assert (os.listdir(tree / "build"), work.exists(), is_running(agent.pid)) == ([".gitkeep"], True, True)


@pytest.mark.mounts
@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_a_growing_database_is_stopped_and_deleted(tmp_path, monkeypatch, spawn, journal):
    project = green_project(tmp_path, monkeypatch)
    hygiene("status")
    writer = spawn(sys.executable, "-c", FILL, journal, cwd=project)
    with alerted(project) as terminal:
        terminal.press("g", "Stop the writer")
        terminal.press("x", f"pid {writer.pid}?")
        terminal.press("y", "Delete it")
        terminal.press("D", "then Enter")
        terminal.press("yes\r", "Now OK")
    assert not list(project.glob("events.db*"))


@pytest.mark.mounts
def test_forty_new_worktrees_go_but_for_those_with_work_or_an_agent(tmp_path, monkeypatch, spawn):
    project = green_project(tmp_path, monkeypatch)
    commit(project, {"asset.bin": "v" * 2 * MB})
    hygiene("status")
    trees = [worktree(project, project / f".claude/worktrees/job-{number}") for number in range(40)]
    write(trees[0] / "fix.py")
    spawn(program(tmp_path, "claude", "echo; read x"), cwd=trees[1])
    with alerted(project) as terminal:
        assert "40 new worktrees of web" in terminal.press("g", "purges 38 items")
        terminal.press("\r", "Delete 38 items")
        terminal.press("y", "measured by df")
    assert [tree for tree in trees if tree.exists()] == trees[:2]


@pytest.mark.mounts
def test_the_holder_of_a_deleted_file_is_stopped(tmp_path, monkeypatch, spawn):
    project = green_project(tmp_path, monkeypatch)
    hygiene("status")
    holder = spawn(
        "sh", "-c", "exec 3>out; head -c 100M /dev/zero >&3; rm out; echo; exec sleep 300", cwd=project
    )
    with alerted(project) as terminal:
        terminal.press("g", "to free 104.9 MB")
        terminal.press("x", f"pid {holder.pid}?")
        terminal.press("y", "Now OK")


@pytest.mark.mounts
def test_a_downloaded_model_goes_whole(tmp_path, monkeypatch):
    project = green_project(tmp_path, monkeypatch)
    hub = Path.home() / ".cache/huggingface/hub"
    other = write(hub / "models--org--small/blobs/aa", MB)
    hygiene("status")
    model = hub / "models--org--big"
    write(model / "refs/main", "abc")
    (model / "snapshots/abc").mkdir(parents=True)
    for blob, name, size in (("1" * 64, "model.safetensors", 100 * MB), ("2" * 40, "config.json", 100)):
        write(model / "blobs" / blob, size)
        (model / "snapshots/abc" / name).symlink_to(f"../../blobs/{blob}")
    with alerted(project) as terminal:
        assert "1" * 8 not in terminal.press("g", "Delete it")
        terminal.press("D", "then Enter")
        terminal.press("yes\r", "Now OK")
    assert (model.exists(), other.exists()) == (False, True)


@pytest.mark.mounts
def test_a_friday_review_takes_eight_keys(tmp_path, monkeypatch):
    disk, gone, stays = live_on_a_small_disk(tmp_path, monkeypatch), [], []
    home = disk / "HOME"
    with serving() as registry:
        for name in ("web", "api"):
            package = registry.add_npm(f"{name}deps", 2 * MB)
            registry.install("npm", main := home / "code" / name, package)
            repository(
                main,
                **{
                    filename: (main / filename).read_text()
                    for filename in ("package.json", "package-lock.json")
                },
            )
            for state in ("merged", "open", "dirty"):
                commit(
                    tree := worktree(main, home / f".codex/worktrees/{state}/{name}", "-b", state),
                    {state: "x"},
                )
                registry.install("npm", tree)
                (gone if state == "merged" else stays).append(tree)
            git(main, "merge", "--no-ff", "-m", "merge", "merged")
            stays += [write(tree / "plan.md"), main / "app.js"]
            gone.append(main / "node_modules")
    stays.append(write(home / ".claude/projects/-x/a.jsonl"))
    age(home, 4)
    with Operator(*HYGIENE) as terminal:
        terminal.until("can go, nothing lost")
        terminal.until("3 Purge 6")
        terminal.press("p", "2 finished worktrees")
        terminal.press(" ", "2 marked")
        terminal.press("j j ", "5 marked")
        terminal.press("d", "Delete 5 items")
        terminal.press("y", "measured by df")
        terminal.until("2 finished worktrees")
    assert terminal.keys == 8
    assert [path for path in (*gone, home / ".npm/_cacache", *stays) if path.exists()] == stays


@pytest.mark.mounts
def test_the_drill_takes_under_fifteen_keys(tmp_path, monkeypatch, spawn):
    disk = live_on_a_small_disk(tmp_path, monkeypatch)
    tree = worktree(repository(disk / "root/shop"), disk / "root/old-branch")
    commit(tree, {"video.bin": "v" * 45 * MB})
    age(disk / "root")
    evidence = write(disk / "root/review/trace.zip", 50 * MB)
    log = write(disk / "HOME/server.log", ("x" * 999 + "\n") * 60_000)
    configure(thresholds(f"{LOW}B", "1MB"), tasks=disk / "root")
    shell = spawn("sh", "-c", '"$0" -c "$1" >> "$2" & echo $!', sys.executable, WRITE, log)
    orphan, head = psutil.Process(int(shell.said)), git(tree, "rev-parse", "HEAD")
    shell.wait()

    try:
        with Operator(*HYGIENE) as terminal:
            press = terminal.press
            terminal.until("LOW")
            terminal.until(f"pid {orphan.pid}")
            press("5", "Stop")
            press("x", f"pid {orphan.pid}?")
            press("y", "Stopped")
            press("e", "then Enter")
            press("yes\r", "Emptied")
            assert free(disk) < LOW
            press("g", "The plan")
            press("g", "This gets back to green")
            press("y", "measured by df")
            assert not tree.exists() and free(disk) > LOW
            terminal.until("Now OK")
            press("r", "old-branch at")
            press("\r", "Restore this?")
            press("y", "Restored")
        assert not is_running(orphan.pid)
    finally:
        with suppress(psutil.NoSuchProcess):
            orphan.kill()
    assert terminal.keys == 14
    assert git(tree, "rev-parse", "HEAD") == head and evidence.exists()
    assert MB < log.stat().st_size < 2 * MB
