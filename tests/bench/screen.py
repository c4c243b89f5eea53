"""The dashboard's figures, read from a real pseudo-terminal."""

import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median, quantiles

import psutil
import trees

from helpers import DAY, HYGIENE, hygiene, python, write
from terminal import Terminal

BARE = "from textual.app import App; from textual.widgets import Static\n"
BARE += "class Bare(App):\n def compose(self): yield Static('painted')\nBare().run()"
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[a-zA-Z]")


def wait_for(terminal, *patterns, limit=120):
    """Seconds until the terminal has shown them all."""
    started, terminal.output = time.perf_counter(), b""
    while not all(
        re.search(pattern, _ESCAPES.sub("", terminal.output.decode(errors="replace"))) for pattern in patterns
    ):
        assert time.perf_counter() - started < limit, patterns
        terminal.output = terminal.output[-60_000:]
        terminal.read(0.05)
    return time.perf_counter() - started


def rest(terminal, seconds):
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        terminal.read(left)
        terminal.output = b""


@contextmanager
def dashboard(*roots):
    with Terminal(*HYGIENE, *roots, size=(160, 48)) as terminal:
        wait_for(terminal, "schedule")  # said only once the scan is done
        rest(terminal, 2)
        yield terminal


def first_frame(top):
    root = trees.million(top)
    hygiene("status", root)

    def until(command, *patterns):
        with Terminal(*command, size=(160, 48)) as terminal:
            taken = wait_for(terminal, *patterns)
        time.sleep(0.3)
        return taken

    rounds = [
        (until([*HYGIENE, root], "% used", "last known"), until([sys.executable, "-c", BARE], "painted"))
        for _ in range(9)
    ]
    ours, bare = map(median, zip(*rounds, strict=True))
    yield (
        "first frame, with gauges and last known sizes",
        f"{ours:.2f} s; {ours / bare:.2f}x a bare Textual app",
    )


class Cursor:
    def __init__(self, terminal):
        self.terminal, self.row = terminal, 9999
        terminal.type("pG")
        rest(terminal, 1)

    def p95(self, until):
        times = []
        while not until(len(times)):
            self.row -= 1
            self.terminal.type("k")
            times.append(wait_for(self.terminal, rf"▌[^▌│]*c{self.row // 5:04}/{self.row % 5}/builds"))
            rest(self.terminal, 0.04)
        return 1000 * quantiles(times, n=20)[-1]


def keys(top):
    with dashboard(trees.candidates(top), trees.million(top)) as terminal:
        cursor = Cursor(terminal)
        idle = cursor.p95(lambda count: count == 150)

        def rescanning(count):
            if count % 25 == 0:
                # Every task has changed, so results stream in as in a first scan.
                for task in trees.million(top).iterdir():
                    os.utime(task, (time.time() - 30 * DAY,) * 2)
                terminal.type("r")
            return count == 150

        busy = cursor.p95(rescanning)
    yield (
        "key to paint, p95, 10,000 candidates",
        f"{busy:.0f} ms in a scan, {idle:.0f} ms idle; {busy / idle:.1f}x",
    )


def idle(top, seconds=180):
    with dashboard(trees.million(top)) as terminal:
        rest(terminal, 10)
        process = psutil.Process(terminal.process.pid)

        def use():
            family = [process, *process.children(recursive=True)]
            return sum(sum(process.cpu_times()[:4]) for process in family), sum(
                process.memory_info().rss for process in family
            )

        cpu, memory = use()
        rest(terminal, seconds)
        cpu_after, memory_after = use()
        watches = subprocess.getoutput(f"cat /proc/{process.pid}/fdinfo/*").count("inotify wd")
    yield (
        f"idle over 1,000,000 files, {seconds} s",
        f"{100 * (cpu_after - cpu) / seconds:.1f}% of a core, {watches} watches, "
        f"{memory / 1e6:.0f} to {memory_after / 1e6:.0f} MB",
    )


def changes(top):
    root = top / "changing"
    shutil.rmtree(root, ignore_errors=True)
    deep = write(root / "active/work/a/b/c/d/seed").parent
    with dashboard(root, trees.candidates(top)) as terminal:
        for key in "j\rj":  # open the smaller project, and rest on its one task
            terminal.type(key)
            rest(terminal, 0.5)
        write(root / "newcomer/blob", 30_000_000)
        yield "a new task shows", f"after {wait_for(terminal, 'newcomer'):.1f} s"
        write(deep / "e/blob", 50_000_000)
        yield "a write deep in an active task shows", f"after {wait_for(terminal, r'active +50 MB'):.1f} s"
        grow = "file = open(sys.argv[1], 'ab', 0)\nwhile True: file.write(b'x' * 100_000); time.sleep(0.05)"
        with subprocess.Popen(python(grow, deep / "runaway")) as writer:
            yield "a runaway file's writer is named", f"after {wait_for(terminal, f'pid {writer.pid}'):.1f} s"
            writer.kill()
        cursor = Cursor(terminal)
        code = "import sys, trees; trees.files(sys.argv[1], 50_000)"
        paths = (
            f"import sys; sys.path[:0] = {[str(Path(__file__).parent), str(Path(__file__).parent.parent)]}\n"
        )
        with subprocess.Popen([sys.executable, "-c", paths + code, root / "active/burst"]) as burst:
            latency = cursor.p95(lambda count: count > 20 and burst.poll() is not None)
        terminal.type("1")
        right = wait_for(terminal, "50,003 files")
        yield (
            "50,000 files created in a task",
            f"keys p95 {latency:.0f} ms; right {right:.1f} s after the last",
        )
    shutil.rmtree(root)
