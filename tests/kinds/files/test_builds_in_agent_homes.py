"""Build output in an agent tool's home is `review`. What the tool runs from is not listed."""

import json

import pytest

from helpers import (
    CRITICAL,
    MB,
    age,
    commit,
    configure,
    hygiene,
    items,
    layout,
    purge,
    python,
    repository,
    worktree,
    write,
)
from hygiene_tui.actions import delete
from hygiene_tui.core.objection import Code
from hygiene_tui.core.report import Outcome

CARGO = {"Cargo.toml": "", "target/debug/deps/app-0123456789abcdef.rlib": 20 * MB}
CMAKE = {"CMakeLists.txt": "", "build/CMakeCache.txt": "", "build/CMakeFiles/app.dir/main.c.o": MB}
NEXT = {"package.json": "{}", ".next/static/app.js": 20 * MB, "node_modules/next/index.js": "x"}


@pytest.mark.parametrize(("files", "name"), [(CARGO, "target"), (CMAKE, "build"), (NEXT, ".next")])
def test_it_goes_only_by_a_person_and_what_is_unproven_comes_back(files, name, home):
    project = layout(home / ".claude/jobs/app", files | {f"{name}/mine.txt": "mine"})
    write(home / ".claude/history.jsonl")  # the home itself is in use
    configure(f"{CRITICAL}[guard]\nreclaim = true\n")
    hygiene("alert")
    assert purge(older_than=0) == {}
    build = project / name
    assert {path: item.verdict for path, item in items().items()} == {build: "review"}
    assert (purge(marked=[build])[build].outcome, build.exists()) == (Outcome.DELETED, False)
    hygiene("restore", build, "--yes")
    assert (build / "mine.txt").read_text() == "mine"


@pytest.mark.parametrize("folder", ["plugins/x", "skills/x", "local", "releases/1.2.0", "x/node_modules/y"])
def test_what_is_installed_is_not_listed_wherever_the_home_is(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(top := tmp_path / "moved"))
    layout(top / folder, CARGO | NEXT)
    layout(top / "server", ["requirements.txt", "venv/pyvenv.cfg", "builds/a", "__pycache__/a.pyc"])
    control = layout(top / "app", CARGO) / "target"
    assert list(items()) == [control]


def test_the_usual_guards_hold(home, spawn):
    used, hook, fresh = (layout(home / ".claude" / name, CARGO) for name in ("used", "hook", "fresh"))
    spawn(*python(""), cwd=used)
    command = str(age(write(hook / "target/release/hook")))
    age(hook)
    write(home / ".claude/settings.json", json.dumps({"hooks": {"Stop": [{"command": command}]}}))
    write(fresh / "target/debug/.cargo-lock")
    tracked = repository(home / ".claude/tracked")
    commit(tracked, {"Cargo.toml": "", "target/keep.txt": "x"})
    age(tracked)
    found = {path.parent: {objection.code for objection in item.objections} for path, item in items().items()}
    codes = {used: Code.IN_USE, hook: Code.LINKED_TO, fresh: Code.ACTIVE, tracked: Code.TRACKED}
    assert found == {project: {code, Code.NOT_OWNED} for project, code in codes.items()}


def test_a_worktree_in_the_home_keeps_its_own_rules(home):
    main = repository(home / "code/shop", **{"Cargo.toml": "", ".gitignore": "target\n"})
    trees = [worktree(main, home / ".codex" / name) for name in ("worktrees/one", "elsewhere")]
    for tree in trees:
        layout(tree, CARGO)
    found = items()
    assert [found[tree].verdict for tree in trees] == ["purge", "review"]
    assert not [item for item in found.values() if item.root.kind == "tool"]


def test_the_rest_of_an_interrupted_purge_is_offered_again(home, monkeypatch):
    build = layout(home / ".claude/a/b/c/d/e/app", CARGO) / "target"

    def fail(*_):
        raise OSError(5, "Input/output error")

    with monkeypatch.context() as patch:
        patch.setattr(delete, "empty_folder", fail)
        assert purge(marked=[build])[build].outcome is Outcome.FAILED
    (rest,) = items()
    purge(marked=[rest])
    assert list(build.parent.iterdir()) == [build.parent / "Cargo.toml"]
