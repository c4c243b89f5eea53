"""What launchd and macOS do to a job, replayed: private folders, and sleep."""

import os
import plistlib
import shlex
import sys
import time
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from helpers import ROOMY, configure, layout, needs, program, repository, worktree, write
from hygiene_tui.cli.commands.schedule import command
from hygiene_tui.core.units import DAY, HOUR
from hygiene_tui.engine.scope import read_scope
from hygiene_tui.features.schedule import entries, environment, schedulers, scheduling
from hygiene_tui.features.schedule.health import read_health
from hygiene_tui.system import host, macos

LAUNCHCTL = """
import os, plistlib, subprocess, sys
agent = plistlib.load(open(sys.argv[3], "rb"))
if sys.argv[1] == "bootstrap" and agent.get("RunAtLoad"):
    output = open(agent["StandardOutPath"], "w")
    subprocess.run(agent["ProgramArguments"], stdout=output, env={"PATH": os.environ["JOB_PATH"]})
"""


@pytest.fixture(autouse=True)
def launchd(tmp_path, monkeypatch):
    """It runs an agent at its load. Such a job may not list Documents, and has been allowed Desktop."""
    needs("lsof")
    script = write(tmp_path / "launchctl.py", LAUNCHCTL)
    program(tmp_path, "launchctl", f'exec {shlex.join([sys.executable, str(script)])} "$@"')
    ls = write(tmp_path / "job/ls", '#!/bin/sh\ncase "$1" in */Documents*) exit 1;; esac\n')
    ls.chmod(0o755)
    monkeypatch.setenv("JOB_PATH", str(ls.parent))
    monkeypatch.setattr(host, "LINUX", False)
    configure(ROOMY)


def install():
    done = CliRunner().invoke(command, ["install", "--yes", "--no-purge", "--backend", "launchd"])
    assert done.exit_code == 0, done.output
    return done.output


@pytest.mark.parametrize(("folder", "is_refused"), [("Documents", True), ("Desktop", False), ("work", False)])
def test_installing_says_which_root_a_job_cannot_read(home, folder, is_refused):
    configure(ROOMY, tasks=(root := layout(home / folder / "out", ["task/report.md"])))
    for said in (install(), install()):
        assert (f"does not let a scheduled job read {root}" in said) == is_refused
        assert ("give /bin/sh Full Disk Access" in said) == is_refused
    assert not [name for name in os.listdir(os.environ["TMPDIR"]) if "access" in name]


def test_so_it_does_for_a_worktrees_repository_and_for_our_own_environment(home, monkeypatch):
    tree = worktree(repository(home / "Documents/app"), home / "trees/fix")
    configure(ROOMY, repos=home / "trees")
    assert (
        f"Documents/app/.git, so its worktrees, such as {tree},"
        in environment.launchd_warnings(read_scope())[0]
    )
    monkeypatch.setattr(sys, "prefix", str(layout(home / "Documents/.venv", ["pyvenv.cfg"])))
    assert "Documents/.venv, so no job starts" in environment.launchd_warnings(read_scope())[0]


@pytest.mark.parametrize("launchctl", ["exit 0", "exit 5"])
def test_no_answer_is_not_taken_for_a_yes(home, tmp_path, monkeypatch, launchctl):
    configure(ROOMY, tasks=layout(home / "Desktop/out", ["task/report.md"]))
    program(tmp_path, "launchctl", launchctl)
    monkeypatch.setattr(environment, "_ANSWER_TIMEOUT", 0)
    assert "launchd gave no answer" in environment.launchd_warnings(read_scope())[0]


@pytest.mark.parametrize(
    ("awake", "hangs", "state"),
    [(60, False, "waiting"), (60, True, "waiting"), (HOUR, False, "overdue"), (HOUR, True, "failed")],
)
def test_sleep_is_no_broken_scheduler(home, monkeypatch, awake, hangs, state):
    now, scope = time.time() + 9 * HOUR, read_scope()
    scheduling.install(scheduling.propose(scope, "launchd"))
    write(home / f".local/state/hygiene/schedule/alert.{'started' if hangs else 'ended'}", "1 0 ")

    def sysctlbyname(name, answer, *_):
        answer[0] = int(now - {b"kern.waketime": awake, b"kern.boottime": 9 * DAY}[name])
        return 0

    monkeypatch.setattr(macos, "_libc", lambda: SimpleNamespace(sysctlbyname=sysctlbyname))
    health = read_health(schedulers.installed(scope.places, "launchd")[0], now)
    assert (health.name, health.state, "Login Items" in health.fix) == ("alert", state, state == "overdue")


@pytest.mark.parametrize("guard", [False, True])
def test_the_guards_interval_is_read_back(guard):
    configure(f"{ROOMY}[guard]\nreclaim = {str(guard).lower()}\n")
    scheduling.install(scheduling.propose(scope := read_scope(), "launchd"))
    assert any(entry.runs_the_guard_often for entry in schedulers.installed(scope.places, "launchd")) == guard


def test_a_guard_that_an_earlier_release_installed_with_an_interval_is_known():
    plist = plistlib.dumps({"StartInterval": 300}).decode()
    assert entries.ScheduleEntry("launchd", "alert", {"alert.plist": plist}, True).runs_the_guard_often
