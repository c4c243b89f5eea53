"""What is offered with no configuration, what a root's `match` takes, and the leaks of real tools."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import (
    age,
    configure,
    expired_task,
    git,
    hygiene,
    items,
    layout,
    purge,
    python,
    refused,
    repository,
    worktree,
    write,
)
from hygiene_tui.core.loss import Loss
from hygiene_tui.reports import rows

TAG = "Signature: 8a477f597d28d172789f06886806bc55\n"
CARGO_OUTPUT = {"CACHEDIR.TAG": TAG, ".rustc_info.json": "{}", "debug/app": "x"}


@pytest.fixture
def temp():
    return Path(os.environ["TMPDIR"])


def offered():
    return {path for path, item in items().items() if item.verdict != "keep"}


def test_with_no_configuration_much_is_offered_and_nothing_goes_unattended(home, temp, tmp_path):
    main = layout(repository(home / "code/shop"), ["node_modules/a.js"])
    expected = {
        main / "node_modules",
        worktree(main, home / "code/shop-cart"),
        worktree(main, tmp_path / "vibe-kanban/worktrees/a1"),
        layout(repository(home / "Documents/site"), ["node_modules/a.js"]) / "node_modules",
        expired_task(home / "agent-output/task") / "node_modules",
        layout(temp / "cargo-out", CARGO_OUTPUT),
    }
    layout(temp / "someone-elses", ["notes.md", "node_modules/a.js"])
    age(home)
    assert offered() == expected
    assert purge(older_than=0) == {}
    assert hygiene("init").returncode == 0
    assert offered() == expected


def test_a_worktree_and_scratch_directly_in_the_home_may_be_planned_before_and_after_init(home):
    main = repository(home / "shop")
    repository(home / "scratch/experiment")
    expected = {worktree(main, home / "shop-cart"), expired_task(home / "scratch/task") / "node_modules"}
    age(home)
    for _ in range(2):
        assert {path for path, item in items().items() if item.may_be_planned} == expected
        assert purge(older_than=0) == {}
        hygiene("init")


def test_the_dependencies_of_a_worktree_outside_every_root_are_offered(home, tmp_path):
    tree = layout(
        worktree(repository(home / "code/shop"), tmp_path / "far/cart"), ["draft.js", "node_modules/a.js"]
    )
    assert offered() == {tree / "node_modules"}
    purge(marked=[tree / "node_modules"])
    assert [(tree / name).exists() for name in ("draft.js", "node_modules")] == [True, False]


def test_scratch_directly_in_a_root_is_offered_for_review(root):
    output, task = layout(root / "cargo-out", CARGO_OUTPUT), layout(root / "builds", ["node_modules/a.js"])
    found = items(root)
    assert (found[output].verdict, task in found) == ("review", False)
    assert set(purge(root, marked=[output])) == {output, task / "node_modules", root / "control/node_modules"}
    assert not output.exists()


def test_match_owns_only_those_children_of_a_shared_folder(temp):
    leaked = [f".{number:016x}-00000000.so" for number in range(20)]
    layout(temp, [*leaked, "job-1/a", "note.txt", "jobs/a"])
    write(temp / "job-2/a")
    age(temp).joinpath("job-2/a").touch()
    configure(f'[[roots]]\npath = "{temp}"\nkind = "temp"\nmatch = [".*-00000000.so", "job-*"]')
    assert sorted(len(row.items) for row in rows.grouped(items().values())) == [1, 21]
    purge()
    assert sorted(os.listdir(temp)) == ["job-2", "jobs", "note.txt"]


def test_a_match_of_wildcards_alone_owns_no_shared_folder(temp):
    layout(temp, ["a/b", "c"])
    configure(f'[[roots]]\npath = "{temp}"\nkind = "temp"\nmatch = ["*"]')
    assert purge() == {}


@pytest.mark.parametrize("match", ["[]", '["a/b"]', '["{a,b}"]'])
def test_a_match_that_cannot_work_is_refused(match):
    configure(f'[[roots]]\npath = "/nowhere"\nmatch = {match}')
    refused(hygiene("status"), "roots[1].match")


def test_each_leak_is_one_row_and_what_lies_beside_it_stays(home, tmp_path):
    origin = repository(tmp_path / "origin")
    store = home / ".local/share/opencode/snapshot/a"
    git(tmp_path, "clone", "--bare", origin, store)
    git(store, "repack", "-ad")
    staging = home / ".codex/.tmp/marketplaces/.staging"
    for number in range(3):
        write(store / f"objects/pack/tmp_pack_{number}")
        git(tmp_path, "clone", *["--no-checkout"] * (number % 2), origin, staging / str(number))
        git(tmp_path, "clone", origin, home / f".claude/plugins/cache/temp_git_{number}")
    stays = [".claude/plugins/cache/market/plugin/index.js", ".codex/.tmp/marketplaces/live/a.json"]
    layout(home, stays, days=3)
    found = items()
    assert [(len(row.items), row.first.loss) for row in rows.grouped(found.values())] == [(3, Loss.LEAK)] * 3
    assert all(item.verdict == "review" and item.may_be_planned for item in found.values())
    assert {result.outcome for result in purge(marked=list(found)).values()} == {"deleted"}
    assert all((home / name).exists() for name in stays)
    git(store, "fsck")


def test_a_pack_that_is_being_written_stays(root, spawn):
    pack = write(repository(root / "task") / ".git/objects/pack/tmp_pack_a")
    age(root)
    assert items(root)[pack].verdict == "review"
    spawn(*python("file = open(sys.argv[1], 'a')", pack))
    assert items(root)[pack].verdict == "keep"


def test_past_pytest_runs_are_offered_but_not_the_one_in_progress(tmp_path, temp, spawn):
    test = "import os, subprocess\ndef test(tmp_path):\n subprocess.run(['git', 'init', '-q', tmp_path])\n"
    test += " (tmp_path / 'dirty').touch()\n if os.environ.get('WAIT'): print('ready', flush=True); input()"
    command = [sys.executable, "-m", "pytest", "-qs", "-p", "no:xdist", write(tmp_path / "test_it.py", test)]
    subprocess.run(command, check=True, capture_output=True)
    spawn(*command, env=os.environ | {"WAIT": "1"})
    age(temp, 1)
    found = {path.name: (path, item.verdict) for path, item in items().items()}
    assert {name: verdict for name, (_, verdict) in found.items()} == {
        "pytest-0": "review",
        "pytest-1": "keep",
    }
    over = found["pytest-0"][0]
    assert (purge(marked=[over])[over].outcome, over.exists()) == ("deleted", False)


def test_idle_logs_and_transcripts_of_any_age_can_be_marked(home):
    logs = [
        ".claude/debug/idle.txt",
        ".cache/claude-cli-nodejs/-app/mcp-logs-x/2026-01-01.jsonl",
        ".codex/log/idle.log",
    ]
    transcript = ".codex/sessions/2026/rollout-idle.jsonl"
    layout(home, [*logs, transcript], days=2)
    assert {path: (item.verdict, item.may_be_planned) for path, item in items().items()} == {
        home / transcript: ("review", False)
    } | {home / name: ("review", True) for name in logs}


@pytest.mark.parametrize(
    ("folder", "kind", "name"), [(".tmp/marketplaces/.staging", "temp", "idle"), ("log", "logs", "idle.log")]
)
def test_declaring_a_root_overrides_a_presets_doubt(home, folder, kind, name):
    root = layout(home / ".codex" / folder, [name])
    assert purge() == {}
    configure(**{kind: root})
    assert list(purge()) == [root / name]


def test_past_pytest_runs_are_found_for_a_user_with_no_name(temp, monkeypatch):
    """As in a container that was started with `--user 1234`."""
    monkeypatch.setattr("getpass.getuser", lambda: {}["no such user"])
    run = write(temp / "pytest-of-unknown/pytest-0/test_it0/out.txt").parents[1]
    age(temp)
    assert items()[run].verdict == "review"
