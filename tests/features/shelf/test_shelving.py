"""Shelving and restoring real worktrees."""

import os
import random
import shutil
import stat
import subprocess
import sys
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from helpers import (
    MIB,
    age,
    as_json,
    commit,
    configure,
    git,
    hygiene,
    items,
    open_context,
    purge,
    python,
    refused,
    repository,
    small_disk,
    worktree,
    write,
)
from hygiene_tui.actions import delete
from hygiene_tui.actions.shelving import archive, save, saver
from hygiene_tui.core.objection import Code
from hygiene_tui.features import shelving
from hygiene_tui.features.restore import removals, restoring

NAMES = ("app.js", "lib/a.txt", "lib/b c.txt", "new", "new2/deep/x", ".env", "run.log", "-odd\n*", "é\udcff")


@pytest.fixture
def context():
    with closing(open_context()) as context:
        yield context


@pytest.fixture
def main(tmp_path):
    files = {"lib/a.txt": "a\n", "lib/b c.txt": "b\r\n", "package.json": "{}", "big": "committed " * 9999}
    return repository(tmp_path / "main", **files)


@pytest.fixture
def tree(main, tmp_path):
    """A worktree with something of each kind in it."""
    tree = worktree(main, tmp_path / "trees/work")
    write(tree / "app.js", "staged\n")
    git(tree, "add", "app.js")
    for name in ("app.js", "note.md", ".env", "node_modules/pkg/index.js"):
        write(tree / name, f"only here: {name}")
    return tree


def raw_git(folder, *arguments):
    command = ["git", "--no-optional-locks", "--literal-pathspecs", "-C", folder, *arguments]
    return subprocess.run(command, capture_output=True).stdout


def picture(tree):
    """HEAD, index, status and files, without scratch."""
    files = {}
    for path in (tree, *tree.rglob("*")):
        if not {".git", "node_modules"} & set(path.parts):
            mode = path.lstat().st_mode
            content = os.readlink(path) if stat.S_ISLNK(mode) else stat.S_ISREG(mode) and path.read_bytes()
            files[path] = (mode, content)
    questions = (
        "status --porcelain=v2 --branch -z -uall",
        "ls-files -z -v --stage",
        "diff --cached --binary",
        "for-each-ref refs/worktree",
    )
    return [raw_git(tree, *question.split()) for question in questions], files


def shelve(context, tree):
    return shelving.shelve(context, shelving.preview(context, str(tree))).results[0]


def restore(context, tree):
    return restoring.restore(context, removals.find(context, str(tree)))


def collect_garbage(main):
    git(main, "reflog", "expire", "--expire=now", "--all")
    git(main, "gc", "--prune=now")


def disturb(tree, chance):
    """Make one change that a person or an agent might."""
    name = chance.choice(NAMES)
    path, way = tree / name, chance.randrange(12)
    if way < 5:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
    if way < 3:
        write(path, chance.choice([b"", b"x\r\n", bytes(5000), chance.randbytes(700)]))
        path.chmod(chance.choice([0o600, 0o644, 0o755, 0o444]))
    elif way == 3:
        path.symlink_to(chance.choice(["app.js", "/nowhere", "lib"]))
    elif way == 5:
        (tree / "empty/folder").mkdir(0o750, parents=True, exist_ok=True)
    elif way == 6:
        raw_git(tree, "update-index", chance.choice(["--assume-unchanged", "--skip-worktree"]), "--", name)
    elif way == 7:
        raw_git(tree, "rm", "--cached", "-f", "--", name)
    elif way == 8:
        git(tree, "commit", "--allow-empty", "-m", "more")
        if chance.random() < 0.5:
            git(tree, "reset", "--soft", "HEAD~")
    elif way == 9:
        git(tree, *chance.choice([("checkout", "-q", "--detach"), ("update-ref", "refs/worktree/x", "HEAD")]))
    if way not in (6, 7) and chance.random() < 0.6:
        raw_git(tree, "add", "-f", *chance.choice([(), (), ("-N",)]), "--", name)


@pytest.mark.parametrize("seed", range(int(os.environ.get("TESTS_SHELF_SEEDS", 8))))
def test_restoring_gives_the_same_head_index_files_and_status(context, main, tmp_path, seed):
    tree, chance = worktree(main, tmp_path / "work"), random.Random(seed)
    for _ in range(25):
        disturb(tree, chance)
    before = picture(tree)
    result = shelve(context, tree)
    assert (result.outcome, tree.exists()) == ("deleted", False), result.detail
    git(main, "branch", "-D", "work")
    collect_garbage(main)
    restore(context, tree)
    assert picture(tree) == before
    git(main, "fsck")
    assert len(git(main, "worktree", "list").splitlines()) == 2


def test_a_conflict_left_by_a_stash_and_a_sparse_checkout_come_back(context, main, tmp_path):
    tree = worktree(main, tmp_path / "work")
    git(tree, "sparse-checkout", "set", "other")
    write(tree / "app.js", "stashed\n")
    git(tree, "stash")
    commit(tree, {"app.js": "committed\n"})
    git(tree, "stash", "pop", check=False)
    os.mkfifo(tree / "pipe")
    before = picture(tree), git(tree, "sparse-checkout", "list")
    assert shelve(context, tree).outcome == "deleted"
    restore(context, tree)
    assert (picture(tree), git(tree, "sparse-checkout", "list")) == before


def test_the_shelf_is_private_and_holds_only_what_exists_nowhere_else(context, main, tree):
    objects = set((main / ".git/objects").rglob("*"))
    shelve(context, tree)
    (shelf,) = shelving.list_shelves(context).shelves
    with tarfile.open(shelf.archive) as saved:
        names = {name for name in saved.getnames() if name.startswith("files/")}
    unproven = {f"files/{name}" for name in ("app.js", "note.md", ".env", "node_modules/pkg/index.js")}
    assert (names, shelf.left_out) == (unproven, ("node_modules",))
    assert set((main / ".git/objects").rglob("*")) == objects
    assert not any(
        path.stat().st_mode & 0o077 for path in (Path(shelf.folder), *Path(shelf.folder).iterdir())
    )
    shelving.drop(context, shelf)
    assert (shelving.list_shelves(context).shelves, git(main, "for-each-ref", "refs/hygiene")) == ((), "")
    assert "only the commit comes back" in restore(context, tree).notes[0]


def test_a_purge_leaves_the_repository_that_a_shelf_needs(context, main, tmp_path):
    clone = tmp_path / "temp/clone"
    git(tmp_path, "clone", main, clone)
    tree = worktree(clone, tmp_path / "work")
    write(tree / "note.md")
    shelve(context, tree)
    configure(temp=age(clone.parent))
    assert (items()[clone].verdict, items()[clone].has_objection(Code.SHELF_NEEDS_IT), purge()) == (
        "keep",
        True,
        {},
    )
    shelving.drop(context, shelving.list_shelves(context).shelves[0])
    age(clone.parent)
    result = purge()[clone]
    assert result.outcome == "deleted", result.detail


def test_a_shelf_of_a_newer_release_is_named_and_left_alone(context, tree):
    shelve(context, tree)
    summary = Path(shelving.list_shelves(context).shelves[0].folder, "shelf.json")
    summary.write_text(summary.read_text().replace('"version": 1', '"version": 2'))
    found = shelving.list_shelves(context)
    assert (found.shelves, "newer hygiene" in found.problems[0], summary.exists()) == ((), True, True)


def test_scratch_that_holds_a_key_is_saved(context, tree):
    write(tree / "Cargo.toml")
    key = write(tree / "target/deploy/app-keypair.json", "secret")
    shelve(context, tree)
    restore(context, tree)
    assert key.read_text() == "secret"


def test_a_commit_that_only_its_reflog_holds_is_pinned(context, main, tree):
    git(tree, "checkout", "--detach")
    commit(tree, {"app.js": "left behind"})
    left = git(tree, "rev-parse", "HEAD")
    git(tree, "checkout", "work")
    shelve(context, tree)
    collect_garbage(main)
    assert git(main, "cat-file", "-t", left) == "commit"


@pytest.mark.parametrize(
    "code",
    [Code.GIT_OPERATION, Code.SUBMODULES, Code.HOLDS_REPOSITORY, Code.IN_USE, Code.PROTECTED, Code.LOCKED],
)
def test_what_cannot_come_back_exactly_or_is_needed_is_refused(context, main, tree, spawn, code):
    head = git(main, "rev-parse", "HEAD")
    {
        Code.GIT_OPERATION: lambda: git(tree, "bisect", "start"),
        Code.SUBMODULES: lambda: git(tree, "update-index", "--add", "--cacheinfo", f"160000,{head},sub"),
        Code.HOLDS_REPOSITORY: lambda: repository(tree / "inner"),
        Code.IN_USE: lambda: spawn(*python(""), cwd=tree),
        Code.PROTECTED: lambda: write(tree.parent / ".hygiene-keep"),
        Code.LOCKED: lambda: git(main, "worktree", "lock", tree),
    }[code]()
    assert shelving.preview(context, str(tree)).item.first_keep.code is code
    assert (shelve(context, tree).outcome, (tree / "note.md").exists()) == ("skipped", True)


@pytest.mark.parametrize("change", ["file", "index"])
@pytest.mark.parametrize("moment", [(save, "_pin"), (delete.Deleter, "_rename")])
def test_a_change_after_the_save_cancels_the_removal(context, main, tree, monkeypatch, moment, change):
    real, changed = getattr(*moment), []

    def after_a_change(*arguments):
        write(tree / "note.md", "later") if change == "file" else git(tree, "add", "note.md")
        changed.append(picture(tree))
        return real(*arguments)

    monkeypatch.setattr(*moment, after_a_change)
    result = shelve(context, tree)
    assert (result.outcome, "changed after the save" in result.detail) == ("skipped", True)
    assert [picture(tree)] == changed
    assert (shelving.list_shelves(context).shelves, context.journal.unfinished_removals()) == ((), ())


def test_a_shelf_that_does_not_read_back_removes_nothing(context, tree, monkeypatch):
    real = archive.ArchiveWriter._write
    monkeypatch.setattr(
        archive.ArchiveWriter, "_write", lambda self, data: real(self, data.replace(b"only", b"ONLY"))
    )
    result = shelve(context, tree)
    assert (result.outcome, "does not read back" in result.detail, tree.exists()) == ("failed", True, True)


def test_a_damaged_shelf_restores_nothing_and_leaves_nothing(context, main, tree):
    shelve(context, tree)
    (shelf,) = shelving.list_shelves(context).shelves
    os.truncate(shelf.archive, 150)
    done = hygiene("restore", tree, "--yes")
    assert (done.returncode, "does not read back" in done.stderr) == (1, True)
    assert (list(tree.parent.iterdir()), len(git(main, "worktree", "list").splitlines())) == ([], 1)


@pytest.mark.mounts
def test_what_does_not_fit_stays(main, tmp_path, monkeypatch):
    disk = small_disk(tmp_path / "disk", "4m")
    monkeypatch.setenv("XDG_STATE_HOME", str(disk))
    tree = worktree(main, tmp_path / "trees/work")
    log = write(tree / "run.log", random.Random(0).randbytes(5 * MIB))
    with closing(open_context()) as context:
        for result in (shelve(context, tree), purge(age(tree.parent), marked=[tree])[tree]):
            assert (result.outcome, "does not fit" in result.detail, log.exists()) == ("failed", True, True)
    assert not list((disk / "hygiene/shelves").iterdir())


KILLED_AT_EACH_CHANGE = """
import os, shutil, sys
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.scope import read_scope
from hygiene_tui.features import shelving
context = Context(read_scope())
preview, left = shelving.preview(context, sys.argv[1]), int(sys.argv[2])
def hook(event, arguments):
    global left
    changes = event == "subprocess.Popen" and {"update-ref", "remove"} & set(arguments[1])
    if (changes or event in ("os.rename", "os.rmdir")) and (left := left - 1) < 0:
        os.kill(os.getpid(), 9)
sys.addaudithook(hook)
shelving.shelve(context, preview)
"""


def test_after_kill_9_at_any_point_the_work_is_whole_in_one_place(main, tree, tmp_path, home):
    before, places = picture(tree), []
    folders = (main, tree.parent, home / ".local/state")
    for folder in folders:
        shutil.copytree(folder, f"{folder}.start", symlinks=True)
    for point in range(50):
        status = subprocess.run([sys.executable, "-c", KILLED_AT_EACH_CHANGE, tree, str(point)]).returncode
        places.append("worktree" if tree.exists() else "shelf")
        if not tree.exists():
            with closing(open_context()) as context:
                restore(context, tree)
        assert (picture(tree), list(tree.parent.iterdir())) == (before, [tree]), point
        if status != -9:
            break
        for folder in folders:
            shutil.rmtree(folder)
            shutil.copytree(f"{folder}.start", folder, symlinks=True)
    assert status == 0 and min(places.count("worktree"), places.count("shelf")) >= 3


def test_the_commands_preview_shelve_list_and_restore(main, tree):
    before = picture(tree)
    assert "dry run" in hygiene("shelve", tree).stdout
    refused(hygiene("shelve", main, "--yes"), "not a linked worktree")
    shelf = as_json("shelve", tree, "--yes")["shelf"]
    assert as_json("shelve", "--list")["shelves"] == [shelf] and shelf["size_bytes"] > 0
    refused(hygiene("shelve", "--drop", shelf["id"], "--yes"), "only a person")
    assert as_json("restore", tree, "--yes")["applied"] and picture(tree) == before
    log = as_json("log")
    assert [entry["act"] for entry in (*log["purges"], *log["actions"])] == ["shelve", "restore"]
    write(tree / "note.md", "newer")
    assert "Put the saved files back" in hygiene("restore", tree, "--yes").stdout  # those of its scratch
    assert (tree / "note.md").read_text() == "newer"


def test_scratch_that_git_does_not_ignore_is_saved(context, main, tmp_path):
    tree = worktree(main, tmp_path / "trees/work")
    write(tree / ".gitignore", "/node_modules\n")
    write(tree / "node_modules/pkg/index.js")
    fixture = write(tree / "tests/node_modules/fake/index.js", "by hand")
    before = picture(tree)
    assert shelving.preview(context, str(tree)).left_out == ("node_modules",)
    shelve(context, tree)
    restore(context, tree)
    assert (picture(tree), fixture.read_text()) == (before, "by hand")


def test_a_commit_made_just_before_the_save_cancels_it(context, tree, monkeypatch):
    real = saver.find_work_to_save
    monkeypatch.setattr(saver, "find_work_to_save", lambda step: commit(tree, {"late": "x"}) or real(step))
    assert "has just changed" in shelve(context, tree).detail
    assert (tree / "late").exists() and not shelving.list_shelves(context).shelves


@pytest.mark.parametrize(
    "script",
    [
        "git rm -q app.js; mkdir app.js; echo x >app.js/f; git add -N app.js/f; rm -r lib; echo y >lib",
        "git mv lib lib2; ln -s lib2 lib; git add lib; rm lib; mkdir -p lib/empty",
        "git sparse-checkout set --sparse-index other; mkdir other; echo x >other/y; git add other",
    ],
    ids=["file and folder swapped", "folder staged as a link", "sparse index"],
)
def test_an_unusual_index_comes_back(context, tree, script):
    git(tree, "reset", "--hard")
    subprocess.run(["sh", "-ec", script], cwd=tree, check=True)
    before = picture(tree)
    assert shelve(context, tree).outcome == "deleted"
    restore(context, tree)
    assert picture(tree) == before
