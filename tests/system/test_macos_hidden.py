"""macOS gives nobody the variables of its own programs, such as `sh` and `sleep`. Replayed on Linux."""

import os
import signal
import subprocess
import time
from contextlib import suppress

import psutil
import pytest

from helpers import age, eventually, expired_task, items, layout, needs, purge, python
from hygiene_tui.core.facts.runs import AgentSession, ProcessId
from hygiene_tui.core.objection import Code
from hygiene_tui.system import host
from hygiene_tui.system.processes import process_table, session_facts
from hygiene_tui.system.processes.sessions import SessionMeter

LOOP = "echo ready; while sleep 300; do :; done"


@pytest.fixture(autouse=True)
def hidden(home, monkeypatch):
    """Hide the variables of this test's shells. Other tests' processes show some."""
    needs("lsof")
    real = psutil.Process.environ

    def environ(process):
        variables = real(process)
        if variables.get("HOME") != str(home):
            return variables or {"PATH": ""}
        return {} if process.name() in ("sh", "bash", "sleep") else variables

    monkeypatch.setattr(host, "LINUX", False)
    monkeypatch.setattr(psutil.Process, "environ", environ)


@pytest.fixture
def shell(spawn):
    groups = []

    def start(*command, **options):
        process = spawn(*command, **options)
        groups.append(process.pid)
        return process

    yield start
    for group in groups:
        with suppress(ProcessLookupError):
            os.killpg(group, signal.SIGKILL)


def test_hidden_variables_are_unknown_and_make_no_worker(shell):
    script, other = shell("sh", "-c", LOOP).pid, shell(*python("")).pid
    table = process_table.read_table([script, other])
    assert [(process.hidden, process.forked) for process in table] == [(True, False), (False, False)]
    assert [process_table.known_variables(pid, ["NONE"]) for pid in (script, other)] == [None, {}]


def environment(root):
    files = {"pyproject.toml": "", ".venv/pyvenv.cfg": "", ".venv/bin/activate": "", ".venv/lib/a.py": ""}
    return layout(root / "python", files) / ".venv"


@pytest.mark.parametrize("typed", [False, True], ids=["a script", "typed at a prompt"])
def test_a_shell_loop_keeps_every_environment_and_nothing_else(root, shell, typed):
    active, other = environment(root), expired_task(root / "node") / "node_modules"
    variables = os.environ | {"VIRTUAL_ENV": str(active)}
    loop = shell("sh", *(() if typed else ("-c", LOOP)), env=variables, cwd="/", ready=False)
    print(LOOP, file=loop.stdin, flush=True)
    eventually(lambda: [child for child in psutil.Process(loop.pid).children() if child.name() == "sleep"])
    item = items(age(root))[active]
    assert (item.verdict, item.has_objection(Code.PROBE_FAILED)) == ("keep", True)
    assert "hidden variables of" in item.reason
    assert set(purge(root)) == {other, root / "control/node_modules"}


def test_an_idle_prompt_and_a_script_whose_command_shows_its_variables_keep_nothing(root, shell):
    idle = environment(root)
    shell("sh", ready=False, cwd="/")
    shell("sh", "-c", '"$@"; true', "sh", *python(""), cwd="/")
    assert not items(age(root))[idle].has_objection(Code.PROBE_FAILED)


def test_an_orphaned_loop_is_a_suspect_or_is_tied_to_its_session_by_folder_and_time(home, shell):
    project = layout(home / "code/app", ["README.md"])
    began = process_table.identify(os.getpid()).started
    parent = shell(
        "sh", "-c", "(while sleep 300; do :; done) & echo $!", cwd=project, stdin=subprocess.DEVNULL
    )
    parent.wait()
    orphan, table = int(parent.said), process_table.read_table()
    if not table.is_adopted(table.by_pid[orphan]):
        pytest.skip("something other than init adopts orphans here")
    run = AgentSession(
        *("record", str(home / "record"), ("claude",), "me", time.time(), table.boot, ProcessId(2**22, 0), 0),
        tool="claude",
        session_id="one",
        project=str(project),
        began=began,
        ended=time.time(),
    )

    def row(runs):
        return next(
            row for row in SessionMeter().sample(runs) if orphan in [member.id.pid for member in row.members]
        )

    assert (row([]).kind, row([run]).run) == ("suspect", run)
    assert "only by folder and time" in " ".join(row([run]).evidence)
    assert session_facts.with_processes([run]) == {"record"}
