"""An edit that keeps a file's size and time, made straight after a real install, is never lost."""

import os
import random
import shutil
from pathlib import Path

import pytest

from helpers import MB, age, configure, du, git, hygiene, items, purge, write
from packages import ENVIRONMENTS, NODE, name_in

CACHES = (".cache", ".npm", ".yarn", ".bun", ".conda", ".local/share")
PUBLISHED = {"one", "two", "three", "four", "alias", "deep"}
EDITS = 6


def install(registry, tool, project, size):
    """Install in a checkout whose manifests are committed. Returns each package's `NAME`."""
    wanted = [registry.add(tool, "one", size), registry.add(tool, "two")]
    names = {"one": "one", "two": "two"}
    if tool in NODE:
        wanted.append(registry.add_npm("@team/three", dependencies=[registry.add_npm("deep")]))
        wanted.append(f"alias@npm:{registry.add_npm('four')}@1.0.0")
        names |= {"@team/three": "@team/three", "alias": "four"}
    if tool in ("pip", "uv"):
        write(project / "requirements.txt", "\n".join(wanted))
    registry.install(tool, project, *wanted)
    write(project / ".gitignore", f"{Path(ENVIRONMENTS[tool]).parts[0]}\n.yarn\n__pycache__\n")
    git(project, "init", "-b", "main")
    git(project, "add", "--all")
    git(project, "commit", "-m", "start")
    return names


def package_files(environment):
    """The files that came in our packages, and not those that the manager made for them."""
    files = []
    for folder, _, names in os.walk(environment):
        for path in (Path(folder, name) for name in names):
            parts = set(path.relative_to(environment).parts)
            if parts & PUBLISHED and not parts & {".bin", "__pycache__"} and not path.is_symlink():
                files.append(path)
    return sorted(files)


def altered(path, dice):
    """The file with one byte changed, in a way that still lets it load."""
    content = bytearray(path.read_bytes())
    if path.suffix == ".bin":
        content[dice.randrange(len(content))] ^= 0xFF
    else:
        content[max(content.rfind(b" "), content.rfind(b"\n"))] = ord("\t")
    return bytes(content)


def overwrite(path, content, in_place):
    """Keeps the size and the time. In place, it also changes every hard link, as in the manager's store."""
    before = path.stat()
    assert len(content) == before.st_size and content != path.read_bytes()
    if not in_place:
        path.unlink()
    path.write_bytes(content)
    path.chmod(before.st_mode)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def edit(environment, dice):
    """Rename `one` to `uno` in its code, and alter a few other files. Returns their new contents."""
    files = package_files(environment)
    (entry,) = (
        path
        for path in files
        if path.parent.name == "one" and path.name in ("index.js", "__init__.py", "name.sh")
    )
    edits = {entry: entry.read_bytes().replace(b"one", b"uno")}
    # Or nearly every choice would be the bulk of `one`.
    weights = [1 if "one" in path.parts[-3:] and path.suffix == ".bin" else 40 for path in files]
    while len(edits) < EDITS:
        (path,) = dice.choices(files, weights)
        edits.setdefault(path, altered(path, dice))
    for number, path in enumerate(dice.sample(list(edits), EDITS)):
        overwrite(path, edits[path], in_place=number % 2 == 0)
    return edits


def purge_environment(tool, project):
    """Age everything, then mark and purge the item that holds the packages. Returns its path."""
    configure(repos=project.parent)
    age(Path.home())
    environment, found = project / ENVIRONMENTS[tool], items()
    (path,) = (path for path in found if project in path.parents and environment.is_relative_to(path))
    objections = [objection.code for objection in found[path].objections]
    assert objections == ["not-owned"], found[path].reason
    result = purge(marked=[path])[path]
    assert result.outcome == "deleted", result
    assert not environment.exists()
    return path


def rebuild(path, project):
    """An edit made through a hard link is in the cache too, so it must come back without one."""
    for cache in CACHES:
        shutil.rmtree(Path.home() / cache, ignore_errors=True)
    done = hygiene("restore", path, "--rebuild", "--yes")
    assert done.returncode == 0, done.stdout + done.stderr
    assert git(project, "status", "--porcelain") == ""


@pytest.mark.parametrize("tool", ENVIRONMENTS)
def test_edits_that_keep_the_size_and_the_time_come_back(tool, registry, home):
    project = home / "code/app"
    names = install(registry, tool, project, 4 * MB)
    edits = edit(project / ENVIRONMENTS[tool], random.Random(tool))
    rebuild(purge_environment(tool, project), project)
    lost = [path for path, content in edits.items() if not path.exists() or path.read_bytes() != content]
    assert lost == []
    assert {package: name_in(project, package) for package in names} == names | {"one": "uno"}


@pytest.mark.parametrize("tool", ENVIRONMENTS)
def test_an_untouched_install_goes_with_next_to_nothing_saved(tool, registry, home):
    project = home / "code/app"
    names = install(registry, tool, project, 11 * MB)  # a smaller one of bun's is saved whole
    size = du(project / ENVIRONMENTS[tool])
    path = purge_environment(tool, project)
    shelved = (home / ".local/state/hygiene/shelves").rglob("*")
    assert sum(file.stat().st_size for file in shelved if file.is_file()) < size / 100
    rebuild(path, project)
    assert {package: name_in(project, package) for package in names} == names
