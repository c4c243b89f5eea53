"""The older copies of a server under a live agent are one suspect."""

import json
import os
import shutil
import signal
import sys
from contextlib import closing

import psutil
import pytest

from helpers import eventually, hygiene, is_running, only_linux, open_context, write
from hygiene_tui.core.tools.programs import server_name
from hygiene_tui.features import processes
from hygiene_tui.system.processes.sessions import SessionMeter

SERVER = "import os, time; os.write(1, b'ready\\n'); time.sleep(300)"
# It starts its arguments as a command, again and again.
STARTER = """
import os, subprocess, sys, time
count, stdin, *command = sys.argv[1:]
stdin = subprocess.PIPE if stdin == "pipe" else subprocess.DEVNULL
children = [subprocess.Popen(command, stdin=stdin, stdout=subprocess.PIPE) for _ in range(int(count))]
for child in children:
    child.stdout.readline()
print(*(child.pid for child in children), flush=True)
time.sleep(300)
"""


@pytest.fixture
def agent(spawn, tmp_path):
    started = []

    def start(count, stdin, *command):
        script = write(tmp_path / "bin/codex.js", STARTER)
        started.append(spawn(sys.executable, script, count, stdin, *command, cwd=tmp_path))
        return started[-1]

    yield start
    for process in started:
        os.killpg(process.pid, signal.SIGKILL)


def server(tmp_path, name, code=SERVER):
    return sys.executable, write(tmp_path / name, code)


def suspects_under(agent):
    family = {agent.pid, *(child.pid for child in psutil.Process(agent.pid).children(recursive=True))}
    rows = [
        row for row in SessionMeter().sample([]) if any(member.id.pid in family for member in row.members)
    ]
    assert [row.members[0].id.pid for row in rows if row.kind == "agent"] == [agent.pid]
    return [row for row in rows if row.kind == "suspect"]


def test_the_older_copies_are_a_suspect_that_a_person_can_stop(agent, tmp_path, root):
    codex = agent(6, "none", *server(tmp_path, "mail-mcp.py"), "--token", "hunter2")
    *older, newest = map(int, codex.said.split())
    (row,) = suspects_under(codex)
    assert (row.name, {member.id.pid for member in row.members}) == ("mail-mcp.py", set(older))
    assert row.evidence[0] == f"6 copies of mail-mcp.py run under Codex, pid {codex.pid}"
    said = hygiene("status", root, "--json").stdout
    assert "hunter2" not in said
    assert row.key in [session["id"] for session in json.loads(said)["sessions"]]
    with closing(open_context()) as context:
        processes.stop_together(context, [member.id for member in row.members])
    eventually(lambda: not any(map(is_running, older)))
    assert is_running(newest) and is_running(codex.pid)


@only_linux
def test_a_server_of_any_name_is_known_by_its_pipe_also_behind_a_launcher(agent, tmp_path):
    codex = agent(
        5, "pipe", shutil.which("timeout"), "--foreground", "300", *server(tmp_path, "mail/main.py")
    )
    (row,) = suspects_under(codex)
    assert (row.name, len(row.members)) == ("mail", 8)


@pytest.mark.parametrize(
    ("count", "stdin", "script", "more"),
    [
        (4, "pipe", "mail-mcp.py", ()),
        (5, "none", "train.py", ("src/server.c",)),
        (5, "pipe", "jest-worker/processChild.js", ()),
        (5, "pipe", "browser.py", ("--type=renderer",)),
        (5, "pipe", "bin/claude.js", ("mcp", "serve")),
    ],
)
def test_a_few_servers_jobs_workers_and_agents_are_no_copies(count, stdin, script, more, agent, tmp_path):
    assert suspects_under(agent(count, stdin, *server(tmp_path, script), *more)) == []


def test_what_a_build_or_a_server_starts_is_no_copy(agent, tmp_path):
    build = (*server(tmp_path, "make.py", STARTER), 5, "pipe", *server(tmp_path, "mail-mcp.py"))
    forks = server(tmp_path, "web-server.py", f"import os\nall(os.fork() for _ in range(5))\n{SERVER}")
    assert suspects_under(agent(1, "pipe", *build)) == suspects_under(agent(1, "pipe", *forks)) == []


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("node /opt/mail-mcp/dist/index.js --key hunter2", "mail-mcp"),
        ("node /h/.npm/_npx/1/node_modules/.bin/context7-mcp hunter2", "context7-mcp"),
        ("python3 -u -m mail.server hunter2", "mail.server"),
        ("node --key hunter2 server.js", "node"),
        ("python3 -c hunter2.py", "python3"),
        ("docker run -i -e KEY=hunter2 mcp/mail", "docker"),
    ],
)
def test_a_servers_name_holds_no_argument_but_its_script(command, name):
    assert server_name(command.split()[0], command.split()) == name
