"""From an alert to green and back to a worktree, without leaving the screen."""

import sys
import time
from contextlib import suppress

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
    is_running,
    repository,
    small_disk,
    thresholds,
    worktree,
    write,
)
from hygiene_tui.tui.screens import dialogs
from terminal import Terminal

LOW = 130 * MB
WRITE = "import sys, time\nfor _ in range(1200): print('x' * 20_000, flush=True); time.sleep(0.1)"


@pytest.mark.mounts
def test_the_drill_takes_under_fifteen_keys(tmp_path, monkeypatch, spawn):
    disk = small_disk(tmp_path / "disk", "200m")
    # With every folder on this disk, no other disk's writers are listed.
    for name in ("HOME", "TMPDIR", *(f"XDG_{each}_HOME" for each in ("CONFIG", "STATE", "DATA", "CACHE"))):
        (disk / name).mkdir()
        monkeypatch.setenv(name, str(disk / name))
    monkeypatch.chdir(disk)
    tree = worktree(repository(disk / "root/shop"), disk / "root/old-branch")
    commit(tree, {"video.bin": "v" * 45 * MB})
    age(disk / "root")
    evidence = write(disk / "root/review/trace.zip", 50 * MB)
    log = write(disk / "HOME/server.log", "x" * 60 * MB)
    configure(thresholds(f"{LOW}B", "1MB"), tasks=disk / "root")
    shell = spawn("sh", "-c", '"$0" -c "$1" >> "$2" & echo $!', sys.executable, WRITE, log)
    orphan, head, keys = psutil.Process(int(shell.said)), git(tree, "rev-parse", "HEAD"), []
    shell.wait()

    def press(typed, then):
        if typed == "y":
            time.sleep(dialogs.PAUSE + 0.1)
        keys.extend(typed)
        terminal.output = b""
        terminal.type(typed)
        terminal.until(then)

    try:
        with Terminal(*HYGIENE) as terminal:
            terminal.until("LOW")
            terminal.until(f"pid {orphan.pid}")
            press("5", "Stop")
            press("x", f"pid {orphan.pid}?")
            press("y", "Stopped")
            press("e", "then Enter")
            press("yes\r", "Emptied")
            assert free(disk) < LOW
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
    assert len(keys) == 13
    assert git(tree, "rev-parse", "HEAD") == head and evidence.exists()
    assert MB < log.stat().st_size < 2 * MB
