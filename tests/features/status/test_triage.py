"""Growth, writers, back to green, and the presets."""

import os
import time
from pathlib import Path

import pytest

from helpers import (
    HYGIENE,
    MB,
    MIB,
    ROOMY,
    SESSION,
    as_json,
    configure,
    du,
    free,
    hygiene,
    items,
    layout,
    look,
    measured,
    purge,
    python,
    repository,
    small_disk,
    thresholds,
    worktree,
    write,
)
from hygiene_tui.core.snapshot import Growth
from terminal import Terminal

WRITER = """file = open(sys.argv[1], 'ab', 0); print('ready', flush=True)
while True: file.write(b'x' * 100_000); time.sleep(0.05)"""


def test_a_runaway_file_is_named_with_its_writer(root, spawn):
    file = write(root / "task/a/b/c/node_modules/d/e.output")
    process = spawn(*python(WRITER, file))
    status = as_json("status", root)
    assert (str(file), process.pid) in [(writer["path"], writer["pid"]) for writer in status["writers"]]
    assert [task["path"] for task in status["recent"]] == [str(root / "task")]


@pytest.mark.mounts
def test_growth_and_the_trend_are_kept_between_runs(tmp_path):
    disk, now = small_disk(tmp_path / "disk", "200m"), time.time()
    configure(thresholds("150MB", "50MB"))
    for step in range(4):
        write(disk / f"root/task/{step}", 20 * MIB)
        snapshot = measured(disk / "root", clock=lambda step=step: now + step * 1800, whole=False)
        assert step >= 2 or not any(volume.rate for volume in snapshot.volumes)
    (volume,) = [volume for volume in snapshot.volumes if volume.mount == str(disk)]
    assert volume.rate == pytest.approx(-20 * MIB / 1800, rel=0.01)
    assert volume.seconds_until(volume.critical) == pytest.approx(
        (120 * MIB - 50 * MB) / (20 * MIB) * 1800, rel=0.01
    )
    assert snapshot.growth_of_task(snapshot.found.tasks[0]) == Growth(60 * MIB, pytest.approx(5400))


@pytest.fixture
def crowded(tmp_path):
    """20 MiB free of 100; 20 expired; 10 each for review, idle for 1, 3 and 5 days; 30 outside."""

    def build():
        disk = small_disk(tmp_path / "disk", "100m")
        for name, days in (("old-a", 30), ("old-b", 40), ("day-1", 1), ("day-3", 3), ("day-5", 5)):
            layout(disk / "root" / name, {"builds/blob": 10 * MIB}, days)
        write(disk / "outside", 30 * MIB)
        configure(ROOMY)
        return disk

    return build


def selected(result):
    return sorted(Path(item["path"]).parent.name for item in result["items"] if item["selected"])


@pytest.mark.mounts
def test_free_builds_the_least_disruptive_plan(crowded, home, tmp_path):
    disk = crowded()
    (volume,) = [
        volume for volume in as_json("status", disk / "root")["volumes"] if volume["mount"] == str(disk)
    ]
    assert volume["outside_roots_bytes"] == 30 * MIB
    assert selected(as_json("purge", disk / "root", "--free", "15MiB")) == []
    assert len(selected(as_json("purge", disk / "root", "--free", "25MiB"))) == 1
    assert selected(as_json("purge", disk / "root", "--free", "55MiB")) == [
        "day-3",
        "day-5",
        "old-a",
        "old-b",
    ]
    assert "Not enough" in hygiene("purge", disk / "root", "--free", "90MiB").stdout


@pytest.mark.mounts
def test_free_with_yes_leaves_review_alone_and_says_so(crowded):
    disk = crowded()
    result = as_json("purge", disk / "root", "--free", "55MiB", "--yes", status=1)
    assert (selected(result), result["enough"]) == (["old-a", "old-b"], False)
    assert result["shortfall"] == [{"mount": str(disk), "short_bytes": 15 * MIB}]
    assert free(disk) == 40 * MIB


@pytest.mark.mounts
def test_free_takes_review_when_a_person_agrees(crowded):
    disk = crowded()
    with Terminal(*HYGIENE, "purge", disk / "root", "--free", "45MiB") as terminal:
        terminal.until("[y/N]")
        terminal.type("y\n")
        terminal.until(f"+31.5 MB  on {disk}, measured by df")
    assert [path.parent.name for path in sorted(disk.glob("root/*/builds"))] == ["day-1", "day-3"]


SACRED = [
    ".claude/projects/shop/memory/MEMORY.md",
    ".claude/projects/shop/memory/facts.jsonl",
    ".claude/settings.json",
    ".claude/.credentials.json",
    ".claude/plugins/x/node_modules/a.js",
    ".codex/plugins/cache/p/node_modules/a.js",
    ".codex/state.sqlite-wal",
    ".codex/sessions/index.sqlite",
    ".gemini/tmp/shop/memory/notes.md",
    ".local/share/opencode/opencode.db",
]
LOGS = [".claude/debug/1.txt", ".gemini/tmp/shop/logs/a.log", ".local/share/opencode/log/a.log"]
TRANSCRIPTS = [
    ".claude/projects/shop/1.jsonl",
    ".codex/sessions/2026/a.jsonl",
    ".gemini/tmp/shop/chats/a.json",
]
UNDOCUMENTED = [".codex/archived_sessions/a.jsonl", ".cursor/projects/p/agent-transcripts/a.txt"]


def test_presets_are_an_allow_list(home, tmp_path):
    layout(home, SACRED + LOGS + TRANSCRIPTS + UNDOCUMENTED)
    temp = layout(
        tmp_path / "tmp",
        [f"claude-{os.getuid()}/-shop/{SESSION}/tasks/1.output", "gemini-shell-1/x", "someone-elses/x"],
    )
    going = [
        *(home / name for name in LOGS),
        temp / f"claude-{os.getuid()}/-shop/{SESSION}",
        temp / "gemini-shell-1",
    ]
    for_review = [home / name for name in TRANSCRIPTS + UNDOCUMENTED]
    assert {path: item.verdict for path, item in items().items()} == dict.fromkeys(
        going, "purge"
    ) | dict.fromkeys(for_review, "review")
    configure('[presets]\ntranscripts = "purge"')
    assert set(purge()) == {*going, *(home / name for name in TRANSCRIPTS)}
    assert all((home / name).exists() for name in SACRED + UNDOCUMENTED)


def test_a_tools_home_is_measured_once(home):
    layout(home / ".claude", {"debug/a.txt": MIB, "projects/p/1.jsonl": MIB, "plugins/big": MIB})
    assert sum(task.size for task in look().found.tasks) == du(home / ".claude")


def test_presets_find_worktrees(home):
    main = repository(home / "code/shop")
    trees = [
        worktree(main, main / ".claude/worktrees/one"),
        worktree(main, home / ".codex/worktrees/ab12/shop", "--detach"),
    ]
    unsure = worktree(main, home / ".cursor/worktrees/shop/two")
    assert {path: item.verdict for path, item in items().items()} == dict.fromkeys(trees, "purge") | {
        unsure: "review"
    }
    assert set(purge()) == set(trees)


@pytest.mark.parametrize(
    ("variable", "file"),
    [
        ("CLAUDE_CONFIG_DIR", "debug/a.txt"),
        ("GEMINI_CLI_HOME", ".gemini/tmp/p/logs/a.log"),
        ("XDG_DATA_HOME", "opencode/log/a.log"),
        pytest.param("CLAUDE_CODE_TMPDIR", f"claude-{os.getuid()}/-p/{SESSION}", id="CLAUDE_CODE_TMPDIR"),
    ],
)
def test_presets_honour_their_variables(tmp_path, monkeypatch, variable, file):
    monkeypatch.setenv(variable, str(layout(tmp_path / "moved", [file])))
    assert list(purge()) == [tmp_path / "moved" / file]


def test_a_link_in_place_of_a_preset_folder_is_ignored(home, tmp_path):
    (tmp_path / f"tmp/claude-{os.getuid()}").symlink_to(layout(home / "Documents", ["tax/2025/return.pdf"]))
    assert items() == {}


def test_presets_can_be_turned_off(home, root, tmp_path):
    layout(home, LOGS)
    assert items(config_file=str(configure(file=tmp_path / "own.toml"))) == {}
    assert list(items(root)) == [root / "control/node_modules"]
    configure('[presets]\nskip = ["Claude", "gemini"]')
    assert list(items()) == [home / LOGS[2]]
    configure("[presets]\nenabled = false")
    assert items() == {}


def test_thousands_of_logs_are_one_row(home):
    layout(home / ".claude/debug", [f"{number}.txt" for number in range(2000)])
    out = hygiene("purge").stdout
    assert "debug/… (2,000 files)" in out
    assert out.count("\n") < 10
