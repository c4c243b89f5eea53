"""Merged, unchanged, pushed or unpushed: on histories that real git commands made."""

import subprocess

import pytest

from gits import backend, on_network, use_git
from helpers import (
    age,
    commit,
    configure,
    git,
    items,
    layout,
    program,
    purge,
    repository,
    state_of,
    worktree,
    write,
)
from hygiene_tui.core.loss import Loss
from hygiene_tui.core.objection import Code
from hygiene_tui.kinds.table import kind_of
from hygiene_tui.system.git.checkouts import read_checkout
from hygiene_tui.system.git.git_command import Git

__all__ = ["backend"]
LINES = "".join(f"line {number}\n" for number in range(30))


@pytest.fixture
def main(tmp_path, backend):
    return repository(tmp_path / "main", text=LINES)


@pytest.fixture
def tree(main, root):
    """Two commits of its own, one of them in a file that others edit too."""
    tree = worktree(main, root / "task/topic")
    edit(tree, "line 10", "ten")
    commit(tree, {"new [file]*": "new\n", "picture": b"\0\1"})
    return tree


def edit(checkout, old, new):
    commit(checkout, {"text": (checkout / "text").read_text().replace(f"{old}\n", f"{new}\n")})


def squash(main):
    git(main, "merge", "--squash", "topic")
    git(main, "commit", "-m", "squash")


def merge_status(tree):
    state = read_checkout(str(tree)).state
    assert not state.error
    assert state.commits.merged is (state.commits.merge_status == "merged")
    return state.commits.merge_status


LANDINGS = {
    "merge": lambda main: git(main, "merge", "--no-ff", "-m", "merge", "topic"),
    "squash": squash,
    "rebase": lambda main: git(main, "cherry-pick", "main..topic", days=30),
}


@pytest.mark.parametrize("how", LANDINGS)
@pytest.mark.parametrize("busy", [False, True], ids=["quiet file", "busy file"])
def test_work_that_landed_is_merged_even_when_edited_over(main, tree, how, busy):
    if busy:
        edit(main, "line 0", "zero\nand more")
        edit(main, "line 12", "twelve")
    assert merge_status(tree) == "unpushed"
    LANDINGS[how](main)
    assert merge_status(tree) == "merged"
    edit(main, "ten", "edited over")
    assert merge_status(tree) == "merged"
    edit(tree, "line 20", "work after the merge")
    assert merge_status(tree) == "unpushed"


def test_the_oldest_git_finds_a_squash(main, tree, tmp_path, monkeypatch, backend):
    if backend == "reftable":
        pytest.skip("the oldest git has no reftable")
    edit(main, "line 12", "twelve")
    squash(main)
    use_git("old", lambda version: version == (2, 31), tmp_path, monkeypatch)
    assert merge_status(tree) == "merged"


def test_work_that_landed_inside_a_bigger_commit_is_merged(main, tree):
    git(main, "merge", "--squash", "topic")
    edit(main, "line 25", "a fix on the way")
    assert merge_status(tree) == "merged"


def test_a_branch_that_took_in_the_default_branch_before_its_squash(main, tree):
    edit(main, "line 3", "three")
    git(tree, "merge", "-m", "catch up", "main")
    assert merge_status(tree) == "unpushed"
    edit(main, "line 25", "later")
    squash(main)
    assert merge_status(tree) == "merged"


@pytest.mark.parametrize("difference", ["indent", "place", "binary", "mode", "missing file"])
def test_work_that_landed_differently_is_not_merged(main, tree, difference):
    git(main, "merge", "--squash", "topic")
    if difference == "indent":
        write(main / "text", LINES.replace("line 10", "  ten"))
    elif difference == "place":
        write(main / "text", LINES.replace("line 20", "ten"))
    elif difference == "binary":
        write(main / "picture", b"\0\2")
    elif difference == "mode":
        (main / "picture").chmod(0o755)
    else:
        (main / "picture").unlink()
    git(main, "commit", "-am", "nearly")
    assert merge_status(tree) == "unpushed"


def test_going_back_to_an_old_version_is_not_merged(main, root):
    edit(main, "line 1", "one")
    tree = worktree(main, root / "undo")
    edit(tree, "one", "line 1")
    edit(main, "line 20", "twenty")
    assert merge_status(tree) == "unpushed"


def test_a_fast_forward_is_merged_and_a_new_branch_is_unchanged(main, tree, root):
    early, following = worktree(main, root / "early"), worktree(main, root / "following")
    git(main, "merge", "--ff-only", "topic")
    git(following, "merge", "main")
    late, detached = worktree(main, root / "late"), worktree(main, root / "detached", "--detach")
    assert merge_status(tree) == "merged"
    assert {merge_status(checkout) for checkout in (early, following, late, detached)} == {"unchanged"}


def test_a_branch_that_was_rebased_and_then_fast_forwarded_is_merged(main, tree):
    edit(main, "line 1", "one")
    git(tree, "rebase", "main")
    git(main, "merge", "--ff-only", "topic")
    assert merge_status(tree) == "merged"


def test_the_default_branch_is_not_merged_into_itself(main, root):
    git(main, "checkout", "-b", "other")
    git(main, "worktree", "add", root / "main", "main")
    edit(root / "main", "line 1", "one")
    assert merge_status(root / "main") == "unpushed"


@pytest.mark.parametrize("default", ["main", "develop"])
def test_a_squash_on_the_remote_counts_once_it_is_fetched(main, root, tmp_path, default):
    git(main, "checkout", "-B", default)
    git(tmp_path, "clone", on_network(main, tmp_path), "clone")
    tree = worktree(tmp_path / "clone", root / "topic")
    edit(tree, "line 10", "ten")
    assert merge_status(tree) == "unpushed"
    git(tree, "push", "origin", "topic")
    squash(main)
    assert merge_status(tree) == "pushed"
    git(main, "branch", "-D", "topic")
    git(tree, "fetch", "--prune")
    git(tree, "pack-refs", "--all")
    assert merge_status(tree) == "merged"


def test_looking_for_a_squash_writes_nothing_and_runs_nothing(main, tree, tmp_path):
    edit(main, "line 12", "twelve")
    LANDINGS["rebase"](main)
    edit(main, "ten", "edited over")
    trap = program(tmp_path, "trap-program", f"touch {tmp_path}/ran")
    write(main / ".git/info/attributes", "* diff=trap merge=trap\n")
    for key in (
        "diff.trap.textconv",
        "diff.trap.command",
        "diff.external",
        "merge.trap.driver",
        "gpg.program",
    ):
        git(main, "config", key, trap)
    for key in ("log.showSignature", "log.follow", "diff.trap.cachetextconv", "diff.mnemonicPrefix"):
        git(main, "config", key, "true")
    before = state_of(tmp_path)
    assert merge_status(tree) == "merged"
    assert state_of(tmp_path) == before


def test_the_same_two_commits_are_compared_once(main, tree, monkeypatch):
    squash(main)
    assert merge_status(tree) == "merged"
    asked, run = [], Git.run
    monkeypatch.setattr(
        Git, "run", lambda self, *words, **how: asked.extend(words) or run(self, *words, **how)
    )
    assert merge_status(tree) == "merged"
    assert "status" in asked and "diff-tree" not in asked


def test_a_filter_that_was_configured_a_moment_ago_does_not_run(main, tree, tmp_path):
    merge_status(tree)
    write(main / ".git/info/attributes", "* filter=trap\n")
    git(main, "config", "filter.trap.clean", f"touch {tmp_path}/ran; cat")
    age(tree, 3)
    merge_status(tree)
    assert not (tmp_path / "ran").exists()


def test_only_merged_max_age_lets_a_merged_worktree_go_early(main, tree, root):
    squash(main)
    fresh, unmerged = worktree(main, root / "task/fresh"), worktree(main, root / "task/unmerged")
    commit(unmerged, {"idea": "x"})
    age(root / "task", 3)
    configure(tasks=root)
    found = items()
    assert {found[checkout].verdict for checkout in (tree, fresh, unmerged)} == {"review"}
    assert [found[checkout].loss for checkout in (tree, fresh, unmerged)] == [Loss.MERGED_WORKTREE] * 2 + [
        Loss.CHECKOUT
    ]
    configure('[worktrees]\nmerged_max_age = "2d"', tasks=root)
    assert items(older_than=5 * 86400)[tree].verdict == "review"
    purge()
    assert [checkout.exists() for checkout in (tree, fresh, unmerged)] == [False, True, True]
    subprocess.run(found[tree].way_back, shell=True, check=True, capture_output=True)
    assert (git(tree, "branch", "--show-current"), (tree / "picture").exists()) == ("topic", True)


def test_a_merged_worktree_with_changes_stays_and_names_them(main, tree, root):
    squash(main)
    layout(tree, ["text", "a note", *(f"z{number}" for number in range(30))])
    item = items(root)[tree]
    described = dict(kind_of(item).describe(item))
    assert (item.verdict, item.way_back, len(item.worktrees[0].work.files)) == ("keep", None, 20)
    assert described["Commits"].startswith("merged") and described["Dirty"].startswith("text, a note, z0")


def test_ignored_egg_info_and_coverage_are_litter_but_a_note_among_them_is_not(main, tree, root):
    write(main / ".git/info/exclude", "*.egg-info\n.coverage*\n")
    layout(
        tree, ["app.egg-info/PKG-INFO", "app.egg-info/SOURCES.txt", ".coverage", ".coverage.host.71.XaBcx"]
    )
    assert items(root)[tree].verdict == "purge"
    layout(tree, ["app.egg-info/notes.txt", ".coveragerc"])
    (objection,) = items(root)[tree].objections
    assert objection.code is Code.IGNORED_FILES
    assert objection.text.endswith(": app.egg-info/notes.txt, .coveragerc")
