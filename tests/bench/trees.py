"""Generated trees: ten files to a folder, one in ten with data, all 40 days old."""

import json
import os
import time

from helpers import DAY, age, layout, published, repository, worktree, write

OLD = (time.time() - 40 * DAY,) * 2


def _once(top, build):
    if not (top / "root").exists():
        build(top / "partial")
        (top / "partial").rename(top / "root")
    return top / "root"


def files(top, count):
    for number in range(count // 10):
        folder = f"{top}/package-{number // 10}/module-{number % 10}"
        os.makedirs(folder)
        for index in range(10):
            fd = os.open(f"{folder}/source-file-{index}.js", os.O_WRONLY | os.O_CREAT)
            if not index:
                os.write(fd, b"x")
            os.utime(fd, OLD)
            os.close(fd)
        for path in (folder, os.path.dirname(folder), top):
            os.utime(path, OLD)


def installed(top, count, cache=None):
    """Files as npm leaves them, with their record. All the packages are alike, and share one tarball."""
    files(top, count)
    names = sorted(os.listdir(top))
    for name in names:
        os.rename(top / name / "module-0/source-file-1.js", top / name / "package.json")
        for path in (top / name / "module-0", top / name):
            os.utime(path, OLD)
    package = {"version": "1.0.0"}
    if cache:
        package["integrity"] = published(top / names[0], cache, top.parent / ".npmrc")
        os.utime(top.parent / ".npmrc", OLD)
    record = {"packages": {f"node_modules/{name}": package for name in names}}
    for path in (write(top / ".package-lock.json", json.dumps(record)), top):
        os.utime(path, OLD)


def tasks(top, count, files_per_task, all_scratch=False):
    """Four fifths of a task's files are in its node_modules."""

    def build(root):
        for number in range(count):
            task = root / f"task-{number:04}"
            installed(
                task / "node_modules",
                files_per_task if all_scratch else files_per_task * 4 // 5,
                top / "npm-cache",
            )
            files(task / "src", 0 if all_scratch else files_per_task // 5)
            os.utime(task, OLD)

    return _once(top, build)


def million(top):
    return tasks(top / "million", 200, 5000)


def candidates(top):
    """10,000 of them, all the same size, so that they are listed by path."""
    names = [f"{number}/builds/x" for number in range(5)]
    return _once(
        top / "candidates", lambda root: [layout(root / f"c{number:04}", names) for number in range(2000)]
    )


def worktrees(top, count):
    if not (top / "root").exists():
        main = repository(top / "main", **{f"src/{number}.js": "x" for number in range(50)})
        for number in range(count):
            worktree(main, top / f"root/tree-{number}")
        age(top)
    return top / "root"
