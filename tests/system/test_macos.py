"""The macOS route, on Linux with stand-ins for its system calls, and on a Mac with the real ones."""

import ctypes
import fcntl
import os
import struct
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from helpers import (
    LOW,
    MIB,
    age,
    configure,
    eventually,
    free,
    loop_disk,
    needs,
    only_linux,
    open_context,
    program,
    write,
)
from hygiene_tui.core.report import Approval, Authority
from hygiene_tui.engine import apply, plans
from hygiene_tui.engine.monitor.scanner import FileEvents
from hygiene_tui.engine.scan import scan, with_usage
from hygiene_tui.store.files import write_atomically
from hygiene_tui.system import extents, host, macos
from hygiene_tui.system.processes import process_table
from terminal import Terminal

only_macos = pytest.mark.skipif(sys.platform != "darwin", reason="needs a Mac")
SNAPSHOTS = "Snapshots for disk /:\ncom.apple.os.update-1\ncom.apple.TimeMachine.2026-01-01-080000.local"


def clone(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(
        ["cp", "-c" if sys.platform == "darwin" else "--reflink=always", source, target], check=True
    )


def planned(*roots, only=""):
    with closing(open_context(*map(age, roots))) as context:
        context.workers._inline_left = 1000  # a helper process would not have the stand-in
        found = scan(context).found.items
        return plans.plan(context, [item for item in found if only in item.path], found)


@pytest.fixture
def like_apfs(tmp_path, monkeypatch):
    """Return a way to make an XFS disk for which `getattrlistat` answers from its real extents."""
    disk = tmp_path / "disk"

    def first_block(folder, name):
        return next(extents._fiemap(folder, name), (0,))[0]

    def getattrlistat(folder, name, request, answer, room, options):
        assert (struct.unpack("=HH5I", request), options.value) == ((5, 0, 1 << 31, 0, 0, 0, 0x1108), 0x21)
        block = first_block(folder, name)
        files = (path for path in disk.rglob("*") if path.is_file() and "snapshot" not in path.parts)
        clones = sum(first_block(None, file) == block for file in files)
        own = sum(length for _, length, flags in extents._fiemap(folder, name) if not flags & 0x2000)
        struct.pack_into("=6IqQI", answer, 0, 44, 1 << 31, 0, 0, 0, 0x1108, own, block, clones)
        return 0

    def make():
        needs("lsof")
        loop_disk(disk, "xfs")
        monkeypatch.setattr(host, "LINUX", False)
        monkeypatch.setattr(macos, "_libc", lambda: SimpleNamespace(getattrlistat=getattrlistat))
        program(tmp_path, "tmutil", "echo 'Snapshots for disk /:'")
        return disk

    return make


def two_tasks_with_clones(root):
    write(root / "one/node_modules/own", os.urandom(4 * MIB))
    clone(write(root / "one/node_modules/same", os.urandom(16 * MIB)), root / "two/node_modules/same")
    os.sync()
    return root


@pytest.mark.mounts
def test_a_clone_counts_once_and_only_with_all_of_its_family(like_apfs):
    root = two_tasks_with_clones(like_apfs() / "root")
    alone, both = planned(root, only="/one/").estimate, planned(root).estimate
    assert [alone.low, alone.high, alone.linked] == pytest.approx([4 * MIB, 4 * MIB, 16 * MIB], abs=MIB)
    assert [both.low, both.high, both.linked] == pytest.approx([20 * MIB, 20 * MIB, 0], abs=MIB)
    assert not both.up_to


@pytest.mark.mounts
def test_a_purge_that_a_snapshot_defeats_says_so(like_apfs, tmp_path):
    disk = like_apfs()
    clone(write(disk / "root/one/node_modules/big", os.urandom(16 * MIB)), disk / "snapshot/big")
    program(tmp_path, "tmutil", f"echo '{SNAPSHOTS}'")
    plan, before = planned(disk / "root"), free(disk)
    assert [plan.estimate.low, plan.estimate.high] == pytest.approx([0, 16 * MIB], abs=MIB)
    with closing(open_context(disk / "root")) as context:
        report = apply.apply(context, Approval(plan, Authority.PERSON))
    assert free(disk) - before < MIB
    assert any("1 local snapshot" in note and "tmutil thinlocalsnapshots" in note for note in report.notes)


@pytest.mark.parametrize(
    ("status", "length", "given"), [(-1, 44, 0x1108), (0, 40, 0x108), (0, 44, 0), (0, 48, 0x1108)]
)
def test_any_surprise_from_apfs_is_no_answer(monkeypatch, status, length, given):
    def getattrlistat(folder, name, request, answer, room, options):
        struct.pack_into("=6IqQI", answer, 0, length, 1 << 31, 0, 0, 0, given, 4096, 1, 1)
        return status

    monkeypatch.setattr(macos, "_libc", lambda: SimpleNamespace(getattrlistat=getattrlistat))
    assert macos.sharing(0, "name") is None


@only_macos
def test_real_clones_on_apfs(tmp_path):
    root = two_tasks_with_clones(tmp_path / "root")
    alone, both = planned(root, only="/one/").estimate, planned(root).estimate
    assert [alone.high, alone.linked, both.high] == pytest.approx([4 * MIB, 16 * MIB, 20 * MIB], abs=MIB)
    assert not both.up_to


def titled_node(spawn):
    needs("node")
    code = "process.title = 'npm run dev'; console.log('ready'); setTimeout(() => {}, 3e5)"
    return spawn("node", "-e", code, "HYGIENE_SESSION=an-argument", env=os.environ | {"HYGIENE_RUN": "ours"})


@only_linux
def test_a_process_that_set_its_title_keeps_its_session(spawn, monkeypatch):
    pid = titled_node(spawn).pid

    def sysctl(question, count, answer, size, *_):
        assert list(question) == [1, 49, pid]
        arguments, variables = (Path(f"/proc/{pid}/{name}").read_bytes() for name in ("cmdline", "environ"))
        block = struct.pack("=i", 4) + b"/bin/node\0\0\0" + arguments.ljust(200, b"\0") + variables
        ctypes.memmove(answer, block, len(block))
        size.contents.value = len(block)
        return 0

    monkeypatch.setattr(host, "LINUX", False)
    monkeypatch.setattr(psutil.Process, "environ", lambda self: {})
    monkeypatch.setattr(macos, "_libc", lambda: SimpleNamespace(sysctl=sysctl))
    assert process_table.markers(pid, ["HYGIENE_RUN", "HYGIENE_SESSION"]) == {"HYGIENE_RUN": "ours"}


def test_an_argument_is_never_taken_for_a_variable(monkeypatch):
    def sysctl(question, count, answer, size, *_):
        block = struct.pack("=i", 3) + b"/bin/grep\0\0grep\0\0HYGIENE_RUN=theirs\0A=b=c\0"
        ctypes.memmove(answer, block, len(block))
        size.contents.value = len(block)
        return 0

    monkeypatch.setattr(macos, "_libc", lambda: SimpleNamespace(sysctl=sysctl))
    assert macos.environment(1) == {"A": "b=c"}


@only_macos
def test_a_real_title_on_macos(spawn):
    assert process_table.markers(titled_node(spawn).pid, ["HYGIENE_RUN"]) == {"HYGIENE_RUN": "ours"}


@pytest.mark.mounts(own_disk=True)
def test_library_is_read_and_a_virtual_disk_is_found_without_a_listing(home, monkeypatch):
    needs("lsof")
    configure(LOW)
    write(home / "note.md", 2 * MIB)
    raw = write(home / "Library/Containers/com.docker.docker/Data/vms/0/data/Docker.raw", 30 * MIB)
    simulator = write(home / "Library/Developer/CoreSimulator/Devices/a/data.img", 20 * MIB)
    write(home / "Library/Containers/com.apple.Notes/big", 40 * MIB)
    monkeypatch.setattr(host, "LINUX", False)
    with closing(open_context()) as context:
        found = with_usage(context, scan(context), whole=True)
    assert [finding.path for finding in found.usage[0].findings] == [
        str(raw),
        str(simulator),
        str(home / "note.md"),
    ]
    assert sum(node.size for node in found.usage[0].scan.nodes.values()) == pytest.approx(52 * MIB, abs=MIB)


def test_deep_events_count_for_the_storm_guard_and_a_new_folder_is_heard(tmp_path, monkeypatch):
    monkeypatch.setattr(host, "MACOS", True)
    root = write(tmp_path / "root/task/a/b/file").parents[3]
    with closing(FileEvents(lambda: None, lambda: None)) as events:
        events.watch([str(root)])
        (root / "new").mkdir()
        eventually(lambda: str(root / "new") in events.take([str(root)]))

        def is_muted():
            for number in range(200):
                write(root / f"task/a/b/{number}")
            assert events.take([str(root)]) <= {str(root / "task"), str(root / "new")}
            return not events._watched

        eventually(is_muted)


def test_a_durable_write_goes_past_the_drives_cache(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda fd, what: asked.append((os.fstat(fd).st_size, what)))
    write_atomically(str(tmp_path / "file"), "abc", durable=True)
    assert asked == [(3, 51)]


def test_a_terminal_that_opens_after_our_first_reading_is_known(monkeypatch):
    monkeypatch.setattr(host, "LINUX", False)
    process_table.read_table()
    known = set(psutil._psposix.get_terminal_map().values())
    with ExitStack() as terminals:
        while True:  # until one has a device that was not there before
            terminal = terminals.enter_context(Terminal("sh", "-c", "tty; read x"))
            if (name := terminal.until("\r\n")) not in known:
                break
        assert [process.terminal for process in process_table.read_table([terminal.process.pid])] == [name]
