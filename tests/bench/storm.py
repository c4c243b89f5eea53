"""The dashboard's CPU time on a machine with many repositories, and while files change."""

import shutil
import subprocess
from pathlib import Path

import psutil
import screen
import trees
from reclaim import living_in

from helpers import age, git, python, repository, worktree, write

TASKS, SECONDS = 200, 30
# About 2,000 writes a second, spread over the folders that the dashboard watches and those that it polls.
_WRITER = """import glob, itertools
for number, task in enumerate(itertools.cycle(glob.glob(sys.argv[1] + '/*'))):
    with open(f'{task}/out-{number % 7}.log', 'a') as file: file.write('line\\n')
    if number % 20 == 0: time.sleep(0.01)"""
_EDITOR = """import glob, itertools
for number, tree in enumerate(itertools.cycle(glob.glob(sys.argv[1] + '/*/.claude/worktrees/*')[::4])):
    with open(f'{tree}/src/{number % 5}.js', 'a') as file: file.write('line\\n')
    time.sleep(1 / 7)"""


def storm(top):
    root = trees.tasks(top / "storm", TASKS, 100)
    yield f"event storm in {TASKS} tasks, {SECONDS} s", _share([root], python(_WRITER, root), SECONDS)
    shutil.rmtree(top / "storm")


def repositories(top):
    with living_in(top / "busy"):
        code = _with_repositories(20, 30)
        yield "20 repositories, 30 worktrees, 7 changes a second", _share([], python(_EDITOR, code), 60)
    with living_in(top / "many"):
        _with_repositories(200, 300)
        for number in range(20_000):
            write(top / f"many/tmp/tmp{number}{'/x' * (number % 2)}")
        age(top / "many/tmp")
        yield "idle, 200 repositories, 300 worktrees, 20,000 in temp", _share([], python(""), 120)


def _with_repositories(count, worktrees):
    code = Path.home() / "code"
    for number in range(len(list(code.glob("*"))), count):
        main = repository(code / f"app{number}", **{f"src/{n}.js": f"{number}" for n in range(50)})
        git(main, "remote", "add", "origin", f"git@example.invalid:app{number}.git")
        git(main, "update-ref", "refs/remotes/origin/main", "HEAD")
        for name in range(number, worktrees, count):
            trees.installed(worktree(main, main / f".claude/worktrees/t{name}") / "node_modules", 200)
        age(main)
    return code


def _share(roots, writer, seconds):
    with screen.dashboard(*roots) as terminal, subprocess.Popen(writer, stdout=subprocess.DEVNULL) as writing:
        try:
            screen.rest(terminal, 15)
            process = psutil.Process(terminal.process.pid)
            before = _cpu_seconds(process)
            screen.rest(terminal, seconds)
            return f"{100 * (_cpu_seconds(process) - before) / seconds:.1f}% of a core"
        finally:
            writing.kill()


def _cpu_seconds(process):
    return sum(sum(member.cpu_times()[:4]) for member in (process, *process.children(recursive=True)))
