"""Invariants over generated trees, links and git states."""

import os
import tempfile
from contextlib import closing
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import (
    age,
    configure,
    du,
    git,
    items,
    layout,
    look,
    open_context,
    purge,
    repository,
    state_of,
    worktree,
    write,
)
from hygiene_tui.core.item import ready
from hygiene_tui.core.paths import within
from hygiene_tui.engine import plans
from hygiene_tui.system.walk import slices

FOLDERS = st.lists(st.sampled_from(["node_modules", "builds", "target", "src", "a b", "[x]"]), max_size=3)
FILES = st.sampled_from(
    ["f", "g", "report.md", "Cargo.toml", "id.pem", "x.dump", ".env", "f", "g", ".hygiene-keep"]
)
ENTRIES = st.tuples(
    FOLDERS, FILES, st.sampled_from(["small", "small", "big", "hard", "link", "link-up", "sparse"])
)
GIT = st.sampled_from([None, None, None, "checkout", "worktree", "worktree", "detached"])
TASKS = st.lists(
    st.tuples(
        st.lists(ENTRIES, min_size=1, max_size=6), st.sampled_from([40, 40, 40, 1, 0]), GIT, st.booleans()
    ),
    min_size=1,
    max_size=3,
)


def build(top, tasks):
    outside, main = layout(top / "outside", {"node_modules/precious": 5000}), repository(top / "main")
    for number, (entries, days, state, committed) in enumerate(tasks):
        task = top / f"root/{number}"
        if state == "checkout":
            git(top, "clone", main, task)
        elif state:
            worktree(main, task, *(["--detach"] if state == "detached" else []))
        for folders, name, kind in entries:
            path = task.joinpath(*folders, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            if kind == "hard":
                os.link(outside / "node_modules/precious", path)
            elif kind.startswith("link"):
                path.symlink_to(outside if kind == "link" else "..")
            else:
                os.truncate(
                    write(path, 20_000 if kind == "big" else "x"), 10**7 if kind == "sparse" else 20_000
                )
        if state and committed:
            git(task, "add", "-A")
            git(task, "commit", "--allow-empty", "-m", "work")
        age(task, days)
    return top / "root"


def without_folder_times(state):
    return {path: facts if facts[3] else facts[:2] for path, facts in state.items()}


@settings(max_examples=60)
@given(tasks=TASKS, kind=st.sampled_from(["tasks", "tasks", "temp", "logs", "repos"]))
def test_a_purge_changes_only_its_plan_and_only_once(tmp_path, tasks, kind):
    top = Path(tempfile.mkdtemp(dir=tmp_path))
    root = build(top, tasks)
    configure(**{kind: root})
    before, branches = state_of(top), git(top / "main", "for-each-ref")
    snapshot = look()
    with closing(open_context()) as context:
        plan = plans.plan(context, ready(snapshot.found.items), snapshot.found.items)
    assert state_of(top) == before, "a dry run changes nothing"
    for row in (*snapshot.found.tasks, *snapshot.found.items):
        assert row.size == du(row.path)

    results = purge()
    assert {str(path): result.outcome for path, result in results.items()} == {
        item.path: "deleted" for item in plan.items
    }
    gone = [*(item.path for item in plan.items), str(top / "main/.git/worktrees")]

    def outside_the_plan(state):
        return without_folder_times(
            {
                path: facts
                for path, facts in state.items()
                if not any(within(path, removed) for removed in gone)
            }
        )

    once = state_of(top)
    assert outside_the_plan(once) == outside_the_plan(before)
    assert git(top / "main", "for-each-ref") == branches
    assert not any(path.endswith(".hygiene-keep") for path in before.keys() - once.keys())
    assert not any(os.path.lexists(item.path) for item in plan.items)
    assert (purge(), state_of(top)) == ({}, once)


@settings(max_examples=15)
@given(tasks=TASKS)
def test_slicing_does_not_change_what_a_walk_finds(tmp_path, monkeypatch, tasks):
    root = build(Path(tempfile.mkdtemp(dir=tmp_path)), tasks)

    def found():
        return {
            path: (item.verdict, item.size, item.footprint.linked, item.footprint.files, item.newest)
            for path, item in items(root).items()
        }

    whole = found()
    with monkeypatch.context() as patch:
        patch.setattr(slices, "SLICE", 0)
        patch.setattr(slices, "CHUNK", 1)
        assert found() == whole
