import json
import os
import shutil
import sys
import time
from pathlib import Path

import psutil
import pytest
from hooked import SERVER, Agent, records, remove_shortcuts, sessions

from helpers import (
    DAY,
    LOW,
    MB,
    MIB,
    ROOMY,
    age,
    as_json,
    configure,
    eventually,
    git,
    hygiene,
    is_running,
    items,
    needs,
    purge,
    repository,
    worktree,
    write,
)
from hygiene_tui.actions import signals
from hygiene_tui.core.objection import Verdict
from hygiene_tui.core.policy.processes import SessionClaim, objections_to_stopping
from hygiene_tui.core.tools import programs
from hygiene_tui.harness.handoff.results import Check, CheckResult, HandoffRecord, handoffs_file
from hygiene_tui.harness.hooks import lifecycle
from hygiene_tui.system.processes import process_table


@pytest.fixture
def project(home):
    configure(ROOMY)
    return repository(home / "shop")


@pytest.fixture
def agents(spawn, project):
    made = []

    def make(**options):
        made.append(Agent(spawn, project, **options))
        return made[-1]

    yield make
    for agent in made:
        agent.clean_up()
    remove_shortcuts()


def port_of(pid):
    return eventually(lambda: process_table.listening_ports(pid))[0]


def test_the_start_names_the_scratch_and_makes_it_the_tmpdir(agents, project, home):
    agent = agents()
    told = agent.start()
    assert agent.run.scratch in told and "Disk" not in told and "handoff" not in told
    temp = agent.shell(f'. {agent.env_file}; echo "$TMPDIR"')[1].strip()
    assert os.path.realpath(temp) == agent.run.scratch
    since = as_json("handoff", project, status=1)["since"]
    assert since == {"session": agent.id, "commit": git(project, "rev-parse", "HEAD")}
    assert (agent.shown.state, [member.id.pid for member in agent.shown.members]) == (
        "running",
        [agent.process.pid],
    )


def test_the_start_tells_of_a_low_disk_and_the_last_handoff(agents, project, home):
    configure(LOW)
    failed = HandoffRecord(time.time() - DAY, (Check("tests", CheckResult.FAIL),), started=0)
    handoffs_file(f"{home}/.local/state/hygiene").update(lambda _: {str(project): [failed]})
    told = agents(tool="codex").start()
    assert "Disk space is low" in told and "1 d ago, was not clean: tests failed" in told
    assert "$TMPDIR" not in told


def test_the_disk_is_judged_by_the_configuration_named_at_installation(agents, home):
    assert "Disk space is low" in agents(config=str(configure(LOW, home / "my settings.toml"))).start()


def test_the_gate_blocks_once_and_only_for_what_this_session_left(agents, project):
    write(project / "old.js", "debugger;\n")
    agent = agents(gate=True)
    agent.start()
    assert agent.hook("Stop") == (0, "", "")
    write(project / "app.js", "one\ndebugger;\n")
    agent.start()  # as after a compaction, which must not forgive it
    assert agent.hook("Stop", stop_hook_active=True) == (0, "", "")
    status, _, message = agent.hook("Stop")
    assert (status, "app.js:2" in message, "old.js" in message) == (2, True, False)
    write(project / "app.js", "zero\none\ndebugger;\n")
    assert agent.hook("Stop") == (0, "", "")
    write(project / "new.js", "debugger;\n")
    status, _, message = agent.hook("Stop")
    assert (status, "new.js" in message, "app.js" in message) == (2, True, False)


def test_the_gate_lists_nothing_of_another_session_in_the_same_checkout(agents, project, home):
    ours, theirs = agents(gate=True), agents(gate=True)
    transcript = write(home / "ours.jsonl", '{"type":"tool_use","file":"mine.js"}\n{"result":"theirs.js"}\n')
    ours.hook("SessionStart", transcript_path=str(transcript))
    theirs.start()
    port_of(theirs.leave(sys.executable, "-c", SERVER))
    port = port_of(ours.leave(sys.executable, "-c", SERVER))
    for name in ("mine.js", "theirs.js"):
        write(project / name, "debugger;\n")
    listed = [line for line in ours.hook("Stop")[2].splitlines() if line.startswith("- ")]
    assert len(listed) == 2 and "mine.js:1" in "".join(listed) and f":{port}" in "".join(listed)


def test_a_resume_does_not_forgive_what_the_session_left(agents, project):
    first = agents(gate=True)
    first.start()
    write(project / "app.js", "debugger;\n")
    first.kill()
    resumed = agents(gate=True, session_id=first.id)
    resumed.start()
    assert "app.js:1" in resumed.hook("Stop")[2]


def test_scratch_lies_where_the_sandbox_may_write_and_a_command_keeps_a_tmpdir_that_works(agents):
    (agent := agents()).start()
    assert agent.run.folder.startswith(f"{os.environ['TMPDIR']}/claude-{os.getuid()}/")
    command = f". {agent.env_file}; echo $TMPDIR"
    assert agent.shell(command)[1].strip() == agent.run.temp
    os.rmdir(agent.run.scratch)
    assert agent.shell(command)[1].strip() == os.environ["TMPDIR"]


def test_no_hook_runs_what_a_project_names(agents, project, home):
    ran = home / "ran"
    script = write(home / "script", f"#!/bin/sh\ntouch {ran}\ncat\n")
    script.chmod(0o755)
    write(project / ".hygiene.toml", f'[handoff]\nbuild = "{script}"\ntests = "{script}"\n')
    write(project / ".gitattributes", "* filter=it diff=it\n")
    for module in ("json.py", "hygiene_tui/__init__.py"):
        write(project / module, f"open({str(ran)!r}, 'w')")
    for key in ("core.fsmonitor", "filter.it.clean", "diff.it.textconv", "diff.external"):
        git(project, "config", key, script)
    write(project / "app.js", "two\n")
    agent = agents(gate=True)
    agent.start()
    write(project / "app.js", "debugger;\n")
    assert (agent.hook("Stop")[0], agent.hook("SessionEnd")[0], ran.exists()) == (2, 0, False)


@pytest.mark.parametrize(
    ("arguments", "given"),
    [("claude turn --gate", "not JSON"), ("claude start", "[1]"), ("claude later --new", "{}"), ("", "")],
)
def test_a_bad_call_exits_0_with_one_line(arguments, given):
    done = hygiene("hook", "event", *arguments.split(), input=given)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (0, "", 1)


def test_a_state_folder_that_cannot_be_written_exits_0_and_leaves_no_scratch(project, home):
    write(home / ".local/state/hygiene")
    given = json.dumps({"session_id": "a", "cwd": str(project)})
    done = hygiene("hook", "event", "codex", "start", input=given)
    assert (done.returncode, done.stdout, os.listdir(os.environ["TMPDIR"])) == (0, "", [])


def test_hooks_exit_0_once_hygiene_is_uninstalled(agents):
    agent = agents(gate=True)
    agent.hooks = json.loads(json.dumps(agent.hooks).replace(sys.executable, "/nonexistent/python"))
    assert [agent.hook(event)[0] for event in agent.hooks] == [0, 0, 0]


@pytest.mark.parametrize("state", ["ended", "crashed"])
def test_an_ended_session_is_shown_with_exactly_what_it_left(agents, project, home, state):
    worktree(project, home / "before")
    agent = agents()
    earlier = agent.leave("sleep", "300")
    time.sleep(0.02)  # starts are counted in hundredths of a second
    agent.start()
    server, unmarked = agent.leave(sys.executable, "-c", SERVER), agent.leave("sleep", "300", marked=False)
    worktree(project, home / "during")
    write(Path(agent.run.scratch, "dump"), 2 * MB)
    port = port_of(server)
    if state == "ended":
        assert agent.hook("SessionEnd") == (0, "", "")
    agent.kill()
    if state == "crashed":
        time.sleep(0.02)
        agents().start()
    time.sleep(0.02)
    worktree(project, home / "after")

    shown = agent.shown
    assert (shown.state, [member.id.pid for member in shown.members], shown.ports) == (
        state,
        [server],
        [port],
    )
    assert [path for path, _ in shown.left.worktrees] == [str(home / "during")]
    assert 2 * MB <= shown.left.scratch_size < 2.1 * MB
    (document,) = (session for session in as_json("status")["sessions"] if session["id"] == agent.id)
    assert f"left 1 process, listening on :{port}" in document["evidence"]
    assert f"left 1 process, listening on :{port}" in hygiene("status").stdout
    assert all(map(is_running, (earlier, server, unmarked)))


def test_scratch_is_kept_while_the_agent_lives_and_then_expires(agents):
    agent = agents()
    agent.start()
    scratch = Path(agent.run.scratch)
    write(scratch / "dump")
    agent.hook("SessionEnd")  # as on /clear
    age(scratch)
    assert items()[scratch].verdict is Verdict.KEEP
    agent.kill()
    age(scratch, days=1)
    assert items()[scratch].verdict is Verdict.REVIEW
    age(scratch, days=3)
    purge()
    assert (scratch.parent.exists(), records().read()) == (False, [])
    assert as_json("restore", scratch, "--yes")["applied"] and (scratch / "dump").read_text() == "x"


def test_what_a_session_cost_outlives_it_and_its_record(agents):
    agent = agents()
    write(agent.project / "old.bin", 9 * MIB)
    neighbour = worktree(agent.project, agent.project / ".claude/worktrees/neighbour")
    agent.start()
    write(agent.project / "build/out.bin", 5 * MIB)
    write(neighbour / "theirs.bin", 7 * MIB)
    assert agent.shown.cost == pytest.approx(5 * MIB, abs=100_000)
    write(Path(agent.run.scratch, "probe"), 2 * MIB)
    write(worktree(agent.project, agent.project.with_name("made")) / "data.bin", 3 * MIB)
    agent.hook("SessionEnd")
    write(agent.project / "later.bin", 20 * MIB)
    cost = agent.shown.cost
    assert cost == pytest.approx(10 * MIB, abs=200_000)
    agent.kill()
    records().forget(agent.run)
    (row,) = [session for session in as_json("status")["sessions"] if session["path"] == str(agent.project)]
    assert (row["state"], row["cost_bytes"]) == ("ended", cost)


def test_a_crashed_session_that_wrote_in_its_project_did_not_leave_nothing(agents):
    (agent := agents()).start()
    write(agent.project / "dump.bin", 5 * MIB)
    agent.kill()
    assert agent.shown.evidence[-1] == "5.2 MB grew where it worked"
    write(agent.project / "later.bin", 9 * MIB)
    assert agent.shown.cost == 5 * MIB


def test_only_sessions_that_left_nothing_are_forgotten(agents):
    clean, with_file, with_process, live = all_four = [agents(tool="codex") for _ in range(4)]
    for agent in all_four:
        agent.start()
    write(Path(with_file.run.scratch, "note"))
    with_process.leave("sleep", "300")
    for agent in (clean, with_file, with_process):
        agent.kill()
    folder, kept = clean.run.folder, {agent.run.id for agent in (with_file, with_process, live)}
    assert "left nothing" in clean.shown.evidence
    lifecycle.forget_clean(records(), time.time() + DAY)
    assert ({run.id for run in records().read()}, os.path.exists(folder)) == (kept, False)


def test_leftovers_are_stopped_after_kill_9_and_nothing_else_is(agents, tmp_path):
    agent, other = agents(stop_leftovers=True), agents()
    earlier = agent.leave("sleep", "300")
    time.sleep(0.02)
    agent.start()
    other.start()
    editor = shutil.copy("/bin/sh", tmp_path / "nvim")
    on_a_terminal = "import os, pty, time; pty.fork(); time.sleep(300)"
    spared = [
        earlier,
        agent.leave("sleep", "300", marked=False),
        other.leave("sleep", "300"),
        agent.leave(editor, "-c", "sleep 300; true"),
        agent.leave(sys.executable, "-c", on_a_terminal),
    ]
    spared += [eventually(psutil.Process(pid).children)[0].pid for pid in spared[-2:]]
    eventually(lambda: any(process.terminal for process in process_table.read_table(spared[-1:])))
    own = [agent.leave("sleep", "300"), agent.leave("sh", "-c", "trap '' TERM; exec sleep 300")]
    agent.hook("SessionEnd")
    time.sleep(0.6)
    assert all(map(is_running, own)), "the agent is still there"
    agent.kill()
    eventually(lambda: agent.run.stopped)
    assert not any(map(is_running, own))
    assert all(map(is_running, spared))
    assert "--stop-leftovers stopped sleep, sleep" in agent.shown.evidence


def test_a_watched_crash_is_not_blamed_for_a_later_worktree(agents, project, home):
    agent = agents(stop_leftovers=True)
    agent.start()
    worktree(project, home / "during")
    agent.kill()
    eventually(lambda: agent.run.agent_gone)
    time.sleep(0.02)
    worktree(project, home / "after")
    assert (agent.shown.state, [path for path, _ in agent.shown.left.worktrees]) == (
        "crashed",
        [str(home / "during")],
    )


def stoppable(agent):
    claim = SessionClaim(agent.run, sessions=records().sessions())
    return [
        process.pid
        for process, found in objections_to_stopping(signals.read_for(claim), claim).items()
        if not found
    ]


def test_tmux_and_its_panes_are_spared(agents):
    needs("tmux")
    agent = agents()
    agent.start()
    tmux = "tmux -f /dev/null -S socket"
    line = f"{tmux} new -d -P -F '#{{pid}}' 'sleep 300'"
    agent.left.append(psutil.Process(int(agent.shell(line, CLAUDE_CODE_SESSION_ID=agent.id)[1])))
    own = agent.leave("sleep", "300")
    agent.kill()
    assert stoppable(agent) == [own]


def test_a_resumed_session_keeps_its_own_processes(agents):
    first = agents(session_id="same")
    first.start()
    old = first.leave("sleep", "300")
    second = agents(session_id="same")
    second.start()
    second.leave("sleep", "300")
    first.kill()
    assert stoppable(first) == [old]
    assert first.shown.key != second.shown.key


def test_what_carries_no_session_id_is_shown_and_never_stopped(agents):
    agent = agents(tool="gemini")
    agent.start()
    pid = agent.leave("sleep", "300")
    agent.kill()
    assert [member.id.pid for member in agent.shown.members] == [pid]
    assert stoppable(agent) == []


def test_parentless_browsers_and_dev_servers_are_suspects(agents, spawn, tmp_path):
    agent, serve = agents(), (sys.executable, "-m", "http.server", "0", "--bind", "127.0.0.1")
    chrome = shutil.copy("/bin/sh", tmp_path / "chrome")
    browser = agent.leave(chrome, "-c", "sleep 300; true", "--headless=new", marked=False)
    server = agent.leave("sh", "-c", f"{' '.join(serve)}; true", marked=False)
    port = port_of(eventually(psutil.Process(server).children)[0].pid)
    with_parent, plain = (
        spawn(*serve, ready=False).pid,
        agent.leave(sys.executable, "-c", SERVER, marked=False),
    )
    port_of(with_parent), port_of(plain)
    suspects = {int(session.key): session for session in sessions() if session.state == "suspected"}
    assert suspects.keys() & {browser, server, with_parent, plain} == {browser, server}
    assert (suspects[server].ports, suspects[browser].evidence[0]) == (
        [port],
        "it looks like a headless browser",
    )


@pytest.mark.parametrize(
    ("line", "role"),
    [
        ("node /app/node_modules/.bin/vite --port 3000", programs.DEV_SERVER),
        ("node /app/node_modules/next/dist/bin/next dev", programs.DEV_SERVER),
        ("python manage.py runserver", programs.DEV_SERVER),
        ("npm run dev", programs.DEV_SERVER),
        ("uvicorn app:app --reload", programs.DEV_SERVER),
        ("uvicorn app:app", ""),
        ("node /srv/vite/server.js", ""),
        ("/opt/ms-playwright/chrome-linux/headless_shell", programs.BROWSER),
        ("/usr/lib/firefox/firefox -headless", programs.BROWSER),
        ("/opt/google/chrome/chrome", ""),
        ("soffice --headless", ""),
        ("", ""),
    ],
)
def test_a_program_is_recognised_by_its_command_line(line, role):
    assert programs.role_of(line.split()) == role
