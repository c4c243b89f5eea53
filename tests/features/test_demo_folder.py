"""The next demo removes what a killed one left, and nothing else."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from helpers import python, state_of, write
from hygiene_tui.features.demo.scope import demo_folder

KILLED = """
import os
from hygiene_tui.features.demo.scope import demo_folder
with demo_folder() as folder:
    print(folder, flush=True)
    os.kill(os.getpid(), 9)
"""


@pytest.fixture
def left(monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", os.environ["TMPDIR"])
    folder = Path(subprocess.run(python(KILLED), capture_output=True, text=True).stdout.strip())
    assert folder.name.startswith("hygiene-demo-")
    write(folder / "code/app.js")
    return folder


def next_demo():
    with demo_folder():
        pass


def test_a_killed_demos_folder_goes_and_no_link_in_it_is_followed(left, tmp_path):
    mine = write(tmp_path / "mine/notes.md")
    (left / "link").symlink_to(mine.parent)
    next_demo()
    assert (os.listdir(left.parent), mine.exists()) == ([], True)


def test_a_running_demos_folder_stays(left):
    with demo_folder() as running:
        file = write(Path(running, "app.js"))
        next_demo()
        assert file.exists()


def test_a_folder_that_a_process_works_in_stays(left):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, cwd=left / "code"):
        next_demo()
    assert (left / "code/app.js").exists()


def test_a_copy_a_link_and_a_namesake_stay(left, tmp_path):
    copy = shutil.copytree(left, left.with_name("hygiene-demo-copy"))
    namesake = write(left.with_name("hygiene-demo-mine") / "notes.md").parent
    moved = left.rename(tmp_path / "kept")
    left.symlink_to(moved)
    before = [state_of(folder) for folder in (copy, namesake, moved)]
    next_demo()
    assert [state_of(folder) for folder in (copy, namesake, moved)] == before


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
def test_another_users_folder_stays(left):
    os.chown(left, 12345, 12345)
    next_demo()
    assert (left / "code/app.js").exists()
