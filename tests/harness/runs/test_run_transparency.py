"""A job under `run` behaves as it would without it."""

import os
import shlex
import shutil
import signal
import socket
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from helpers import (
    HYGIENE,
    ROOMY,
    configure,
    eventually,
    git,
    hygiene,
    is_running,
    open_context,
    program,
    repository,
    worktree,
    write,
)
from hygiene_tui import api
from hygiene_tui.actions import shortcut
from hygiene_tui.core.item import ready
from hygiene_tui.core.report import Approval, Authority
from hygiene_tui.engine import plans
from hygiene_tui.engine.apply import apply
from hygiene_tui.engine.scan import scan
from hygiene_tui.system.git import git_command
from hygiene_tui.system.processes import resources
from jobs import PORTABLE, WRAPPER, purge_later, receipt_in, run
from terminal import Terminal


@pytest.fixture(autouse=True)
def runs(home):
    configure(ROOMY)
    return home / ".local/share/hygiene/runs"


@pytest.mark.parametrize("redirection", ["2>/dev/full", "2>&-", ">&- 2>&- <&-", ""])
def test_the_status_is_the_jobs_whatever_stderr_is(runs, redirection):
    unread, broken = os.pipe()
    os.close(unread)
    env = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    done = subprocess.run(
        f"{WRAPPER} run -- sh -c 'exit 7' {redirection}", shell=True, stderr=broken, env=env
    )
    os.close(broken)
    assert (done.returncode, receipt_in(runs)["residue"]) == (7, [])


def test_sockets_fit_in_tmpdir_under_a_long_root(tmp_path):
    code = """import multiprocessing, os
with multiprocessing.Manager() as manager:
    manager.list()
temp = os.environ["TMPDIR"]
print(temp, os.path.realpath(temp) == os.environ["HYGIENE_SCRATCH"], os.stat(temp[:-12]).st_mode)"""
    done = hygiene("run", "--root", tmp_path / ("long" * 40), "--", sys.executable, "-c", code)
    temp, is_scratch, mode = done.stdout.split()
    assert (done.returncode, is_scratch, stat.S_IMODE(int(mode))) == (0, "True", 0o700)
    assert not os.path.lexists(Path(temp).parents[1])


def test_the_short_tmpdir_goes_with_kept_and_abandoned_runs(spawn):
    assert not Path(run('echo "$TMPDIR"; false', "--keep-on-failure").stdout).parents[1].exists()
    wrapper = spawn(*HYGIENE, "run", "--", "sh", "-c", 'echo "$TMPDIR"; exec sleep 300')
    os.killpg(wrapper.pid, signal.SIGKILL)
    wrapper.wait()
    assert os.path.isdir(wrapper.said)
    purge_later()
    assert not os.path.lexists(Path(wrapper.said).parents[1])


def test_the_short_tmpdir_avoids_a_folder_where_others_can_swap_it(tmp_path, monkeypatch):
    monkeypatch.setattr(shortcut, "_LONGEST", len(str(tmp_path)) + 40)
    for mode, used in ((0o777, False), (0o1777, True), (0o700, True)):
        (tmp_path / "tmp").chmod(mode)
        with api.job() as job:
            assert job.env["TMPDIR"].startswith(f"{tmp_path}/tmp/") is used


def test_a_link_in_place_of_the_short_tmpdir_is_not_followed(tmp_path):
    with api.job() as job:
        folder = Path(job.env["TMPDIR"]).parents[1]
        subprocess.run(["mv", folder, tmp_path / "moved"], check=True)
        folder.symlink_to(tmp_path / "moved")
    folder.unlink()
    assert (tmp_path / "moved/run").is_symlink()


def test_a_schedule_made_in_a_run_drops_its_tmpdir():
    done = hygiene("run", "--", *HYGIENE, "schedule", "show", "--backend", "cron")
    assert ("HOME=" in done.stdout, "TMPDIR=" in done.stdout) == (True, False), done.stderr


EDITOR = """import os, signal, sys, termios, tty
before = termios.tcgetattr(0)
tty.setraw(0)
print("editing", flush=True)
assert os.read(0, 1) == b"\\x1a"
termios.tcsetattr(0, termios.TCSANOW, before)
os.kill(os.getpid(), getattr(signal, sys.argv[1]))
print("resumed", flush=True)
sys.exit(int(input()))"""


@pytest.mark.parametrize(
    ("wrapper", "name"),
    [(HYGIENE, "SIGTSTP"), (PORTABLE, "SIGSTOP"), ((*HYGIENE, "run", "--", *HYGIENE), "SIGTSTP")],
    ids=["linux", "portable", "nested"],
)
def test_a_program_that_suspends_itself_gives_the_shell_back(tmp_path, wrapper, name):
    command = shlex.join(
        [*wrapper, "run", "--", sys.executable, str(write(tmp_path / "edit.py", EDITOR)), name]
    )
    with Terminal("bash", "--norc", "-i") as terminal:
        terminal.type(f"{command}\n")
        terminal.until("editing")
        terminal.type("\x1a")
        terminal.until("Stopped")
        terminal.type('fg; echo "status $?"\n')
        terminal.until("resumed")
        terminal.type("5\n")
        terminal.until("status 5")


def test_a_job_paused_without_a_shell_still_times_out():
    with Terminal(*HYGIENE, "run", "--timeout=1s", "--", "sh", "-c", "kill -STOP $$") as terminal:
        assert terminal.wait() == 124


def test_nested_runs_leave_no_scratch_when_the_outer_times_out(runs, spawn):
    stubborn = 'trap "" TERM; touch "$TMPDIR/x"; echo "$TMPDIR"; sleep 300'
    inner = (*HYGIENE, "run", "--") * 2
    outer = spawn(*HYGIENE, "run", "--timeout=6s", "--", *inner, "sh", "-c", stubborn)
    assert outer.wait() == 124
    assert not list(runs.glob("*/scratch")) and not list(runs.glob("*/.hygiene-trash*"))
    assert not (outer.said and Path(outer.said).parents[1].exists())


@pytest.mark.parametrize(("option", "left"), [("-q", 0), ("--keep-on-failure", 1)])
def test_the_outer_run_cleans_up_after_a_killed_inner_one(runs, option, left):
    done = hygiene("run", "--", *HYGIENE, "run", option, "--", "sh", "-c", 'echo "$TMPDIR"; kill -9 $PPID')
    assert (len(list(runs.glob("*/scratch"))), Path(done.stdout).parents[1].exists()) == (left, False)
    with closing(open_context()) as context:
        assert [record.state for record in context.runs()] == ["kept"] * left


def test_parallel_jobs_all_record_their_commit(tmp_path, monkeypatch):
    main = repository(tmp_path / "main")
    monkeypatch.chdir(main)

    def one(number):
        with api.job(f"case-{number}") as job:
            pass
        return job.receipt["commit"]

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(one, range(64))) == {git(main, "rev-parse", "HEAD")}


def test_preflight_sees_a_loopback_listener_where_a_wildcard_bind_succeeds(monkeypatch):
    class Bsd(socket.socket):
        def bind(self, address):
            if address[0] not in ("0.0.0.0", "::"):
                super().bind(address)

    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        monkeypatch.setattr(socket, "socket", Bsd)
        assert f"pid {os.getpid()}" in resources.port_problem(port)
    assert resources.port_problem(port) == ""


@pytest.mark.parametrize("hangs", ["version", "config", "status"])
def test_q_quits_while_git_hangs(tmp_path, hangs):
    main = repository(tmp_path / "main")
    for number in range(8):
        worktree(main, tmp_path / f"root/tree{number}")
    real, pids = shutil.which("git"), tmp_path / "pids"
    program(
        tmp_path,
        "git",
        f'case " $* " in *" {hangs} "*) echo $$ >> {pids}; exec sleep 300;; esac\nexec {real} "$@"',
    )
    # With git's own time limit out of the way, a dashboard that waits for it never ends.
    code = "from hygiene_tui.system.git import git_command; git_command.TIMEOUT = 300"
    code += "; from hygiene_tui.cli import main; main()"
    with Terminal(sys.executable, "-c", code, tmp_path / "root") as terminal:
        eventually(lambda: terminal.read(0.05) is not None and pids.exists())
        terminal.type("q")
        assert terminal.wait() == 0
    eventually(lambda: not any(map(is_running, pids.read_text().split())))


def test_a_stopped_purge_does_not_wait_for_a_hung_git(tmp_path, monkeypatch):
    tree = worktree(repository(tmp_path / "main"), tmp_path / "root/tree")
    real, hang, hanging = shutil.which("git"), tmp_path / "hang", tmp_path / "hanging"
    program(tmp_path, "git", f'[ -e {hang} ] && touch {hanging} && exec sleep 300\nexec {real} "$@"')
    monkeypatch.setattr(git_command, "TIMEOUT", 300)
    stop = threading.Event()
    with closing(open_context(tree.parent)) as context, ThreadPoolExecutor(1) as pool:
        found = scan(context).found.items
        approval = Approval(plans.plan(context, ready(found), found), Authority.UNATTENDED)
        hang.touch()
        report = pool.submit(apply, context, approval, stop=stop)
        eventually(hanging.exists)
        stop.set()
        assert [result.outcome for result in report.result(60).results] == ["skipped"]
    assert tree.exists()
