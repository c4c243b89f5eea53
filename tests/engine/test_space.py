"""What will really come back, measured on real filesystems; thresholds; trends."""

import os
import subprocess
from contextlib import closing

import pytest

from helpers import (
    DAY,
    MB,
    MIB,
    ROOMY,
    age,
    as_json,
    configure,
    du,
    free,
    items,
    layout,
    loop_disk,
    open_context,
    python,
    small_disk,
    write,
)
from hygiene_tui.core.facts.space import DfReading, thinned, trend, with_thresholds
from hygiene_tui.engine import plans
from hygiene_tui.engine.scan import scan
from hygiene_tui.system import host

GB = 10**9


def settle(disk):
    for _ in range(2):
        subprocess.run(["sync", "-f", disk], check=True)
    return free(disk)


def purged(disk):
    """The estimate, the reported delta, and what df itself says."""
    age(disk / "root")
    before = settle(disk)
    result = as_json("purge", disk / "root", "--yes")
    (volume,) = result["volumes"]
    assert volume["mount"] == str(disk)
    return result, volume["freed_bytes"], settle(disk) - before


def reflink(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["cp", "--reflink=always", source, target], check=True)


@pytest.mark.mounts
@pytest.mark.parametrize(
    ("fstype", "share"), [("ext4", os.link), ("xfs", os.link), ("xfs", reflink), ("btrfs", reflink)]
)
def test_shared_space_is_not_promised(tmp_path, fstype, share):
    disk = loop_disk(tmp_path / "disk", fstype)
    scratch = write(disk / "root/task/node_modules/own", os.urandom(20 * MIB)).parent
    for number in range(10):
        share(write(disk / f"store/{number}", os.urandom(10 * MIB)), scratch / str(number))
    result, reported, real = purged(disk)
    assert result["items"][0]["size_bytes"] == pytest.approx(120 * MIB, abs=MIB)
    assert [real, reported, result["estimate"]["low_bytes"]] == pytest.approx([20 * MIB] * 3, abs=MIB)
    assert ("hard links" if share is os.link else "shared with other files") in result["notes"][0]


@pytest.mark.mounts
def test_a_plan_takes_more_when_its_choice_is_all_clones(tmp_path):
    disk = loop_disk(tmp_path / "disk", "xfs")
    reflink(write(disk / "root/a/node_modules/big", os.urandom(40 * MIB)), disk / "root/a/node_modules/again")
    for name in "bcd":
        write(disk / f"root/{name}/node_modules/own", os.urandom(20 * MIB))
    age(disk / "root")
    goal = settle(disk) + 55 * MIB
    result = as_json("purge", disk / "root", "--free", f"{goal}B", "--yes")
    assert settle(disk) >= goal
    assert [row["outcome"] for row in result["items"]].count("deleted") == 2


def test_links_count_once_all_of_them_are_selected(tmp_path):
    root = tmp_path / "root"
    original = write(root / "one/node_modules/blob", 4 * MIB)
    os.link(original, write(root / "two/node_modules/x", "").with_name("blob"))
    age(root)
    assert as_json("purge", root)["estimate"]["low_bytes"] == pytest.approx(4 * MIB, abs=20_000)
    write(root / "two/today.md")
    assert as_json("purge", root)["estimate"]["high_bytes"] < 20_000
    assert as_json("status", root)["volumes"][0]["ready_bytes"] < 20_000


@pytest.mark.mounts
@pytest.mark.parametrize("fstype", ["xfs", "btrfs"])
def test_clones_inside_the_target_count_once_at_the_high_end(tmp_path, fstype):
    disk = loop_disk(tmp_path / "disk", fstype)
    reflink(write(disk / "root/task/builds/a", os.urandom(40 * MIB)), disk / "root/task/builds/b")
    result, reported, real = purged(disk)
    assert result["estimate"]["low_bytes"] < MIB
    assert [real, reported, result["estimate"]["high_bytes"]] == pytest.approx([40 * MIB] * 3, abs=MIB)


@pytest.mark.mounts
def test_compressed_extents_are_in_the_high_end_alone(tmp_path):
    disk = loop_disk(tmp_path / "disk", "btrfs", options=",compress-force=zstd")
    write(disk / "root/task/builds/text", b"a" * 64 * MIB)
    result, _, real = purged(disk)
    assert result["estimate"]["low_bytes"] <= real < 4 * MIB < result["estimate"]["high_bytes"]


def test_a_sparse_file_counts_its_blocks(root):
    file = write(root / "task/builds/disk.img", 4 * MIB)
    os.truncate(file, 10 * 2**30)
    assert items(age(root))[file.parent].size == du(file.parent) < 5 * MIB


def test_a_deleted_file_is_shown_with_its_process(root, spawn):
    file = write(root / "task/huge.output", 8 * MIB)
    process = spawn(*python("file = open(sys.argv[1]); os.unlink(sys.argv[1])", file))
    (held,) = [row for row in as_json("status", root)["held_open"] if row["path"] == str(file)]
    assert (held["pid"], held["size_bytes"]) == (process.pid, pytest.approx(8 * MIB, abs=8192))


@pytest.mark.mounts
def test_where_sharing_cannot_be_known_it_says_up_to(tmp_path, monkeypatch):
    disk = loop_disk(tmp_path / "disk", "xfs")
    layout(disk / "root/task", {"builds/a": 5 * MIB})
    monkeypatch.setattr(host, "LINUX", False)
    with closing(open_context(disk / "root")) as context:
        found = scan(context).found.items
        estimate = plans.plan(context, found, found).estimate
    assert (estimate.up_to, estimate.low, estimate.high) == (True, 0, 5 * MIB)


@pytest.mark.parametrize(
    ("total", "free", "level"),
    [
        (1000, 100, "ok"),
        (1000, 99.9, "low"),
        (1000, 50, "low"),
        (1000, 49.9, "critical"),
        (100, 50, "ok"),
        (100, 49, "low"),
        (100, 24, "critical"),
    ],
)
def test_default_thresholds(total, free, level):
    volume = with_thresholds(DfReading("/", "ext4", total * GB, 0, int(free * GB)), None, None)
    assert (volume.level, volume.scaled) == (level, total < 200)


def test_configured_thresholds_are_literal():
    assert with_thresholds(DfReading("/", "ext4", 80 * GB, 0, 70 * GB), 100 * GB, 50 * GB).level == "low"


@pytest.mark.mounts
def test_running_out_of_inodes_is_critical(tmp_path):
    disk = small_disk(tmp_path / "disk", options=",nr_inodes=50")
    with pytest.raises(OSError):
        layout(disk / "task", dict.fromkeys(map(str, range(60)), ""))
    configure(ROOMY)
    assert [(volume["level"], volume["out_of_inodes"]) for volume in as_json("status", disk)["volumes"]] == [
        ("critical", True),
        ("ok", False),
    ]


def test_a_trend_needs_a_steady_change():
    falling = [(second, 60 * GB - second * 20 * MB) for second in range(60)]
    assert trend(falling) == -20 * MB
    assert trend(falling[:2]) is None
    assert trend([(second, 60 * GB + (second > 57) * GB) for second in range(60)]) is None
    assert (
        trend([(second, 60 * GB + (second > 50) * GB + (second > 57) * GB) for second in range(60)]) is None
    )
    assert trend([(second, 60 * GB + second * 20 * MB) for second in range(60)]) == 20 * MB
    assert trend([*falling, *((second, falling[-1][1]) for second in range(60, 400))]) is None


def test_history_stays_small_and_reaches_back():
    samples = []
    for now in range(0, 100 * DAY, 1800):
        samples = [*thinned(samples, now), (now, now)]
    assert len(samples) < 150
    assert now - samples[0][0] > 60 * DAY
