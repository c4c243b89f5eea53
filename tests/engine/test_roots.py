"""The four kinds of root, their limits, and roots that overlap."""

import os
from contextlib import closing
from pathlib import Path

import pytest

from helpers import (
    age,
    as_json,
    configure,
    du,
    expired_task,
    items,
    layout,
    look,
    open_context,
    purge,
    repository,
    worktree,
    write,
)
from hygiene_tui.core.report import Approval, Authority
from hygiene_tui.engine import apply as purging
from hygiene_tui.engine import plans
from hygiene_tui.engine.scan import scan


@pytest.mark.parametrize(
    ("kind", "path", "limit"),
    [("tasks", "a/node_modules", 7), ("temp", "a", 2), ("logs", "a/node_modules/x.log", 30)],
)
def test_each_kind_has_its_limit(tmp_path, kind, path, limit):
    root = tmp_path / "root"
    configure(**{kind: root})
    verdicts = []
    for days in (0, limit - 0.01, limit + 0.01):
        layout(root, ["a/node_modules/x.log"], days)
        verdicts.append(items()[root / path].verdict)
    assert verdicts == ["keep", "review", "purge"]
    purge()
    assert not (root / path).exists()
    assert (root / path).parent.exists()


def test_repos_lose_only_worktrees(tmp_path):
    main = layout(repository(tmp_path / "code/team/app"), ["node_modules/a.js"])
    old, young = worktree(main, tmp_path / "code/old"), worktree(main, tmp_path / "code/young")
    age(young, 13)
    age(main)
    configure(repos=tmp_path / "code")
    assert {path: item.verdict for path, item in items().items()} == {
        main / "node_modules": "review",
        old: "purge",
        young: "review",
    }
    assert list(purge()) == [old]


def test_a_root_that_is_a_checkout_is_one_task(tmp_path):
    main = layout(repository(tmp_path / "app"), ["node_modules/a.js", "docs/node_modules/b.js"])
    assert [task.path for task in look(main).found.tasks] == [str(main)]
    assert set(purge(main)) == {main / "node_modules", main / "docs/node_modules"}


def test_stripping_scratch_does_not_change_the_age(root):
    task = layout(root / "task", ["report.md", "a/node_modules/x", "builds/y"], days=40)
    age(task / "a/node_modules/x", 9)
    before = {task.path: task.newest for task in look(root).found.tasks}
    assert len(purge(root)) == 3
    assert {task.path: task.newest for task in look(root).found.tasks} == pytest.approx(before, abs=0.001)


def test_review_goes_only_by_a_persons_hand(root):
    young = expired_task(root / "young", days=1) / "node_modules"
    with closing(open_context(root)) as context:
        found = scan(context).found.items
        purging.apply(context, Approval(plans.plan(context, found, found), Authority.UNATTENDED))
    assert young.exists()
    assert purge(root, marked=[young])[young].outcome == "deleted"


def test_keep_cannot_be_marked(root):
    active = expired_task(root / "active", days=0) / "node_modules"
    assert active not in purge(root, marked=[active])
    assert active.exists()


def test_older_than_replaces_the_limit(root):
    young = expired_task(root / "young", days=2)
    as_json("purge", root, "--yes", "--older-than", "3d")
    assert (young / "node_modules").exists()
    as_json("purge", root, "--yes", "--older-than", "1 day")
    assert not (young / "node_modules").exists()


@pytest.mark.parametrize("variable", ["HOME", "TMPDIR", "XDG_CACHE_HOME"])
def test_a_shared_root_never_makes_anything_purge(variable):
    shared = Path(os.environ[variable])
    task = expired_task(shared / "project")
    assert items(shared)[task / "node_modules"].verdict == "review"
    configure(temp=shared)
    assert purge(older_than=0) == {}


def test_repeated_and_nested_roots_count_once(root, tmp_path):
    inner = expired_task(root / "group/inner")
    (tmp_path / "alias").symlink_to(root)
    status = as_json("status", root, f"{root}/", tmp_path / "alias", root / "group")
    assert sum(task["size_bytes"] for task in status["tasks"]) in (
        du(root / "control") + du(inner),
        du(root) - root.stat().st_blocks * 512,
    )
    assert sorted(item["path"] for item in as_json("purge", root, root / "group")["items"]) == [
        str(root / "control/node_modules"),
        str(inner / "node_modules"),
    ]


def test_the_stricter_verdict_wins(root):
    inner = expired_task(root / "group/inner")
    write(root / "group/today.md")
    assert set(purge(root, root / "group")) == {root / "control/node_modules"}
    assert (inner / "node_modules").exists()


def test_a_temp_root_cannot_take_what_a_tasks_root_keeps(root):
    task = expired_task(root / "outer/task")
    configure(temp=age(root), tasks=root / "outer")
    purge()
    assert (task / "report.md").exists()
    configure(f'[[roots]]\npath = "{root}"\n', temp=root)
    purge()
    assert (task / "report.md").exists()


def test_our_own_state_is_never_a_candidate(root, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(root / "state"))
    layout(root / "state", ["hygiene/journal.jsonl"])
    configure(temp=root)
    assert items()[root / "state"].verdict == "keep"


def test_a_logs_root_spares_checkouts_and_databases(root):
    repository(root / "app")
    layout(root, ["state.sqlite", "old.log"])
    configure(logs=root)
    assert set(purge()) == {root / "old.log"}


def test_the_configuration_extends_the_rules(root):
    task = layout(root / "task", ["out/a", "site.toml", "docs/out/b"])
    configure('[[scratch]]\nname = "out"\nbeside = ["site.toml"]')
    assert set(purge(root)) == {task / "out", root / "control/node_modules"}


def test_with_no_configuration_the_current_repository_is_shown(tmp_path):
    main = repository(tmp_path / "app")
    tree = worktree(main, tmp_path / "tree")
    status = as_json("status", cwd=tree)
    assert [task["path"] for task in status["tasks"]] == [str(main)]
    assert [(row["path"], row["stale"], row["dirty"]) for row in status["worktrees"]] == [
        (str(tree), True, False)
    ]
    assert not any(item["selected"] for item in as_json("purge", cwd=main)["items"])
