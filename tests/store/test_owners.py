"""Under sudo, what we write is the owner's. What we store, other users cannot read."""

import os
import shutil
import stat
import subprocess
import tempfile
from pathlib import Path

import pytest

from helpers import (
    ROOMY,
    age,
    configure,
    git,
    hygiene,
    installed,
    mount,
    needs,
    repository,
    worktree,
    write,
)
from hygiene_tui.actions.ownership import handing_over
from jobs import run

USER = 54321
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
COMMIT = "git -c user.name=test -c user.email=test@example.invalid commit -q --allow-empty -m work"
EXPERIMENT = """repeats = 1
harness = [{name = "a", command = "echo more >>app.js"}, {name = "b", command = "true"}]
task = [{name = "t", prompt = "private", check = "true"}]
"""


@pytest.fixture(autouse=True)
def usual_machine(home, monkeypatch):
    """None of our folders exists yet, nor those above them, and the umask lets others read."""
    for name in (".config", ".local", ".cache"):
        shutil.rmtree(home / name)
    monkeypatch.setenv("SUDO_UID", str(USER))
    before = os.umask(0o022)
    yield
    os.umask(before)


def give_away(top):
    subprocess.run(["chown", "-hR", f"{USER}:{USER}", top], check=True)


def of_root(top):
    return sorted(str(path.relative_to(top)) for path in top.rglob("*") if path.lstat().st_uid != USER)


def mode(path):
    return stat.S_IMODE(path.lstat().st_mode)


def readable_by_others(folder):
    for path in folder.iterdir():
        if path.is_dir() and mode(path) & 0o011:
            yield from readable_by_others(path)
        elif mode(path) & 0o044:
            yield path


def succeed(*arguments, **options):
    done = hygiene(*arguments, **options)
    assert done.returncode == 0, done.stdout + done.stderr


@as_root
def test_a_purge_and_a_restore_leave_nothing_of_roots(home):
    scratch = installed(home / "tasks/a", {"index.js": "x"})
    write(scratch / "notes/mine.txt", "mine").chmod(0o640)
    (scratch / "notes/link").symlink_to("mine.txt")
    give_away(age(home))
    succeed("status", home / "tasks")
    succeed("purge", home / "tasks", "--yes")
    assert (scratch.exists(), of_root(home)) == (False, [])
    assert {"sizes.db", "journal.jsonl", "shelves"} <= set(os.listdir(home / ".local/state/hygiene"))
    succeed("restore", scratch, "--yes")
    assert (mode(scratch / "notes/mine.txt"), of_root(home)) == (0o640, [])


@as_root
def test_shelving_and_restoring_a_worktree_leave_nothing_of_roots(home):
    tree = worktree(repository(home / "main"), home / "trees/fix")
    write(tree / "staged.txt", "staged")
    git(tree, "add", "staged.txt")
    write(tree / "tools/run", "x")
    give_away(age(home))
    (tree / "tools/run").chmod(0o2755)
    succeed("shelve", tree, "--yes")
    assert git(home / "main", "for-each-ref", "refs/hygiene") and of_root(home) == []
    (home / "trees").rmdir()
    succeed("restore", tree, "--yes")
    assert (mode(tree / "tools/run"), of_root(home)) == (0o2755, [])


@as_root
def test_a_run_leaves_nothing_of_roots_and_keeps_the_jobs_modes(home):
    main = repository(home / "main")
    configure(ROOMY)
    give_away(home)
    assert run('mkdir "$HYGIENE_EVIDENCE/a"; echo x >"$HYGIENE_EVIDENCE/a/report"').returncode == 0
    assert (mode(next(home.rglob("report"))), of_root(home)) == (0o644, [])
    assert (
        run(f'git worktree add -q --detach "$TMPDIR/w"; cd "$TMPDIR/w"; {COMMIT}', cwd=main).returncode == 0
    )
    assert git(main, "for-each-ref", "refs/hygiene")
    assert [path for path in of_root(home) if "hygiene" in path] == []  # the job's own git made the rest


@as_root
@pytest.mark.parametrize("command", ["hook install claude --yes", "status --prometheus --output m.prom"])
def test_what_a_command_makes_is_the_owners(home, command):
    give_away(home)
    succeed(*command.split())
    assert any(home.iterdir()) and of_root(home) == []


@pytest.fixture
def open_folder():
    """Only root can enter the tests' own temp folder."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder).resolve()


@as_root
@pytest.mark.parametrize("keeps_home", [True, False])
def test_a_rebuild_is_the_owners_and_runs_as_them_in_their_home(open_folder, monkeypatch, keeps_home):
    needs("cmake", "make")
    project = open_folder / "tasks/app"
    rules = 'project(app NONE)\nadd_custom_target(uid ALL sh -c "id -u >${CMAKE_SOURCE_DIR}/uid" VERBATIM)\n'
    write(project / "CMakeLists.txt", f"cmake_minimum_required(VERSION 3.10)\n{rules}")
    subprocess.run(["cmake", "-B", "build"], cwd=project, check=True, capture_output=True)
    write(project / "build/notes.txt", "mine")
    give_away(age(open_folder))
    if keeps_home:
        monkeypatch.setenv("HOME", str(open_folder))
    succeed("purge", project.parent, "--yes")
    succeed("restore", project / "build", "--rebuild", "--yes")
    assert int((project / "uid").read_text()) == (USER if keeps_home else 0)
    assert ((project / "build/notes.txt").read_text(), of_root(open_folder)) == ("mine", [])


@as_root
@pytest.mark.parametrize("made_by_root", [".local", ".local/state/hygiene/shelves"])
def test_what_root_left_in_our_folders_is_handed_over(home, made_by_root):
    write(home / ".local/state/hygiene/shelves/note")
    give_away(home)
    subprocess.run(["chown", "-R", "0:0", home / made_by_root], check=True)
    write(home / "not-ours")
    succeed("status")
    assert of_root(home) == ["not-ours"]


@as_root
@pytest.mark.mounts
def test_nothing_outside_the_tree_or_older_than_the_block_is_handed_over(home, tmp_path):
    outside = [write(tmp_path / "outside" / name) for name in ("soft", "hard", "mounted")]
    give_away(home)
    write(home / "from-docker")
    with handing_over(str(home)):
        write(home / "new/file")
        (home / "to-file").symlink_to(outside[0])
        (home / "to-folder").symlink_to(tmp_path / "outside")
        (home / "hard").hardlink_to(outside[1])
        (home / "mount").mkdir()
        mount("--bind", tmp_path / "outside", home / "mount")
    assert [path.stat().st_uid for path in (*outside, tmp_path / "outside")] == [0] * 4
    assert [path for path in of_root(home) if "/" not in path] == ["from-docker", "hard", "mount"]
    assert (home / "new/file").stat().st_uid == USER


def test_others_can_read_nothing_that_we_store(home, tmp_path, root):
    main = repository(tmp_path / "main", **{"compare.toml": EXPERIMENT})
    configure(ROOMY)
    (named := home / "named").mkdir()
    succeed("compare", "compare.toml", cwd=main)
    succeed("run", "--root", named, "--", "sh", "-c", 'echo x >"$HYGIENE_EVIDENCE/report"')
    succeed("purge", root, "--yes")
    assert any(home.rglob("changes.diff"))
    for folder in (home / ".local/state/hygiene", home / ".local/share/hygiene/runs", named):
        assert list(readable_by_others(folder)) == []


def test_an_open_runs_folder_is_closed(home):
    write(home / ".local/share/hygiene/runs/old/evidence/changes.diff")
    succeed("status")
    assert list(readable_by_others(home / ".local/share")) == []
