"""A worktree is renamed before git removes it. Git's record of it stays true."""

import errno
import os
import shutil
from contextlib import closing

import pytest

from helpers import age, git, open_context, program, purge, repository, worktree
from hygiene_tui.actions import worktrees
from hygiene_tui.features.restore import removals, restoring


class Killed(BaseException):
    pass


@pytest.fixture
def main(tmp_path):
    return repository(tmp_path / "main")


@pytest.fixture
def tree(main, tmp_path):
    return age(worktree(main, tmp_path / "trees/work").parent) / "work"


def listed(main):
    lines = git(main, "worktree", "list", "--porcelain").splitlines()
    return [line.removeprefix("worktree ") for line in lines if line.startswith("worktree ")][1:]


def purge_and_die(tree, monkeypatch, record_written):
    real = worktrees._write_record

    def write_record(*arguments):
        if record_written:
            real(*arguments)
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(worktrees, "_write_record", write_record)
        purge(tree.parent)
    assert not tree.exists()


def test_the_next_purge_finishes_a_move_that_git_was_never_told_of(main, tree, monkeypatch):
    purge_and_die(tree, monkeypatch, record_written=False)
    purge(tree.parent)
    assert (os.listdir(tree.parent), listed(main)) == ([], [])


@pytest.mark.parametrize("record_written", [False, True])
def test_a_worktree_whose_purge_died_comes_back_on_its_branch(main, tree, monkeypatch, record_written):
    purge_and_die(tree, monkeypatch, record_written)
    with closing(open_context()) as context:
        restored = restoring.restore(context, removals.find(context, str(tree)))
    assert (restored.branch, restored.notes) == ("work", ())
    assert (os.listdir(tree.parent), listed(main)) == (["work"], [str(tree)])


def test_a_record_that_cannot_be_written_leaves_the_worktree_in_place(main, tree, monkeypatch):
    def no_room(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(worktrees, "_write_record", no_room)
    assert purge(tree.parent)[tree].outcome == "failed"
    assert (os.listdir(tree.parent), listed(main)) == (["work"], [str(tree)])


def test_a_lock_taken_at_the_last_instant_puts_the_worktree_back(main, tree, tmp_path):
    lock = f'case "$*" in *"worktree remove"*) touch {main}/.git/worktrees/work/locked;; esac'
    program(tmp_path, "git", f'{lock}\nexec {shutil.which("git")} "$@"')
    assert purge(tree.parent)[tree].outcome == "failed"
    assert (os.listdir(tree.parent), listed(main)) == (["work"], [str(tree)])
