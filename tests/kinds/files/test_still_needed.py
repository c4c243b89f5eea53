"""Layouts in which something else still needs an item that looks idle."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from helpers import (
    SESSION,
    age,
    as_json,
    configure,
    expired_task,
    git,
    items,
    layout,
    purge,
    python,
    repository,
    survives,
    worktree,
    write,
)
from hygiene_tui.core.objection import Code
from hygiene_tui.core.units import HOUR

ENDED = SESSION.replace("0", "1")


@pytest.mark.parametrize("sign", ["process", "transcript", "record"])
def test_the_scratchpad_of_a_live_session_is_kept(home, spawn, sign):
    temp = Path(os.environ["TMPDIR"], f"claude-{os.getuid()}")
    layout(temp, [f"-app/{SESSION}/scratchpad/plan.md", f"-app/{ENDED}/scratchpad/plan.md"], days=3)
    if sign == "process":
        spawn(*python(""), env=os.environ | {"CLAUDE_CODE_SESSION_ID": SESSION})
    elif sign == "record":
        write(
            home / ".claude/sessions/1.json",
            json.dumps({"pid": spawn(*python("")).pid, "sessionId": SESSION}),
        )
    else:
        layout(home / ".claude/projects", [f"-app/{SESSION}.jsonl"], days=0.2)
    rows = as_json("purge", "--free", "900PB", status=1)["items"]
    found = {Path(row["path"]).name: row for row in rows}
    assert (found[SESSION]["verdict"], found[SESSION]["selected"]) == ("keep", False)
    assert found[SESSION]["objections"][0]["code"] == Code.IN_USE
    assert SESSION in found[SESSION]["reason"]
    purge()
    assert os.listdir(temp / "-app") == [SESSION]


def test_a_session_that_works_in_a_worktree_is_activity(home, tmp_path):
    main = repository(tmp_path / "main")
    used, control = (
        age(worktree(main, home / f".codex/worktrees/{name}/app", "--detach"), 20) for name in "ab"
    )
    line = json.dumps({"type": "session_meta", "payload": {"cwd": str(used)}})
    layout(home / ".codex/sessions", {f"2026/12/25/rollout-{SESSION}.jsonl": line}, days=1 / 24)
    item = items()[used]
    assert item.has_objection(Code.TOO_YOUNG)
    assert (time.time() - item.newest) // HOUR == 1
    assert list(purge()) == [control]


@pytest.mark.parametrize("kind", ["temp", "logs"])
@pytest.mark.parametrize("name", ["old.log", "old/deep/old.log"])
@pytest.mark.parametrize("command", ["mv", "cp -a"])
def test_age_starts_no_earlier_than_arrival(tmp_path, kind, name, command):
    root, elsewhere = layout(tmp_path / "root", ["control.log"]), layout(tmp_path / "elsewhere", [name])
    configure(**{kind: root})
    assert [item.verdict for item in items().values()] == ["purge"]
    subprocess.run([*command.split(), elsewhere / name.partition("/")[0], root], check=True)
    purge()
    assert (root / name).exists()
    age(root)
    purge()
    assert not (root / name).exists()


@pytest.mark.parametrize("absolute", [False, True])
def test_a_link_into_scratch_needs_review(root, tmp_path, absolute):
    task = layout(root / "task", ["builds/42/report.html"])
    (tmp_path / "alias").symlink_to(task)
    (task / "report.html").symlink_to((tmp_path / "alias" if absolute else Path()) / "builds/42/report.html")
    survives(root, age(task) / "builds", "review", Code.LINKED_TO, naming="report.html")


def test_a_link_from_what_stays_counts_all_the_way_down(root):
    task = layout(root / "task", ["builds/a.js", ".next/b.js"])
    (task / "site").symlink_to("builds")
    (task / "builds/static").symlink_to("../.next")
    survives(root, age(task) / ".next", "review", Code.LINKED_TO, naming="builds/static")


def test_links_from_what_goes_too_and_a_package_managers_own_do_not_count(root):
    task = layout(
        root / "task", ["node_modules/.pnpm/a/index.js", "web/node_modules/.hygiene-keep", "builds/1/a"]
    )
    (task / "web/node_modules/a").symlink_to("../../node_modules/.pnpm/a")
    (task / "builds/latest").symlink_to("1")
    (task / "builds/modules").symlink_to("../node_modules")
    (task / "node_modules/out").symlink_to("../builds")
    purge(age(root))
    assert os.listdir(task) == ["web"]


@pytest.mark.parametrize("how", ["link", "editable install"])
def test_a_main_checkout_that_links_into_a_worktree_holds_it(root, tmp_path, how):
    main = repository(tmp_path / "main")
    tree = worktree(main, root / "tree")
    if how == "link":
        (write(main / "node_modules/a").parent / "x").symlink_to(tree)
    else:
        write(main / ".venv/lib/python3.11/site-packages/x.pth", f"{tree}/src\n")
    survives(root, tree, "review", Code.LINKED_TO, naming=str(main))


def test_a_link_made_after_the_preview_saves_its_target(root):
    task = layout(root / "task", ["builds/a"])
    results = purge(root, meanwhile=lambda: ((task / "a").symlink_to("builds/a"), age(task, 41)))
    assert (results[task / "builds"].outcome, (task / "a").exists()) == ("skipped", True)


def test_a_clone_that_lends_its_objects_stays_while_the_borrower_does(root, tmp_path):
    git(root, "clone", repository(tmp_path / "origin"), "lender")
    git(root, "clone", "--shared", "lender", "borrower")
    write(root / "borrower/app.js", "work")
    configure(temp=age(root))
    survives(root, root / "lender", "keep", Code.LENDS_OBJECTS, naming="borrower", named=False)
    shutil.rmtree(root / "borrower")
    age(root)
    assert root / "lender" in purge()


def test_an_approval_covers_only_the_objections_that_were_shown(root, tmp_path):
    main = repository(tmp_path / "main")
    write(main / ".env", "A=1")
    tree = layout(worktree(main, root / "tree"), {".env": "A=1"}, days=3)
    results = purge(root, marked=[tree], meanwhile=(main / ".env").unlink)
    assert (results[tree].outcome, ".env" in results[tree].detail) == ("skipped", True)
    assert items(root)[tree].has_objection(Code.IGNORED_FILES)
    assert purge(root, marked=[tree])[tree].outcome == "deleted"


def test_a_process_holds_only_the_worktree_that_it_stands_in(tmp_path, spawn):
    main = layout(
        repository(tmp_path / "code/app", **{".gitignore": "node_modules\n.claude\n"}), ["node_modules/a"]
    )
    busy, idle = (worktree(main, main / ".claude/worktrees" / name) for name in ("busy", "idle"))
    young = layout(worktree(main, main / ".claude/worktrees/young"), ["node_modules/a"])
    age(main)
    age(young, 3)
    os.utime(busy / "app.js")
    spawn(*python(""), cwd=busy)
    configure(repos=tmp_path / "code")
    found = items()
    watched = (busy, idle, young / "node_modules", main / "node_modules")
    assert [found[path].verdict for path in watched] == ["keep", "purge", "review", "review"]
    assert list(purge()) == [idle]


def test_what_an_outer_root_keeps_is_in_no_plan(root):
    inner = expired_task(root / "group/inner", days=1)
    write(root / "group/today.md")
    found = as_json("purge", root / "group", root, "--free", "900PB", status=1)["items"]
    rows = [row for row in found if row["path"].startswith(str(inner))]
    assert [(row["verdict"], row["selected"]) for row in rows] == [("keep", False)]
