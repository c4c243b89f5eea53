"""Protection and use go by the file, however its path is spelt. Private folders are left alone."""

import os
import subprocess
import sys
from contextlib import closing

import pytest

from helpers import (
    MIB,
    age,
    configure,
    expired_task,
    items,
    layout,
    look,
    mount,
    needs,
    open_context,
    purge,
    python,
    repository,
    worktree,
    write,
)
from hygiene_tui.engine.scope import protected_paths, read_scope
from hygiene_tui.features.init.offers import offers
from hygiene_tui.system import host


@pytest.fixture
def any_case_disk(tmp_path):
    """Call it inside the test, which alone runs in the private mount namespace."""
    mounted = []

    def make():
        needs("mkfs.exfat", "mount.exfat-fuse")
        image = tmp_path / "disk.img"
        with image.open("wb") as file:
            file.truncate(16 * MIB)
        subprocess.run(["mkfs.exfat", image], check=True, capture_output=True)
        mounted.append(mount("-t", "exfat-fuse", "-o", "loop", image, tmp_path / "disk"))
        return mounted[0]

    yield make
    for disk in mounted:
        subprocess.run(["umount", "--lazy", disk], check=True)


def verdicts(root):
    return {path.parent.name: item.verdict for path, item in items(root).items()}


def both_ways(root, tmp_path):
    """The root that is scanned, and the other path to it."""
    expired_task(root / "task")
    view = mount("--bind", root, tmp_path / "a [view]")
    return (root, view), (view, root)


@pytest.mark.mounts
def test_protect_holds_through_a_bind_mount(root, tmp_path):
    for scanned, other in both_ways(root, tmp_path):
        for glob in (f"{other}/task", f"{other}/t*/node_modules", f"{tmp_path}/*{other.name[-2:]}/task/**"):
            configure(f'protect = ["{glob}"]')
            assert verdicts(scanned) == {"task": "keep", "control": "purge"}, glob
    assert list(purge(scanned)) == [scanned / "control/node_modules"]


@pytest.mark.mounts
def test_protect_holds_for_what_is_bound_below_it(root, tmp_path):
    task = expired_task(root / "task")
    mount("--bind", task / "node_modules/pkg", tmp_path / "kept/lib")
    configure(f'protect = ["{tmp_path}/kept"]')
    assert verdicts(root) == {"task": "keep", "control": "purge"}
    assert str(task / "node_modules/pkg") in protected_paths(read_scope(), [str(tmp_path / "kept")])


@pytest.mark.mounts
def test_use_holds_through_a_bind_mount(root, tmp_path, spawn):
    for scanned, other in both_ways(root, tmp_path):
        process = spawn(*python(""), cwd=other / "task")
        assert verdicts(scanned) == {"task": "keep", "control": "purge"}
        process.kill()
        process.wait()


@pytest.mark.mounts
def test_protect_holds_in_other_letter_case(any_case_disk):
    disk = any_case_disk()
    layout(disk / "Root", ["Task/node_modules/a.js", "control/node_modules/a.js"])
    for glob in ("root/TASK", "Root/Task", "ROOT/t*/Node_Modules", "r*/[s-u]ask"):
        configure(f'protect = ["{disk}/{glob}"]')
        assert verdicts(disk / "rOOT") == {"Task": "keep", "control": "purge"}, glob
    assert str(disk / "Root/Task") in protected_paths(read_scope(), [str(disk / "root/task")])
    assert list(purge(disk / "ROOT")) == [disk / "Root/control/node_modules"]


@pytest.mark.mounts
@pytest.mark.parametrize("linux", [True, False])
def test_use_holds_in_other_letter_case(any_case_disk, spawn, monkeypatch, linux):
    needs(*([] if linux else ["lsof"]))
    monkeypatch.setattr(host, "LINUX", linux)
    disk = any_case_disk()
    layout(disk / "Root", ["Task/node_modules/a.js", "control/node_modules/a.js"])
    spawn(*python(""), cwd=disk / "ROOT/task")
    assert verdicts(disk / "root") == {"Task": "keep", "control": "purge"}


def test_where_case_matters_another_case_is_another_folder(root, spawn):
    if (root / "CONTROL").exists():
        pytest.skip("this disk ignores letter case")
    spawn(*python(""), cwd=expired_task(root / "CONTROL"))
    configure(f'protect = ["{root}/CONTROL", "{root}/C*"]')
    assert verdicts(root) == {"CONTROL": "keep", "control": "purge"}


LISTED = []
sys.addaudithook(
    lambda event, arguments: (
        LISTED and event in ("os.scandir", "os.listdir", "open") and LISTED.append(str(arguments[0]))
    )
)


@pytest.fixture
def listed():
    """Every path that this process opens or lists from now on."""
    LISTED.append("")
    yield LISTED
    LISTED.clear()


def agent_worktrees(home):
    mains = [repository(home / name / "app") for name in ("code", "Documents", "Pictures")]
    return [age(worktree(main, main / ".claude/worktrees/one")) for main in mains]


def test_private_folders_are_not_searched_on_macos(home, monkeypatch, request):
    needs("lsof")
    code, documents, pictures = agent_worktrees(home)
    assert set(items()) == {code, documents, pictures}
    monkeypatch.setattr(host, "LINUX", False)
    listed = request.getfixturevalue("listed")
    assert "Pictures" not in offers(str(home), None)[0].text
    configure('protect = ["~/Documents/app/*"]')
    assert set(items()) == {code}
    assert str(home / "code") in listed
    assert not [path for path in listed if path.startswith((f"{home}/Documents", f"{home}/Pictures"))]
    configure(repos=home / "Documents")
    assert set(items()) == {code, documents}


def test_a_shared_root_leaves_private_folders_alone_when_unattended(home, monkeypatch, listed):
    needs("lsof")
    for name in ("code", "Documents"):
        expired_task(home / name / "app")
    worktree(repository(home / "code/main"), home / "Desktop/tree")
    monkeypatch.setattr(os, "isatty", lambda fd: False)
    assert str(home / "Documents") in [task.path for task in look(home).found.tasks]
    monkeypatch.setattr(host, "LINUX", False)
    del listed[1:]
    assert list(items(home)) == [home / "code/app/node_modules"]
    assert not [path for path in listed if path.startswith((f"{home}/Documents", f"{home}/Desktop"))]
    assert home / "Documents/app/node_modules" in items(home / "Documents")


@pytest.mark.mounts
def test_a_marker_above_the_other_end_of_a_bind_mount_holds(root, tmp_path):
    view = mount("--bind", expired_task(tmp_path / "kept/tasks/one").parent, tmp_path / "view")
    mount("--bind", expired_task(root / "task") / "node_modules", tmp_path / "kept/lib")
    assert verdicts(view) == {"one": "purge"}
    write(tmp_path / "kept/.hygiene-keep")
    assert verdicts(view) == {"one": "keep"}
    assert list(purge(root, view)) == [root / "control/node_modules"]


@pytest.mark.mounts
def test_what_a_person_protected_holds_through_a_bind_mount(root, tmp_path):
    for scanned, other in both_ways(root, tmp_path):
        with closing(open_context(scanned)) as context:
            context.protected.update(lambda _, other=other: (str(other / "task"),))
        assert verdicts(scanned) == {"task": "keep", "control": "purge"}
