"""What looks like use and is not: a dead process's lock, and a git command that only looks."""

import os
import shutil

import pytest

from helpers import (
    age,
    configure,
    git,
    hygiene,
    installed,
    items,
    program,
    purge,
    repository,
    worktree,
    write,
)
from hygiene_tui.core.objection import Code
from hygiene_tui.core.report import Outcome

DEAD = 99999999


@pytest.fixture
def main(home):
    configure(repos=home / "code")
    return repository(home / "code/shop")


def locked(main, reason):
    tree = worktree(main, main.parent / "cart")
    git(main, "worktree", "lock", "--reason", reason, tree)
    return tree


@pytest.mark.parametrize(
    "reason", [f"agent pid={DEAD}", f"claude agent a1 (pid {DEAD})", f'{{"pid": {DEAD}}}']
)
def test_a_dead_process_s_lock_yields_to_a_mark_and_to_nothing_else(reason, main):
    tree = locked(main, reason)
    assert (items()[tree].verdict, items()[tree].may_be_planned, purge()) == ("review", False, {})
    assert purge(marked=[tree])[tree].outcome is Outcome.DELETED
    assert "cart" not in git(main, "worktree", "list")
    assert hygiene("restore", tree, "--yes").returncode == 0


@pytest.mark.parametrize(
    "reason",
    [
        *("for the demo", f"rapid {DEAD}", "pid {live}", f"pid {DEAD}, parent pid {{live}}"),
        *(f"pid={DEAD} host=elsewhere", f"pid {DEAD} on elsewhere"),
    ],
)
def test_any_other_lock_keeps_it(reason, main):
    tree = locked(main, reason.format(live=os.getpid()))
    assert items()[tree].verdict == "keep"


def test_a_process_that_is_younger_than_the_lock_only_has_the_same_pid(main):
    tree = locked(main, f"pid {os.getpid()}")
    age(main)
    assert items()[tree].verdict == "review"


def test_a_lock_that_is_taken_again_after_the_preview_holds(main):
    tree, lock = locked(main, f"pid {DEAD}"), main / ".git/worktrees/cart/locked"
    result = purge(marked=[tree], meanwhile=lambda: write(lock, f"pid {os.getpid()}"))[tree]
    assert (result.outcome, lock.exists()) == (Outcome.SKIPPED, True)


def test_the_lock_is_put_back_when_git_refuses(main, tmp_path):
    tree = locked(main, f"pid {DEAD}")
    refusing = f'case "$*" in *"worktree remove"*) exit 1;; esac; exec {shutil.which("git")} "$@"'
    result = purge(marked=[tree], meanwhile=lambda: program(tmp_path, "git", refusing))[tree]
    assert result.outcome is Outcome.FAILED
    assert items()[tree].has_objection(Code.STALE_LOCK)


def test_a_crashed_agent_s_work_is_kept_and_can_be_shelved(main):
    tree = locked(main, f"pid {DEAD}")
    write(tree / "draft.py", "mine")
    assert items()[age(tree)].verdict == "keep"
    assert hygiene("shelve", tree, "--yes").returncode == 0
    assert "cart" not in git(main, "worktree", "list")
    hygiene("restore", tree, "--yes")
    assert (tree / "draft.py").read_text() == "mine"


def test_looking_is_no_activity_and_a_commit_is(main):
    tree, packages = worktree(main, main.parent / "cart"), installed(main, {})
    for folder in (main, tree):
        git(folder, "status")
    git(main, "fetch", ".")
    assert not items()[packages].has_objection(Code.ACTIVE)
    git(main, "commit", "--allow-empty", "-m", "work")
    assert items()[packages].has_objection(Code.ACTIVE)


@pytest.mark.parametrize("kind", ["tasks", "temp"])
def test_a_fetch_holds_a_clone_that_would_go_unattended(kind, main, home):
    configure(**{kind: home / "out"})
    for name in ("read", "idle"):
        git(home, "clone", main, home / "out" / name)
        installed(home / "out" / name, {})
    git(home / "out/read", "fetch")
    age(home / "out")
    (home / "out/read/.git/FETCH_HEAD").touch()
    assert [path.relative_to(home / "out").parts[0] for path in purge()] == ["idle"]
