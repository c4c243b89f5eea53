"""Time a whole process."""

import resource
import subprocess
import time

ROUNDS = 3


def timed(*command):
    """Seconds on the clock, and of CPU in the whole process tree."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    quiet = subprocess.DEVNULL
    subprocess.run(list(map(str, command)), stdin=quiet, stdout=quiet, stderr=quiet, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - started, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
