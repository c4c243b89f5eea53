"""Who may get a signal, judged from a table of processes."""

from dataclasses import replace

import pytest

from hygiene_tui.core.facts.processes import Process, ProcessTable, Socket
from hygiene_tui.core.facts.runs import AgentSession, ProcessId
from hygiene_tui.core.objection import Code
from hygiene_tui.core.policy.processes import (
    ChosenClaim,
    JobClaim,
    SessionClaim,
    objections_to_stopping,
    owner_of,
)
from hygiene_tui.core.policy.suspects import orphan_signs

US = 5
OURS = {"HYGIENE_RUN": "job", "CLAUDE_CODE_SESSION_ID": "one", "CLAUDECODE": "1", "HOME": "/h"}
THEIRS = {"HOME": "/h"}
LISTENS = (Socket("/h/pm.sock", listening=True),)
SESSION = AgentSession(
    *("record", "/t/record", ("claude",), "me", 0.0, "", ProcessId(7, 7), 0),
    tool="claude",
    session_id="one",
    project="/p",
    began=8,
)
JOB, LEFT_BY_SESSION = JobClaim("job", ["/t/job"]), SessionClaim(SESSION)


def process(pid, name, parent=1, variables=OURS, **more):
    """Processes start in the order of their pids."""
    facts = {"group": pid, "session": pid, "command": (name,), "variables": variables} | more
    return Process(ProcessId(pid, pid), name, parent, **facts)


def table(*processes, **more):
    machine = (process(1, "init", 0, {}), process(4, "bash", 1, {}), process(US, "hygiene", 4, {}))
    return ProcessTable({member.pid: member for member in (*machine, *processes)}, US, **more)


def verdicts(processes, claim):
    """The first objection to each claimed process."""
    found = objections_to_stopping(processes, claim)
    return {claimed.pid: objections[0].code if objections else None for claimed, objections in found.items()}


def test_a_stranger_is_never_claimed():
    processes = table(process(10, "node"), process(11, "node", variables=THEIRS))
    assert verdicts(processes, JOB) == verdicts(processes, LEFT_BY_SESSION) == {10: None}


@pytest.mark.parametrize("claim", [JOB, LEFT_BY_SESSION], ids=["job", "session"])
@pytest.mark.parametrize(
    ("children", "sockets", "stopped"),
    [
        ([process(11, "app", 10)], LISTENS, {10, 11}),
        ([process(11, "app", 10), process(12, "app", 10, THEIRS)], LISTENS, {11}),
        ([process(11, "app", 10, THEIRS), process(12, "worker", 11, THEIRS)], LISTENS, set()),
        ([process(11, "app", 10)], (*LISTENS, Socket("/h/pm.sock", listening=False)), set()),
    ],
    ids=["ours", "a guest", "a guest's child", "a client"],
)
def test_every_caller_spares_a_shared_daemon_alike(claim, children, sockets, stopped):
    found = verdicts(table(process(10, "pm2"), *children, sockets={10: sockets}), claim)
    assert {pid for pid, objection in found.items() if not objection} == stopped


@pytest.mark.parametrize("claim", [JOB, LEFT_BY_SESSION], ids=["job", "session"])
@pytest.mark.parametrize(("sockets", "objection"), [(LISTENS, Code.SUPERVISED), ((), None)])
def test_what_was_restarted_under_a_persons_supervisor_is_spared(claim, sockets, objection):
    processes = table(process(6, "pm2", variables=THEIRS), process(10, "app", 6), sockets={6: sockets})
    assert verdicts(processes, claim) == {10: objection}


def test_a_pause_is_refused_under_a_job_that_lent_it_a_terminal():
    outer = {"variables": {}, "session": 10, "terminal": "34816"}
    processes = table(
        process(10, "bash", **outer),
        process(11, "script", 10, in_foreground=True, **outer),
        process(12, "claude", 11, {}, terminal="34817", in_foreground=True),
    )
    assert verdicts(processes, ChosenClaim([ProcessId(12, 12)], pausing=True, top="/")) == {
        12: Code.FOREGROUND_JOB
    }


def test_a_worker_that_wiped_its_variables_is_no_guest():
    processes = table(
        process(10, "postgres"), process(11, "postgres", 10, {}, forked=True), sockets={10: LISTENS}
    )
    assert verdicts(processes, JOB) == {10: None, 11: None}


@pytest.mark.parametrize(
    ("socket", "expected"),
    [
        ("/tmp/tmux", {10: Code.ABOVE_SPARED, 11: None, 12: Code.GUEST}),
        ("/t/job/tmux", dict.fromkeys((10, 11, 12))),
    ],
)
def test_only_the_first_pane_of_a_tmux_that_others_can_find_is_the_jobs(socket, expected):
    panes = (
        process(11 + pane, "sh", 10, OURS | {"TMUX": "s,10,0", "TMUX_PANE": f"%{pane}"}) for pane in (0, 1)
    )
    processes = table(process(10, "tmux: server"), *panes, sockets={10: (Socket(socket, listening=True),)})
    assert verdicts(processes, JOB) == expected


@pytest.mark.parametrize(
    ("started", "objection"),
    [
        (process(10, "nvim"), Code.WORKPLACE),
        (process(10, "claude"), Code.AGENT),
        (process(10, "node", terminal="34817"), Code.TERMINAL),
        (process(10, "node", variables=OURS | {"TMUX_PANE": "%3"}), Code.BEGAN_ELSEWHERE),
        (process(10, "firefox"), Code.BROWSER),
        (process(10, "firefox", command=("firefox", "--headless")), None),
    ],
)
def test_a_session_spares_what_it_started_for_people(started, objection):
    assert verdicts(table(started), LEFT_BY_SESSION) == {10: objection}


def test_a_process_belongs_to_the_last_resume_before_it():
    resumed = replace(SESSION, id="later", started=1.0, began=20)
    processes = table(*(found := [process(pid, "node") for pid in (6, 10, 30)]))
    assert [owner_of(processes, node, [SESSION, resumed]) for node in found] == [None, SESSION, resumed]


@pytest.mark.parametrize(
    ("pid", "objection"),
    [(1, Code.INIT), (4, Code.OURSELVES), (US, Code.OURSELVES), (10, None), (11, Code.OTHER_USER)],
)
def test_a_person_may_choose_any_process_but_these(pid, objection):
    processes = table(process(10, "nvim"), process(11, "sshd"), denied=frozenset({11}))
    assert verdicts(processes, ChosenClaim([ProcessId(pid, pid)], top="/")) == {pid: objection}


def test_a_chosen_process_that_works_outside_the_top_folder_is_spared():
    processes = table(
        process(10, "node"), process(11, "node"), process(12, "node"), folders={10: "/demo/a", 11: "/h"}
    )
    claim = ChosenClaim([ProcessId(pid, pid) for pid in (10, 11, 12)], top="/demo")
    assert verdicts(processes, claim) == {10: None, 11: Code.OUTSIDE_DEMO, 12: Code.OUTSIDE_DEMO}


@pytest.mark.parametrize(("pid", "objection"), [(11, Code.FOREGROUND_JOB), (12, None), (13, None)])
def test_of_a_shells_processes_only_the_job_that_it_waits_for_cannot_be_paused(pid, objection):
    on_terminal = {"variables": {}, "session": 10, "terminal": "34816"}
    processes = table(
        process(10, "bash", **on_terminal),
        process(11, "claude", 10, in_foreground=True, **on_terminal),
        process(12, "node", 11, group=11, in_foreground=True, **on_terminal),
        process(13, "sleep", 10, **on_terminal),
    )
    assert verdicts(processes, ChosenClaim([ProcessId(pid, pid)], pausing=True, top="/")) == {pid: objection}
    assert verdicts(processes, ChosenClaim([ProcessId(pid, pid)], top="/")) == {pid: None}


@pytest.mark.parametrize(
    ("agent", "suspected"),
    [
        (process(10, "claude", variables=OURS | {"CLAUDE_PID": "9"}), True),
        (process(10, "claude", variables={}, session=9), True),
        (process(10, "claude", variables=OURS | {"CLAUDE_PID": "4"}), False),
        (process(10, "claude", 4), False),
        (process(10, "claude", terminal="34816"), False),
        (process(10, "claude", variables={}), False),
    ],
    ids=["agent gone", "script gone", "agent lives", "parent lives", "terminal", "a daemon by choice"],
)
def test_a_headless_agent_is_suspected_once_its_parent_and_session_are_gone(agent, suspected):
    assert bool(orphan_signs(table(agent), agent)) is suspected


def hidden(pid, name, parent):
    """As macOS shows its own programs."""
    return process(pid, name, parent, {}, hidden=True)


@pytest.mark.parametrize(
    ("processes", "sockets", "stopped"),
    [
        ([process(10, "pm2"), hidden(11, "bash", 10), hidden(12, "sleep", 11)], LISTENS, set()),
        ([process(10, "queue"), hidden(11, "bash", 10)], (), set()),
        ([process(10, "pm2"), hidden(11, "bash", 10), process(12, "app", 11, THEIRS)], LISTENS, set()),
        ([process(10, "pm2"), hidden(11, "bash", 10), process(12, "app", 11)], LISTENS, {10, 11, 12}),
        ([hidden(10, "ruby", 1), process(11, "app", 10, THEIRS), process(12, "app", 10)], LISTENS, {12}),
        ([hidden(10, "sh", 1), hidden(11, "sleep", 10)], (), {10, 11}),
    ],
    ids=["a script", "no socket", "a person's app", "the job's app", "a hidden daemon", "the job's loop"],
)
def test_hidden_variables_may_be_a_persons(processes, sockets, stopped):
    found = verdicts(table(*processes, sockets={10: sockets}), replace(JOB, known=[ProcessId(10, 10)]))
    assert {pid for pid, objection in found.items() if not objection} == stopped
