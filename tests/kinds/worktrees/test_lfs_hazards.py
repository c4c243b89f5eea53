"""Git LFS keeps a file's content beside the commits, so that needs a second copy too."""

import os

import pytest

from gits import backend, on_network
from helpers import (
    age,
    commit,
    configure,
    git,
    items,
    needs,
    program,
    purge,
    repository,
    state_of,
    survives,
    worktree,
    write,
)
from hygiene_tui.core.objection import Code

__all__ = ["backend"]
MODEL = b"weights" * 30_000


@pytest.fixture
def main(tmp_path, backend):
    needs("git-lfs")
    git(tmp_path, "lfs", "install", "--skip-repo")
    main = repository(tmp_path / "main")
    commit(main, {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"})
    commit(main, {"model.bin": MODEL, "empty.bin": "", "a dir/é.bin": "small"})
    return main


@pytest.mark.parametrize("how", ["times match the index", "times differ", "pointers only"])
def test_a_clean_worktree_goes_and_no_configured_program_runs(root, main, tmp_path, monkeypatch, how):
    if how == "pointers only":
        monkeypatch.setenv("GIT_LFS_SKIP_SMUDGE", "1")
    tree = worktree(main, root / "tree")
    if how == "times match the index":
        git(tree, "status")
    program(tmp_path, "git-lfs", f"touch {tmp_path}/ran")
    before = state_of(main) | state_of(tree)
    assert items(root)[tree].objections == ()
    assert state_of(main) | state_of(tree) == before
    assert purge(root)[tree].outcome == "deleted"
    assert not tree.exists()
    assert not (tmp_path / "ran").exists()


def test_an_edited_file_keeps_the_worktree(root, main):
    tree = worktree(main, root / "tree")
    write(tree / "model.bin", MODEL.upper())
    survives(root, age(tree), "keep", Code.DIRTY, naming="1 modified")


@pytest.mark.parametrize("damage", ["missing", "cut short"])
def test_a_file_that_the_store_lacks_keeps_the_worktree(root, main, damage):
    tree = worktree(main, root / "tree")
    (copy,) = [file for file in main.glob(".git/lfs/objects/*/*/*") if file.stat().st_size == len(MODEL)]
    if damage == "missing":
        copy.unlink()
    else:
        os.truncate(copy, 10)
    survives(root, tree, "keep", Code.LFS_MISSING, naming="model.bin")


@pytest.mark.parametrize("remote", ["local", "network"])
def test_a_clone_whose_push_left_the_objects_behind(root, main, tmp_path, remote):
    clone, control = root / "clone", root / "control-clone"
    for folder in (clone, control):
        git(root, "clone", f"file://{main}", folder)
    assert (control / "model.bin").read_bytes() == MODEL
    commit(clone, {"new.bin": "only here"})
    git(clone, "push", "--no-verify", "origin", "HEAD:idea")
    if remote == "network":
        for folder in (clone, control):
            git(folder, "remote", "set-url", "origin", on_network(main, tmp_path))
    configure(temp=age(root))
    survives(root, clone, "review", Code.LFS_UNPUSHED, naming="1 LFS object", named=False)
    assert not control.exists()
