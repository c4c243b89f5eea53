"""What the real npm, pnpm, uv, pip, Cargo and CMake write: nothing that a person adds to it is ever lost."""

import os
import random
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from helpers import DAY, MB, age, configure, du, hygiene, items, layout, needs, purge, write
from packages import TOOL_FOLDERS, loads, serving

SCRATCH = {"npm": "node_modules", "pnpm": "node_modules", "uv": ".venv", "pip": ".venv"}
SCRATCH |= {"cargo": "target", "cmake": "build"}
STEMS = (
    "x",
    "index",
    "package",
    "lib-a",
    "RECORD",
    "a b",
    "-rf",
    "é\n",
    ".hidden",
    "m.cpython-311",
    "\udcff",
)
ENDINGS = (
    "",
    ".js",
    ".json",
    ".py",
    ".pyc",
    ".o",
    ".so",
    ".rlib",
    ".d",
    ".o.d",
    ".md",
    ".bin",
    ".db",
    ".lock",
)
CMAKE = """cmake_minimum_required(VERSION 3.10)
project(app C)
set(WORD plain CACHE STRING "")
add_executable(app main.c)
target_compile_definitions(app PRIVATE WORD="${WORD}")
"""
ROUNDS = 8


@pytest.fixture
def registry(monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{TOOL_FOLDERS}")
    if rustup := shutil.which("rustup"):  # its toolchains lie beside it, not in the throwaway home
        monkeypatch.setenv(
            "RUSTUP_HOME", os.environ.get("RUSTUP_HOME") or f"{Path(rustup).parents[2]}/.rustup"
        )
    with serving() as registry:
        for name, value in registry.env.items():
            monkeypatch.setenv(name, value)
        yield registry


def build(registry, tool, project):
    needs(*([] if tool == "pip" else [tool]))
    if tool == "cargo":
        manifest = '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n'
        layout(project, {"Cargo.toml": manifest, "src/main.rs": 'fn main() { print!("chosen") }'})
        registry.run(project, "cargo", "build", "--offline")
    elif tool == "cmake":
        source = "#include <stdio.h>\nint main() { fputs(WORD, stdout); }"
        layout(project, {"CMakeLists.txt": CMAKE, "main.c": source})
        registry.run(project, "sh", "-c", "cmake -B build -DWORD=chosen && cmake --build build")
    elif "npm" in tool:
        registry.install(tool, project, registry.add_npm("one", 4 * MB), registry.add_npm("two"))
    else:
        write(project / "requirements.txt", "one\n")
        registry.install(tool, project, registry.add_wheel("one", 4 * MB), registry.add_wheel("two"))
    return project / SCRATCH[tool]


def content_of(path):
    return os.readlink(path) if path.is_symlink() else path.read_bytes() if path.is_file() else None


def change(scratch, outside, dice):
    """Edit one file, or plant files and links, days after the tool ran. Returns what must not be lost."""
    tree = [(Path(folder), names) for folder, _, names in sorted(os.walk(scratch))]
    files = sorted(
        path for folder, names in tree for name in names if not (path := folder / name).is_symlink()
    )
    later, changed = (time.time() - dice.uniform(10, 39) * DAY,) * 2, []
    if dice.random() < 0.5:
        changed.append(path := dice.choice(files))
        old, mark = path.read_bytes(), dice.randbytes(8)
        edits = [mark + old[8:], mark] + ([] if path.suffix == ".pyc" else [old + mark])
        path.unlink() if path.stat().st_nlink > 1 or dice.random() < 0.5 else None  # as an editor saves it
        path.write_bytes(dice.choice(edits))
    for _ in range(0 if changed else 10):
        folder = dice.choice(tree)[0] / dice.choice(("", "", "new", "node_modules/new", "__pycache__"))
        if not os.path.lexists(path := folder / (dice.choice(STEMS) + dice.choice(ENDINGS))):
            changed.append(write(path, dice.randbytes(dice.randrange(200))))
            if (how := dice.randrange(5)) == 0:
                path.unlink()
                path.symlink_to(dice.choice((outside, dice.choice(files), "nowhere")))
            elif how == 1:
                os.link(path, outside / str(dice.random()))
    for path in (scratch, *scratch.rglob("*")):
        if path.lstat().st_mtime > time.time() - DAY:
            os.utime(path, later, follow_symlinks=False)
    return {path: content_of(path) for path in changed}


@pytest.mark.parametrize("tool", SCRATCH)
def test_whatever_is_planted_edited_or_linked_stays_or_comes_back(registry, tmp_path, tool):
    root, outside, dice = tmp_path / "root", write(tmp_path / "outside/file").parent, random.Random(tool)
    original = build(registry, tool, tmp_path / "original").parent
    changes = {}
    for number in range(ROUNDS):
        project = age(shutil.copytree(original, root / str(number), symlinks=True))
        changes[project / SCRATCH[tool]] = change(project / SCRATCH[tool], outside, dice)
    went = [path for path, result in purge(root).items() if result.outcome == "deleted"]
    assert len(went) >= ROUNDS // 4
    for path in went:
        assert hygiene("restore", path, "--yes").returncode == 0
    lost = [path for found in changes.values() for path, was in found.items() if content_of(path) != was]
    assert lost == []


@pytest.mark.parametrize("tool", SCRATCH)
def test_a_purged_project_runs_again_after_a_rebuild(registry, tmp_path, tool):
    project = tmp_path / "code/app"
    scratch = build(registry, tool, project)
    if tool == "npm":  # which no lockfile lists, like `two` in an environment
        registry.run(project, "npm", "install", "--no-save", registry.add_npm("three"))
    configure(tasks=age(project.parent))
    size, shelves = du(scratch), Path(os.environ["XDG_STATE_HOME"], "hygiene/shelves")
    assert items()[scratch].verdict == "purge"
    note = age(write(scratch / "share/my notes", "mine"), 30)
    age(note.parent, 30), os.utime(scratch, (note.stat().st_mtime,) * 2)
    assert purge()[scratch].outcome == "deleted"
    assert tool == "cmake" or du(shelves) < size / 100
    done = hygiene("restore", scratch, "--rebuild", "--yes")
    assert (done.returncode, note.read_text()) == (0, "mine"), done.stderr
    if tool in ("cargo", "cmake"):
        program = scratch / ("debug/app" if tool == "cargo" else "app")
        assert subprocess.run([program], capture_output=True, text=True).stdout == "chosen"
    else:
        assert all(loads(project, name) for name in ("one", "two", *(["three"] if tool == "npm" else [])))


@pytest.mark.parametrize("tool", ["npm", "pnpm", "uv"])
def test_an_edit_survives_a_second_purge_after_a_rebuild(registry, tmp_path, tool):
    scratch = build(registry, tool, tmp_path / "root/app")
    age(tmp_path / "root")
    (file,) = {
        path.resolve() for path in scratch.glob("one/index.js" if "npm" in tool else "lib/*/*/one/*.py")
    }
    edited = file.read_text().replace("one", "uno")
    file.unlink()
    age(write(file, edited), 30), os.utime(file.parent, (file.stat().st_mtime,) * 2)
    for _ in range(2):
        assert purge(tmp_path / "root")[scratch].outcome == "deleted"
        assert hygiene("restore", scratch, "--rebuild", "--yes").returncode == 0
        assert file.read_text() == edited
        age(tmp_path / "root")
