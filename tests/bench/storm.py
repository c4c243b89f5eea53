"""The dashboard's CPU time while files change in every task at once."""

import shutil
import subprocess

import psutil
import screen
import trees

from helpers import python

TASKS, SECONDS = 200, 30
# About 2,000 writes a second, spread over the folders that the dashboard watches and those that it polls.
_WRITER = """import glob, itertools
for number, task in enumerate(itertools.cycle(glob.glob(sys.argv[1] + '/*'))):
    with open(f'{task}/out-{number % 7}.log', 'a') as file: file.write('line\\n')
    if number % 20 == 0: time.sleep(0.01)"""


def storm(top):
    root = trees.tasks(top / "storm", TASKS, 100)
    with screen.dashboard(root) as terminal, subprocess.Popen(python(_WRITER, root)) as writer:
        try:
            screen.rest(terminal, 10)
            process = psutil.Process(terminal.process.pid)
            before = _cpu_seconds(process)
            screen.rest(terminal, SECONDS)
            used = _cpu_seconds(process) - before
        finally:
            writer.kill()
    shutil.rmtree(top / "storm")
    yield f"event storm in {TASKS} tasks, {SECONDS} s", f"{100 * used / SECONDS:.1f}% of a core"


def _cpu_seconds(process):
    return sum(sum(each.cpu_times()[:4]) for each in (process, *process.children(recursive=True)))
