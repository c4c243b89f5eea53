"""A person pauses, resumes and stops real processes."""

import os
import shutil
from contextlib import closing
from dataclasses import replace

import pytest

from helpers import eventually, is_running, open_context, python
from hygiene_tui.actions import signals
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.report import Outcome
from hygiene_tui.features.processes import control, process_text
from hygiene_tui.features.processes.describe import describe

WITH_CHILD = "import subprocess; subprocess.Popen(['cat'])"  # it ends when the test closes the pipe


@pytest.fixture
def context():
    with closing(open_context()) as context:
        yield context


def test_the_description_has_command_children_ports_and_open_logs(context, spawn, tmp_path):
    serve = "import socket; s = socket.create_server(('127.0.0.1', 0)); log = open('x.log', 'w')"
    server = spawn(*python(f"{WITH_CHILD}\n{serve}\nprint(s.getsockname()[1])"), cwd=tmp_path)
    it = describe(context, server.pid)
    assert ([child.name for child in it.children], it.ports) == (["cat"], (int(server.said),))
    assert (it.folder, it.refusal, it.paused) == (str(tmp_path), "", False)
    assert str(tmp_path / "x.log") in it.writing
    assert "create_server" in dict(process_text.facts(it))["Command"]


def test_an_agent_and_its_child_are_warned_of(context, spawn, tmp_path):
    stand_in = shutil.copy(shutil.which("sh"), tmp_path / "claude")
    agent = describe(context, spawn(stand_in, "-c", "sh -c 'echo ready; exec cat'; :").pid)
    child = describe(context, agent.children[0].id)
    assert (agent.is_agent, child.is_agent, child.agent.id) == (True, False, agent.process.id)
    assert "belongs to a live agent" in process_text.warnings(child)[0]


def test_pause_resume_and_stop_reach_the_children_and_are_journalled(context, spawn):
    it = describe(context, spawn(*python(WITH_CHILD)).pid)
    family = {it.process, *it.children}
    assert set(control.pause(context, it).done) == set(control.paused(context)) == family
    assert set(control.resume_all(context).done) == family
    assert control.paused(context) == ()
    control.pause(context, it)
    assert not control.stop(context, it).remaining
    assert not any(is_running(each.id.pid) for each in family)
    outcomes = [entry.results[0].outcome for entry in context.journal.entries()]
    assert (outcomes, context.past_purges()) == (["paused", "resumed", "paused", "stopped"], [])


def test_kill_needs_a_stop_that_failed(context, spawn, monkeypatch):
    stubborn = spawn(*python("import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN)"))
    it = describe(context, stubborn.pid)
    with pytest.raises(HygieneError, match="stop it first"):
        control.kill_survivors(context, control.resume(context, it))
    monkeypatch.setattr(control, "PATIENCE", 0.1)
    stopped = control.stop(context, it)
    assert stopped.may_kill and is_running(stubborn.pid)
    control.kill_survivors(context, stopped)
    eventually(lambda: not is_running(stubborn.pid))


def test_a_reused_pid_gets_no_signal(context, spawn):
    it = describe(context, spawn(*python("")).pid)
    earlier = replace(it.process, id=replace(it.process.id, started=it.process.id.started - 1))
    with pytest.raises(HygieneError, match="has ended"):
        control.stop(context, replace(it, process=earlier))
    with pytest.raises(HygieneError, match="has ended"):
        describe(context, earlier.id)
    assert is_running(it.process.id.pid)


def test_our_own_process_and_its_ancestors_are_refused(context, spawn, monkeypatch):
    monkeypatch.setattr(signals, "send", lambda *_: pytest.fail("a signal was sent"))
    with pytest.raises(HygieneError, match="hygiene itself"):
        control.stop(context, replace(describe(context, os.getpid()), refusal=""))
    ask = (
        "import os; from hygiene_tui.engine.context import Context\n"
        "from hygiene_tui.engine.scope import bare_scope\n"
        "from hygiene_tui.core.facts.runs import ProcessId\n"
        "from hygiene_tui.features.processes.describe import refusal\n"
        "print([refusal(Context(bare_scope()), ProcessId(pid, 0)) for pid in (os.getppid(), 1)])"
    )
    assert spawn(*python(ask)).said == str(["hygiene runs under it", "pid 1 keeps the system running"])


def test_a_survivor_that_we_may_not_signal_does_not_shield_the_others(context, spawn, monkeypatch):
    theirs, ours = (describe(context, spawn(*python("")).pid).process for _ in range(2))
    monkeypatch.setattr(signals, "may_signal", lambda pid: pid != theirs.id.pid)
    killed = control.kill_survivors(context, control.Signalled(ours, Outcome.STOPPED, (), (theirs, ours)))
    assert (killed.done, killed.remaining, is_running(theirs.id.pid)) == ((ours,), (theirs,), True)
