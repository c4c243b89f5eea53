"""Measure a whole process."""

import resource
import subprocess
import threading
import time
from contextlib import suppress

import psutil

ROUNDS = 3


def timed(*command):
    """Seconds on the clock, and of CPU in the whole process tree."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    quiet = subprocess.DEVNULL
    subprocess.run(list(map(str, command)), stdin=quiet, stdout=quiet, stderr=quiet, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - started, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def peak_memory(*command):
    thread, peak = threading.Thread(target=timed, args=command), 0
    thread.start()
    while thread.is_alive():
        with suppress(psutil.Error):
            # Until its exec, a child shows its parent's very memory.
            family = psutil.Process().children(recursive=True)
            own = (
                process for process in family if process.cmdline() != psutil.Process(process.ppid()).cmdline()
            )
            peak = max(peak, sum(process.memory_info().rss for process in own))
        time.sleep(0.05)
    return peak
