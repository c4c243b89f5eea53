"""A purged worktree or clone comes back exactly, whatever became of its branches."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from savings import purge_saving
from test_restoring_scratch import KILLED_AT_EACH_CHANGE

from gits import backend, on_network
from helpers import (
    DAY,
    age,
    as_json,
    commit,
    configure,
    fill,
    git,
    hygiene,
    layout,
    look,
    purge,
    repository,
    small_disk,
    worktree,
    write,
)
from hygiene_tui.core.saving import Recipe
from hygiene_tui.reports import rows

__all__ = ["backend"]  # every test here runs on both ways of storing refs


@pytest.fixture
def main(tmp_path, backend):
    return repository(tmp_path / "main", **{"a/x": "1", "huge/y": os.urandom(200_000)})


def state(checkout):
    questions = (
        "status --porcelain=v2 --branch",
        "for-each-ref refs/heads refs/tags",
        "submodule status",
        "remote -v",
    )
    answers = [git(checkout, *question.split()).split("\n# branch.ab")[0] for question in questions]
    return answers, sorted(path for path in checkout.rglob("*") if ".git" not in path.parts)


def restore(path, *flags):
    return as_json("restore", path, "--yes", *flags)["notes"]


def test_a_worktree_keeps_its_commit_patterns_and_settings(main, tmp_path):
    tree = worktree(main, tmp_path / "trees/work")
    commit(tree, {"a/new": "work"})
    git(tree, "sparse-checkout", "set", "a")
    git(tree, "config", "--worktree", "user.email", "work@example.invalid")
    before = state(tree)
    assert purge(age(tree.parent))[tree].way_back == f"hygiene restore {tree}"
    git(main, "branch", "-D", "work")
    git(main, "gc", "--prune=now")
    restore(tree)
    assert (state(tree), git(tree, "config", "user.email")) == (before, "work@example.invalid")


def test_a_pin_does_not_make_its_repository_look_unpushed(main, tmp_path):
    clone = tmp_path / "temp/clone"
    git(tmp_path, "clone", on_network(main, tmp_path), clone)
    tree = worktree(clone, tmp_path / "trees/work")
    commit(tree, {"a/new": "work"})
    purge(age(tree.parent))
    git(clone, "branch", "-D", "work")
    configure(temp=age(clone.parent))
    assert purge()[clone].outcome == "deleted"
    for path in (clone, tree):
        restore(path)
    assert (tree / "a/new").read_text() == "work"


def test_a_plain_worktree_keeps_its_own_command(main, tmp_path):
    tree = worktree(main, tmp_path / "trees/work")
    result = purge(tree.parent)[tree]
    assert (result.way_back.startswith("git "), result.detail, bool(result.shelf)) == (True, "", True)


@pytest.mark.parametrize("in_two_steps", [False, True])
def test_the_scratch_in_a_checkout_is_rebuilt(main, tmp_path, in_two_steps):
    tree = layout(
        worktree(main, tmp_path / "trees/work"),
        {"node_modules/a": "edit", "node_modules/b": "b", ".env": "1"},
    )
    install = (
        "sh",
        "-c",
        "rm -rf node_modules; mkdir node_modules; cp app.js node_modules/a; touch node_modules/b",
    )
    recipe = Recipe(f"{tree}/node_modules", str(tree), (install,))
    purge_saving(tree.parent, tree, ["node_modules/a", ".env"], ["node_modules"], recipes=(recipe,))
    if in_two_steps:
        assert "still missing" in restore(tree)[0] and not (tree / "node_modules/b").exists()
    (note,) = restore(tree, "--rebuild")
    assert "not compared" in note
    assert [(tree / name).read_text() for name in ("node_modules/a", "node_modules/b", ".env")] == [
        "edit",
        "",
        "1",
    ]
    assert (git(tree, "status", "--porcelain"), list(tree.parent.iterdir())) == ("", [tree])


def test_a_restore_finishes_after_a_kill_at_any_point(main, tmp_path):
    tree = worktree(main, tmp_path / "trees/work")
    write(tree / ".env", "KEY=1")
    before = state(tree)
    purge_saving(age(tree.parent), tree, [".env"])
    for point in range(50):
        command = [sys.executable, "-c", KILLED_AT_EACH_CHANGE, str(point), "restore", tree, "--yes"]
        if subprocess.run(command, capture_output=True).returncode != -9:
            break
        if not (tree.exists() and as_json("log")["actions"][-1]["finished"]):
            restore(tree)
        assert (state(tree), list(tree.parent.iterdir())) == (before, [tree]), point
        assert len(git(main, "worktree", "list").splitlines()) == 2
        git(main, "worktree", "remove", tree)
    assert 8 < point < 49


@pytest.mark.parametrize(
    "options",
    [(), ("--depth=1", "--no-single-branch"), ("--filter=blob:none",), ("-b", "spike", "--single-branch")],
)
def test_a_clone_keeps_every_branch_and_tag_that_the_server_has_dropped(main, tmp_path, options):
    git(main, "config", "uploadpack.allowFilter", "true")
    for branch in ("spike", "other"):
        git(main, "checkout", "-b", branch, "main")
        commit(main, {branch: "idea"})
    git(main, "checkout", "main")
    clone = tmp_path / "root/task/clone"
    git(tmp_path, "clone", *options, on_network(main, tmp_path), clone)
    git(clone, "checkout", "other", check=False)
    git(clone, "checkout", "spike")
    git(clone, "tag", "light", "HEAD")
    git(clone, "tag", "-a", "-m", "mine", "heavy", days=0)
    before = state(clone)
    git(main, "branch", "-D", "spike", "other")
    git(main, "reflog", "expire", "--expire=now", "--all")
    git(main, "gc", "--prune=now")
    result = purge(age(tmp_path / "root"), marked=[clone])[clone]
    assert (result.outcome, result.way_back) == ("deleted", f"hygiene restore {clone}"), result.detail
    assert (result.shelf_size < 100_000) == ("--single-branch" not in options)
    restore(clone)
    assert state(clone) == before
    git(clone, "fsck")


def test_the_clones_in_a_temp_folder_come_back_with_their_submodules(main, tmp_path):
    git(main, "submodule", "add", on_network(repository(tmp_path / "lib"), tmp_path), "lib")
    git(main, "commit", "-m", "lib")
    folder = tmp_path / "temp/job"
    git(tmp_path, "clone", "--recurse-submodules", on_network(main, tmp_path), folder / "deep/clone")
    checkouts = (folder / "deep/clone", folder / "deep/clone/lib", repository(folder / "unpushed"))
    before = list(map(state, checkouts))
    configure(temp=age(folder.parent))
    result = purge(marked=[folder])[folder]
    assert (result.outcome, result.way_back) == ("deleted", f"hygiene restore {folder}"), result.detail
    restore(folder)
    assert list(map(state, checkouts)) == before and (checkouts[1] / ".git").is_file()


def test_scratch_that_went_before_its_worktree_comes_back_with_it(main, tmp_path):
    tree = layout(worktree(main, tmp_path / "trees/work"), {"node_modules/a": "edit", "node_modules/b": "b"})
    git(main, "worktree", "lock", tree)
    recipe = Recipe(
        f"{tree}/node_modules", str(tree), (("sh", "-c", "mkdir node_modules; touch node_modules/b"),)
    )
    purge_saving(tree.parent, tree / "node_modules", ["a"], ["."], recipes=(recipe,))
    git(main, "worktree", "unlock", tree)
    hygiene("shelve", tree, "--yes")
    restore(tree, "--rebuild")
    assert [(tree / "node_modules" / name).read_text() for name in "ab"] == ["edit", ""]


def test_a_temp_folder_goes_with_the_repository_that_has_just_got_a_pin(main, tmp_path):
    folder = tmp_path / "temp/job"
    git(tmp_path, "clone", on_network(main, tmp_path), folder / "clone")
    tree = worktree(folder / "clone", folder / "tree")
    before = state(tree)
    configure(temp=age(folder.parent))
    result = purge()[folder]
    assert result.outcome == "deleted", result.detail
    restore(folder)
    assert state(tree) == before


@pytest.mark.mounts
def test_a_checkout_with_nothing_to_save_goes_on_a_full_disk_and_is_pinned_after(tmp_path, monkeypatch):
    disk = small_disk(tmp_path / "disk", "16m")
    monkeypatch.setenv("XDG_STATE_HOME", str(disk / "state"))
    main = repository(disk / "main", big=os.urandom(2**20))
    tree = worktree(main, disk / "trees/work")
    fill(disk)
    result = purge(tree.parent)[tree]
    assert (result.outcome, tree.exists()) == ("deleted", False), result.detail
    assert result.shelf in git(main, "for-each-ref", "refs/hygiene")


def test_old_shelves_of_purges_are_one_row_for_a_person_and_go_with_their_pins(main, tmp_path):
    trees = [worktree(main, tmp_path / "trees" / name) for name in ("shelved", *"abcdef")]
    hygiene("shelve", trees[0], "--yes")
    purge(age(trees[0].parent))

    def offered(days):
        found = look(clock=lambda: time.time() + days * DAY).found.items
        return [item for item in found if item.kind == "shelves"]

    old = offered(91)
    assert (offered(89), len(old), len(rows.grouped(old))) == ([], 6, 1)
    assert not any(item.may_be_planned or item.verdict != "review" for item in old)
    results = purge(marked=[Path(item.path) for item in old], clock=lambda: time.time() + 91 * DAY)
    assert [result.outcome for result in results.values()] == ["deleted"] * 6
    (left,) = as_json("shelve", "--list")["shelves"]
    assert [left["id"] in pin for pin in git(main, "for-each-ref", "refs/hygiene").splitlines()] == [True]
    assert [
        task.size >= left["size_bytes"] for task in look().found.tasks if task.path.endswith("shelves")
    ] == [True]


def test_many_small_shelves_do_not_bury_a_persons_own(main, tmp_path, home):
    hygiene("shelve", worktree(main, tmp_path / "trees/mine"), "--yes")
    tree = worktree(main, tmp_path / "trees/work")
    shelf = home / ".local/state/hygiene/shelves" / purge(tree.parent)[tree].shelf
    for number in range(300):
        copy = shutil.copytree(shelf, shelf.with_name(f"{number:08x}"))
        write(copy / "shelf.json", (copy / "shelf.json").read_text().replace(shelf.name, copy.name))
    for command in (("shelve", "--list"), ("restore",)):
        said = hygiene(*command).stdout
        assert ("trees/mine" in said, "281" in said, said.count("\n") < 30) == (True, True, True)
