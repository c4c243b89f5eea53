"""Purgeable space and local snapshots on APFS, replayed on a small disk."""

import ctypes
import os
import time
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import pytest

from helpers import MB, configure, free, installed, needs, open_context, program, small_disk, thresholds
from hygiene_tui.core.facts.mounts import Mount
from hygiene_tui.core.units import DAY, GB
from hygiene_tui.features import guard
from hygiene_tui.harness import preflight
from hygiene_tui.system import host, macos, volumes

SNAPSHOT = "com.apple.TimeMachine.2026-01-01-080000.local"


def make_mac(tmp_path, monkeypatch):
    """Return a disk with three idle tasks of 10 MB, which is 5 MB short of green."""
    needs("lsof")
    disk = small_disk(tmp_path / "disk", "200m")
    tasks = [installed(disk / f"out/{days}", {"big.js": 10 * MB}, days) for days in (3, 2, 1)]
    limits = thresholds(f"{free(disk) + 5 * MB}B", f"{free(disk) + MB}B")
    configure(limits + "[guard]\nreclaim = true\n", tasks=disk / "out")
    state = SimpleNamespace(disk=disk, tasks=tasks, purgeable=0)

    def capacity(mount):
        return None if state.purgeable is None else free(disk) + state.purgeable

    read_usage, ask = volumes.read_usage, volumes._purgeable.__wrapped__
    monkeypatch.setattr(
        "hygiene_tui.system.volumes.read_usage", lambda mount: read_usage(replace(mount, fstype="apfs"))
    )
    monkeypatch.setattr(volumes, "_purgeable", ask)
    monkeypatch.setattr(macos, "available_capacity", capacity)
    monkeypatch.setattr(host, "LINUX", False)
    program(tmp_path, "tmutil", "echo 'Snapshots for disk /:'")
    return state


def take_turn(mac, later=0):
    with closing(open_context(clock=lambda: time.time() + later)) as context:
        return guard.reclaim(context, [preflight.volume_of(context.scope, str(mac.disk))])


def left(mac):
    return [task.exists() for task in mac.tasks]


@pytest.mark.mounts
def test_purgeable_space_is_room_and_the_df_delta_stays_dfs(tmp_path, monkeypatch):
    mac = make_mac(tmp_path, monkeypatch)
    mac.purgeable = 20 * MB
    with closing(open_context()) as context:
        volume = preflight.volume_of(context.scope, str(mac.disk))
    assert (volume.level, volume.usage.free, preflight.room_for(volume, 10 * MB).ok) == (
        "ok",
        free(mac.disk),
        True,
    )
    assert take_turn(mac).report is None
    mac.purgeable, before = 2 * MB, free(mac.disk)
    (delta,) = take_turn(mac).report.deltas
    assert (delta.before, delta.after, left(mac)) == (before, free(mac.disk), [False, True, True])


@pytest.mark.mounts
def test_the_guard_takes_nothing_while_purgeable_space_is_unknown(tmp_path, monkeypatch):
    mac = make_mac(tmp_path, monkeypatch)
    mac.purgeable = None
    done = take_turn(mac)
    assert (done.report, "did not say" in "".join(done.remarks.values())) == (None, True)


@pytest.mark.mounts
@pytest.mark.parametrize("listed", [True, False], ids=["listed", "tmutil fails"])
def test_the_guard_takes_no_more_while_a_snapshot_holds_what_went(tmp_path, monkeypatch, listed):
    mac = make_mac(tmp_path, monkeypatch)
    program(tmp_path, "tmutil", f"echo {SNAPSHOT}" if listed else "exit 1")
    snapshot = os.open(mac.tasks[0] / "pkg/big.js", os.O_RDONLY)  # its blocks stay, as under a snapshot
    assert take_turn(mac).report.freed < MB
    again = take_turn(mac, 300)
    assert (again.report, left(mac)) == (None, [False, True, True])
    assert "still holds 10 MB" in "".join(again.remarks.values())
    if listed:  # that one is thinned, and something else has taken the room
        program(tmp_path, "tmutil", "echo com.apple.TimeMachine.2026-01-02-080000.local")
    take_turn(mac, 600 if listed else DAY + 600)
    os.close(snapshot)
    assert left(mac) == [False, False, True]


@pytest.mark.parametrize(
    ("capacity", "purgeable"),
    [(122 * GB, 90 * GB), (31 * GB, 0), (900 * GB, 400 * GB), (0, None), (None, None)],
)
def test_purgeable_space_is_what_finder_counts_beyond_df(tmp_path, monkeypatch, capacity, purgeable):
    sizes = {"f_blocks": 432, "f_bfree": 32, "f_bavail": 32, "f_frsize": GB, "f_files": 0, "f_favail": 0}
    asked = []
    monkeypatch.setattr(host, "LINUX", False)
    monkeypatch.setattr(volumes, "_PURGEABLE_HOLDS", 10**12)
    monkeypatch.setattr(os, "statvfs", lambda path: SimpleNamespace(**sizes))
    monkeypatch.setattr(macos, "available_capacity", lambda mount: asked.append(mount) or capacity)
    readings = [volumes.read_usage(Mount(str(tmp_path), kind, "")) for kind in ("apfs", "apfs", "exfat")]
    assert ([usage.purgeable for usage in readings], len(asked)) == ([purgeable, purgeable, 0], 1)


@pytest.mark.parametrize(("answers", "capacity", "released"), [(True, 5 * GB, [22, 11]), (False, None, [11])])
def test_core_foundation_is_asked_and_all_is_released(monkeypatch, answers, capacity, released):
    def ask(url, key, number, error):
        number.contents.value = 22 if answers else None
        return answers

    def read(number, kind, size):
        size.contents.value = 5 * GB
        return kind.value == 4

    seen = []
    library = SimpleNamespace(
        CFURLCreateFromFileSystemRepresentation=lambda *_: 11,
        CFURLCopyResourcePropertyForKey=ask,
        CFNumberGetValue=read,
        CFRelease=lambda held: seen.append(held.value),
    )
    monkeypatch.setattr(macos, "_core_foundation", lambda: (library, ctypes.c_void_p(1)))
    assert (macos.available_capacity("/"), seen) == (capacity, released)


@pytest.mark.skipif(not host.MACOS, reason="needs a Mac")
def test_a_real_disk_has_a_capacity():
    assert macos.available_capacity("/") is not None
