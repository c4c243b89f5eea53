"""Budgets and the guard: what may go early, with nobody there."""

import json
import os
import re
import time
from contextlib import closing

import psutil
import pytest

from driver import dashboard
from helpers import (
    LOW,
    MB,
    ROOMY,
    SESSION,
    age,
    as_json,
    commit,
    configure,
    free,
    git,
    hygiene,
    installed,
    items,
    layout,
    open_context,
    program,
    purge,
    python,
    repository,
    small_disk,
    thresholds,
    worktree,
    write,
)
from hygiene_tui.features.alert import alert
from hygiene_tui.system.processes.resources import pressure_warnings

GUARD = "[guard]\nreclaim = true\n"


def task(root, name, days, megabytes=10):
    return installed(root / name, {"big.js": megabytes * MB}, days)


def merged_worktree(main, path, size):
    commit(worktree(main, path), {f"{path.name}.bin": b"x" * size})  # git writes zeros as holes
    git(main, "merge", "--no-ff", "-m", "merge", path.name)
    return path


def budget(root, size):
    configure(f'{ROOMY}[[roots]]\npath = "{root}"\nmax_size = "{size}"\n')


def test_the_longest_idle_proven_items_expire_until_the_root_fits(home):
    root = home / "out"
    noted, old, newer, newest = (task(root, f"{days}", days) for days in (6, 5, 3, 1))
    age(write(noted / "notes.txt").parents[1], 6)
    budget(root, "25MB")
    assert "over its budget of 25 MB" in items()[old].reason
    assert hygiene("alert").stdout == ""
    assert list(purge()) == sorted([old, newer])
    assert [
        (budget["can_be_met"], budget["size_bytes"] < 25 * MB) for budget in as_json("status")["budgets"]
    ] == [(True, True)]
    assert (noted.exists(), newest.exists()) == (True, True)


def test_what_stops_being_proven_after_the_preview_keeps_its_time(home):
    budget(home / "out", "1MB")
    modules = task(home / "out", "a", 3)
    results = purge(meanwhile=lambda: age(write(modules / "notes.txt").parents[1], 3.1))
    assert (results[modules].outcome, modules.exists()) == ("skipped", True)


async def test_a_budget_that_cannot_be_met_is_shown_and_announced_once(home):
    layout(home / "out/a", {"trace.zip": 5 * MB})
    budget(home / "out", "2MB")
    first, second = hygiene("alert"), hygiene("alert")
    assert ("which cannot be met" in first.stdout, first.returncode, second.stdout) == (True, 0, "")
    async with dashboard() as ui:
        await ui.until(lambda: "5 MB of 2 MB · cannot be met" in ui.text() and "% of budget" in ui.text())


@pytest.mark.mounts
def test_the_guard_takes_the_least_that_is_proven_idle_and_owned(tmp_path, spawn):
    root = (disk := small_disk(tmp_path / "disk", "200m")) / "out"
    installed(finished := worktree(repository(disk / "code/app"), root / "tree"), {"a.js": 10 * MB}, 0.5)
    oldest, spare = task(root, "oldest", 3), task(root, "spare", 2)
    stays = [
        task(root, "fresh", 0.02),
        task(root, "busy", 9),
        task(root, "noted", 9),
        task(disk / "code", "app", 9),
    ]
    stays += [
        layout(root / "db", {"pgdata/base/1": 10 * MB}) / "pgdata",
        write(stays[2] / "mine.txt"),
        finished,
    ]
    age(root / "noted", 9)
    server = spawn(*python(""), cwd=root / "busy")
    limits = thresholds(f"{free(disk) + 15 * MB}B", "1MB")
    configure(limits, tasks=root, repos=disk / "code")
    assert hygiene("alert").returncode == 1 and oldest.exists(), "it is opt-in"
    configure(limits + GUARD, tasks=root, repos=disk / "code")
    done = hygiene("alert")
    assert (done.returncode, (finished / "node_modules").exists(), oldest.exists(), spare.exists()) == (
        0,
        True,
        False,
        False,
    )
    assert "short of green" not in done.stdout
    for said in ("deleted 2 idle items", "Measured by df: +20", "way back: install its packages"):
        assert said in done.stdout, done.stdout
    assert as_json("log")["purges"][0]["by"] == "guard" and "The guard deleted 2" in hygiene("status").stdout
    metrics = hygiene("status", "--prometheus").stdout
    for line in ('guard_items{outcome="deleted"} 2', "guard_freed_bytes 2", "last_purge_timestamp_seconds 0"):
        assert f"\nhygiene_{line}." in metrics
    configure(thresholds("900PB", "1MB") + GUARD, tasks=root, repos=disk / "code")
    assert hygiene("alert").returncode == 1
    assert ([stay for stay in stays if not stay.exists()], server.poll()) == ([], None)
    assert not (finished / "node_modules").exists()


@pytest.mark.mounts
@pytest.mark.parametrize(
    ("need", "left"), [(4, "big small"), (15, "small"), (40, "small"), (900, "big small")]
)
def test_a_worktree_goes_only_after_scratch_if_merged_and_worth_it(tmp_path, need, left):
    root = (disk := small_disk(tmp_path / "disk", "200m")) / "out"
    main = repository(disk / "code/app")
    merged_worktree(main, root / "small", 1000)
    merged_worktree(main, root / "big", 20 * MB)
    worktree(main, root / "unchanged")
    commit(worktree(main, root / "unmerged"), {"work.txt": "work"})
    age(disk, 2)
    scratch = task(root, "task", 1, 5)
    configure(thresholds(f"{free(disk) + need * MB}B", "1MB") + GUARD, tasks=root)
    said = hygiene("alert").stdout
    assert sorted(path.name for path in root.iterdir()) == [*left.split(), "task", "unchanged", "unmerged"]
    assert (scratch.exists(), f"{disk} is still" in said) == (False, need > 25), said


@pytest.mark.parametrize(
    ("written", "held"),
    [
        ("", set()),
        ('max_age = "3d"', {"scratch", "worktree"}),
        ('max_age = "1d"', {"worktree"}),  # it waits for the longer of two limits, as in a purge
        ('[worktrees]\nmax_age = "14d"', {"worktree"}),
        ('[worktrees]\nmerged_max_age = "3d"', {"worktree"}),
        ('[worktrees]\nmerged_max_age = "1d"', set()),
        ('[[roots]]\npath = "~/out"\nmax_age = "7d"', {"scratch", "worktree"}),
    ],
)
@pytest.mark.mounts(own_disk=True)
def test_a_limit_that_the_person_wrote_holds(home, written, held):
    tree = merged_worktree(repository(home / "code/app"), home / "out/tree", 20 * MB)
    paths = {"worktree": tree, "scratch": task(home / "out", "task", 2, 1)}
    age(home, 2)
    limits = thresholds(f"{free(home) + 50 * MB}B", "1MB")
    configure(f'{limits}{GUARD}[[roots]]\npath = "~/out"\n{written}')
    hygiene("alert")
    assert {name for name, path in paths.items() if path.exists()} == held


def test_a_short_limit_does_not_replace_min_idle(home):
    recent, idle = task(home / "out", "recent", 0.02, 1), task(home / "out", "idle", 1, 1)
    configure(f'{LOW}{GUARD}[[roots]]\npath = "~/out"\nmax_age = "1min"')
    hygiene("alert")
    assert (recent.exists(), idle.exists()) == (True, False)


def test_an_edit_that_only_the_recheck_finds_is_reported_once(home):
    modules = task(home / "out", "a", 1, 1)
    age(write(modules / "pkg/big.js", "x" * MB).parents[2], 1)
    configure(LOW + GUARD, tasks=home / "out")
    first, second = hygiene("alert").stdout, hygiene("alert").stdout
    assert "skipped: " in first and "short of green" in first
    assert (second, modules.exists()) == ("", True)


@pytest.mark.mounts
def test_what_the_recheck_refuses_makes_way_for_the_next_and_is_not_chosen_again(tmp_path):
    root = (disk := small_disk(tmp_path / "disk", "200m")) / "out"
    edited, second, third = (task(root, f"{days}", days) for days in (3, 2, 1))
    age(write(edited / "pkg/big.js", "x" * 10 * MB).parents[2], 3)
    for goes, is_tried in ((second, True), (third, False)):
        configure(thresholds(f"{free(disk) + 5 * MB}B", "1MB") + GUARD, tasks=root)
        assert goes.exists()
        said = hygiene("alert").stdout
        assert (goes.exists(), edited.exists(), "skipped: " in said) == (False, True, is_tried), said
        assert said.count("Measured by df: +10") == 1


def test_a_budget_takes_an_unmerged_worktree_only_when_all_else_falls_short(home):
    tree = worktree(repository(home / "code/app"), home / "out/tree")
    commit(tree, {"work.bin": b"x" * 5 * MB})
    age(home, 5)
    newer = task(home / "out", "newer", 1)
    budget(home / "out", "12MB")
    assert [items()[path].verdict for path in (tree, newer)] == ["review", "purge"]
    budget(home / "out", "1MB")
    assert [items()[path].verdict for path in (tree, newer)] == ["purge", "purge"]


def test_the_shortfall_is_said_with_each_deletion_and_otherwise_every_six_hours(home):
    def is_said(hours, limits=LOW):
        configure(limits + GUARD, tasks=home / "out")
        messages = []
        with closing(open_context(clock=lambda: time.time() + hours * 3600)) as context:
            alert(context, lambda snapshot: "low", messages.append)
        return "short of green" in "".join(messages)

    (home / "out").mkdir()
    assert [is_said(0), is_said(0.1)] == [True, False]
    task(home / "out", "a", 1, 1)
    assert [is_said(hours) for hours in (1, 1.1, 6.5, 7.1)] == [True, False, False, True]
    assert [is_said(7.2, ROOMY), is_said(7.3)] == [False, True]


@pytest.mark.parametrize("by", ["guard", "budget"])
def test_nothing_goes_early_that_a_waiting_session_or_a_link_needs_or_that_frees_nothing(home, spawn, by):
    root, main = home / "out", repository(home / "code/app")
    paused, free_to_go, just_used = (task(root, name, 1, 1) for name in ("paused", "idle", "recent"))
    shared = installed(worktree(main, root / "lender"), {"a.js": MB})
    (worktree(main, root / "borrower") / "node_modules").symlink_to(shared)
    commit(tiny := worktree(main, root / "unmerged"), {"work.txt": "work"})
    write(home / f".claude/projects/-x/{SESSION}.jsonl", json.dumps({"cwd": str(paused.parent)}))
    age(home, 1)
    age(root / "recent", 0.02)
    spawn(*python(""), env=os.environ | {"CLAUDE_CODE_SESSION_ID": SESSION})
    if by == "guard":
        configure(thresholds("900PB", "1B") + GUARD, tasks=root)
        hygiene("alert")
    else:
        budget(root, "1kB")
        purge()
    assert [path.exists() for path in (paused, just_used, shared, tiny, free_to_go)] == [True] * 4 + [False]


def test_what_keeps_coming_back_is_left_and_its_maker_named(home):
    configure(thresholds("900PB", "1B") + GUARD + 'min_idle = "0s"', tasks=home / "out")
    for round in range(3):
        modules = task(home / "out", "loop", 0.01, 1)
        write(home / f".claude/projects/-x/{SESSION}.jsonl", json.dumps({"cwd": str(modules.parent)}))
        said = hygiene("alert").stdout
        assert modules.exists() is (round == 2)
    assert f"made again by Claude Code, session {SESSION}" in said
    assert hygiene("alert").stdout == ""


def test_the_schedule_runs_it_every_five_minutes_and_audit_checks_that(tmp_path):
    table = write(tmp_path / "crontab", "")
    program(tmp_path, "crontab", f'if [ "$1" = -l ]; then cat {table}; else cat > {table}; fi')

    def install_and_audit():
        before = next(check for check in as_json("audit", status=1)["checks"] if check["name"] == "guard")[
            "result"
        ]
        hygiene("schedule", "install", "--yes", "--backend", "cron")
        return before, table.read_text().split()[0]

    assert "reclaim = true" in hygiene("init", "--yes").stdout
    assert install_and_audit() == ("unknown", "*/30")
    configure(GUARD)
    assert [install_and_audit(), install_and_audit()] == [
        ("fail", "*/5"),
        ("unknown", "*/5"),
    ]  # until it fires


def test_memory_that_is_nearly_used_up_is_named_with_its_holder(monkeypatch):
    memory = psutil.virtual_memory()
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory._replace(available=memory.total // 50))
    assert re.search(r"memory is nearly used up: .*, pid \d+, holds", pressure_warnings()["memory"])
