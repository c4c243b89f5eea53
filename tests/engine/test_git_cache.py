"""A scan with git's cached answers gives what a fresh one does."""

import os
import pickle
import random
import re
import shutil
import time
import zlib
from contextlib import closing
from dataclasses import replace

import pytest

from helpers import (
    MIB,
    age,
    as_json,
    commit,
    configure,
    du,
    git,
    hygiene,
    installed,
    layout,
    needs,
    open_context,
    program,
    repository,
    worktree,
    write,
)
from hygiene_tui.engine.git_cache import GitCache
from hygiene_tui.engine.scan import scan
from hygiene_tui.store import pickles
from hygiene_tui.system.git import runner
from hygiene_tui.system.git.checkouts import read_checkout

PACKAGE = {"index.js": "one", "lib/deep/a.js": 20_000, "lib/b.js": "two"}


def found(remembering, *roots, now=None):
    with closing(open_context(*roots, **({"clock": lambda: now} if now else {}))) as context:
        return scan(context, git_cache=GitCache(context.scope) if remembering else None).found


def in_order(result):
    def by_path(rows):
        return sorted(rows, key=lambda row: (row.path, repr(getattr(row, "scan_unit", ""))))

    return by_path(result.tasks), by_path(result.items), by_path(result.worktrees)


class Machine:
    """A pushed repository with worktrees, a task, and installs that are hard links into a store."""

    def __init__(self, home, chance):
        self.home, self.chance, self.made = home, chance, 0
        self.main, self.remote = repository(home / "code/app"), home.parent / "remote.git"
        git(home, "clone", "--bare", self.main, self.remote)
        git(self.main, "remote", "add", "origin", self.remote)
        git(self.main, "fetch", "origin")
        self.store = layout(home / ".cache/uv/archive-v0/a", {"pkg/one.py": 9000, "pkg/sub/two.py": 2 * MIB})
        self.checkouts = [self.main, worktree(self.main, self.main / ".claude/worktrees/a")]
        self.checkouts.append(worktree(self.main, home / ".codex/worktrees/b/app", "-b", "b"))
        self.projects = [*self.checkouts, layout(home / "agent-output/task", ["package.json"])]
        for project in self.projects:
            installed(project, PACKAGE)
        self.link_install(self.main)
        age(home)

    def name(self):
        self.made += 1
        return f"new{self.made}"

    def link_install(self, project):
        shutil.copytree(self.store, project / "node_modules/pkg" / self.name(), copy_function=os.link)

    def change(self):
        pick, name = self.chance.choice, self.name()
        checkout, tree, project = pick(self.checkouts), pick(self.checkouts[1:]), pick(self.projects)
        packages = project / "node_modules"
        deep = pick(sorted(path for path in packages.rglob("*") if path.is_file()) or [write(packages / "x")])

        def edit_keeping_time():
            before = (checkout / "app.js").stat()
            write(checkout / "app.js", pick(["one\n", "two\n"]))
            os.utime(checkout / "app.js", ns=(before.st_atime_ns, before.st_mtime_ns))

        changes = {
            "an edit": lambda: write(checkout / "app.js", name),
            "an edit that keeps size and time": edit_keeping_time,
            "an untracked file": lambda: write(checkout / f"src/{name}.txt"),
            "an ignored file": lambda: write(checkout / ".env", name),
            "staging": lambda: git(checkout, "add", "app.js"),
            "a commit": lambda: commit(checkout, {f"{name}.js": name}),
            "a clean-up": lambda: (git(checkout, "reset", "--hard"), git(checkout, "clean", "-fd", "src")),
            "a stash": lambda: git(checkout, "stash"),
            "a merge": lambda: git(self.main, "merge", "--no-edit", "-Xours", pick("ab"), check=False),
            "a push": lambda: git(checkout, "push", "-f", "origin", "--all"),
            "a loss on the remote": lambda: git(self.remote, "update-ref", "-d", f"refs/heads/{pick('ab')}"),
            "a lock": lambda: git(self.main, "worktree", pick(["lock", "unlock"]), tree, check=False),
            "a detached head": lambda: git(tree, "checkout", "--detach"),
            "packing": lambda: git(self.main, "gc", "--quiet"),
            "a global ignore": lambda: write(self.home / ".config/git/ignore", pick(["*.txt", "src", ""])),
            "a local ignore": lambda: write(self.main / ".git/info/exclude", pick(["*.txt", ""])),
            "a new file among packages": lambda: write(deep.with_name(name), 9000),
            "an append among packages": lambda: write(deep, deep.read_bytes() + bytes(9000)),
            "a save by rename": lambda: write(deep.with_name("draft"), 30_000).rename(deep),
            "a deletion among packages": deep.unlink,
            "a keep marker": lambda: write(deep.with_name(".hygiene-keep")),
            "a link out": lambda: deep.with_name(name).symlink_to(pick(self.projects) / "node_modules"),
            "a rewritten record": lambda: write(packages / ".package-lock.json", '{"packages": {}}'),
            "a lockfile": lambda: write(project / "package-lock.json", "{}"),
            "another install from the store": lambda: self.store.exists() and self.link_install(project),
            "a cleaned store": lambda: shutil.rmtree(self.store, ignore_errors=True),
            "a linked copy": lambda: os.system(f"cp -al {packages} {self.home.parent / name} 2>/dev/null"),
            "a removed install": lambda: shutil.rmtree(packages),
            "a protection": lambda: configure(pick([f'protect = ["{deep.parent}/*"]', ""])),
        }
        changes[what := pick(sorted(changes))]()
        if self.chance.random() < 0.5:
            age(packages if packages.exists() else project)
        return what


@pytest.mark.parametrize("seed", range(int(os.environ.get("CACHE_SEEDS", "3"))))
def test_a_scan_with_the_cache_equals_a_fresh_one_whatever_changes(home, seed):
    machine, done = Machine(home, random.Random(seed)), []
    found(True)
    for _ in range(14):
        done.append(machine.change())
        now = os.stat(write(home.parent / "now")).st_mtime + 1
        assert in_order(found(True, now=now)) == in_order(found(False, now=now)), done


def later(*roots):
    """Return a scan with the cache, which must equal a fresh one."""
    now = time.time() + 1
    remembered = found(True, *roots, now=now)
    assert in_order(remembered) == in_order(found(False, *roots, now=now))
    return remembered


def test_settings_that_an_included_file_includes_are_watched(home):
    write(worktree(repository(home / "code/app"), home / "code/tree") / "notes.txt")
    write(home / ".gitconfig", "[include]\npath = dotfiles/git\n")
    write(home / "dotfiles/git", "[include]\npath = local\n")
    assert later().worktrees[0].git.work.untracked == 1
    write(home / "dotfiles/local", f"[core]\nexcludesFile = {write(home / 'ignore', '*.txt')}\n")
    assert later().worktrees[0].git.work.untracked == 0


@pytest.mark.parametrize("is_bare", [True, False])
def test_a_remote_whose_disk_comes_back_counts_again(home, tmp_path, is_bare):
    main, remote = repository(home / "code/app"), tmp_path / "disk/app"
    commit(worktree(main, home / "code/tree"), {"new.js": "work"})
    git(home, "clone", *(["--bare"] if is_bare else []), main, remote)
    git(remote, "remote", "remove", "origin")
    git(main, "remote", "add", "origin", remote)
    git(main, "push", "origin", "tree")
    remote.parent.rename(tmp_path / "away")
    assert later().worktrees[0].git.commits.unpushed
    (tmp_path / "away").rename(remote.parent)
    assert later().worktrees[0].git.commits.unpushed == 0


def test_a_later_scan_runs_no_git(home, monkeypatch):
    Machine(home, random.Random(0))
    first = found(True)
    monkeypatch.setattr(runner, "start", lambda *_, **__: pytest.fail("git was run"))
    assert [worktree.git for worktree in in_order(found(True))[2]] == [
        worktree.git for worktree in in_order(first)[2]
    ]


def test_a_squash_is_not_looked_for_again_when_only_files_change(home, tmp_path):
    main = repository(home / "code/app")
    tree = worktree(main, home / "code/tree")
    commit(tree, {"new.js": "work"})
    git(main, "merge", "--squash", "tree")
    git(main, "commit", "-m", "squashed")
    program(tmp_path, "git", f'echo "$@" >> {tmp_path}/asked; exec {shutil.which("git")} "$@"')
    as_json("status")
    assert "diff-tree" in (tmp_path / "asked").read_text()
    write(tree / "app.js", "edited")
    write(tmp_path / "asked", "")
    (row,) = as_json("status")["worktrees"]
    assert (row["merged"], row["dirty"]) == (True, True)
    assert "diff-tree" not in (tmp_path / "asked").read_text()


def test_an_lfs_file_is_hashed_again_only_when_it_changes(home):
    needs("git-lfs")
    main = repository(home / "code/app")
    git(main, "lfs", "install", "--local")
    git(main, "lfs", "track", "*.bin")
    commit(main, {"a.bin": b"a" * 2 * MIB, ".gitattributes": (main / ".gitattributes").read_text()})
    tree = worktree(main, home / "code/tree")  # its index no longer has the file's times
    answers = {}
    assert not read_checkout(str(tree), answers=answers).state.dirty
    (known,) = answers["lfs", str(tree)]
    # A false answer shows that the remembered one is used.
    assert read_checkout(str(tree), answers={("lfs", str(tree)): (known[:-64] + "0" * 64,)}).state.dirty
    write(tree / "a.bin", b"b" * 2 * MIB)
    assert read_checkout(str(age(tree)), answers=answers).state.dirty


def test_an_append_deep_in_an_idle_install_shows_in_the_next_status_and_metrics(root):
    packages = installed(root / "task", PACKAGE)
    as_json("status", root)
    write(packages / "pkg/lib/b.js", 8 * MIB)
    assert as_json("status", root)["tasks"][0]["size_bytes"] == du(root / "task")
    metrics = hygiene("status", root, "--prometheus").stdout
    assert float(re.search(r'project_bytes{project="root"} (.*)', metrics)[1]) > 8 * MIB


class Planted:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("harm", ["cut short", "a changed byte", "another build", "code", "a folder", "gone"])
def test_a_cache_that_cannot_be_trusted_is_passed_over(root, home, harm):
    repository(root / "task")
    first, file = found(True, root), home / ".cache/hygiene/last-look"
    content, body = file.read_bytes(), pickle.dumps(Planted(str(home / "ran")))
    file.unlink()
    match harm:
        case "cut short":
            write(file, content[:-20])
        case "a changed byte":
            write(file, content[:-9] + bytes([content[-9] ^ 1]) + content[-8:])
        case "another build":
            write(file, content.replace(b"cache 3 ", b"cache 2 ", 1))
        case "code":
            write(file, pickles.head() + zlib.compress(body))
        case "a folder":
            file.mkdir()
    assert pickles.read(str(file)) is None
    sizes = [
        [replace(task, scan_unit=None) for task in in_order(result)[0]]
        for result in (first, found(True, root))
    ]
    assert sizes[0] == sizes[1]
    assert not (home / "ran").exists()
