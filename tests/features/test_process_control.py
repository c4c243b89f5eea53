"""A person pauses, resumes and stops real processes."""

import os
import shlex
import shutil
from contextlib import closing
from dataclasses import replace

import pytest

from helpers import HYGIENE, ROOMY, configure, eventually, is_running, open_context, python
from hygiene_tui.actions import signals
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.report import Outcome
from hygiene_tui.features import processes
from hygiene_tui.features.processes import kill_survivors, paused, resume_all, send
from jobs import end
from terminal import Terminal

WITH_CHILD = "import subprocess; subprocess.Popen(['cat'])"  # it ends when the test closes the pipe


@pytest.fixture
def context():
    with closing(open_context()) as context:
        yield context


def describe(context, target, aim=Outcome.STOPPED):
    return processes.describe(context, target, aim)


def test_the_description_has_command_children_ports_and_open_logs(context, spawn, tmp_path):
    serve = "import socket; s = socket.create_server(('127.0.0.1', 0)); log = open('x.log', 'w')"
    server = spawn(*python(f"{WITH_CHILD}\n{serve}\nprint(s.getsockname()[1])"), cwd=tmp_path)
    shown = describe(context, server.pid)
    assert ([child.name for child in shown.family[1:]], shown.facts["Ports"]) == (["cat"], server.said)
    assert (shown.facts["Folder"], shown.refusal, shown.warnings) == (str(tmp_path), "", ())
    assert str(tmp_path / "x.log") in shown.facts["Writing"]
    assert "create_server" in shown.facts["Command"]


def test_an_agent_and_its_child_are_warned_of(context, spawn, tmp_path):
    stand_in = shutil.copy(shutil.which("sh"), tmp_path / "claude")
    agent = describe(context, spawn(stand_in, "-c", "sh -c 'echo ready; exec cat'; :").pid)
    assert "This is a live agent" in agent.warnings[0]
    assert "belongs to a live agent" in describe(context, agent.family[1].id).warnings[0]


def test_pause_resume_and_stop_reach_the_children_and_are_journalled(context, spawn):
    family = describe(context, spawn(*python(WITH_CHILD)).pid).family
    assert send(context, family, Outcome.PAUSED).done == paused(context) == family
    assert describe(context, family[0].id, Outcome.PAUSED).aim is Outcome.RESUMED
    assert (resume_all(context).done, paused(context)) == (family, ())
    send(context, family, Outcome.PAUSED)
    assert not send(context, family, Outcome.STOPPED).remaining
    assert not any(is_running(member.pid) for member in family)
    outcomes = [entry.results[0].outcome for entry in context.journal.entries()]
    assert (outcomes, context.past_purges()) == (["paused", "resumed", "paused", "stopped"], [])


def test_kill_needs_a_stop_that_failed(context, spawn, monkeypatch):
    stubborn = spawn(*python("import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN)"))
    family = describe(context, stubborn.pid).family
    with pytest.raises(HygieneError, match="stop it first"):
        kill_survivors(context, send(context, family, Outcome.RESUMED))
    monkeypatch.setattr(signals, "GRACE", 0.1)
    stopped = send(context, family, Outcome.STOPPED)
    assert stopped.remaining == family and is_running(stubborn.pid)
    kill_survivors(context, stopped)
    eventually(lambda: not is_running(stubborn.pid))


def test_a_reused_pid_gets_no_signal(context, spawn):
    (process,) = describe(context, spawn(*python("")).pid).family
    earlier = replace(process, id=replace(process.id, started=process.id.started - 1))
    with pytest.raises(HygieneError, match="has ended"):
        send(context, [earlier], Outcome.STOPPED)
    with pytest.raises(HygieneError, match="has ended"):
        describe(context, earlier.id)
    assert is_running(process.pid)


def test_our_own_process_is_refused(context, monkeypatch):
    monkeypatch.setattr(signals, "_send", lambda *_: pytest.fail("a signal was sent"))
    with pytest.raises(HygieneError, match="hygiene itself"):
        send(context, describe(context, os.getpid()).family, Outcome.STOPPED)


def test_a_survivor_that_we_may_not_signal_does_not_shield_the_others(context, spawn, monkeypatch):
    theirs, ours = (describe(context, spawn(*python("")).pid).family[0] for _ in range(2))
    monkeypatch.setattr(signals, "_may_signal", lambda pid: pid != theirs.pid)
    killed = kill_survivors(context, signals.Signalled(Outcome.STOPPED, (), (theirs, ours)))
    assert (killed.done, killed.remaining, is_running(theirs.pid)) == ((ours,), (theirs,), True)


def test_a_persons_signal_is_not_sent_if_the_journal_cannot_be_written(context, spawn):
    family = describe(context, spawn(*python("")).pid).family
    os.makedirs(context.journal.path)
    with pytest.raises(HygieneError, match="cannot write the journal"):
        send(context, family, Outcome.STOPPED)
    assert is_running(family[0].pid)


@pytest.mark.parametrize(
    ("line", "refused"),
    [
        ("{job}; touch next", True),
        ("{job} | cat; touch next", True),
        ("{job} & wait; touch next", True),
        ("{hygiene} run -- {job}; touch next", True),
        ("{job} &", False),
        ("bash -c '\"$@\"; :' - {job}; touch next", False),
    ],
)
def test_a_job_that_a_shell_waits_for_is_not_paused(context, home, line, refused):
    configure(ROOMY)
    job, pid = "sh -c 'echo $$ > pid; exec sleep 300'", home / "pid"
    with Terminal("bash", "--norc", "-i") as shell:
        shell.type(line.format(job=job, hygiene=shlex.join(HYGIENE)) + "\n")
        shown = describe(context, int(eventually(lambda: pid.exists() and pid.read_text())), Outcome.PAUSED)
        try:
            if refused:
                with pytest.raises(HygieneError, match="next command"):
                    send(context, shown.family, Outcome.PAUSED)
                assert "next command" in describe(context, shown.family[0].id).warnings[0]
            else:
                assert send(context, shown.family, Outcome.PAUSED).done == shown.family
            assert not (home / "next").exists()
        finally:
            end(shown.family[0].pid)
