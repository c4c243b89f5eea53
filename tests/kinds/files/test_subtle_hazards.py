"""Layouts that pass the plain checks: a repository that only seems saved, a folder that only seems unused."""

import os
import shutil
import sys

import pytest

from helpers import (
    MB,
    age,
    commit,
    configure,
    git,
    items,
    layout,
    purge,
    python,
    repository,
    survives,
    with_archives,
    worktree,
)
from hygiene_tui.core.objection import Code


@pytest.mark.parametrize("remote", ["gone", "each other"])
def test_a_local_remote_may_be_no_second_copy(root, tmp_path, remote):
    origin = repository(root / "origin")
    git(root, "clone", origin, "clone")
    if remote == "gone":
        shutil.rmtree(origin)
    else:
        git(origin, "remote", "add", "-f", "back", "../clone")
    configure(temp=age(root))
    survives(root, root / "clone", "review", Code.UNPUSHED, naming="1 commit", named=False)
    assert remote == "gone" or origin.exists()


@pytest.mark.parametrize(("work", "code"), [("reflog", Code.REFLOG_ONLY), ("submodule", Code.UNPUSHED)])
def test_a_pushed_clone_can_still_hold_commits(root, tmp_path, work, code):
    origin, clone = repository(tmp_path / "origin"), root / "clone"
    git(origin, "submodule", "add", repository(tmp_path / "library"), "lib")
    git(origin, "commit", "-m", "library")
    git(root, "clone", "--recurse-submodules", origin, clone)
    if work == "reflog":
        git(clone, "checkout", "--detach")
        commit(clone, {"idea": "x"})
        git(clone, "checkout", "main")
    else:
        git(clone / "lib", "checkout", "-b", "idea")
        commit(clone / "lib", {"idea": "x"})
        git(clone, "submodule", "deinit", "-f", "lib")
    configure(temp=age(root))
    survives(root, clone, "review", code, naming="1 commit", named=False)


def test_the_git_folder_of_a_checkout_elsewhere_is_kept(root, tmp_path):
    (root / "job").mkdir()
    git(tmp_path, "init", "--separate-git-dir", root / "job/data", "checkout")
    configure(temp=age(root))
    survives(root, root / "job", "keep", Code.GIT_FAILED, naming="data", named=False)


def test_what_a_clean_filter_strips_is_in_no_commit(root, tmp_path):
    tree = worktree(repository(tmp_path / "main"), root / "tree")
    git(tree, "config", "filter.strip.clean", "grep -v OUT")
    layout(tree, {".gitattributes": "*.nb filter=strip\n", "x.nb": "code\nOUT results\n"})
    git(tree, "add", ".")
    git(tree, "commit", "-m", "notebook")
    survives(root, tree, "keep", Code.FILTERED, naming="x.nb")


def test_a_reset_leaves_a_detached_commit_in_the_reflog(root, tmp_path):
    tree = worktree(repository(tmp_path / "main"), root / "tree", "--detach")
    commit(tree, {"idea": "x"})
    git(tree, "reset", "--hard", "main")
    survives(root, age(tree), "review", Code.REFLOG_ONLY)


def test_a_commit_in_a_worktree_is_activity_for_its_scratch(root, tmp_path):
    tree = layout(worktree(repository(tmp_path / "main"), root / "tree"), ["node_modules/a"])
    git(tree, "commit", "--allow-empty", "-m", "now", days=0)
    survives(root, tree / "node_modules", "keep", Code.ACTIVE)


@pytest.mark.parametrize("how", ["interpreter", "script"])
def test_a_program_started_from_elsewhere_keeps_its_scratch(root, spawn, how):
    task = layout(root / "task", {"node_modules/serve.py": "print('ready', flush=True); input()"})
    (task / "node_modules/python").symlink_to(sys.executable)
    age(task)
    if how == "interpreter":
        process = spawn(task / "node_modules/python", *python("")[1:])
    else:
        process = spawn(sys.executable, "../root/task/node_modules/serve.py")
    survives(root, task / "node_modules", "keep", Code.IN_USE, naming=f"pid {process.pid}")


def test_a_socket_bound_by_a_relative_path_is_in_use(root, spawn):
    (root / "job").mkdir()
    spawn(*python("import socket; s = socket.socket(socket.AF_UNIX); s.bind('../root/job/s')"))
    configure(temp=age(root))
    survives(root, root / "job", "keep", Code.IN_USE, naming="socket", named=False)


def test_work_inside_a_virtual_environment_needs_review(root):
    task = layout(root / "task", ["requirements.txt", "run1/pyvenv.cfg", "run1/bin/python", "run1/train.py"])
    survives(root, task / "run1", "review", Code.UNEXPLAINED, naming="train.py")


def test_archives_are_judged_by_the_words_in_their_names(root):
    names = ["testResults.zip", "playwrightTrace.zip", "prod-db.tar.gz", "pgdata.tgz", "catalog.zip"]
    task = layout(root / "task", dict.fromkeys(names, ""))
    for name in names:
        os.truncate(task / name, 60 * MB)
    configure(with_archives(age(root)))
    found = {
        path.name: (item.verdict, item.display.risk) for path, item in items().items() if path.parent == task
    }
    assert found == {"catalog.zip": ("purge", "")} | dict.fromkeys(names[2:4], ("review", "database copy"))


def test_a_package_called_lib_is_no_installed_program(root):
    task = layout(root / "task", ["lib/package.json", "lib/node_modules/a"])
    assert task / "lib/node_modules" in purge(root)
