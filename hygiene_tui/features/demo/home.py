"""Build the demo's made-up home folder, with real files and repositories."""

import base64
import hashlib
import json
import os
import shutil
import tarfile
import time
from pathlib import Path

from hygiene_tui.core.units import DAY
from hygiene_tui.system import children
from hygiene_tui.system.git import runner

CONFIG = ".config/hygiene/config.toml"
_ROOTS = {"agent-output": "tasks", "code": "repos", ".cache/eval-runs": "temp", "logs": "logs"}
SERVED = "agent-output/storefront-preview"
RUNAWAY, LEFT = "code/worktrees/fix-login", "code/worktrees/gift-cards"

# Folder, days idle, and its files with their sizes in units.
_FOLDERS: tuple[tuple[str, float, dict[str, int]], ...] = (
    (
        "agent-output/checkout-redesign",
        12,
        {
            "report.md": 1,
            "shots/cart.png": 180,
            "app/node_modules": 3900,
            "app/.next/cache/0.pack": 1400,
        },
    ),
    (
        "agent-output/billing-migration",
        19,
        {"summary.json": 2, "run.log": 120, "pgdata/base/16384": 5200, "before.dump": 1100},
    ),
    (
        "agent-output/search-bench",
        9,
        {"results.csv": 40, "Cargo.toml": 1, "target/release/deps/libsearch.rlib": 2800},
    ),
    (
        "agent-output/wallet-contract",
        24,
        {"Cargo.toml": 1, "target/deploy/wallet-keypair.json": 1, "target/debug/wallet": 900},
    ),
    (
        "agent-output/flaky-login-test",
        3,
        {"trace.zip": 420, "notes.md": 1, "node_modules": 2300},
    ),
    ("agent-output/launch-video", 41, {".hygiene-keep": 0, "cut.mp4": 700, "builds/render.bin": 1200}),
    (
        "agent-output/api-docs",
        0.2,
        {"pyproject.toml": 1, ".venv/pyvenv.cfg": 1, ".venv/lib/sphinx.so": 610, "site.html": 30},
    ),
    (SERVED, 8, {"server.log": 60, "node_modules": 1700}),
    (".cache/eval-runs/sweep-0412", 4, {"workspace/data.bin": 950}),
    (".cache/eval-runs/sweep-0413", 1, {"workspace/data.bin": 870}),
    ("logs/harness", 45, {f"worker-{number:02}.log": 4 for number in range(40)}),
    (".npm", 1, {f"_cacache/content-v2/sha512/aa/01/{'0' * 124}": 2100}),
    (".claude/plugins/cache", 6, {f"temp_git_{number}/index.js": 60 for number in range(8)}),
)
# Branch, days idle, the size of its node_modules, and what is left in it.
_WORKTREES = (
    ("fix-cart-total", 21, 1500, ""),
    ("upgrade-react", 30, 1350, "edits"),
    ("spike-graphql", 17, 800, "detached commit"),
    ("dark-mode", 16, 760, "secrets"),
    ("coupon-codes", 2, 1100, ""),
    ("gift-cards", 3, 900, "merged"),
    ("fix-login", 0, 1000, ""),
)


def build(home: str, unit: int) -> None:
    """Make the folders and repositories. `unit` is the number of bytes that a size of 1 stands for."""
    top = Path(home)
    for folder, days, files in _FOLDERS:
        for name, size in files.items():
            if name.endswith("node_modules"):
                _install((top / folder / name).parent, size * unit, top)
            else:
                allocate(top / folder / name, size * unit)
        _backdate(top / folder, days)
    for root in ("logs", ".cache/eval-runs"):  # or their children would count as just arrived
        _backdate(top / root, 45, deep=root == "logs")
    for name in ("code", "tmp"):
        (top / name).mkdir()
    if shutil.which("git"):
        _repository(top / "code", unit)
    _backdate(top / ".npm", 1)
    (top / CONFIG).parent.mkdir(parents=True)
    (top / CONFIG).write_text(
        "".join(f'[[roots]]\npath = "~/{path}"\nkind = "{kind}"\n' for path, kind in _ROOTS.items())
    )


def fill(home: str, unit: int) -> None:
    """Write what has filled the disk since yesterday: a retry loop's traces, and a downloaded model."""
    for number in range(20):
        allocate(Path(home, RUNAWAY, f"test-results/retry-{200 + number}/trace.zip"), 900 * unit)
    model, blob = Path(home, ".cache/huggingface/hub/models--demo--embedder"), f"blobs/{'a' * 64}"
    allocate(model / blob, 1500 * unit)
    (model / "snapshots/main").mkdir(parents=True)
    (model / "snapshots/main/model.safetensors").symlink_to(f"../../{blob}")


def allocate(file: Path, size: int) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("wb") as stream:
        if size and hasattr(os, "posix_fallocate"):
            os.posix_fallocate(stream.fileno(), 0, size)
        else:
            stream.write(bytes(size))


def _install(project: Path, size: int, home: Path) -> None:
    """Write a `node_modules` with one package, npm's record of it, and its tarball in npm's cache."""
    files, digest = {"index.js": size, "package.json": 0}, hashlib.sha512(b"%d" % size).digest()
    name = digest.hex()
    tarball = home / f".npm/_cacache/content-v2/sha512/{name[:2]}/{name[2:4]}/{name[4:]}"
    tarball.parent.mkdir(parents=True, exist_ok=True)
    with tarball.open("wb") as stream:
        for file, length in files.items():
            allocate(project / "node_modules/react" / file, length)
            member = tarfile.TarInfo(f"package/{file}")
            member.size = length
            stream.write(member.tobuf())
            stream.seek(length + -length % tarfile.BLOCKSIZE, os.SEEK_CUR)  # its zeros need no room
    package = {"version": "1.0.0", "integrity": f"sha512-{base64.b64encode(digest).decode()}"}
    record = json.dumps({"packages": {"node_modules/react": package}})
    (project / "node_modules/.package-lock.json").write_text(record)


def _backdate(folder: Path, days: float, deep: bool = True) -> None:
    when = time.time() - days * DAY - 600
    for path in (folder, *(folder.rglob("*") if deep else ())):
        os.utime(path, (when, when))


def _git(folder: Path, days: float, *arguments: str) -> None:
    when = f"{int(time.time() - days * DAY - 600)} +0000"
    env = {
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CONFIG_NOSYSTEM": "1",
    }
    for role in ("AUTHOR", "COMMITTER"):
        env |= {
            f"GIT_{role}_NAME": "demo",
            f"GIT_{role}_EMAIL": "demo@example.invalid",
            f"GIT_{role}_DATE": when,
        }
    runner.output(runner.start(str(folder), arguments, env), children.TIMEOUT, children.TIMEOUT)


def _repository(code: Path, unit: int) -> None:
    main = code / "storefront"
    _install(main, 1600 * unit, code.parent)
    for name in ("package.json", "package-lock.json"):
        (main / name).write_text("{}\n")
    (main / ".gitignore").write_text("node_modules\n.env\ntest-results\n")
    (main / "cart.js").write_text("export const total = 0\n")
    (main / ".hygiene.toml").write_text(
        '[handoff]\nbuild = "test -f cart.js"\ntests = "grep -q total cart.js"\n'
    )
    for command in ("init -b main", "add .", "commit -m Start", "update-ref refs/remotes/origin/main HEAD"):
        _git(main, 60, *command.split())
    for branch, days, size, left in _WORKTREES:
        tree = code / "worktrees" / branch
        head = ["--detach"] if left == "detached commit" else ["-b", branch]
        _git(main, days, "worktree", "add", *head, str(tree))
        (tree / "cart.js").write_text(f"export const total = 0 // {branch}\n")
        _git(tree, days, "commit", "-am", f"Work on {branch}")
        _install(tree, size * unit, code.parent)
        for name in {"edits": ("cart.js", "todo.md"), "secrets": (".env",)}.get(left, ()):
            (tree / name).write_text("unfinished\n")
        if left == "merged":
            _git(main, days, "merge", "--no-ff", "-m", f"Merge {branch}", branch)
        _backdate(tree, days)
    _git(main, 2, "update-ref", "refs/remotes/origin/main", "HEAD")
    second = code.parent / "tmp/storefront-review"
    _git(code, 5, "clone", "--single-branch", str(main), str(second))
    for checkout, verb in ((main, "add"), (second, "set-url")):
        _git(checkout, 5, "remote", verb, "origin", "https://example.invalid/storefront.git")
    _install(second, 1250 * unit, code.parent)
    _backdate(second, 5)
    _backdate(main, 2)
