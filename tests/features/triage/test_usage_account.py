"""The account of a disk, and the causes, on real files."""

import os
import random
import re
from contextlib import closing

import pytest

from helpers import (
    LOW,
    MIB,
    ROOMY,
    as_json,
    configure,
    du,
    hygiene,
    layout,
    measured,
    mount,
    open_context,
    repository,
    worktree,
    write,
)
from hygiene_tui.core.facts.usage import Category
from hygiene_tui.engine.scan import scan
from hygiene_tui.features.schedule.upcoming import Upcoming
from hygiene_tui.reports import documents
from hygiene_tui.reports.disk_text import alert_message
from hygiene_tui.reports.usage_text import account
from hygiene_tui.system import host

pytestmark = pytest.mark.mounts(own_disk=True)


def outside(snapshot):
    return documents.status(snapshot, Upcoming())["outside"]


def leak(folder, count, size=8192):
    generator = random.Random(1)
    for _ in range(count):
        write(folder / f".{generator.getrandbits(64):016x}-00000000.so", size)


def test_a_new_file_outside_the_roots_leads_the_alert_and_the_status(home, root):
    configure(LOW, tasks=root)
    layout(home / "archive", {"old.tar": 30 * MIB})
    write(root / "task/build.log", 2 * MIB)
    file = write(home / "Downloads/new/model.bin", 10 * MIB)
    assert f"10.5 MB  {file} (" in hygiene("alert").stdout.partition("Written lately:\n")[2].splitlines()[0]
    found = as_json("status")["outside"]
    assert [(row["path"], row["size_bytes"], row["files"]) for row in found[:2]] == [
        (str(file), du(file), 1),
        (str(home / "archive/old.tar"), du(home / "archive/old.tar"), 1),
    ]


def test_nothing_outside_is_read_with_a_root_or_a_config(home, root, tmp_path):
    write(home / "big.bin", 5 * MIB)
    inner = write(root / "task/deep/down/core", 3 * MIB)
    assert as_json("status", "--config", configure(LOW, tmp_path / "own.toml"))["outside"] == []
    configure(LOW)
    assert as_json("status", root)["outside"] == []
    message = hygiene("alert", root).stdout
    assert str(inner) in message
    assert "big.bin" not in message


def test_measured_growth_outranks_what_was_only_written_lately(home):
    configure(LOW)
    write(home / "vm/disk.img", 20 * MIB)
    write(home / "logs/app.log", MIB)
    assert outside(measured())[0]["path"] == str(home / "vm/disk.img")
    write(home / "logs/app.log", 6 * MIB)
    for _ in range(2):  # it stays first once it has stopped
        first = outside(measured())[0]
        assert first["path"] == str(home / "logs/app.log")
        assert first["growth"]["bytes"] == pytest.approx(5 * MIB, abs=20_000)


def test_look_alikes_in_a_tools_folder_are_one_finding(home):
    configure(LOW)
    leak(home / ".claude/native", 2500, 4096)
    write(home / ".claude/native/README.md")
    snapshot = measured()
    first = documents.status(snapshot, Upcoming())["usage"][0]["causes"][0]
    assert (first["path"], first["pattern"]) == (str(home / ".claude/native"), ".<hex>-00000000.so")
    assert (first["count"], first["size_bytes"], first["in_roots"]) == (2500, 2500 * 4096, True)
    message = alert_message(snapshot, "host")
    assert "(2,500 alike files named .<hex>-00000000.so" in message


def test_one_huge_member_of_a_group_is_named_itself(tmp_path):
    configure(LOW)
    for number in range(30):
        write(tmp_path / f"tmp/job-{number}/out", 10_000)
    file = write(tmp_path / "tmp/job-7/core", 8 * MIB)
    assert outside(measured())[0]["path"] == str(file)


def test_the_account_adds_up_to_df_and_counts_hard_links_once(home_on, monkeypatch, tmp_path):
    disk = home_on()
    for name in ("CONFIG", "STATE", "CACHE"):
        monkeypatch.setenv(f"XDG_{name}_HOME", str(tmp_path / name))
    home, root = disk / "home", disk / "home/tasks"
    configure(LOW, tasks=root)
    originals = [write(root / "a/big", 8 * MIB), *(write(root / f"a/{n}", 12 * 4096) for n in range(10))]
    for folder in (root / "b", root / "c"):
        folder.mkdir()
        for file in originals:
            os.link(file, folder / file.name)
    write(home / ".claude/debug/a.txt", 2 * MIB)
    os.link(write(home / "videos/a.mp4", 5 * MIB), home / "videos/b.mp4")
    os.link(originals[0], home / "copy-of-big")
    write(disk / "someone-else/x", 7 * MIB)
    write(mount("-t", "tmpfs", "tmpfs", home / "other-disk") / "x", 9 * MIB)
    with write(home / "gone", 3 * MIB).open():
        (home / "gone").unlink()
        status = as_json("status")
    (usage,) = [entry for entry in status["usage"] if entry["mount"] == str(disk)]
    assert {part["path"] or part["category"]: part["size_bytes"] for part in usage["parts"]} == {
        "tasks": du(root),
        "agent data": 2 * MIB,
        str(home / "videos"): 5 * MIB,
        "deleted but open": 3 * MIB,
        "not read": 7 * MIB,
    }
    (volume,) = [entry for entry in status["volumes"] if entry["mount"] == str(disk)]
    assert sum(part["size_bytes"] for part in usage["parts"]) == volume["used_bytes"]
    assert volume["outside_roots_bytes"] == 15 * MIB
    assert usage["in_memory"]


def test_worktrees_leave_the_task_that_holds_them(root):
    tree = worktree(repository(root / "shop"), root / "shop/.trees/one")
    write(tree / "node_modules/blob", 2 * MIB)
    with closing(open_context(root)) as context:
        snapshot = scan(context)
    parts = {part.category: part.size for part in account(snapshot, snapshot.volumes[0])}
    assert parts[Category.WORKTREES] == du(tree)
    assert parts[Category.TASKS] == du(root / "shop") + du(root / "control") - du(tree)


def test_a_disk_out_of_inodes_is_ranked_by_entries_and_called_ram(home_on):
    disk = home_on(options=",nr_inodes=600")
    configure(ROOMY)
    write(disk / "home/big.bin", 20 * MIB)
    with pytest.raises(OSError, match="No space"):
        for number in range(600):
            write(disk / f"tmp/spool/lock.{number}", "")
    lines = hygiene("alert").stdout.splitlines()
    assert re.search(rf"Cause: .*{disk}/tmp/spool \(5\d\d alike files named lock.<n>", lines[1])
    assert lines[2] == "  Most entries:"
    assert any("It is RAM" in line for line in lines)


def test_a_scan_that_runs_out_of_time_says_so_and_calls_nothing_deleted(home):
    configure(LOW)
    write(home / "a/big.bin", 2 * MIB)
    measured()
    hurried = measured(seconds=0)
    assert re.search(r"The scan was partial: \d+ folders not read to the end", alert_message(hurried, "host"))
    assert documents.status(hurried, Upcoming())["usage"][0]["partial"]
    assert hurried.usage[0].change.causes == ()


def test_links_and_the_private_folders_of_macos_are_not_entered(home, tmp_path, monkeypatch):
    configure(LOW)
    write(home / "Documents/big.bin", 5 * MIB)
    (home / "link").symlink_to(write(tmp_path / "elsewhere/big.bin", 5 * MIB).parent)
    file = write(home / "work/small.bin", MIB)
    monkeypatch.setattr(host, "LINUX", False)
    snapshot = measured()
    assert [row["path"] for row in outside(snapshot)] == [str(file)]
    assert "1 private folder left alone" in alert_message(snapshot, "host")


def test_odd_names_stay_text_and_survive_the_store(home):
    configure(LOW)
    file = write(home / os.fsdecode(b"a\x1b[31m\n\xff.bin"), 2 * MIB)
    assert "a\\x1b[31m\\n\\xff.bin" in alert_message(measured(), "host")
    write(file, 4 * MIB)
    assert outside(measured())[0]["growth"]["bytes"] == 2 * MIB
