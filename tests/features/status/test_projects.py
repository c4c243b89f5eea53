"""Who costs what, what there is to decide, and what happens next."""

import json
import os
import re
import time
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import (
    DAY,
    MB,
    SESSION,
    age,
    as_json,
    commit,
    configure,
    du,
    git,
    hygiene,
    installed,
    layout,
    look,
    program,
    repository,
    worktree,
    write,
)
from hygiene_tui.core.ledger import total
from hygiene_tui.engine.projects import owners


def projects():
    return {project["name"]: project for project in as_json("status")["projects"]}


def test_a_project_has_its_worktrees_clones_and_agent_logs(home, tmp_path):
    web = repository(home / "code/web")
    git(web, "remote", "add", "origin", "git@example.invalid:team/web.git")
    for path in (web / ".claude/worktrees/a", home / ".codex/worktrees/b/web", home / "elsewhere/c"):
        installed(worktree(web, path), {"big.js": 2 * MB})
    git(home, "clone", web, clone := tmp_path / "tmp/web-review")
    git(clone, "remote", "set-url", "origin", "https://example.invalid/team/web")
    installed(clone, {"big.js": 2 * MB})
    write(home / f".claude/projects/-any/{SESSION}.jsonl", json.dumps({"cwd": str(web)}))
    write(home / f".claude/debug/{SESSION}.txt", 2 * MB)
    write(home / ".claude/debug/other.txt", 3 * MB)
    repository(home / "code/api")
    found = projects()
    assert (list(found), found["web"]["worktrees"]) == (["web", "agent data", "api"], 3)
    assert [found[name]["size_bytes"] // MB for name in ("web", "agent data")] == [10, 3]
    assert hygiene("status").stdout.partition("\nProjects")[2].splitlines()[2].split()[0] == "web"


PLACES = ("a", "b", "b/tree", "b/other", "c")


@settings(max_examples=12)
@given(st.lists(st.lists(st.sampled_from(PLACES), min_size=1, max_size=4), max_size=6))
def test_no_total_counts_a_hard_link_or_a_nested_folder_twice(tmp_path_factory, files):
    root = tmp_path_factory.mktemp("root")
    main = repository(root / "b")
    for name in ("tree", "other"):
        worktree(main, main / name)
    for number, places in enumerate(files):
        first = write(root / places[0] / f"node_modules/{number}", MB // 2 * (number + 1))
        for copy, place in enumerate(places[1:]):
            (root / place / "node_modules").mkdir(parents=True, exist_ok=True)
            os.link(first, root / place / f"node_modules/{number}-{copy}")
    snapshot = look(age(root))
    assert sum(project.size for project in owners(snapshot.found).found) == pytest.approx(
        du(root), abs=20_000
    )
    assert sum(volume.in_roots for volume in snapshot.volumes) == pytest.approx(du(root), abs=20_000)
    assert total(snapshot.found.items) <= du(root)


@pytest.fixture
def machine(home):
    web = repository(home / "code/web", **{"package-lock.json": "{}", "package.json": "{}"})
    for name in "abcdefghijklmn":
        tree = worktree(web, home / "code/trees" / name)
        if name in "ab":
            commit(tree, {name: name})
        installed(tree, {"big.js": MB}, days=3)
    layout(home / ".claude/debug", [f"{number}.txt" for number in range(30)], days=3)
    layout(home / ".claude/projects", [f"-x/{number}.jsonl" for number in range(30)])
    return web


def test_the_preview_is_a_few_decisions_on_one_screen(machine):
    decided = {decision["title"]: decision for decision in as_json("purge", "--dry-run")["decisions"]}
    assert {title: decision["loses"] for title, decision in decided.items()} == {
        "12 finished worktrees": "nothing",
        "2 clean worktrees or clones": "nothing; commits stay",
        "30 logs": "them, for good",
        "30 transcripts": "them, for good",
    }
    assert not any("node_modules" in path for decision in decided.values() for path in decision["paths"])
    assert decided["12 finished worktrees"]["frees_bytes"] == pytest.approx(12 * MB, rel=0.05)
    brief, whole = (hygiene("purge", "--dry-run", *flag).stdout for flag in ((), ("--all",)))
    assert brief.count("\n") <= 23 and all(title in brief for title in decided)
    assert whole.count("/debug/") == 30
    assert re.search(r"14\.\d MB can go, nothing lost", hygiene("status").stdout)


def test_the_report_has_the_decisions_of_the_preview(root):
    installed(root / "app", {"big.js": 2 * MB})
    for out in (hygiene("purge", root, "--yes").stdout.partition("measured by df")[2], hygiene("log").stdout):
        assert re.search("2 MB  2 dependency or build folders +you lose a reinstall", out)


def test_audit_names_the_habit_and_its_cure(machine):
    said = [habit["text"] for habit in as_json("audit", status=1)["habits"]]
    assert said[0].startswith("14 npm installs of one lockfile cost 14.") and "pnpm would share" in said[0]
    assert said[1].startswith("12 finished worktrees")


def test_the_next_purge_takes_what_has_expired_by_then(home, tmp_path):
    for name, days in (("old", 9), ("nearly", 6.9999), ("new", -1)):
        installed(home / "tasks" / name, {"big.js": 2 * MB}, days=days)
    configure(tasks=home / "tasks")
    assert as_json("status")["schedule"] == {"next_purge": None, "frees_bytes": None, "hooks": [], "jobs": []}
    table = write(tmp_path / "crontab", "")
    program(tmp_path, "crontab", f'if [ "$1" = -l ]; then cat {table}; else cat > {table}; fi')
    (home / ".claude").mkdir()
    hygiene("hook", "install", "--yes")
    said = hygiene("schedule", "install", "--yes", "--backend", "cron").stdout
    assert "The next purge runs on Monday at 12:10" in said and "Hooks are on for Claude Code" in said
    found = as_json("status")["schedule"]
    assert datetime.fromtimestamp(found["next_purge"]).strftime("%a %H:%M") == "Mon 12:10"
    assert 0 < found["next_purge"] - time.time() <= 7.1 * DAY
    assert found["frees_bytes"] == pytest.approx(4 * MB, rel=0.05)
    assert as_json("status", home / "tasks")["schedule"]["frees_bytes"] is None
    write(table, table.read_text().replace("10 12 * * 1", "0 3 * * *"))
    assert "at a time of your own" in hygiene("status").stdout
