"""Scanning a working machine beside the other disk tools, and purging many small items."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import trees
import working
from clock import ROUNDS, peak_memory, timed
from reclaim import living_in

from helpers import HYGIENE, MB, age, configure, du, write

PEERS = {"du": ("du", "-s"), "gdu": ("gdu", "-n", "-p"), "dua": ("dua",), "dust": ("dust", "-P", "-d", "0")}


@contextmanager
def mounted(image, folder):
    """With direct I/O, so that mounting it again leaves nothing in any cache."""
    assert os.environ.get("BENCH_IN_PRIVATE_MOUNTS")
    attach = ["losetup", "--find", "--show", "--direct-io=on", image]
    device = subprocess.run(attach, capture_output=True, text=True, check=True).stdout.strip()
    try:
        subprocess.run(["mount", "-o", "noatime", device, folder], check=True)
        try:
            yield Path(folder)
        finally:
            subprocess.run(["umount", folder], check=True)
    finally:
        subprocess.run(["losetup", "--detach", device], check=True)


def in_private_mounts(function, *arguments):
    """Yield the rows of a function of this module."""
    if os.geteuid():
        yield function.__name__, "skipped: mounting needs root"
        return
    code = f"import sys, speed; [print(*row, sep='\\t') for row in speed.{function.__name__}(*sys.argv[1:])]"
    here = Path(__file__).parent
    env = os.environ | working.TRUST | {"BENCH_IN_PRIVATE_MOUNTS": "1", "PYTHONPATH": f"{here}:{here.parent}"}
    command = [
        "unshare",
        "--mount",
        "--propagation",
        "private",
        sys.executable,
        "-c",
        code,
        *map(str, arguments),
    ]
    said = subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True, check=True).stdout
    yield from (line.split("\t") for line in said.splitlines())


def scans(top, times):
    """`status` with no configuration, on a working machine that has a disk to itself. That disk is low."""
    image, folder = Path(top, f"working-{times}.img"), Path(top, times)
    folder.mkdir(parents=True, exist_ok=True)
    if not image.exists():
        os.truncate(draft := write(image.with_suffix(".part"), ""), int(times) * 3 * 10**9)
        subprocess.run(
            ["mkfs.ext4", "-qF", "-E", "lazy_itable_init=0,lazy_journal_init=0", draft], check=True
        )
        with mounted(draft, folder), living_in(folder):
            working.build(folder / "home", int(times))
        draft.rename(image)
    peers = {name: (*peer, folder / "home") for name, peer in PEERS.items() if shutil.which(peer[0])}
    tools = {"first status": (*HYGIENE, "status", "--fresh"), "later status": (*HYGIENE, "status"), **peers}
    taken = {(cache, name): [] for cache in ("warm", "cold") for name in tools}
    for _ in range(ROUNDS):
        for name, command in tools.items():
            with mounted(image, folder), living_in(folder):
                for cache in ("cold", "warm"):
                    taken[cache, name].append(timed(*command))
    with mounted(image, folder), living_in(folder):
        entries = sum(len(folders) + len(files) for _, folders, files in os.walk(folder))
        yield f"{times} times the working machine", f"{du(folder) / MB:,.0f} MB in {entries:,} entries"
        peaks = (peak_memory(*tools[name]) / MB for name in ("first status", "later status"))
        yield "  peak memory, all processes", "{:.0f} MB at first, {:.0f} MB later".format(*peaks)
    for (cache, name), rounds in taken.items():
        seconds, cpu = map(median, zip(*rounds, strict=True))
        share = seconds / median(timing[0] for timing in taken[cache, "du"])
        yield f"  {cache}: {name}", f"{seconds:.2f} s; {share:.2f}x du; {cpu:.1f} s of CPU"


def bare_tree(top):
    """The first `status` of 400,000 files with no git and no links, where the disk takes no time."""
    (folder := Path(top, "bare")).mkdir(parents=True, exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "nr_inodes=1m", "tmpfs", folder], check=True)
    root = trees.tasks(folder, 80, 5000)
    rounds = [(timed(*HYGIENE, "status", "--fresh", root)[0], timed("du", "-s", root)[0]) for _ in range(7)]
    ours, peer = map(median, zip(*rounds, strict=True))
    yield "first status, 400,000 files on tmpfs", f"{ours:.2f} s; {ours / peer:.2f}x du"


def logs(top):
    root = top / "logs"
    config = configure(file=top / "logs.toml", logs=root)

    def on_fresh_logs(*command):
        for number in range(20_000):
            write(root / f"app-{number}.log", "")
        age(root)
        os.sync()
        taken = timed(*command)[0]
        assert not os.listdir(root)
        return taken

    rounds = [
        (
            on_fresh_logs(*HYGIENE, "purge", "--yes", "--config", config),
            on_fresh_logs("find", root, "-type", "f", "-delete"),
        )
        for _ in range(ROUNDS)
    ]
    ours, find = map(median, zip(*rounds, strict=True))
    yield "purge, 20,000 log files", f"{ours:.2f} s; {ours / find:.0f}x find -delete"


def worktrees(top):
    root = trees.worktrees(top / "doomed-worktrees", 300)
    seconds, cpu = timed(*HYGIENE, "purge", root, "--yes")
    assert not os.listdir(root)
    shutil.rmtree(root.parent)
    yield "purge, 300 worktrees", f"{seconds:.1f} s; {cpu:.1f} s of CPU"
