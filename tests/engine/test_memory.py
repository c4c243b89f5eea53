"""A look through the memory of the last gives what a fresh one does, and no deletion relies on it."""

import json
import os
import pickle
import random
import shutil
import time
import zlib
from contextlib import closing
from dataclasses import replace

import pytest

from helpers import (
    MIB,
    ROOMY,
    age,
    as_json,
    commit,
    configure,
    git,
    installed,
    layout,
    needs,
    open_context,
    program,
    published,
    repository,
    small_disk,
    worktree,
    write,
)
from hygiene_tui.core.item import ready
from hygiene_tui.core.report import Approval
from hygiene_tui.engine import apply, inventory, plans
from hygiene_tui.engine.memory import Memory
from hygiene_tui.engine.scan import scan
from hygiene_tui.store import looks
from hygiene_tui.system.git import runner
from hygiene_tui.system.git.checkouts import read_checkout
from hygiene_tui.system.volumes import read_mounts
from hygiene_tui.system.walk import trees

PACKAGE = {"index.js": "one", "lib/deep/a.js": 20_000, "lib/b.js": "two"}


def found(remembering, *roots, now=None):
    with closing(open_context(*roots, **({"clock": lambda: now} if now else {}))) as context:
        return scan(context, activity=False, memory=Memory(context.scope) if remembering else None).found


def in_order(result):
    def by_path(rows):
        return sorted(rows, key=lambda it: (it.path, repr(getattr(it, "scan_unit", ""))))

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
        deep = pick(sorted(it for it in packages.rglob("*") if it.is_file()) or [write(packages / "x")])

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
        if self.chance.random() < 0.5:  # so that the folder is idle, and kept again
            age(packages if packages.exists() else project)
        return what


@pytest.mark.parametrize("seed", range(int(os.environ.get("MEMORY_SEEDS", "3"))))
def test_a_remembered_look_equals_a_fresh_one_whatever_changes(home, seed):
    machine, done = Machine(home, random.Random(seed)), []
    found(True)
    for _ in range(14):
        done.append(machine.change())
        now = os.stat(write(home.parent / "now")).st_mtime + 1
        assert in_order(found(True, now=now)) == in_order(found(False, now=now)), done


def later(*roots):
    """Return a look through the memory, which must equal a fresh one."""
    now = time.time() + 1
    remembered = found(True, *roots, now=now)
    assert in_order(remembered) == in_order(found(False, *roots, now=now))
    return remembered


def test_a_workspaces_record_proves_a_members_packages_only_while_it_is_there(home):
    main = repository(home / "code/app")
    packages = layout(main / "packages/a", {"package.json": "{}", "node_modules/ms/package.json": 2 * MIB})
    integrity = published(packages / "node_modules/ms", home.parent / "npm-cache", home / ".npmrc")
    listed = {"packages": {"packages/a/node_modules/ms": {"integrity": integrity}}}
    record = {"node_modules/.package-lock.json": json.dumps(listed)}

    def is_proven():
        (item,) = (it for it in later().items if it.path == f"{packages}/node_modules")
        return item.saving.size + item.saving.lost == 0

    assert not is_proven()
    layout(main, record)
    assert is_proven()
    shutil.rmtree(main / "node_modules")
    assert not is_proven()


def test_a_cache_is_read_again_under_other_rules(home):
    layout(home / ".cache/pip", {"wheels/site/index.html": "x", "wheels/site/a.o": "x"})
    (before,) = later().items
    configure('[[scratch]]\nname = "site"\nholds = "index.html"')
    (after,) = later().items
    assert 0 < after.saving.size < before.saving.size


def test_settings_that_an_included_file_includes_are_watched(home):
    write(worktree(repository(home / "code/app"), home / "code/tree") / "notes.txt")
    write(home / ".gitconfig", "[include]\npath = dotfiles/git\n")
    write(home / "dotfiles/git", "[include]\npath = local\n")
    assert later().worktrees[0].git.untracked == 1
    write(home / "dotfiles/local", f"[core]\nexcludesFile = {write(home / 'ignore', '*.txt')}\n")
    assert later().worktrees[0].git.untracked == 0


@pytest.mark.parametrize("is_bare", [True, False])
def test_a_remote_whose_disk_comes_back_counts_again(home, tmp_path, is_bare):
    main, remote = repository(home / "code/app"), tmp_path / "disk/app"
    commit(worktree(main, home / "code/tree"), {"new.js": "work"})
    git(home, "clone", *(["--bare"] if is_bare else []), main, remote)
    git(remote, "remote", "remove", "origin")
    git(main, "remote", "add", "origin", remote)
    git(main, "push", "origin", "tree")
    remote.parent.rename(tmp_path / "away")
    assert later().worktrees[0].git.unpushed
    (tmp_path / "away").rename(remote.parent)
    assert later().worktrees[0].git.unpushed == 0


def test_a_slow_roots_last_listing_serves_only_until_there_is_a_newer_one(root, monkeypatch):
    def listed(changed):
        looking.relist(read_mounts(), changed=changed)
        return {os.path.basename(it.path) for it in looking.scan_units} - {"root", "control"}

    monkeypatch.setattr(inventory, "_SLOW_LISTING", -1)
    monkeypatch.setattr(inventory, "_LISTING_SHARE", 1e-12)
    monkeypatch.setattr(inventory, "_CHANGED_SHARE", 1e-12)
    monkeypatch.setattr(inventory.host, "work_done", time.monotonic)
    with closing(open_context(root)) as context:
        looking = inventory.Inventory(context)
        assert listed(None) == set()
        (root / "a").mkdir()
        assert listed({str(root)}) == set()
        monkeypatch.setattr(inventory, "_CHANGED_SHARE", 1e12)
        assert listed(()) == {"a"}  # the change that came too early was not forgotten
        monkeypatch.setattr(inventory, "_SLOW_LISTING", 1e12)
        (root / "a").rmdir()
        assert listed(None) == listed(()) == set()


def test_a_later_look_runs_no_git_and_enters_no_idle_folder(home, monkeypatch):
    Machine(home, random.Random(0))
    first, walked, slice_of = found(True), [], trees._Walks._slice
    assert len(first.steady) >= 5

    def noting(self, walk, stack):
        result = slice_of(self, walk, stack)
        walked.extend([walk.request.top] * (walk.request.is_aside and not walk.is_recalled))
        return result

    monkeypatch.setattr(trees._Walks, "_slice", noting)
    monkeypatch.setattr(runner, "start", lambda *_, **__: pytest.fail("git was run"))
    second = found(True)
    assert walked == []
    assert [it.git for it in in_order(second)[2]] == [it.git for it in in_order(first)[2]]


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


def size_of(task, *arguments):
    return next(it["size_bytes"] for it in as_json("status", *arguments)["tasks"] if it["path"] == str(task))


def test_an_edit_in_place_is_missed_until_fresh_and_never_by_a_purge(root):
    packages = installed(root / "task", PACKAGE)
    before = size_of(root / "task", root)
    write(packages / "pkg/lib/b.js", 2 * MIB)
    assert size_of(root / "task", root) == before
    with closing(open_context(root)) as context:
        items = scan(context, memory=Memory(context.scope)).found.items
        report = apply.apply(context, Approval(plans.plan(context, ready(items), items), "person"))
    assert {it.path: it.outcome for it in report.results}[str(packages)] == "skipped"
    assert [it["verdict"] for it in as_json("purge", root)["items"]] == ["keep"]
    assert size_of(root / "task", root, "--fresh") > before + MIB
    assert size_of(root / "task", root) > before + MIB


@pytest.mark.mounts
def test_used_space_that_nothing_explains_has_everything_read(tmp_path):
    root = small_disk(tmp_path / "disk", "300m") / "root"
    packages = installed(root / "task", PACKAGE)
    configure(ROOMY)
    assert size_of(root / "task", root) < MIB
    write(packages / "pkg/lib/b.js", 120 * MIB)
    assert size_of(root / "task", root) > 120 * MIB


class Planted:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("harm", ["cut short", "a changed byte", "another build", "code", "a folder", "gone"])
def test_a_cache_that_cannot_be_trusted_is_passed_over(root, home, harm):
    installed(root / "task", PACKAGE)
    first, file = found(True, root), home / ".cache/hygiene/last-look"
    content, body = file.read_bytes(), pickle.dumps(Planted(str(home / "ran")))
    file.unlink()
    match harm:
        case "cut short":
            write(file, content[:-20])
        case "a changed byte":
            write(file, content.replace(b"node_modules", b"mode_nodules"))
        case "another build":
            write(file, content.replace(b"look 1 ", b"look 2 ", 1))
        case "code":
            write(file, b"%s%d\n%s" % (looks.head(), zlib.crc32(body), body))
        case "a folder":
            file.mkdir()
    assert looks.read_look(str(file)) is None
    sizes = [[replace(it, scan_unit=None) for it in in_order(each)[0]] for each in (first, found(True, root))]
    assert sizes[0] == sizes[1]
    assert not (home / "ran").exists()
