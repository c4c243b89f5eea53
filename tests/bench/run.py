"""Measure hygiene beside du, gdu and rm, on generated trees. `make bench ARGS="scans purge"` picks parts.

BENCH_DIR keeps the trees for the next run. They need about 25 GB and 1.5 million inodes.
"""

import os
import platform
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parent.parent))
import reclaim
import screen
import soak
import speed
import storm
import supervising
import trees
import working

from helpers import HYGIENE

RUNS = 5


def seconds(*command):
    return speed.timed(*command)[0]


def first_status(root):
    return seconds(*HYGIENE, "status", "--fresh", root)


def in_turns(*measures):
    """Medians, after one round that warms the cache."""
    rounds = [[measure() for measure in measures] for _ in range(RUNS + 1)]
    return [median(column) for column in zip(*rounds[1:], strict=True)]


def scaling(top):
    for what, small, large in (
        ("100,000 to 1,000,000 files", trees.tasks(top / "100k", 20, 5000), trees.million(top)),
        ("200 to 2,000 tasks", trees.tasks(top / "200", 200, 50), trees.tasks(top / "2000", 2000, 50)),
        ("20 to 200 worktrees", trees.worktrees(top / "20w", 20), trees.worktrees(top / "200w", 200)),
    ):
        less, more = in_turns(lambda root=small: first_status(root), lambda root=large: first_status(root))
        yield what, f"{less:.2f} s to {more:.2f} s; {more / less:.1f}x"


def purge(top):
    for shape, count in (("one task", 1), ("200 tasks", 200)):

        def timed(by_rm, count=count):
            root = trees.tasks(top / "doomed", count, 200_000 // count, all_scratch=True)
            targets = list(root.glob("*/node_modules"))
            os.sync()
            taken = seconds("rm", "-rf", *targets) if by_rm else seconds(*HYGIENE, "purge", root, "--yes")
            assert not any(target.exists() for target in targets)
            shutil.rmtree(top / "doomed")
            return taken

        ours, rm = map(median, zip(*((timed(False), timed(True)) for _ in range(3)), strict=True))
        yield f"purge, 200,000 files as {shape}", f"{ours:.2f} s; {ours / rm:.2f}x rm -rf"


PARTS = {
    "scans": lambda top: speed.in_private_mounts(speed.scans, top, 1),
    "scans10": lambda top: speed.in_private_mounts(speed.scans, top, 10),
    "bare": lambda top: speed.in_private_mounts(speed.bare_tree, top),
    "scaling": scaling,
    "frame": screen.first_frame,
    "keys": screen.keys,
    "idle": screen.idle,
    "changes": screen.changes,
    "purge": purge,
    "repositories": storm.repositories,
    "logs": speed.logs,
    "worktrees": speed.worktrees,
    "storm": storm.storm,
    "supervising": supervising.supervising,
    "reclaim": reclaim.reclaim,
    "working": working.working,
    "hooks": supervising.hooks,
    "soak": soak.soak,
}


def main(names):
    with tempfile.TemporaryDirectory(prefix="hygiene-bench-") as scratch:
        top = Path(os.environ.get("BENCH_DIR") or scratch, "trees").resolve()
        kept = {name: os.environ[name] for name in ("PATH", "LANG") if name in os.environ}
        os.environ.clear()
        os.environ.update(
            kept, HOME=scratch + "/home", TMPDIR=scratch + "/tmp", XDG_STATE_HOME=scratch + "/state"
        )
        os.environ["DOCKER_HOST"] = f"unix://{scratch}/no-engine"
        for name in ("HOME", "TMPDIR"):
            os.mkdir(os.environ[name])
        os.chdir(os.environ["HOME"])
        print(f"{os.cpu_count()} cores, {platform.system()}, Python {platform.python_version()}")
        for name in names or PARTS:
            for measure, result in PARTS[name](top):
                print(f"{measure:<52}{result}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
