"""A session beside people, other agents and shared daemons."""

import json
import os
import shlex
import shutil
import socket
import sys
import time
from pathlib import Path

import psutil
import pytest
from hooked import Agent, records, remove_shortcuts

from helpers import (
    ROOMY,
    age,
    configure,
    eventually,
    git,
    is_running,
    items,
    needs,
    purge,
    repository,
    worktree,
    write,
)
from hygiene_tui.core.objection import Code, Verdict
from hygiene_tui.system.processes import process_table

DAEMON = """
import socket, threading
server = socket.create_server(('127.0.0.1', 0))
while True:
    threading.Thread(target=lambda it: (it.recv(1), it.close()), args=server.accept()[:1]).start()
"""
CLIENT = "import socket, time; s = socket.create_connection(('127.0.0.1', {})); print(flush=True); s.recv(1)"


@pytest.fixture
def agents(spawn, home):
    configure(ROOMY)
    project, made = repository(home / "shop"), []

    def make(start=True, **options):
        made.append(agent := Agent(spawn, project, **options))
        if start:
            agent.start()
        return agent

    yield make
    for agent in made:
        agent.clean_up()
    remove_shortcuts()


def crash(agent):
    """Return once its leftovers have been stopped."""
    agent.kill()
    eventually(lambda: agent.run.agent_gone)


def port_of(pid):
    return eventually(lambda: process_table.listening_ports(pid))[0]


def test_a_job_detached_in_a_tmux_that_the_agent_started_is_spared(agents, home, monkeypatch):
    needs("tmux")
    needs("setsid")
    monkeypatch.setenv("TMUX_PANE", "%7")  # the agent's own
    agent = agents(stop_leftovers=True)
    job = f"setsid -f sh -c 'echo $$ > {home}/pid; exec sleep 300'; sleep 300"
    line = f"tmux -f /dev/null -S socket new -d -P -F '#{{pid}}' {shlex.quote(job)}"
    agent.left.append(psutil.Process(int(agent.shell(line, CLAUDE_CODE_SESSION_ID=agent.id)[1])))
    pid = int(eventually(lambda: (home / "pid").exists() and (home / "pid").read_text()))
    agent.left.append(psutil.Process(pid))
    own = agent.leave("sleep", "300")
    crash(agent)
    assert (is_running(pid), is_running(own)) == (True, False)


def test_a_browser_opened_for_the_person_is_spared_and_a_headless_one_is_not(agents, tmp_path):
    agent, firefox = agents(stop_leftovers=True), shutil.copy("/bin/sh", tmp_path / "firefox")
    opened = agent.leave(firefox, "-c", "sleep 300; true")
    headless = agent.leave(firefox, "-c", "sleep 300; true", "-headless")
    tab = eventually(psutil.Process(opened).children)[0].pid
    crash(agent)
    assert list(map(is_running, (opened, tab, headless))) == [True, True, False]


def test_only_a_daemon_that_someone_else_is_connected_to_is_spared(agents, spawn):
    agent = agents(stop_leftovers=True)
    shared, private = (agent.leave(sys.executable, "-c", DAEMON) for _ in range(2))
    dev = agent.leave(sys.executable, "-m", "http.server", "0", "--bind", "127.0.0.1")
    own_client = agent.leave(sys.executable, "-c", CLIENT.format(port_of(private)))
    with (
        socket.create_connection(("127.0.0.1", port_of(shared))),
        socket.create_connection(("127.0.0.1", port_of(dev))),
    ):
        for pid in (shared, private, dev):
            eventually(lambda pid=pid: len(psutil.Process(pid).net_connections()) == 2)
        crash(agent)
    assert list(map(is_running, (shared, private, dev, own_client))) == [True, False, False, False]


@pytest.mark.parametrize("tool", ["claude", "codex"])
def test_closing_a_second_window_on_a_session_spares_the_first_ones_processes(agents, tool):
    first = agents(tool=tool, session_id="same")
    second = agents(tool=tool, session_id="same", stop_leftovers=True)
    theirs = first.leave("sleep", "300")
    own = second.leave("env", f"HYGIENE_SESSION={second.run.id}", "sleep", "300")
    eventually(lambda: process_table.name_of(own) == "sleep")
    crash(second)
    assert (is_running(theirs), is_running(own)) == (True, False)


def test_the_new_children_of_a_process_from_before_a_resume_are_spared(agents, home):
    agent = agents(start=False, stop_leftovers=True)
    os.mkfifo(home / "go")
    older = agent.leave("sh", "-c", f"read it < {home}/go; sleep 300; true")
    time.sleep(0.02)
    agent.start()
    (home / "go").write_text("\n")
    worker = eventually(psutil.Process(older).children)[0].pid
    crash(agent)
    assert is_running(worker)


def test_an_inner_agent_that_lives_on_keeps_its_processes_and_its_scratch(agents, monkeypatch):
    outer = agents(stop_leftovers=True)
    with monkeypatch.context() as inside:
        inside.setenv("CLAUDE_CODE_SESSION_ID", outer.id)
        inside.setenv("TMPDIR", outer.run.temp)
        inner = agents(tool="gemini")
        theirs = inner.leave("sleep", "300")
    own = outer.leave("sleep", "300")
    crash(outer)
    assert list(map(is_running, (inner.process.pid, theirs, own))) == [True, True, False]
    assert Path(inner.run.folder).parent == Path(outer.run.folder).parent


def test_resuming_restarts_the_expiry_of_the_earlier_scratch(agents):
    first = agents(session_id="same")
    scratch = write(Path(first.run.scratch, "notes")).parent
    first.kill()
    age(scratch, days=3)
    assert items()[scratch].verdict is Verdict.PURGE
    agents(session_id="same")
    assert items()[scratch].verdict is Verdict.REVIEW


def test_a_session_that_deleted_its_folder_still_ends(agents, home):
    agent = agents()
    assert agent.hook("SessionEnd", cwd=str(home / "gone")) == (0, "", "")
    assert agent.run.ended


def test_an_end_hook_that_outlives_its_agent_still_ends_the_session(agents):
    agent, adopter = agents(), agents(start=False)
    adopter.hook("SessionEnd", session_id=agent.id)
    assert agent.run.ended is None
    agent.kill()
    adopter.hook("SessionEnd", session_id=agent.id)
    assert agent.shown.state == "ended"


def test_a_start_hook_that_outlives_its_agent_does_not_take_init_for_it(agents, home, tmp_path):
    agent, systemd = agents(start=False), shutil.copy("/bin/sh", tmp_path / "systemd")
    script = write(home / "script", agent.hooks["SessionStart"][0]["hooks"][0]["command"])
    given = json.dumps({"session_id": "a", "cwd": str(home)})
    assert (agent.shell(f"{systemd} {script}", given), records().read()) == ((0, "", ""), [])


def test_unsaved_work_keeps_a_sessions_scratch_and_a_clean_checkout_does_not(agents, home):
    busy, tidy = agents(), agents()
    held, control = Path(busy.run.scratch), Path(tidy.run.scratch)
    write(worktree(home / "shop", held / "idea") / "new.py", "work")
    git(home, "clone", home / "shop", control / "clone")
    for agent, scratch in ((busy, held), (tidy, control)):
        agent.kill()
        age(scratch, days=3)
    assert items()[held].has_objection(Code.DIRTY)
    purge()
    assert ((held / "idea/new.py").exists(), control.exists()) == (True, False)
