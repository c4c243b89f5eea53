"""Layouts on which `git worktree remove` loses work."""

import os
import shutil
import time

import pytest

from gits import backend
from helpers import (
    age,
    as_json,
    commit,
    configure,
    git,
    hygiene,
    items,
    layout,
    look,
    program,
    purge,
    python,
    repository,
    state_of,
    survives,
    worktree,
    write,
)
from hygiene_tui.core.objection import Code
from hygiene_tui.system.git.checkouts import read_checkout

__all__ = ["backend"]  # every test here runs on both ways of storing refs


@pytest.fixture
def main(tmp_path, backend):
    return repository(tmp_path / "main")


@pytest.fixture
def tree(root, main):
    worktree(main, root / "control-tree")
    return worktree(main, root / "tree")


def kept(root, tree, code, verdict="keep", naming=""):
    survives(root, age(tree), verdict, code, naming=naming)
    assert not (root / "control-tree").exists()


@pytest.mark.parametrize("state", ["modified", "staged", "untracked", "locked"])
def test_dirty_or_locked(root, main, tree, state):
    if state == "locked":
        git(main, "worktree", "lock", tree)
    else:
        write(tree / ("app.js" if state == "modified" else "new.js"), "work")
    if state == "staged":
        git(tree, "add", ".")
    kept(root, tree, Code.LOCKED if state == "locked" else Code.DIRTY, naming=state)


def test_ignored_files_are_named(root, tree):
    layout(tree, [".env", "debug.log", "node_modules/a.js"])
    item = items(root)[tree]
    assert (item.verdict, [objection.code for objection in item.objections]) == (
        "review",
        [Code.IGNORED_FILES],
    )
    assert item.reason.endswith(": .env, debug.log")
    purge(root)
    assert sorted(os.listdir(tree)) == [".env", ".git", ".gitignore", "app.js", "debug.log"]


def test_a_file_identical_to_the_main_checkouts_is_no_obstacle(root, main, tree):
    layout(main, {".env": "A=1"})
    layout(tree, {".env": "A=1"})
    assert purge(root)[tree].outcome == "deleted"


def test_the_main_checkouts_link_to_it_is_no_copy(root, main, tree):
    (main / ".env").symlink_to(write(tree / ".env"))
    kept(root, tree, Code.IGNORED_FILES, "review", naming=".env")


@pytest.mark.parametrize("holder", ["HEAD", "refs/worktree/mine", "reflog"])
def test_a_commit_that_only_the_worktree_holds(root, tree, holder):
    git(tree, "checkout", "--detach")
    commit(tree, {"idea.js": "x"})
    if holder.startswith("refs"):
        git(tree, "update-ref", holder, "HEAD")
    if holder != "HEAD":
        git(tree, "checkout", "tree")
    if holder == "reflog":
        kept(root, tree, Code.REFLOG_ONLY, "review")
    else:
        kept(root, tree, Code.COMMITS_ONLY_HERE, naming="1 commit")


def test_untracked_files_hidden_by_configuration(root, tree):
    git(tree, "config", "status.showUntrackedFiles", "no")
    write(tree / "notes.md")
    kept(root, tree, Code.DIRTY, naming="1 untracked")


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
def test_edits_hidden_from_status(root, tree, flag):
    for folder in (tree, root / "control-tree"):
        git(folder, "update-index", flag, "app.js")
    age(root)
    write(tree / "app.js", "two\n")
    kept(root, tree, Code.DIRTY, naming="app.js")


@pytest.mark.parametrize("operation", ["rebase", "merge", "bisect", "cherry-pick", "revert"])
def test_an_operation_under_way(root, main, tree, operation):
    commit(main, {"same.js": "x"})
    commit(tree, {"same.js": "x", "other.js": "y"})
    commands = {
        "rebase": ("rebase", "--exec", "false", "HEAD~1"),
        "merge": ("merge", "--no-commit", "-s", "ours", "main"),
        "bisect": ("bisect", "start"),
        "cherry-pick": ("cherry-pick", "main"),
        "revert": ("revert", "--no-commit", "main"),
    }
    git(tree, *commands[operation], check=False)
    if operation == "revert":
        git(tree, "restore", "--staged", "--worktree", ".")
    assert git(tree, "status", "--porcelain") == ""
    kept(root, tree, Code.GIT_OPERATION, naming=operation)


@pytest.mark.parametrize("linked", [False, True])
def test_another_repository_in_an_ignored_folder(root, main, tree, linked):
    inner = tree / "node_modules/fork"
    if linked:
        write(worktree(main, inner) / "work.js")
    else:
        repository(inner)
    kept(root, tree, Code.HOLDS_REPOSITORY, naming="node_modules/fork")


@pytest.mark.parametrize("initialised", [True, False])
def test_submodules(root, tmp_path, tree, initialised):
    git(tree, "submodule", "add", repository(tmp_path / "library"), "lib")
    git(tree, "commit", "-m", "library")
    if not initialised:
        git(tree, "submodule", "deinit", "-f", "lib")
        write(tree / "lib/notes.md")
    kept(root, tree, Code.SUBMODULES, naming="lib")


def test_inherited_git_variables(root, main, tree, monkeypatch):
    write(tree / "app.js", "work")
    monkeypatch.setenv("GIT_DIR", str(main / ".git"))
    monkeypatch.setenv("GIT_WORK_TREE", str(main))
    monkeypatch.setenv("GIT_INDEX_FILE", str(main / ".git/index"))
    kept(root, tree, Code.DIRTY, naming="1 modified")


def test_a_process_stands_there(root, tree, spawn):
    kept(root, tree, Code.IN_USE, naming=f"pid {spawn(*python(''), cwd=tree).pid}")


def test_the_main_repository_has_moved(root, main, tree):
    main.rename(main.with_name("moved"))
    survives(root, tree, "keep", Code.GIT_FAILED, naming="git worktree repair")
    (row,) = [row for row in as_json("status", root)["worktrees"] if row["path"] == str(tree)]
    assert (row["dirty"], row["verdict"]) == (None, "keep")


def test_git_distrusts_the_owner(root, tree, monkeypatch):
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    survives(root, tree, "keep", Code.GIT_FAILED, naming="safe.directory")


def test_a_copy_of_a_worktree_is_not_the_worktree(root, tree):
    copy = age(shutil.copytree(tree, root / "copy"))
    git(tree, "worktree", "lock", tree)
    kept(root, copy, Code.GIT_FAILED, naming="git worktree repair")


def test_a_missing_folder_is_listed_and_never_pruned(root, tmp_path):
    main = repository(root / "main")
    worktree(main, root / "control-tree")
    away = worktree(main, tmp_path / "disk/away")
    away.parent.rename(tmp_path / "unmounted")
    rows = {row["path"]: row for row in as_json("status", root)["worktrees"]}
    assert (rows[str(away)]["verdict"], rows[str(away)]["branch"]) == ("keep", "away")
    (missing,) = [tree for tree in look(root).found.worktrees if tree.path == str(away)]
    assert Code.MISSING in [objection.code for objection in missing.objections]
    purge(root)
    assert os.listdir(main / ".git/worktrees") == ["away"]


def test_nothing_from_the_repository_runs(root, main, tree, tmp_path):
    evil = program(tmp_path, "evil", f"touch {tmp_path}/ran; cat")
    commit(tree, {".gitattributes": "* filter=evil\n"})
    for hook in ("post-index-change", "post-checkout", "reference-transaction"):
        shutil.copy(evil, main / ".git/hooks" / hook)
    git(main, "config", "extensions.worktreeConfig", "true")
    git(tree, "config", "--worktree", "filter.evil.clean", evil)
    for key in ("core.fsmonitor", "core.pager", "filter.evil.smudge"):
        git(main, "config", key, evil)
    age(tree)
    assert purge(root)[tree].outcome == "deleted"
    assert not (tmp_path / "ran").exists()


def test_a_file_that_cannot_be_compared_is_kept(root, main, tree):
    git(main, "config", "filter.upper.clean", "tr a-z A-Z")
    commit(tree, {".gitattributes": "*.txt filter=upper\n", "a.txt": "lower"})
    kept(root, tree, Code.DIRTY, naming="1 modified")


def test_a_scan_writes_nothing_and_gc_is_no_activity(root, main, tree, tmp_path):
    git(main, "gc")
    for log in ("logs/HEAD", "reftable/tables.list"):
        if (main / ".git/worktrees/tree" / log).exists():
            os.utime(main / ".git/worktrees/tree" / log)
    before = state_of(main) | state_of(root)
    assert items(root)[tree].verdict == "purge"
    hygiene("status", root)
    assert state_of(main) | state_of(root) == before


def test_a_recent_reflog_entry_is_activity(root, tree):
    git(tree, "commit", "--allow-empty", "-m", "today", days=3)
    kept(root, tree, Code.TOO_YOUNG, "review", naming="3 d")


def test_a_clean_expired_worktree_goes_and_its_branch_stays(root, main, tree):
    commit(tree, {"feature.js": "x"})
    layout(tree, ["node_modules/a.js"])
    tip = git(tree, "rev-parse", "HEAD")
    purge(root)
    assert sorted(os.listdir(root)) == ["control"]
    assert git(main, "rev-parse", "tree") == tip
    assert git(main, "worktree", "list").count("\n") == 0
    (entry,) = [item for item in as_json("log")["purges"][0]["items"] if item["path"] == str(tree)]
    assert (entry["rule"], entry["outcome"], entry["branch"], entry["commit"]) == (
        "worktree",
        "deleted",
        "tree",
        tip,
    )


def test_a_refusal_is_reported_with_no_fallback(root, main, tree, tmp_path):
    # Work appears in the last instant, after our own check.
    script = 'case "$*" in *"worktree remove"*) for last; do :; done; echo work > "$last/late.js";; esac'
    script += f'\nexec {shutil.which("git")} "$@"'
    program(tmp_path, "git", script)
    result = as_json("purge", root, "--yes", status=1)
    (item,) = [item for item in result["items"] if item["path"] == str(tree)]
    assert (item["outcome"], "untracked" in item["detail"]) == ("failed", True)
    assert git(tree, "status", "--porcelain") == "?? late.js"
    assert not list(root.glob(".hygiene*"))


def test_a_worktree_outside_every_root_is_review_at_most(root, tmp_path):
    main = repository(root / "main")
    outside = worktree(main, tmp_path / "outside")
    survives(root, outside, "review", Code.NOT_OWNED)
    assert [tree.path for tree in look(root).found.worktrees] == [str(outside)]
    assert purge(root, marked=[outside])[outside].outcome == "deleted"
    assert (main / "app.js").exists()


def test_a_temp_child_loses_its_worktree_through_git(root, main):
    worktree(main, root / "job/tree")
    configure(temp=age(root))
    purge()
    assert os.listdir(root) == []
    assert git(main, "worktree", "list").count("\n") == 0


def test_a_temp_repository_with_a_worktree_elsewhere_is_kept(root, main, tmp_path):
    git(tmp_path, "clone", main, root / "clone")
    worktree(root / "clone", tmp_path / "elsewhere")
    configure(temp=age(root))
    survives(root, root / "clone", "keep", Code.HAS_WORKTREE, named=False)


def test_without_git_worktrees_are_unknown_and_the_rest_works(root, tree, tmp_path):
    result = as_json("purge", root, "--yes", env=os.environ | {"PATH": str(tmp_path / "bin")})
    outcomes = {item["path"]: (item["outcome"], item["reason"]) for item in result["items"]}
    assert outcomes[str(tree)] == ("kept", "git is not installed, so its state is unknown")
    assert outcomes[str(root / "control/node_modules")][0] == "deleted"


def test_a_deleted_branch_leaves_its_commit_in_the_worktrees_reflog(root, tree):
    git(tree, "checkout", "-b", "idea")
    commit(tree, {"idea.js": "x"})
    git(tree, "checkout", "tree")
    git(tree, "branch", "-D", "idea")
    kept(root, tree, Code.REFLOG_ONLY, "review", naming="1 commit")


def test_what_a_branchs_reflog_holds_outlives_the_worktree(root, main, tree):
    commit(main, {"new.js": "x"})
    commit(tree, {"idea.js": "x"})
    git(tree, "commit", "--amend", "-m", "better")
    git(tree, "rebase", "main")
    git(tree, "reset", "--hard", "main")
    age(tree)
    assert purge(root)[tree].outcome == "deleted"
    assert git(main, "show", "tree@{1}:idea.js") == "x"


def test_ignorecase_hides_no_file_on_a_disk_that_knows_case(root, tree):
    if (tree / "APP.js").exists():
        pytest.skip("this disk ignores case")
    git(tree, "config", "core.ignorecase", "true")
    write(tree / "APP.js", "work")
    assert git(tree, "status", "--porcelain") == ""
    kept(root, tree, Code.DIRTY, naming="1 untracked")


@pytest.mark.parametrize(
    "setting", ["core.checkStat=minimal", "core.trustctime=false", "core.ignoreStat=true"]
)
def test_lax_stat_settings_hide_no_edit(root, tree, setting):
    git(tree, "config", *setting.split("="))
    git(tree, "rm", "--cached", "app.js")
    git(tree, "add", "app.js")
    before = (tree / "app.js").stat()
    time.sleep(1.1)  # git compares change times in whole seconds
    write(tree / "app.js", "two\n")
    os.utime(tree / "app.js", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert git(tree, "status", "--porcelain") == ""
    survives(root, tree, "keep", Code.DIRTY)
    assert not (root / "control-tree").exists()


def test_filemode_hides_no_change_of_mode(root, tree):
    git(tree, "config", "core.fileMode", "false")
    (tree / "app.js").chmod(0o755)
    kept(root, tree, Code.DIRTY, naming="1 modified")


@pytest.mark.parametrize("name", ["docs/a.md", "docs/new.md"])
def test_work_outside_a_sparse_checkout(root, tree, name):
    for folder in (tree, root / "control-tree"):
        commit(folder, {"src/a.js": "x", "docs/a.md": "x"})
        git(folder, "sparse-checkout", "init", "--cone")
        git(folder, "sparse-checkout", "set", "src")
    age(root)
    write(tree / name, "work")
    kept(root, tree, Code.DIRTY)


def test_a_file_only_meant_to_be_added(root, tree):
    git(tree, "add", "--intent-to-add", write(tree / "new.js"))
    kept(root, tree, Code.DIRTY)


def test_a_personal_ignore_file_hides_nothing(root, tree, tmp_path):
    git(tree, "config", "core.excludesFile", write(tmp_path / "ignore", "*.md\n"))
    write(tree / "notes.md")
    kept(root, tree, Code.IGNORED_FILES, "review", naming="notes.md")


def test_a_filter_from_the_users_own_attributes_file(root, tree, home):
    write(home / ".config/git/attributes", "*.nb filter=strip\n")
    git(tree, "config", "filter.strip.clean", "grep -v OUT")
    layout(tree, {"x.nb": "code\nOUT results\n"})
    git(tree, "add", ".")
    git(tree, "commit", "-m", "notebook")
    survives(root, tree, "keep", Code.FILTERED, naming="x.nb")


def test_ignored_litter_is_no_obstacle(root, tree):
    commit(tree, {".gitignore": ".DS_Store\n*.tsbuildinfo\n.eslintcache\n*.pyc\nout\n"})
    layout(tree, [".DS_Store", "tsconfig.tsbuildinfo", ".eslintcache", "a/b.pyc", "out/.DS_Store"])
    assert purge(root)[tree].outcome == "deleted"


def test_a_folder_named_like_litter_is_no_litter(root, tree):
    commit(tree, {".gitignore": "*.pyc\n"})
    write(tree / "old.pyc/notes.md")
    kept(root, tree, Code.IGNORED_FILES, "review", naming="old.pyc")


def test_a_scratch_name_over_tracked_files_exempts_no_ignored_file(root, tree):
    commit(tree, {"node_modules/ours/index.js": "x"})
    write(tree / "node_modules/ours/.env")
    kept(root, tree, Code.IGNORED_FILES, "review", naming="node_modules/ours/.env")


def test_a_second_reading_of_a_worktree_costs_few_git_processes(tree, tmp_path, backend, monkeypatch):
    commit(tree, {"feature.js": "x"})
    assert not read_checkout(str(tree)).state.error
    program(tmp_path, "git", f'echo "$*" >> {tmp_path}/calls; exec {shutil.which("git")} "$@"')
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{tmp_path}")  # so that git is looked for again
    assert not read_checkout(str(tree)).state.error
    calls = [line for line in (tmp_path / "calls").read_text().splitlines() if line.startswith("-C")]
    assert 2 <= len(calls) <= {"files": 3, "reftable": 8}[backend]
