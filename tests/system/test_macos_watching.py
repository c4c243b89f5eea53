"""What FSEvents does to a watcher, replayed: it holds folders open, and it drops events."""

import os
import sys
import threading
from contextlib import closing
from types import SimpleNamespace

import pytest

from helpers import eventually, expired_task, needs, only_linux, purge, python, write
from hygiene_tui.system import host
from hygiene_tui.system.watcher import Watcher

HOLDS = "import os; os.open(os.environ['HELD'], os.O_RDONLY)"
WATCHES = "from hygiene_tui.system.watcher import Watcher; watcher = Watcher(print, print)"


@pytest.mark.parametrize("linux", [host.LINUX, False])
def test_only_a_dashboards_open_folders_are_no_use(root, spawn, monkeypatch, linux):
    needs("lsof")
    watched, opened, written = (expired_task(root / name) for name in ("watched", "opened", "written"))
    for code, path in ((WATCHES, watched), ("pass", opened), (WATCHES, written / "report.md")):
        spawn(*python(f"{code}; {HOLDS}"), env=os.environ | {"HELD": str(path)})
    monkeypatch.setattr(host, "LINUX", linux)
    assert set(purge(root)) == {watched / "node_modules", root / "control/node_modules"}


@pytest.fixture
def streams(monkeypatch):
    """Run watchdog's own FSEvents code on a stand-in for its C module. Returns each callback by folder."""
    running = {}

    class Stream:
        def __init__(self, paths, latency):
            self.path, self.stopped = paths[0], threading.Event()

        def run(self, callback, started):
            running[self.path] = callback
            started()
            self.stopped.wait()

        def stop(self):
            self.stopped.set()

    class NativeEvent(SimpleNamespace):
        def __init__(self, path, inode, flags, number):
            super().__init__(path=path, inode=inode, must_scan_subdirs=flags & 1, is_created=flags & 0x100)

        def __getattr__(self, flag):
            return False

    monkeypatch.setitem(
        sys.modules, "_watchdog_fsevents", SimpleNamespace(Stream=Stream, NativeEvent=NativeEvent)
    )
    monkeypatch.setattr(host, "MACOS", True)
    yield running
    sys.modules.pop("watchdog.observers.fsevents", None)


@only_linux
def test_dropped_events_start_a_rescan(tmp_path, streams):
    changed, lost, top = [], [], str(tmp_path)
    with closing(Watcher(changed.append, lambda: lost.append(True))) as watcher:
        watcher.watch([top])
        streams[top]([f"{top}/new"], [1], [0x100], [1])
        eventually(lambda: changed)
        assert not lost
        streams[top]([top], [0], [0x1 | 0x4], [2])
        eventually(lambda: lost)


@only_linux
def test_one_stream_serves_all_below_it_and_descriptors_stay_few(tmp_path, streams):
    changed, root = [], str(tmp_path / "root")
    tasks = [str(write(tmp_path / f"root/{number}/file").parent) for number in range(40)]
    others = [str(write(tmp_path / f"others/{number}/file").parent) for number in range(55)]
    with closing(Watcher(changed.append, print)) as watcher:
        watcher.watch([*tasks, *others, root])
        assert list(streams) == [root, *others[: len(streams) - 1]]
        assert len(streams) > 1 and sum(folder.count("/") + 1 for folder in streams) < 256 / 2
        streams[root]([f"{tasks[3]}/a/b/c"], [1], [0x100], [1])
        eventually(lambda: changed == [f"{tasks[3]}/a"])
