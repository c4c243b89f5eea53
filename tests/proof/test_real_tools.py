"""What the real npm, pnpm, uv, pip, Cargo and CMake write: nothing that a person adds to it is ever lost."""

import os
import random
import re
import shutil
import subprocess
import tarfile
import time
from contextlib import suppress
from pathlib import Path
from urllib.request import urlopen

import pytest

from helpers import (
    DAY,
    MB,
    age,
    configure,
    du,
    hygiene,
    items,
    layout,
    needs,
    purge,
    state_of,
    write,
)
from packages import loads, serving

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
TOOLS_OWN = (
    r"^(?:\.package-lock\.json|\.modules\.yaml|\.pnpm/lock\.yaml|\.pnpm-workspace-state.*|CACHEDIR\.TAG|\.gitignore"
    r"|\.rustc_info\.json|debug/\.cargo-lock|Makefile|CMakeCache\.txt|cmake_install\.cmake)$"
    r"|\.dist-info/(?:RECORD|INSTALLER|REQUESTED)$|/\.fingerprint/|^CMakeFiles/"
)


@pytest.fixture
def registry(monkeypatch):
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
        project = shutil.copytree(original, root / str(number), symlinks=True)
        age(project)
        changes[project / SCRATCH[tool]] = change(project / SCRATCH[tool], outside, dice)
    went = {path: result for path, result in purge(root).items() if result.outcome == "deleted"}
    assert len(went) >= ROUNDS // 4
    lost = []
    for scratch, changed in changes.items():
        if scratch in went:
            assert hygiene("restore", scratch, "--yes").returncode == 0
        for path, was in changed.items():
            name = path.relative_to(scratch)
            beside = scratch.parent / f".hygiene-saved/{scratch.name}.saved" / name
            if was not in (content_of(path), content_of(beside)):
                # A tool's own record must not come back alone, so it stays on the shelf.
                is_record = re.search(TOOLS_OWN, str(name))
                lost += [] if is_record and on_shelf(went[scratch], name) == was else [path]
    assert lost == []


def on_shelf(result, name):
    shelf = Path(os.environ["XDG_STATE_HOME"], "hygiene/shelves", result.shelf)
    with tarfile.open(shelf / "files.tar.gz") as archive, suppress(KeyError):
        return archive.extractfile(f"files/{name}").read()
    return None


@pytest.mark.parametrize("tool", SCRATCH)
def test_untouched_output_may_go_early(registry, tmp_path, tool):
    scratch = build(registry, tool, tmp_path / "code/app")
    configure(tasks=age(tmp_path / "code", 1))
    item = items()[scratch]
    assert (item.verdict, item.may_go_early) == ("review", True)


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


def test_rebuilding_one_member_leaves_the_rest_of_its_workspace_as_it_was(registry, tmp_path):
    needs("npm")
    project = tmp_path / "root/app"
    layout(project, {"package.json": '{"workspaces": ["b"]}', "b/package.json": '{"name": "b"}'})
    registry.run(project, "npm", "install", registry.add_npm("one"))
    registry.run(project, "npm", "install", "-w", "b", f"one@npm:{registry.add_npm('two')}")
    layout(project, ["node_modules/.hygiene-keep", "node_modules/one/notes.md"])
    before = state_of(project / "node_modules/one")
    assert list(purge(tmp_path / "root")) == [project / "b/node_modules"]
    assert hygiene("restore", project / "b/node_modules", "--rebuild", "--yes").returncode == 0
    assert (project / "b/node_modules/one/index.js").exists()
    assert state_of(project / "node_modules/one") == before


def test_the_recipe_outlives_a_purge_of_only_the_restored_files(registry, tmp_path):
    scratch = build(registry, "uv", tmp_path / "root/app")
    write(scratch / "share/notes", "mine")
    for options in ((), ("--rebuild",)):
        assert purge(age(tmp_path / "root"))[scratch].outcome == "deleted"
        assert hygiene("restore", scratch, "--yes", *options).returncode == 0
    assert loads(scratch.parent, "two")


def test_a_lockfile_that_is_behind_its_manifest_still_rebuilds(registry, tmp_path):
    scratch = build(registry, "npm", tmp_path / "root/app")
    manifest = scratch.with_name("package.json")
    write(manifest, manifest.read_text().replace('"two"', f'"{registry.add_npm("new")}": "1.0.0", "two"'))
    purge(age(tmp_path / "root"))
    done = hygiene("restore", scratch, "--rebuild", "--yes")
    assert (done.returncode, "did not have new 1.0.0" in done.stderr) == (1, True) and loads(
        scratch.parent, "one"
    )


@pytest.mark.parametrize(("tool", "program"), [("cargo", "debug/app"), ("cmake", "app")])
def test_a_compiled_file_that_the_build_does_not_make_is_saved(registry, tmp_path, tool, program):
    scratch = build(registry, tool, tmp_path / "root/app")
    kept = shutil.copy(scratch / program, scratch / f"{program}-baseline")
    purge(age(tmp_path / "root"))
    hygiene("restore", scratch, "--yes")
    assert (kept.exists(), (scratch / program).exists()) == (True, False)


def test_cargos_profile_and_features_come_back(registry, tmp_path):
    project = build(registry, "cargo", tmp_path / "root/app").parent
    with (project / "Cargo.toml").open("a") as file:
        file.write('[features]\nfast = []\n[profile.dist]\ninherits = "dev"\n')
    write(project / "src/main.rs", 'fn main() { print!("{}", cfg!(feature = "fast")) }')
    registry.run(project, "cargo", "build", "--offline", "--profile=dist", "--features=fast")
    purge(age(tmp_path / "root"))
    hygiene("restore", project / "target", "--rebuild", "--yes")
    assert subprocess.run([project / "target/dist/app"], capture_output=True, text=True).stdout == "true"


@pytest.mark.parametrize("tool", ["npm", "pnpm"])
def test_a_later_install_does_not_vouch_for_a_replaced_package(registry, tmp_path, tool):
    scratch = age(build(registry, tool, tmp_path / "root/app").parent) / "node_modules"
    package = (scratch / "two").resolve()
    shutil.rmtree(package)
    layout(package, {"package.json": '{"name": "two", "version": "1.0.0"}', "index.js": "mine"}, days=30)
    age(scratch / (".package-lock.json" if tool == "npm" else ".pnpm/lock.yaml"), 20)
    os.utime(package.parent, (time.time() - 40 * DAY,) * 2)
    purge(tmp_path / "root")
    hygiene("restore", scratch, "--yes")
    assert (package / "index.js").read_text() == "mine"


def test_a_package_from_a_folder_of_wheels_that_is_gone_is_saved(registry, tmp_path):
    scratch = build(registry, "uv", tmp_path / "root/app")
    wheel = tmp_path / f"dist/{registry.add_wheel('mine')}-1.0-py3-none-any.whl"
    write(wheel, urlopen(f"{registry.url}/{wheel.name}").read())
    registry.run(scratch.parent, "uv", "pip", "install", "-p.venv", "--no-index", "-f", wheel.parent, "mine")
    wheel.unlink()
    purge(age(tmp_path / "root"))
    assert hygiene("restore", scratch, "--rebuild", "--yes").returncode == 0
    assert loads(scratch.parent, "mine") and loads(scratch.parent, "one")


@pytest.mark.parametrize("layout_of_build", ["old", "new"])
def test_cargo_proves_what_it_built_in_either_layout_and_not_a_kept_copy(
    registry, tmp_path, monkeypatch, layout_of_build
):
    monkeypatch.setenv("RUSTC_BOOTSTRAP", "1")
    monkeypatch.setenv("CARGO_UNSTABLE_BUILD_DIR_NEW_LAYOUT", str(layout_of_build == "new").lower())
    write(tmp_path / "root/app/build.rs", "fn main() {}")
    scratch = build(registry, "cargo", tmp_path / "root/app")
    assert items(age(tmp_path / "root"))[scratch].saving.only_records
    kept = shutil.copy(scratch / "debug/app", scratch / "debug/app-before")
    result = purge(age(tmp_path / "root"))[scratch]
    assert (bool(on_shelf(result, kept.relative_to(scratch))), on_shelf(result, "debug/app")) == (True, None)


@pytest.mark.parametrize("generator", ["meson", "ninja", "make"])
def test_a_build_proves_only_what_its_record_lists_and_nobody_changed_since(registry, tmp_path, generator):
    needs(*{"meson": ("meson", "ninja"), "ninja": ("cmake", "ninja"), "make": ("cmake",)}[generator])
    sources = {"main.c": "int main() {}", "CMakeLists.txt": CMAKE + "add_executable(other main.c)\n"}
    sources["meson.build"] = "project('app', 'c')\nexecutable('app', 'main.c')\nexecutable('other', 'main.c')"
    project, option = layout(tmp_path / "root/app", sources), "-GNinja" if generator == "ninja" else ""
    script = (
        "meson setup build && ninja -C build"
        if generator == "meson"
        else f"cmake -B build {option} && cmake --build build"
    )
    registry.run(project, "sh", "-c", script)
    write(project / "build/lib/vendor.so", (project / "build/app").read_bytes())
    age(tmp_path / "root")
    later = (project / "build/other").stat().st_mtime + 0.01
    os.utime(project / "build/other", (later, later))
    result = purge(tmp_path / "root")[project / "build"]
    assert [name for name in ("app", "other", "lib/vendor.so") if on_shelf(result, name)] == [
        "other",
        "lib/vendor.so",
    ]
