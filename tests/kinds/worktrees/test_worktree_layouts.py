"""Ordinary places for worktrees: inside their main checkout, and around a bare repository."""

import shutil

import pytest

from helpers import age, configure, git, items, purge, repository, worktree, write
from hygiene_tui.system.git.checkouts import read_checkout


@pytest.mark.parametrize("place", [".claude/worktrees/a", ".worktrees/feature/a", "a[1]"])
def test_its_own_worktrees_do_not_make_a_checkout_dirty(tmp_path, place):
    main = repository(tmp_path / "main")
    worktree(main, main / place, "-b", "topic")
    state = read_checkout(str(main)).state
    assert (state.error, state.dirty) == ("", False)


@pytest.mark.parametrize("other", ["note", "another repository in its place"])
def test_anything_else_beside_its_worktrees_does(tmp_path, other):
    main = repository(tmp_path / "main")
    tree = worktree(main, main / ".claude/worktrees/a")
    if other == "note":
        write(main / ".claude/plan.md")
    else:
        shutil.rmtree(tree)
        repository(tree)
    assert read_checkout(str(main)).state.work.files == (".claude",)


@pytest.mark.parametrize("work", ["edit", "commit", "ignored file"])
def test_a_temp_clone_stays_for_work_in_or_beside_its_inner_worktree(tmp_path, root, work):
    git(tmp_path, "clone", repository(tmp_path / "origin"), main := root / "clone")
    tree = worktree(main, main / ".worktrees/a")
    saved = write(main / ".worktrees/.env" if work == "ignored file" else tree / "app.js", "work")
    if work == "commit":
        git(tree, "commit", "-am", "work")
    age(root)
    configure(temp=root)
    assert items()[main].verdict != "purge"
    purge()
    assert git(main, "show", "a:app.js") == "work" if work == "commit" else saved.exists()


def test_the_main_checkout_of_a_bare_repository_goes_only_if_marked(home, tmp_path):
    bare = home / "code/app/.bare"
    git(tmp_path, "clone", "--bare", repository(tmp_path / "origin"), bare)
    git(bare, "worktree", "add", main := home / "code/app/main", "main")
    topic = worktree(bare, home / "code/app/topic")
    age(home)
    configure(repos=home / "code")
    assert not items()[main].may_be_planned
    assert list(purge()) == [topic]
    assert purge(marked=[main])[main].outcome == "deleted"
