"""Shelves and journals from before proofs and recipes list and restore whole. See samples/README.md."""

import gzip
import json
import os
import shutil
from pathlib import Path

import pytest
from test_formats import as_known_to

from helpers import as_json, git, hygiene

SAMPLES = Path(__file__).parents[1] / "samples/v1-shelves"


@pytest.fixture(autouse=True)
def state(home):
    move_in(SAMPLES, home)


def move_in(samples, home):
    """Move the samples from the home in which they were made to this one."""
    state = shutil.copytree(samples / "state", home / ".local/state/hygiene")
    for file in (*state.rglob("*.json"), *state.rglob("*.jsonl*")):
        opener = gzip.open if file.suffix == ".gz" else open
        with opener(file, "rt") as old:
            text = old.read()
        with opener(file, "wt") as new:
            new.write(text.replace("/home/op", str(home)))
    git(home, "clone", "-b", "main", samples / "shop.bundle", "shop")


def test_the_journal_and_the_shelves_are_listed(home):
    then = json.loads((SAMPLES / "log.json").read_text().replace("/home/op", str(home)))
    assert as_known_to(then, as_json("log")) == then
    shelves = as_json("shelve", "--list")["shelves"]
    assert [(shelf["holds"], shelf["files"]) for shelf in shelves] == [("ignored files", 1), ("work", 2)]
    assert len(as_json("restore")["items"]) == 4


def test_a_whole_shelf_comes_back(home):
    tree = home / "trees/work"
    assert "node_modules" in as_json("restore", tree, "--yes")["notes"][-1]
    assert git(tree, "status", "-sb").splitlines() == ["## work", "MM app.js", "?? link", "?? notes.md"]
    assert (git(tree, "show", ":app.js"), (tree / "app.js").read_text()) == ("staged", "edited\n")
    assert os.readlink(tree / "link") == "notes.md"


def test_a_worktree_a_clone_and_the_command_for_scratch_come_back(home):
    for name, branch in (("idle", "idle"), ("clone", "main")):
        assert as_json("restore", home / "out/task" / name, "--yes")["applied"]
        assert git(home / "out/task" / name, "status", "-sb").partition("...")[0] == f"## {branch}"
    assert (home / "out/task/idle/.env").read_text() == "KEY=1\n"
    assert "npm ci" in hygiene("restore", home / "out/web/node_modules").stdout
    done = hygiene("restore", home / "out/web/node_modules", "--rebuild", "--yes")
    assert (done.returncode, "no recipe was recorded" in done.stderr) == (1, True)
