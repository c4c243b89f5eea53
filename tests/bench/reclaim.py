"""How much of what can safely go is offered, on a working machine built with real installs.

Every path is labelled as it is made. A hard-linked file counts once, and only if all its links are offered.
"""

import getpass
import json
import os
import shutil
import stat
import subprocess
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

from helpers import DAY, HYGIENE, MB, SESSION, age, commit, git, write
from packages import newest_managers, serving

ROWS = (
    MAIN := "dependencies in main checkouts",
    WORKING := "dependencies in worktrees that hold work",
    MERGED := "merged, squashed or unchanged worktrees",
    PUSHED := "pushed, unmerged worktrees",
    TASKS := "task scratch in ~/agent-output",
    CLONES := "second clones, clean and pushed",
    LOGS := "agent logs and temp",
    CACHES := "package caches",
)
TOOLS = {"shop": "npm", "blog": "npm", "admin": "pnpm", "api": "uv", "etl": "uv", "bot": "pip"}
WORKTREES = {
    "shop": ("merged", "squashed", "dirty", "unpushed"),
    "blog": ("merged", "unchanged", "untracked", "pushed"),
    "admin": ("merged", "squashed", "unchanged", "dirty"),
    "api": ("merged", "squashed", "dirty", "pushed"),
    "etl": ("squashed", "unchanged", "unpushed", "pushed"),
    "bot": ("merged", "squashed", "unchanged", "dirty"),
}
WITH_LFS = ("shop", "api")
HOLDING_WORK = ("dirty", "untracked", "unpushed")
PROGRAMS = ("npm", "pnpm", "uv", "git-lfs")


def noise(megabytes):
    return os.urandom(int(megabytes * MB))


class Machine:
    def __init__(self, top, registry):
        self.home, self.temp, self.remotes = top / "home", top / "tmp", top / "remotes"
        self.registry, self.can_go, self.must_stay, self.checkouts = registry, {}, [], []

    def build(self):
        git(self.home, "lfs", "install", "--skip-repo")
        for number, name in enumerate(TOOLS):
            self.project(name, number)
        self.clones()
        self.tasks()
        self.logs()
        self.caches()
        self.pass_time()

    def publish(self, tool, name, megabytes):
        add = self.registry.add_npm if "npm" in tool else self.registry.add_wheel
        return add(name, int(megabytes * MB))

    def install(self, tool, folder, *packages):
        self.registry.install(tool, folder, *packages)
        return folder / ("node_modules" if "npm" in tool else ".venv")

    def reinstall(self, name, folder):
        tool = TOOLS[name]
        return self.install(tool, folder, *([] if "npm" in tool else [f"{name}deps"]))

    def project(self, name, number):
        main, remote, tool = self.home / "code" / name, self.remotes / f"{name}.git", TOOLS[name]
        self.can_go[self.install(tool, main, self.publish(tool, f"{name}deps", 5))] = MAIN
        git(self.remotes, "init", "--bare", "-b", "main", remote)
        git(main, "init", "-b", "main")
        git(main, "remote", "add", "origin", remote.as_uri())
        write(main / ".gitignore", "node_modules\n.venv\ndist\n.env\n")
        write(main / "src/main.txt", noise(0.2).hex())
        if "npm" not in tool:
            write(main / "pyproject.toml", f'[project]\nname = "{name}"\nversion = "1"\n')
            write(main / "requirements.txt", f"{name}deps\n")
        if name in WITH_LFS:
            git(main, "lfs", "track", "*.psd")
            write(main / "assets/logo.psd", noise(2))
        git(main, "add", "-A")
        git(main, "commit", "-m", "start", days=30)
        git(main, "push", "-u", "origin", "main", days=30)
        git(main, "remote", "set-head", "origin", "main", days=30)
        self.must_stay += [write(main / ".env", f"TOKEN={name}\n"), main / ".git/HEAD"]
        self.checkouts.append(main)
        for index, state in enumerate(WORKTREES[name]):
            places = (
                main / ".claude/worktrees" / state,
                self.home / f".codex/worktrees/{number}{index}ab" / name,
                self.home / "code" / f"{name}-{state}",
                self.home / "worktrees" / f"{name}-{state}",
            )
            self.worktree(name, state, places[(number + index) % len(places)])
        git(main, "push", "origin", "main", days=5)

    def worktree(self, name, state, path):
        main = self.home / "code" / name
        git(main, "worktree", "add", "-b", state, path, days=8)
        self.checkouts.append(path)
        if state in ("merged", "squashed", "pushed", "unpushed"):
            for step in ("one", "two"):
                commit(path, {f"src/{state}-{step}.txt": step}, days=7)
        if state == "merged":
            git(main, "merge", "--no-ff", "-m", "merge", state, days=6)
            shutil.copy(main / ".env", path)
        elif state == "squashed":
            git(main, "merge", "--squash", state, days=6)
            git(main, "commit", "-m", "squash", days=6)
        elif state == "pushed":
            git(path, "push", "-u", "origin", state, days=6)
        dependencies = self.reinstall(name, path)
        if state in HOLDING_WORK:
            self.can_go[dependencies] = WORKING
            # A branch keeps the commits of an unpushed worktree, so only files can be lost.
            if state != "unpushed":
                self.must_stay.append(
                    write(path / ("src/main.txt" if state == "dirty" else "plan.md"), "new")
                )
            return
        self.can_go[path] = PUSHED if state == "pushed" else MERGED
        if state != "pushed" and "npm" in TOOLS[name]:
            write(path / "dist/bundle.js", noise(1.5).hex())
        elif state != "pushed":
            write(path / f"dist/{name}-1-py3-none-any.whl", noise(1))

    def clone(self, name, path):
        git(self.home, "clone", (self.remotes / f"{name}.git").as_uri(), path, days=6)
        self.checkouts.append(path)
        return path

    def clones(self):
        places = {
            "shop": self.home / "code/shop-2",
            "blog": self.home / "scratch/blog",
            "bot": self.temp / "bot",
        }
        for name, path in places.items():
            self.reinstall(name, self.clone(name, path))
            self.can_go[path] = CLONES
        self.can_go[self.clone("api", self.temp / "api-review")] = CLONES
        self.must_stay.append(write(self.clone("etl", self.temp / "etl-fix") / "src/main.txt", "a fix"))

    def tasks(self):
        for number, tool in enumerate(("npm", "pip", "uv", "npm")):
            task = self.home / f"agent-output/task-{number}"
            self.can_go[self.install(tool, task / "repro", self.publish(tool, f"task{number}", 9))] = TASKS
            self.must_stay += [write(task / "report.md"), write(task / "screens/after.png", noise(1))]

    def logs(self):
        sizes = {
            self.home / ".claude/debug/0a1b.txt": 8,
            self.home / ".cache/claude-cli-nodejs/-code-shop/mcp-logs-ide/today.jsonl": 4,
            self.home / ".codex/log/codex-tui.log": 5,
            self.temp / f"claude-{os.getuid()}/-code-shop/{SESSION}/scratchpad/out.txt": 5,
            self.temp / f"pytest-of-{getpass.getuser()}/pytest-3/test_one0/out.txt": 5,
        }
        for path, megabytes in sizes.items():
            self.can_go[write(path, int(megabytes * MB))] = LOGS
        self.must_stay += [write(self.temp / "notes.txt"), write(self.home / ".claude/settings.json", "{}")]

    def caches(self):
        """Projects that are long gone have left their packages behind."""
        for tool in ("npm", "pnpm", "uv", "pip"):
            gone = self.install(tool, self.home / "gone", self.publish(tool, f"old{tool}", 6))
            shutil.rmtree(gone.parent)
        self.registry.run(self.home, "npx", "-y", self.publish("npm", "server", 2))
        for pattern in (
            ".npm/_cacache",
            ".npm/_npx",
            ".cache/uv",
            ".cache/pip",
            ".local/share/pnpm/store/*/files",
        ):
            (cache,) = self.home.glob(pattern)
            self.can_go[cache] = CACHES

    def pass_time(self):
        """Most of it is four days old. The remotes now look as if they were on the network."""
        for checkout in self.checkouts:
            name = git(checkout, "remote", "get-url", "origin").rpartition("/")[2]
            git(checkout, "remote", "set-url", "origin", f"git@example.invalid:team/{name}")
        age(self.home.parent, days=4)
        age(self.home / "agent-output/task-0", days=12)
        for checkout in self.checkouts:
            git(checkout, "status")
        later = time.time() - 4 * DAY + 60
        for checkout in self.checkouts:
            git_dir = Path(git(checkout, "rev-parse", "--absolute-git-dir"))
            for path in (git_dir, *git_dir.rglob("*")):
                os.utime(path, (later, later))


def nearest(path, folders):
    return next((above for above in (path, *path.parents) if above in folders), None)


def files_that_can_go(machine):
    """Return each file as its row, its bytes and all its paths."""
    paths, sizes = {}, {}
    for folder, _, names in os.walk(machine.home.parent):
        for path in (Path(folder, name) for name in names):
            if stat.S_ISREG((info := path.lstat()).st_mode):
                paths.setdefault(info.st_ino, []).append(path)
                sizes[info.st_ino] = info.st_blocks * 512
    labels = {inode: [nearest(path, machine.can_go) for path in links] for inode, links in paths.items()}
    return [
        (min((machine.can_go[label] for label in labels[inode]), key=ROWS.index), sizes[inode], links)
        for inode, links in paths.items()
        if all(labels[inode])
    ]


def hygiene(*arguments):
    done = subprocess.run([*HYGIENE, *arguments], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.stdout, done.stderr
    return done.stdout


def shares(machine, files, title, target):
    items = {
        Path(item["path"]): item for item in json.loads(hygiene("purge", "--dry-run", "--json"))["items"]
    }
    offered = {path for path, item in items.items() if item["verdict"] != "keep"}
    can_go, found, missed = Counter(), Counter(), Counter()
    for row, size, links in files:
        can_go[row] += size
        left = [path for path in links if not nearest(path, offered)]
        found[row] += 0 if left else size
        missed.update({nearest(path, machine.can_go): size for path in left})
    yield (
        f"offered {title}",
        f"{found.total() / can_go.total():.1%} of {can_go.total() / MB:.0f} MB; target {target}",
    )
    for row in ROWS:
        yield f"  {row}", f"{found[row] / can_go[row]:.0%} of {can_go[row] / MB:.0f} MB"
    top = machine.home.parent
    for path, size in missed.most_common():
        why = items[path]["reason"] if path in items else "not listed"
        yield f"  missed {path.relative_to(top)} ", f"{size / MB:.1f} MB: {why}"
    wrong = [(path, holder) for path in machine.must_stay if (holder := nearest(path, offered))]
    yield "  offered, but must stay", f"{len(wrong)} of {len(machine.must_stay)}"
    for path, holder in wrong:
        yield f"    {path.relative_to(top)} ", f"{items[holder]['verdict']}: {items[holder]['reason']}"


@contextmanager
def living_in(top):
    environment, folder = dict(os.environ), os.getcwd()
    for name in ("home", "tmp", "remotes"):
        (top / name).mkdir(parents=True, exist_ok=True)
    os.environ.clear()
    os.environ.update(HOME=f"{top}/home", TMPDIR=f"{top}/tmp", PATH=environment["PATH"])
    os.environ["DOCKER_HOST"] = f"unix://{top}/no-engine"
    os.chdir(top / "home")
    try:
        with newest_managers():
            yield
    finally:
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment)


def reclaim(top):
    top = top / "reclaim"
    shutil.rmtree(top, ignore_errors=True)
    with living_in(top), serving() as registry:
        if missing := [name for name in PROGRAMS if not shutil.which(name)]:
            yield "reclaim", f"skipped: install {', '.join(missing)}"
            return
        machine = Machine(top, registry)
        machine.build()
        files = files_that_can_go(machine)
        yield from shares(machine, files, "with no configuration", "90%")
        hygiene("init", "--yes")
        yield from shares(machine, files, "after init", "95%")
