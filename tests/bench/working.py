"""Purge a machine with real packages, for what is saved and how long it takes. It needs the network."""

import json
import os
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from statistics import median

from clock import ROUNDS, peak_memory, timed
from reclaim import hygiene, living_in

from helpers import DAY, MB, commit, du, git, write

NODE, PYTHON = "vite@5 eslint@8 typescript@5 express react", "flask requests pytest numpy"
# What makes a project, and what installs it again.
TOOLS = {
    "npm": (f"echo {{}} >package.json && npm install {NODE}", "npm ci --prefer-offline"),
    "pnpm": (
        f"echo {{}} >package.json && pnpm add --ignore-scripts {NODE}",
        "pnpm install --ignore-scripts --frozen-lockfile",
    ),
    "uv": (f"uv init --bare && uv add {PYTHON}", "uv sync"),
    "pip": (
        f"printf '%s\\n' {PYTHON} >requirements.txt",
        f"{sys.executable} -m venv .venv && .venv/bin/pip install -r requirements.txt",
    ),
}
PROJECTS = {"shop": "npm", "blog": "npm", "admin": "pnpm", "api": "uv", "etl": "uv", "bot": "pip"}
_TRUST = ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "PIP_CERT")  # of a machine behind a proxy
TRUST = {name: os.environ[name] for name in _TRUST if name in os.environ}


def run(folder, script):
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(script, shell=True, cwd=folder, env=os.environ | TRUST, check=True, capture_output=True)


def trees_of(main):
    return [main / f".claude/worktrees/{n}" for n in "ab"] + [
        main.parents[1] / f".codex/worktrees/{n}/{main.name}" for n in "cd"
    ]


def add_project(main, tool, install):
    """A pushed repository with four worktrees and two tasks. One worktree is dirty, and two have commits."""
    home, remote = main.parents[1], main.parents[2] / f"remotes/{main.name}.git"
    write(main / ".gitignore", "node_modules\n.venv\n.claude\n__pycache__\n")
    for number in range(60):
        write(main / f"src/part-{number % 6}/file-{number}.txt", f"{main.name} {number}\n" * 50)
    git(main, "init", "-b", "main")
    if tool == "pip":
        run(main, "git lfs install --local && git lfs track '*.bin'")
        write(main / "model.bin", os.urandom(20 * MB))
    git(main, "add", "-A")
    git(main, "commit", "-m", "start")
    git(home, "init", "--bare", "-b", "main", remote)
    git(main, "remote", "add", "origin", remote)
    git(main, "push", "origin", "main")
    trees = trees_of(main)
    for name, tree in zip("abcd", trees, strict=True):
        git(main, "worktree", "add", "-b", name, tree)
    write(trees[0] / "plan.md")
    for tree in trees[1:3]:
        commit(tree, {f"src/{tree.name}-{tree.parent.name}.txt": "work"})
    git(main, "merge", "--squash", "b")
    git(main, "commit", "-m", "squashed")
    tasks = [home / f"agent-output/{main.name}-{number}" for number in range(2)]
    for task in tasks:
        run(task, f"git -C {main} archive HEAD | tar x --exclude='*.bin'")
    for folder in (main, *trees, *tasks):
        install(folder)


def build(home, times=1):
    """Return the checkouts of six projects, or of that many times as many. All is 40 days old."""
    for name, tool in PROJECTS.items():
        main, (make, install) = home / "code" / name, TOOLS[tool]
        run(main, make)
        add_project(main, tool, partial(run, script=install))
        # The further projects get copies, with hard links where the tool would make them.
        made = main / ("node_modules" if tool.endswith("npm") else ".venv")
        copy = f"cp -a{'l' * (tool in ('pnpm', 'uv'))} {made} ."
        for other in (main.with_name(f"{name}{number}") for number in range(1, times)):
            run(other, f"git -C {main} archive HEAD | tar x --exclude='*.bin' --exclude=src")
            add_project(other, tool, partial(run, script=copy))
    shifted = set()
    for path in home.rglob("*"):
        if (info := path.lstat()).st_ino not in shifted:  # the gaps that the tools left stay
            shifted.add(info.st_ino)
            os.utime(path, (info.st_mtime - 40 * DAY,) * 2, follow_symlinks=False)
    checkouts = [checkout for main in (home / "code").iterdir() for checkout in (main, *trees_of(main))]
    for checkout in checkouts:
        git(checkout, "status")
    return checkouts


def working(top):
    top, master = top / "working", top / "working-master"
    shutil.rmtree(top, ignore_errors=True)

    def afresh(checkouts):
        shutil.rmtree(top)
        subprocess.run(["cp", "-a", master, top], check=True)
        os.chdir(top / "home")
        for checkout in checkouts:
            git(checkout, "status")
        os.sync()

    with living_in(top):
        checkouts = build(top / "home")
        hygiene("init", "--yes")
        shutil.rmtree(master, ignore_errors=True)
        subprocess.run(["cp", "-a", top, master], check=True)
        yield "a working machine", f"{du(top) / MB:.0f} MB in {sum(1 for _ in top.rglob('*')):,} entries"
        for title, roots in (("all that has expired", []), ("its 12 tasks", [top / "home/agent-output"])):
            rounds = []
            for _ in range(ROUNDS):
                afresh(checkouts)
                scan, started = (
                    timed(sys.executable, "-m", "hygiene_tui", "purge", "-n", *roots)[0],
                    time.perf_counter(),
                )
                report = json.loads(hygiene("purge", "--yes", "--json", *roots))
                ours, saved = time.perf_counter() - started, du(Path.home() / ".local/state/hygiene/shelves")
                gone = [item["path"] for item in report["items"] if item["outcome"] == "deleted"]
                afresh(checkouts)
                rounds.append(
                    (ours, scan, timed("rm", "-rf", *gone)[0], report["volumes"][0]["freed_bytes"], saved)
                )
            afresh(checkouts)
            peak = peak_memory(sys.executable, "-m", "hygiene_tui", "purge", "--yes", *roots)
            ours, scan, rm, freed, saved = map(median, zip(*rounds, strict=True))
            yield f"  purge {title}", f"{ours:.1f} s, with {scan:.1f} s of scan; {ours / rm:.2f}x rm -rf"
            yield (
                "    freed and saved",
                f"{len(gone)} items, {freed / MB:.0f} MB; {saved / freed:.2%} on shelves",
            )
            yield "    peak memory, all processes", f"{peak / MB:.0f} MB"
