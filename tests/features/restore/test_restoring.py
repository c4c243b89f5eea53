"""What a purge removed comes back, as far as the journal allows."""

import hashlib
import json
import shutil
from contextlib import closing

import pytest

from gits import on_network
from helpers import (
    age,
    as_json,
    commit,
    configure,
    git,
    hygiene,
    layout,
    open_context,
    purge,
    repository,
    worktree,
    write,
)
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.features.restore import removals, restore_text, restoring

NEWER_FIELDS = ("kind", "way_back", "lockfile", "lockfile_sha256", "ignored", "git_dir", "remote", "shelf")


@pytest.fixture
def main(tmp_path):
    return repository(tmp_path / "main")


@pytest.fixture
def gone(main, tmp_path):
    """A worktree with a commit of its own, after a purge."""
    tree = worktree(main, tmp_path / "trees/work")
    commit(tree, {"feature.js": "work"})
    assert purge(age(tree.parent))[tree].outcome == "deleted"
    return tree


def restore(path):
    with closing(open_context()) as context:
        return restoring.restore(context, removals.find(context, str(path)))


def test_a_restore_decodes_none_of_the_unrelated_history(gone, tmp_path, monkeypatch):
    logs = layout(tmp_path / "trees/work-logs", {f"{number}.log": "started\n" for number in range(30)})
    configure(logs=logs)
    assert len(purge()) == 30
    decoded, loads = [], json.loads
    monkeypatch.setattr(json, "loads", lambda text, **options: decoded.append(text) or loads(text, **options))
    assert restore(gone).branch == "work"
    assert decoded and not any("work-logs" in str(text) for text in decoded)


@pytest.mark.parametrize("name", ['a "b" \\ [c]', "caf\u00e9"])
def test_a_path_is_found_however_the_journal_spells_it(main, tmp_path, name):
    tree = worktree(main, tmp_path / "trees" / name, "--detach")
    assert purge(age(tree.parent))[tree].outcome == "deleted"
    with pytest.raises(HygieneError, match="went as a part of"):
        restore(tree / "app.js")
    restore(tree.parent)
    assert (tree / "app.js").exists()


def test_a_purged_worktree_is_listed_and_comes_back_on_its_branch(main, gone):
    head = git(main, "rev-parse", "work")
    (logged,) = as_json("log")["purges"][0]["items"]
    assert (logged["kind"], logged["repository"], logged["commit"]) == ("worktrees", str(main), head)
    assert [item["path"] for item in as_json("restore")["items"]] == [str(gone)]
    assert "dry run" in hygiene("restore", gone).stdout and not gone.exists()
    gone.parent.rmdir()
    assert (restore(gone).branch, (gone / "feature.js").read_text()) == ("work", "work")
    assert (git(gone, "status", "--porcelain"), list(gone.parent.iterdir())) == ("", [gone])
    with closing(open_context()) as context:
        assert removals.restorable(context) == []


@pytest.mark.parametrize(
    ("change", "note", "branch"),
    [
        (("branch", "-f", "work", "main"), "has moved", None),
        (("checkout", "work"), "is checked out at", None),
        (("branch", "-D", "work"), "was deleted", "work"),
    ],
)
def test_a_branch_that_changed_is_named_and_the_recorded_commit_given(main, gone, change, note, branch):
    head = git(main, "rev-parse", "work")
    git(main, *change)
    tip = git(main, "rev-parse", "--verify", "-q", "work", check=False)
    restored = restore(gone)
    assert (restored.branch, note in restored.notes[0], git(gone, "rev-parse", "HEAD")) == (
        branch,
        True,
        head,
    )
    assert git(main, "rev-parse", "work") == (tip or head)


def test_a_commit_or_a_repository_that_is_gone_is_named(main, gone):
    git(main, "branch", "-D", "work")
    git(main, "update-ref", "-d", git(main, "for-each-ref", "--format=%(refname)", "refs/hygiene"))
    git(main, "gc", "--prune=now")
    with pytest.raises(HygieneError, match=r"commit \w+ is gone"):
        restore(gone)
    shutil.rmtree(main)
    with pytest.raises(HygieneError, match=r"its repository .* is gone"):
        restore(gone)


def test_an_occupied_or_unknown_path_exits_1(gone):
    gone.symlink_to("nowhere")
    for path, reason in ((gone, "occupied"), (gone.parent / "other", "no record")):
        done = hygiene("restore", path, "--yes")
        assert (done.returncode, reason in done.stderr, gone.is_symlink()) == (1, True, True)


def test_an_entry_of_the_first_release_is_restored(gone, home):
    journal = home / ".local/state/hygiene/journal.jsonl"
    events = [json.loads(line) for line in journal.read_text().splitlines()]
    for event in events:
        event.pop("act", None)
        for name in NEWER_FIELDS:
            event.get("result", {}).pop(name, None)
    write(journal, "".join(json.dumps(event) + "\n" for event in events))
    assert restore(gone).branch == "work"


def test_the_ignored_files_of_an_approved_worktree_are_saved_and_come_back(main, tmp_path):
    tree = worktree(main, tmp_path / "trees/work")
    layout(tree, {".env": "KEY=1", "out.log/1": "one", "out.log/node_modules/x.js": "", "node_modules/x": ""})
    (tree / ".env").chmod(0o600)
    result = purge(tree.parent, marked=[tree])[tree]
    assert (result.outcome, result.ignored) == ("deleted", (f"{tree}/.env", f"{tree}/out.log"))
    assert "4 files saved" in result.detail
    restore(tree)
    assert ((tree / ".env").read_text(), (tree / ".env").stat().st_mode & 0o777) == ("KEY=1", 0o600)
    assert (tree / "out.log/1").read_text() == "one" and (tree / "app.js").exists()


def test_for_scratch_the_command_is_shown_and_not_run(tmp_path):
    files = {"package.json": "{}", "package-lock.json": "locked", "node_modules/x/index.js": ""}
    task = layout(tmp_path / "root/task", files)
    result = purge(task.parent)[task / "node_modules"]
    assert result.lockfile_sha256 == hashlib.sha256(b"locked").hexdigest()
    write(task / "package-lock.json", "changed")
    done = hygiene("restore", task / "node_modules", "--yes")
    assert (done.returncode, "npm ci" in done.stdout, "has changed" in done.stdout) == (0, True, True)
    assert (task / "node_modules/x/index.js").exists() and "still missing" in done.stdout


def test_a_clone_comes_back_at_its_commit_with_its_ignored_files(main, tmp_path):
    path, head = tmp_path / "root/task/clone", git(main, "rev-parse", "HEAD")
    git(tmp_path, "clone", on_network(main, tmp_path), path)
    write(path / ".env", "KEY=1")
    result = purge(age(tmp_path / "root"), marked=[path])[path]
    assert (result.outcome, result.kind, path.exists()) == ("deleted", "clones", False)
    commit(main, {"later": "x"})
    restored = restore(path)
    assert (git(path, "rev-parse", "HEAD"), git(path, "status", "--porcelain")) == (head, "")
    assert "on main" in restore_text.outcome(restored) and "has moved" in restored.notes[0]
    assert (path / ".env").read_text() == "KEY=1"


def test_a_branch_whose_name_is_taken_is_not_said_to_be_made_again(main, gone):
    git(main, "branch", "-m", "work", "work/old")
    restored = restore(gone)
    assert (restored.branch, "the worktree is detached" in restored.notes[0]) == (None, True)
