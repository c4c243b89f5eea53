"""An environment that git does not ignore is work, unless all of it is proven."""

import os
from pathlib import Path

import pytest

from helpers import age, git, hygiene, installed, items, purge, repository, worktree, write
from hygiene_tui.core.objection import Code
from hygiene_tui.kinds.worktrees import Worktrees
from packages import ENVIRONMENTS, name_in


@pytest.fixture
def tree(tmp_path):
    main = repository(tmp_path / "main", **{".gitignore": "", "package.json": "{}"})
    return worktree(main, tmp_path / "trees/work")


def codes(tree):
    return [objection.code for objection in items(tree.parent)[tree].objections]


@pytest.mark.parametrize("tool", ["npm", "pip"])
def test_a_worktree_with_a_real_install_goes_and_comes_back(tree, registry, tool):
    package = registry.add(tool, "one")
    write(tree / "requirements.txt", package)
    registry.install(tool, tree, package)
    environment = Path(ENVIRONMENTS[tool]).parts[0]
    (tree / environment / ".gitignore").unlink(missing_ok=True)  # a newer Python writes one
    git(tree, "add", "--all", "--", ".", f":!{environment}")
    git(tree, "commit", "-m", "install")
    assert git(tree, "status", "--porcelain") == f"?? {environment}/"
    assert purge(age(tree.parent))[tree].outcome == "deleted"
    assert os.listdir(tree.parent) == []
    assert hygiene("restore", tree, "--rebuild", "--yes").returncode == 0
    assert name_in(tree, "one") == "one"


@pytest.mark.parametrize("own_file", ["node_modules/notes.md", "node_modules/pkg/patch.js", "notes.md"])
def test_one_file_of_a_persons_is_work(tree, own_file):
    installed(tree, {"index.js": "one"})
    assert codes(tree) == []
    write(tree / own_file, "")
    assert Code.DIRTY in codes(tree)
    purge(age(tree.parent))
    assert (tree / own_file).exists()


def test_an_edit_that_only_a_hash_shows_keeps_the_worktree(tree):
    file = installed(tree, {"index.js": "one"}) / "pkg/index.js"
    before = file.stat()
    file.write_text("two")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "uncommitted work" in purge(tree.parent)[tree].detail
    assert file.read_text() == "two"


def test_work_that_comes_after_the_recheck_stops_git_and_the_recipe_is_kept(tree, monkeypatch):
    installed(tree, {"index.js": "one"})
    steps = Worktrees.steps
    monkeypatch.setattr(Worktrees, "steps", lambda *given: write(tree / "notes.md") and steps(*given))
    result = purge(tree.parent)[tree]
    assert (result.outcome, (tree / "notes.md").exists()) == ("failed", True)
    assert [recipe.path for recipe in result.recipes] == [str(tree / "node_modules")]


def test_such_a_worktree_can_be_shelved(tree):
    installed(tree, {"index.js": "one"})
    write(tree / "notes.md")
    assert hygiene("shelve", age(tree), "--yes").returncode == 0
    assert hygiene("restore", tree, "--yes").returncode == 0
    assert (tree / "notes.md").exists()


def test_a_repository_in_it_is_work(tree):
    repository(installed(tree, {"index.js": "one"}) / "fork")
    assert Code.DIRTY in codes(age(tree))


def test_packages_that_nothing_vouches_for_are_work(tree):
    installed(tree, {"index.js": "one"})
    (Path.home() / ".npmrc").unlink()
    assert Code.DIRTY in codes(tree)
