"""Which clones are offered whole, and which never are."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from gits import on_network
from helpers import age, commit, configure, git, items, purge, python, repository, state_of, worktree, write
from hygiene_tui.core.objection import Code
from hygiene_tui.system.git import remotes


@pytest.fixture
def clone(tmp_path):
    """Return a function that clones one remote, so many days ago."""
    url = on_network(repository(tmp_path / "origin"), tmp_path)

    def make(path, days=40, source=url):
        git(tmp_path, "clone", source, path, days=days)
        return age(path, days)

    return make


@pytest.fixture
def duplicates(home, clone):
    return clone(home / "code/app", days=10), clone(home / "code/app-copy")


def clones():
    return {path: item for path, item in items().items() if item.kind == "clones"}


def test_the_idle_duplicate_is_offered_and_comes_back_by_its_command(duplicates):
    used, spare = duplicates
    git(spare, "checkout", "-b", "local-name")
    age(spare)
    ((path, item),) = clones().items()
    assert (path, item.verdict, item.may_be_planned, str(used) in item.reason) == (
        spare,
        "review",
        False,
        True,
    )
    assert dict(item.fields)["commit"] == git(spare, "rev-parse", "HEAD")
    before = state_of(spare)
    purge(older_than=1)
    assert state_of(spare) == before
    assert purge(marked=[spare])[spare].outcome == "deleted"
    assert (spare.exists(), clones()) == (False, {})
    subprocess.run(item.way_back, shell=True, check=True, capture_output=True)
    assert git(spare, "branch", "--show-current") == "local-name"


def test_only_a_clone_in_a_throwaway_place_is_selected_in_bulk(duplicates, home, clone):
    throwaway = clone(home / "scratch/app")
    assert {path: item.may_be_planned for path, item in clones().items()} == {
        duplicates[1]: False,
        throwaway: True,
    }


def test_one_of_three_equal_duplicates_stays(home, clone):
    first = clone(home / "code/a")
    for name in "bc":
        shutil.copytree(first, home / "code" / name)
    assert len(clones()) == 2


@pytest.mark.parametrize("change", ["duplicate deleted", "new file", "new hook"])
def test_a_change_after_the_preview_saves_it(duplicates, change):
    used, spare = duplicates
    changes = {
        "duplicate deleted": lambda: shutil.rmtree(used),
        "new file": lambda: age(write(spare / "notes").parent),
        "new hook": lambda: age(write(spare / ".git/hooks/pre-push").parents[2]),
    }
    assert purge(marked=[spare], meanwhile=changes[change])[spare].outcome == "skipped"
    assert (spare / "app.js").exists()


@pytest.mark.parametrize(("days", "is_offered"), [(5, True), (90, False)])
def test_a_duplicate_with_work_is_the_one_in_use_unless_it_was_abandoned(home, clone, days, is_offered):
    newer, dirty = clone(home / "code/app-review", days=3), clone(home / "code/app", days=days)
    write(dirty / "app.js", "edited")
    age(dirty, days)
    assert list(clones()) == ([newer] if is_offered else [])


def test_a_checkout_is_not_offered_for_a_newer_clone_in_scratch(home, clone):
    clone(home / "code/app")
    scratch = clone(home / "scratch/try", days=3)
    assert list(clones()) == [scratch]


def test_a_clone_in_a_tasks_root_is_offered_but_not_the_root_itself(root, clone):
    inside = clone(root / "task/checkout")
    configure(tasks=age(root))
    assert clones()[inside].verdict == "review"
    assert inside not in items(inside)


def test_a_temp_child_stays_one_item(root, clone):
    child = clone(root / "child")
    configure(temp=age(root))
    assert items()[child].kind == "files"


@pytest.mark.parametrize("work", ["edit", "commit", "stash", "worktree", "no remote", "inner repository"])
def test_a_clone_with_work_is_no_item(home, clone, work):
    spare, control = clone(home / "scratch/spare"), clone(home / "scratch/control")
    if work in ("edit", "stash"):
        write(spare / "app.js", "edited")
        git(spare, "stash" if work == "stash" else "status")
    elif work == "commit":
        commit(spare, {"idea": "x"})
    elif work == "worktree":
        worktree(spare, home / "elsewhere")
    elif work == "no remote":
        git(spare, "remote", "remove", "origin")
    else:
        repository(spare / "node_modules/ours")
    age(spare)
    assert list(clones()) == [control]


@pytest.mark.parametrize(
    "code",
    [
        Code.IGNORED_FILES,
        Code.OWN_HOOKS,
        Code.OWN_SETTINGS,
        Code.REFLOG_ONLY,
        Code.LENDS_OBJECTS,
        Code.LINKED_TO,
        Code.IN_USE,
    ],
)
def test_a_hazard_keeps_it_out_of_every_plan(duplicates, home, spawn, code):
    used, spare = duplicates
    if code is Code.IGNORED_FILES:
        write(spare / ".env")
    elif code is Code.OWN_HOOKS:
        write(spare / ".git/hooks/pre-push", "#!/bin/sh\nmake test\n")
    elif code is Code.OWN_SETTINGS:
        git(spare, "config", "alias.ship", "push")
    elif code is Code.REFLOG_ONLY:
        commit(spare, {"idea": "x"})
        git(spare, "reset", "--hard", "origin/main")
    elif code is Code.LENDS_OBJECTS:
        write(used / ".git/objects/info/alternates", f"{spare}/.git/objects\n")
    elif code is Code.LINKED_TO:
        (used / "shared.js").symlink_to(spare / "app.js")
    else:
        spawn(*python(""), cwd=spare)
    age(spare)
    item = clones()[spare]
    assert item.has_objection(code) and not item.is_bulk_approvable


@pytest.mark.parametrize("link", [".zshrc", ".local/bin/app", ".claude/skills/app"])
def test_a_clone_that_the_home_folder_links_into_is_in_no_plan(duplicates, home, link):
    _, spare = duplicates
    (home / link).parent.mkdir(parents=True, exist_ok=True)
    (home / link).symlink_to(os.path.relpath(spare / "app.js", (home / link).parent))
    item = clones()[spare]
    assert item.has_objection(Code.LINKED_TO) and not item.is_bulk_approvable


def test_a_note_in_its_git_folder_keeps_it_out_of_every_plan(duplicates):
    _, spare = duplicates
    write(spare / ".git/NOTES")
    age(spare)
    item = clones()[spare]
    assert item.has_objection(Code.UNEXPLAINED) and "NOTES" in item.reason and not item.is_bulk_approvable


@pytest.mark.parametrize("folder", ["agent-output/task", "claude_runs"])
def test_an_agents_newer_clone_never_takes_the_place_of_a_persons(home, clone, folder):
    clone(home / "code/app")
    agents = clone(home / folder / "app", days=3)
    assert list(clones()) == [agents]


def test_a_clone_in_a_folder_that_mktemp_made_is_offered_and_goes_alone(clone):
    spare = clone(Path(os.environ["TMPDIR"], "tmp.a1b2/app"))
    note = write(spare.parent / "note")
    assert (list(clones()), purge(older_than=0)) == ([spare], {})
    assert purge(marked=[spare])[spare].outcome == "deleted"
    assert note.exists()


def test_an_ignored_file_that_the_duplicate_has_too_is_no_obstacle(duplicates):
    for checkout, days in zip(duplicates, (10, 40), strict=True):
        age(write(checkout / ".env", "KEY=1").parent, days)
    assert clones()[duplicates[1]].is_bulk_approvable


@pytest.mark.parametrize("folder", ["code", "scratch"])
def test_a_clone_and_the_folder_that_is_its_remote_are_not_both_offered(home, clone, folder):
    clone(home / "code/app", days=3)
    remote = clone(home / folder / "hub")
    follower = clone(home / "scratch/follower", source=remote)
    assert list(clones()) == [follower]


def test_the_spellings_of_a_remote_are_one_project():
    urls = (
        "https://me:token@Host.test/team/app.git",
        "git@host.test:team/app",
        "ssh://git@host.test:22/team/app/",
    )
    assert {remotes.project_of(url, "/") for url in urls} == {"host.test/team/app"}
    assert remotes.project_of("https://host.test/fork/app", "/") != "host.test/team/app"


@pytest.mark.parametrize("url", ["https://secret@h.test/a", "https://me:secret@h.test/a?key=secret"])
def test_credentials_reach_no_item(home, clone, url):
    spare = clone(home / "scratch/spare")
    git(spare, "remote", "set-url", "origin", url)
    item = clones()[spare]
    assert dict(item.fields)["remote"] == "https://h.test/a" and "secret" not in repr(item)
