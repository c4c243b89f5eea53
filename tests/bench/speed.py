"""Walking a cold disk beside the other disk tools, and purging many small items."""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import trees

from helpers import HYGIENE, age, configure, write

PEERS = {"du": ("du", "-s"), "gdu": ("gdu", "-n", "-p"), "dua": ("dua",), "dust": ("dust", "-P", "-d", "0")}
# As fast as the disk and the cores allow, with no checks at all.
PEERS["16 du"] = ("sh", "-c", 'printf "%s\\0" "$0"/* | xargs -0 -P16 -n1 du -s')
ROUNDS = 3


def timed(*command):
    """Seconds on the clock, and of CPU in the whole process tree."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    quiet = subprocess.DEVNULL
    subprocess.run(list(map(str, command)), stdin=quiet, stdout=quiet, stderr=quiet, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - started, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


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


def cold_and_warm(top):
    if os.geteuid():
        yield "400,000 files, cold", "skipped: mounting needs root"
        return
    code = "import sys, speed; [print(*row, sep='\\t') for row in speed.on_loop_device(sys.argv[1])]"
    here = Path(__file__).parent
    env = os.environ | {"BENCH_IN_PRIVATE_MOUNTS": "1", "PYTHONPATH": f"{here}:{here.parent}"}
    command = ["unshare", "--mount", "--propagation", "private", sys.executable, "-c", code, top]
    said = subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True, check=True).stdout
    yield from (line.split("\t") for line in said.splitlines())


def on_loop_device(top):
    image, folder = Path(top, "cold.img"), tempfile.mkdtemp()
    if not image.exists():
        os.truncate(write(image, ""), 3 * 10**9)
        subprocess.run(["mkfs.ext4", "-q", "-N", "600000", "-E", "lazy_itable_init=0", image], check=True)
        with mounted(image, folder) as disk:
            trees.tasks(disk, 80, 5000)
    tools = {"hygiene": (*HYGIENE, "status")} | {
        name: it for name, it in PEERS.items() if shutil.which(it[0])
    }
    times = {(cache, name): [] for cache in ("cold", "warm") for name in tools}
    for _ in range(ROUNDS):
        for name, command in tools.items():
            with mounted(image, folder) as disk:
                for cache in ("cold", "warm"):
                    shutil.rmtree(os.environ["XDG_STATE_HOME"], ignore_errors=True)
                    times[cache, name].append(timed(*command, disk / "root"))
    for cache in ("cold", "warm"):
        medians = {name: list(map(median, zip(*times[cache, name], strict=True))) for name in tools}
        for name, (seconds, cpu) in medians.items():
            share = seconds / medians["du"][0]
            yield f"400,000 files, {cache}: {name}", f"{seconds:.2f} s; {share:.2f}x du; {cpu:.1f} s of CPU"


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
