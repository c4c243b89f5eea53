"""Shelves and recipes from before packages were compared list and restore whole. See samples/README.md."""

import json
import shutil
from pathlib import Path

import pytest
from test_formats import as_known_to
from test_old_shelves import move_in

from helpers import as_json, git, hygiene, needs, write
from packages import name_in

SAMPLES = Path(__file__).parents[1] / "samples/v1-recipes"


@pytest.fixture(autouse=True)
def state(home):
    move_in(SAMPLES, home)
    shutil.copytree(SAMPLES / "home", home, dirs_exist_ok=True)


def test_the_journal_and_the_shelves_are_listed(home):
    then = json.loads((SAMPLES / "log.json").read_text().replace("/home/op", str(home)))
    assert as_known_to(then, as_json("log"))["purges"] == then["purges"]
    assert len(as_json("shelve", "--list")["shelves"]) == len(as_json("restore")["items"]) == 5


@pytest.mark.parametrize("twins", ["KEY=1\n", "KEY=2\n", None])
def test_a_file_that_was_left_to_the_twin_is_copied_and_a_change_is_named(home, twins):
    if twins:
        write(home / "shop/.env", twins)
    tree = home / "out/task/idle"
    git(home / "shop", "branch", "idle", "origin/idle")
    notes = as_json("restore", tree, "--yes")["notes"]
    assert [note.partition(":")[0] for note in notes] == ([] if twins == "KEY=1\n" else [".env"])
    assert ((tree / "own.local").read_text(), git(tree, "status", "--porcelain")) == ("mine\n", "")
    assert not twins or (tree / ".env").read_text() == twins


def test_a_persons_files_come_back_without_the_tools_records(home):
    assert as_json("restore", home / "out", "--yes")["applied"]
    assert "edited" in (home / "out/web/node_modules/lib/index.js").read_text()
    assert "edited" in next(home.glob("out/lab/.venv/lib/*/site-packages/solver/__init__.py")).read_text()
    assert (home / "out/sim/build/params.yaml").read_text() == "dt: 1\n"
    records = (".package-lock.json", "RECORD", ".tox-info.json", "CMakeCache.txt")
    assert [path for name in records for path in (home / "out").rglob(name)] == []


@pytest.mark.parametrize(
    ("folder", "package", "programs"),
    [("web/node_modules", "lib", ["npm"]), ("lab/.venv", "solver", ["uv", "/usr/bin/python3.11"])],
)
def test_an_install_is_repeated_and_said_not_to_be_compared(registry, home, folder, package, programs):
    needs(*programs)
    done = hygiene("restore", home / "out" / folder, "--rebuild", "--yes")
    assert (done.returncode, "not compared" in done.stdout, "Restored" in done.stdout) == (0, True, False)
    assert name_in((home / "out" / folder).parent, package) == "edited"


def test_a_build_is_repeated_with_its_option(home):
    needs("cmake", "make")
    assert as_json("restore", home / "out/sim", "--rebuild", "--yes")["applied"]
    assert "FAST:BOOL=ON" in (home / "out/sim/build/CMakeCache.txt").read_text()
    assert (home / "out/sim/build/params.yaml").exists()
