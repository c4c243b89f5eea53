"""Purge a machine with real packages, for what is saved and how long it takes. It needs the network."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from reclaim import hygiene, living_in
from speed import ROUNDS, timed

from helpers import DAY, MB, du, git, write

NODE, PYTHON = "vite@5 eslint@8 typescript@5 express react", "flask requests pytest numpy"
# What makes a project, and what installs it again.
TOOLS = {
    "npm": (f"echo {{}} >package.json && npm install {NODE}", "npm ci --prefer-offline"),
    "pnpm": (f"echo {{}} >package.json && pnpm add {NODE}", "pnpm install --frozen-lockfile"),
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


def build(home):
    """Six repositories with four worktrees each, one of them dirty, and twelve tasks. All is 40 days old."""
    checkouts = []
    for name, tool in PROJECTS.items():
        main, (make, install) = home / "code" / name, TOOLS[tool]
        run(main, f"git init -b main && {make} && {install}")
        write(main / ".gitignore", "node_modules\n.venv\n.claude\n__pycache__\n")
        git(main, "add", "-A")
        git(main, "commit", "-m", "start")
        trees = [main / f".claude/worktrees/{n}" for n in "ab"] + [
            home / f".codex/worktrees/{n}/{name}" for n in "cd"
        ]
        for tree in trees:
            git(main, "worktree", "add", "--detach", tree)
            run(tree, install)
        write(trees[0] / "plan.md")
        checkouts += [main, *trees]
        for task in (home / f"agent-output/{name}-{number}" for number in range(2)):
            run(task, f"git -C {main} archive HEAD | tar x && {install}")
    hygiene("init", "--yes")
    shifted = set()
    for path in home.rglob("*"):
        if (info := path.lstat()).st_ino not in shifted:  # the gaps that the tools left stay
            shifted.add(info.st_ino)
            os.utime(path, (info.st_mtime - 40 * DAY,) * 2, follow_symlinks=False)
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
            ours, scan, rm, freed, saved = map(median, zip(*rounds, strict=True))
            yield f"  purge {title}", f"{ours:.1f} s, with {scan:.1f} s of scan; {ours / rm:.2f}x rm -rf"
            yield (
                "    freed and saved",
                f"{len(gone)} items, {freed / MB:.0f} MB; {saved / freed:.2%} on shelves",
            )
