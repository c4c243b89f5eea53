"""Which processes a run stops, and which it leaves to others."""

import json
import shlex
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from helpers import (
    HYGIENE,
    ROOMY,
    as_json,
    configure,
    eventually,
    hygiene,
    is_running,
    needs,
    open_context,
    repository,
)
from hygiene_tui import api
from hygiene_tui.system import host
from jobs import PORTABLE, end, finish, receipt_in, run
from terminal import Terminal


@pytest.fixture(autouse=True)
def runs(home):
    configure(ROOMY)
    return home / ".local/share/hygiene/runs"


@pytest.fixture
def tmux(home):
    """A relative socket, as the test's folder may be too long for one."""
    needs("tmux")
    command = ["tmux", "-f", "/dev/null", "-S", "tmux.sock"]
    yield command
    subprocess.run([*command, "kill-server"], cwd=home, capture_output=True)


def sessions(tmux):
    return subprocess.run([*tmux, "ls", "-F", "#S"], capture_output=True, text=True).stdout.split()


def start_tmux_job(spawn, tmux, wrapper=HYGIENE):
    script = f"{shlex.join(tmux)} new -d -s job 'sleep 300'; echo $TMPDIR; read x"
    return spawn(*wrapper, "run", "--", "sh", "-c", script)


@pytest.mark.parametrize("wrapper", [HYGIENE, PORTABLE], ids=["linux", "portable"])
def test_tmux_stays_for_someone_elses_session(runs, spawn, tmux, wrapper):
    job = start_tmux_job(spawn, tmux, wrapper)
    temp = Path(job.said).parents[1]
    subprocess.run([*tmux, "new", "-d", "-s", "other", "sleep 300"], check=True)
    finish(job)
    eventually(lambda: sessions(tmux) == ["other"])
    assert [residue["what"].split()[:2] for residue in receipt_in(runs)["residue"]] == [["shared", "server"]]
    temp.rmdir()  # still ours, and empty
    assert not list(runs.glob("*/scratch"))


def test_a_handoff_spares_that_tmux_too_and_both_journal_their_signals(home, spawn, tmux):
    script = f"cd; {shlex.join(tmux)} new -d -s job 'sleep 300'; touch up; until [ -e go ]; do sleep .1; done"
    project = repository(home / "shop", **{".hygiene.toml": f"[handoff]\ntests = {json.dumps(script)}"})
    handoff = spawn(*HYGIENE, "handoff", project, ready=False)
    eventually((home / "up").exists)
    subprocess.run([*tmux, "new", "-d", "-s", "other", "sleep 300"], check=True)
    (home / "go").touch()
    assert "runs under it and is spared" in " ".join(handoff.stdout.read().split())
    eventually(lambda: sessions(tmux) == ["other"])
    run("sleep 300 &")
    stopped = {
        action["by"] for action in as_json("log")["actions"] if action["items"][0]["outcome"] == "stopped"
    }
    assert stopped == {"handoff", "run"}


def test_tmux_keeps_a_window_that_someone_added_to_the_jobs_session(spawn, tmux):
    job = start_tmux_job(spawn, tmux)
    pane = subprocess.check_output([*tmux, "new-window", "-d", "-P", "-F", "#{pane_pid}", "sleep 300"])
    finish(job)
    Path(job.said).parents[1].rmdir()
    assert (sessions(tmux), is_running(pane)) == (["job"], True)


def test_tmux_stays_while_someone_is_attached(spawn, tmux):
    job = start_tmux_job(spawn, tmux)
    with Terminal(*tmux, "attach") as terminal:
        terminal.until("[job]")
        finish(job)
        assert (sessions(tmux), terminal.process.poll()) == (["job"], None)
    Path(job.said).parents[1].rmdir()


def test_tmux_goes_when_only_the_job_used_it(runs, spawn, tmux):
    finish(start_tmux_job(spawn, tmux))
    assert (sessions(tmux), receipt_in(runs)["residue"]) == ([], [])


def test_tmux_with_its_socket_in_scratch_goes_whole(runs):
    needs("tmux")
    new = 'tmux -f /dev/null -S "$TMPDIR/s" new -d -P -F "#{pid}" "sleep 300"'
    assert not is_running(run(f"{new}; {new}").stdout.split()[0])
    assert receipt_in(runs)["residue"] == []


SERVER = """import os, socket, sys, threading
server = socket.create_server("s.sock", family=socket.AF_UNIX) if sys.argv[1] == "unix" else (
    socket.create_server(("127.0.0.1", 0)))
if os.fork():
    sys.exit()
os.setsid()
print(os.getpid(), server.getsockname()[1], os.environ["TMPDIR"], flush=True)
def serve(client):
    with client:
        client.send(b"!")
        client.recv(1)
while True:
    threading.Thread(target=serve, args=server.accept()[:1]).start()"""


@pytest.mark.parametrize("kind", ["unix", "tcp"])
@pytest.mark.parametrize("stays_connected", [True, False])
def test_a_daemon_stays_only_while_it_has_a_client(spawn, kind, stays_connected):
    job = spawn(*HYGIENE, "run", "--", "sh", "-c", '"$@"; read x', "sh", sys.executable, "-c", SERVER, kind)
    pid, port, temp = job.said.split()
    with socket.socket(socket.AF_UNIX if kind == "unix" else socket.AF_INET) as client:
        client.connect("s.sock" if kind == "unix" else ("127.0.0.1", int(port)))
        client.recv(1)
        if not stays_connected:
            client.close()
        finish(job)
        alive = is_running(pid)
    if alive:
        end(pid)
        Path(temp).parents[1].rmdir()
    assert alive is stays_connected


CHAIN = """import os, socket, time
port = 0
for _ in range(4):
    server = socket.create_server(("127.0.0.1", 0))
    if not (pid := os.fork()):
        os.setsid(), os.close(1), os.close(2)
        upstream = port and socket.create_connection(("127.0.0.1", port))
        with server.accept()[0] as client:
            client.recv(1)
        time.sleep(300)
    print(pid, flush=True)
    port = server.getsockname()[1]
    server.close()
time.sleep(1)"""


def test_daemons_that_are_only_each_others_clients_all_go(runs):
    pids = hygiene("run", "--", sys.executable, "-c", CHAIN).stdout.split()
    assert ([is_running(pid) for pid in pids], receipt_in(runs)["residue"]) == ([False] * 4, [])


def test_a_signal_that_is_passed_on_is_journalled(spawn):
    job = spawn(*HYGIENE, "run", "--", "sh", "-c", "echo up; exec sleep 300")
    job.terminate()
    assert job.wait() == 143
    (line,) = as_json("log")["actions"][0]["items"]
    assert (line["rule"], line["outcome"]) == ("SIGTERM", "passed-on")


@pytest.mark.parametrize("caller", ["alone", "script"])
def test_without_a_subreaper_an_orphan_is_found_by_its_group(spawn, caller):
    job = (*PORTABLE, "run", "--", "sh", "-c", "env -i sleep 300 >/dev/null & echo $!")
    script = ("sh", "-c", '(sleep 300 >/dev/null & echo $! > bystander); "$@"; :', "sh")
    wrapper = spawn(*(script if caller == "script" else ()), *job)
    assert (wrapper.wait(), is_running(wrapper.said)) == (0, False)
    if caller == "script":
        bystander = Path("bystander").read_text()
        assert is_running(bystander)
        end(bystander)


def test_a_group_that_a_job_process_leads_is_followed(spawn):
    with api.job() as job:
        leader = spawn("sh", "-c", "echo ready; read x; env -i sleep 300 & echo $!", env=job.env)
        with closing(open_context()) as context:
            eventually(lambda: context.runs()[0].processes)
        finish(leader)
        orphan = leader.stdout.readline()
    assert not is_running(orphan)


def test_a_clock_step_does_not_abandon_a_live_run(monkeypatch):
    monkeypatch.setattr(host, "LINUX", False)
    with api.job(), closing(open_context()) as context:
        before, booted = psutil.Process().create_time(), psutil.boot_time()
        monkeypatch.setattr(psutil._psplatform, "boot_time", lambda: booted + 3600)
        assert psutil.Process().create_time() != before
        assert [record.state for record in context.runs()] == ["running"]
