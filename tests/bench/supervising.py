"""What `hygiene run` costs while its job does nothing, on a machine with many processes."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from statistics import median

import psutil

from helpers import HYGIENE, ROOMY, SESSION, configure, repository

BYSTANDERS, SECONDS, RUNS = 1000, 10, 3


@contextmanager
def bystanders(count):
    started = []
    try:
        started += (subprocess.Popen(["sleep", "600"], cwd="/", start_new_session=True) for _ in range(count))
        yield
    finally:
        for process in started:
            process.kill()
        for process in started:
            process.wait()


def cpu_seconds():
    """Return the CPU time of one whole run, helpers included, and its share of a core in mid-run."""
    wrapper = subprocess.Popen([*HYGIENE, "run", "--quiet", "--", "sleep", str(SECONDS)])
    process = psutil.Process(wrapper.pid)
    while not any(child.name() == "sleep" for child in process.children()):
        time.sleep(0.2)
    time.sleep(1)
    before = sum(process.cpu_times()[:4])
    time.sleep(SECONDS - 3)
    share = (sum(process.cpu_times()[:4]) - before) / (SECONDS - 3)
    _, wrapper.returncode, usage = os.wait4(wrapper.pid, 0)
    assert wrapper.returncode == 0
    return usage.ru_utime + usage.ru_stime, share


def supervising(top):
    with bystanders(BYSTANDERS):
        whole, share = map(median, zip(*(cpu_seconds() for _ in range(RUNS)), strict=True))
    yield f"run -- sleep {SECONDS}, among {BYSTANDERS:,} processes", f"{share:.1%} of a core while it waits"
    yield "  with start-up and clean-up", f"{whole:.2f} s of CPU; {whole / SECONDS:.1%} of a core"


def hooks(top):
    """Each call beside a bare Python start, in turns, in a small repository on a disk with room."""
    shutil.rmtree(top / "hooked", ignore_errors=True)
    project, config = repository(top / "hooked"), configure(ROOMY, top / "roomy.toml")
    given = json.dumps({"session_id": SESSION, "cwd": str(project), "tool_input": {"command": "npm ci"}})

    def seconds(*command):
        started = time.perf_counter()
        subprocess.run(command, input=given, text=True, capture_output=True, check=True)
        return time.perf_counter() - started

    start = (sys.executable, "-E", "-P", "-m", "hygiene_tui", "hook", "event", "claude")
    for event in ("start", "turn", "command", "end"):
        ours = (*start, event, "--gate", "--brake", f"--config={config}")
        pairs = [(seconds(*ours), seconds(sys.executable, "-c", "")) for _ in range(31)]
        taken, bare = map(median, zip(*pairs, strict=True))
        yield f"the {event} hook", f"{taken * 1000:.0f} ms; {taken / bare:.1f}x a bare Python"
    taken = median(seconds(*HYGIENE, "alert", "--config", config) for _ in range(9))
    yield "alert, on a disk with room", f"{taken * 1000:.0f} ms"
