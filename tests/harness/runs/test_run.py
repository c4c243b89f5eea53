"""preflight, run, the Python API, and sessions."""

import hashlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing

import pytest

from helpers import (
    DAY,
    HYGIENE,
    MB,
    MIB,
    ROOMY,
    as_json,
    configure,
    du,
    free,
    git,
    hygiene,
    is_running,
    items,
    layout,
    open_context,
    program,
    purge,
    python,
    refused,
    repository,
    small_disk,
    thresholds,
    worktree,
    write,
)
from hygiene_tui import api
from hygiene_tui.actions import signals
from hygiene_tui.core.facts.runs import ProcessId
from hygiene_tui.core.facts.space import DfReading, Volume
from hygiene_tui.core.policy.processes import JobClaim
from hygiene_tui.core.report import Authority
from hygiene_tui.features.processes import stop_abandoned
from hygiene_tui.harness.preflight import room_for
from hygiene_tui.store.journal import Journal
from hygiene_tui.store.reservations import read_reservations
from hygiene_tui.store.runs import RunRecords
from hygiene_tui.system.processes import process_table
from terminal import Terminal

GB = 10**9
# It leaves its session and its environment behind.
DAEMON = 'env -i setsid sh -c "sleep 300 & echo \\$! > $HYGIENE_EVIDENCE/pid" </dev/null >/dev/null 2>&1'


@pytest.fixture(autouse=True)
def runs(home):
    configure(ROOMY)
    return home / ".local/share/hygiene/runs"


def run(script, *options, **more):
    return hygiene("run", *options, "--", "sh", "-c", script, **more)


def only_task(runs):
    (task,) = runs.iterdir()
    return task, json.loads((task / "receipt.json").read_text())


@pytest.mark.parametrize(
    ("free", "need", "ok"),
    [(60, 10, True), (59, 10, False), (99, 11, False), (100, 11, True), (100, 51, False)],
)
def test_the_preflight_rule(free, need, ok):
    assert (
        room_for(Volume(DfReading("/", "ext4", 500 * GB, 0, free * GB), 100 * GB, 50 * GB), need * GB).ok
        is ok
    )


def test_preflight_exits_with_the_reason():
    assert hygiene("preflight", "not/made/yet", "--need", "1B", "--memory", "1MB").returncode == 0
    with socket.create_server(("127.0.0.1", 0)) as server:
        done = hygiene("preflight", "--need", "900PB", "--memory", "900PB", "--port", server.getsockname()[1])
    assert done.returncode == 1
    assert [line.split()[0] for line in done.stdout.splitlines()] == ["fail"] * 3
    assert f"pid {os.getpid()}" in done.stdout
    refused(hygiene("preflight"), "--need")


def test_the_job_keeps_its_streams_folder_and_status(runs, tmp_path):
    project = repository(tmp_path / "app", **{"package-lock.json": "{}"})
    script = 'cat; pwd; echo oops >&2; echo kept > "$HYGIENE_EVIDENCE/r"; '
    script += 'head -c 2000000 /dev/zero > "$(mktemp)"; exit 7'
    done = run(script, input="typed\n", cwd=project)
    assert (done.returncode, done.stdout, done.stderr.splitlines()[0]) == (7, f"typed\n{project}\n", "oops")
    task, receipt = only_task(runs)
    assert (sorted(os.listdir(task)), (task / "evidence/r").read_text()) == (
        ["evidence", "receipt.json"],
        "kept\n",
    )
    assert (receipt["status"], receipt["commit"], receipt["command"][-1]) == (
        7,
        git(project, "rev-parse", "HEAD"),
        script,
    )
    assert receipt["lockfiles"] == {"package-lock.json": hashlib.sha256(b"{}").hexdigest()}
    assert receipt["peak_bytes"] > 2 * MB and isinstance(receipt["df_delta_bytes"], int)


def test_a_command_that_cannot_run_or_does_not_fit(runs):
    assert run("touch ran", "--need", "900PB").returncode == 1
    assert not runs.exists()
    done = hygiene("run", "--", "no-such-program")
    assert (done.returncode, "cannot run no-such-program" in done.stderr) == (127, True)
    assert not list(runs.glob("*/scratch"))


def test_daemons_are_stopped_and_bystanders_are_not(runs, spawn):
    bystander = spawn(*python(""))
    assert run(DAEMON).returncode == 0
    task, receipt = only_task(runs)
    assert (is_running((task / "evidence/pid").read_text()), receipt["processes_stopped"]) == (
        False,
        ["sleep"],
    )
    assert bystander.poll() is None


def test_a_child_of_the_calling_shell_is_not_the_jobs(spawn):
    shell = spawn(
        "sh", "-c", 'sleep 300 >/dev/null & echo $!; exec "$@"', "sh", *HYGIENE, "run", "--", "true"
    )
    assert (shell.wait(), is_running(shell.said)) == (0, True)
    os.kill(int(shell.said), signal.SIGKILL)


def test_stopping_is_gentle_first_and_checks_identity(spawn, tmp_path, monkeypatch):
    monkeypatch.setattr(signals, "GRACE", 0.5)
    stubborn = spawn(
        *python("import signal; signal.signal(15, lambda *_: open(sys.argv[1], 'w'))", tmp_path / "asked")
    )
    identity, state = process_table.identify(stubborn.pid), str(tmp_path / "state")
    assert not signals.stop(
        state, Authority.RUN, "", JobClaim("job", known=[ProcessId(stubborn.pid, 1.0)])
    ).done
    assert [
        stopped.id
        for stopped in signals.stop(state, Authority.RUN, "", JobClaim("job", known=[identity])).done
    ] == [identity]
    (entry,) = Journal(state).entries()
    assert [(result.outcome, result.rule) for result in entry.results] == [("killed", "SIGTERM, SIGKILL")]
    assert ((tmp_path / "asked").exists(), stubborn.wait()) == (True, -signal.SIGKILL)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_a_signal_ends_the_job_and_still_cleans_up(runs, spawn, number):
    wrapper = spawn(*HYGIENE, "run", "--", "sh", "-c", f"{DAEMON}; echo ready; exec sleep 300")
    wrapper.send_signal(number)
    assert wrapper.wait() == 128 + number
    task, _ = only_task(runs)
    assert not (task / "scratch").exists() and not is_running((task / "evidence/pid").read_text())


def test_a_job_outlives_a_stop_and_continue_of_its_wrapper(runs, spawn, tmp_path):
    script = f"echo ready; until [ -e {tmp_path}/go ]; do sleep 0.05; done; exit 5"
    wrapper = spawn(*HYGIENE, "run", "--", "sh", "-c", script)
    for _ in range(3):
        time.sleep(0.2)
        wrapper.send_signal(signal.SIGSTOP)
        time.sleep(0.6)  # longer than the wrapper waits for a signal
        wrapper.send_signal(signal.SIGCONT)
    write(tmp_path / "go")
    assert wrapper.wait() == 5


def test_an_interactive_program_may_survive_ctrl_c(runs):
    with Terminal(*HYGIENE, "run", "--", sys.executable, "-q") as terminal:
        terminal.until(">>>")
        # Short sleeps, since Python sleeps through a signal that comes just before one begins.
        terminal.type("import time; print('sleep' + 'ing'); [time.sleep(.05) for _ in range(6000)]\n")
        terminal.until("sleeping")
        terminal.type("\x03")
        terminal.until("KeyboardInterrupt")
        terminal.until(">>>")
        terminal.type("time.sleep(3.5); raise SystemExit(5)\n")
        assert terminal.wait() == 5


@pytest.mark.parametrize(
    ("option", "script", "status"),
    [
        ("--timeout=1s", "sleep 300", 124),
        ("--max-size=1MB", 'head -c 2000000 /dev/zero > "$TMPDIR/x"; sleep 300', 125),
        (
            "--max-size=1MB",
            'exec 3>"$TMPDIR/x"; rm "$TMPDIR/x"; head -c 2000000 /dev/zero >&3; sleep 300',
            125,
        ),
    ],
)
def test_limits_stop_the_job(runs, option, script, status):
    done = run(script, option)
    assert (done.returncode, "stopped the job" in done.stderr) == (status, True)
    assert only_task(runs)[1]["stopped_by"] == option[2:].split("=")[0]


@pytest.mark.mounts
def test_only_its_own_growth_into_critical_stops_it(tmp_path):
    disk = small_disk(tmp_path / "disk", "100m")
    configure(thresholds("80MB", "60MB"))
    done = run('head -c 50000000 /dev/zero > "$TMPDIR/x"; sleep 300', "--root", disk)
    assert (done.returncode, "under the critical threshold" in done.stderr) == (125, True)
    assert run(f"head -c 50000000 /dev/zero > {disk}/others; sleep 1", "--root", disk).returncode == 0
    done = run('echo small > "$TMPDIR/x"; sleep 0.5', "--root", disk)
    assert (done.returncode, "already critical" in done.stderr) == (0, True)


@pytest.mark.mounts
def test_a_job_that_fills_the_disk_with_our_state_is_still_cleaned(tmp_path, monkeypatch):
    disk = small_disk(tmp_path / "disk", "8m")
    monkeypatch.setenv("XDG_STATE_HOME", str(disk / "state"))
    assert run('cat /dev/zero > "$TMPDIR/x"', "--root", disk / "runs").returncode != 0
    assert only_task(disk / "runs")[1]["residue"] == []
    assert free(disk) > 7 * MIB


def test_keep_on_failure_keeps_it_until_it_expires(runs):
    assert "scratch" not in run("true", "--keep-on-failure", "--root", "elsewhere").stderr
    done = run('touch "$TMPDIR/clue"; false', "--keep-on-failure")
    scratch = only_task(runs)[0] / "scratch"
    assert (str(scratch) in done.stderr, (scratch / "clue").exists(), purge()) == (True, True, {})
    assert purge(clock=lambda: time.time() + 3 * DAY)[scratch].outcome == "deleted"
    assert not [session for session in as_json("status")["sessions"] if session["kind"] == "run"]


def test_checkouts_in_scratch_are_scratch_and_worktrees_are_unregistered(runs, tmp_path):
    main = repository(tmp_path / "main")
    worktree(main, tmp_path / "unmounted").rename(tmp_path / "away")
    script = 'git clone -q . "$TMPDIR/c" && git worktree add -q -b job "$TMPDIR/w"'
    script += ' && touch "$TMPDIR/c/x" "$TMPDIR/w/x"'
    assert run(script, cwd=main).returncode == 0
    assert sorted(os.listdir(only_task(runs)[0])) == ["evidence", "receipt.json"]
    assert os.listdir(main / ".git/worktrees") == ["unmounted"]
    assert git(main, "branch", "--list", "job") == "job"


def test_what_cannot_be_cleaned_is_reported_exactly(runs):
    done = run('mkdir "$TMPDIR/a"; touch "$TMPDIR/a/.hygiene-keep"')
    task, receipt = only_task(runs)
    (residue,) = receipt["residue"]
    assert (residue["where"], residue["size_bytes"]) == (str(task / "scratch"), du(task / "scratch"))
    assert all(residue[key] in done.stderr for key in ("what", "where", "whose", "why", "remedy"))
    assert "protected" in residue["why"]


def test_a_scratch_swapped_for_a_link_is_not_followed(runs, tmp_path):
    precious = layout(tmp_path / "precious", ["file"])
    assert "left behind" in run(f'rmdir "$TMPDIR"; ln -s {precious} "$TMPDIR"').stderr
    assert (precious / "file").exists()


def test_a_killed_wrapper_leaves_an_abandoned_run(tmp_path, spawn):
    wrapper = spawn(
        *HYGIENE,
        "run",
        "--root",
        tmp_path / "own",
        "--",
        "sh",
        "-c",
        'touch "$TMPDIR/x"; echo $$; exec sleep 300',
    )
    (task,) = (tmp_path / "own").iterdir()

    def session():
        return next(row for row in as_json("status")["sessions"] if row["path"] == str(task))

    assert (session()["state"], items(older_than=0)[task / "scratch"].verdict) == ("running", "keep")
    wrapper.kill()
    wrapper.wait()
    assert (session()["state"], [process["pid"] for process in session()["processes"]]) == (
        "abandoned",
        [int(wrapper.said)],
    )
    with closing(open_context()) as context:
        assert len(stop_abandoned(context, context.runs()[0], []).done) == 1
    assert not is_running(wrapper.said)
    assert "abandoned run" in items()[task / "scratch"].reason
    assert purge(marked=[task / "scratch"])[task / "scratch"].outcome == "deleted"


def test_200_jobs_leave_only_receipts_and_evidence(runs, home):
    for number in range(200):
        with api.job(f"case-{number}") as job:
            write(job.scratch / "repo/file")
            write(job.evidence / "result.json", "{}")
    assert (
        sorted(path.name for path in runs.rglob("*") if path.is_file())
        == ["receipt.json"] * 200 + ["result.json"] * 200
    )
    assert not list(runs.glob("*/scratch")) and not os.listdir(home / ".local/state/hygiene/runs")


def test_the_context_manager_stops_its_own_processes_and_passes_errors_on(spawn):
    with pytest.raises(KeyError), api.job() as job:
        own, other = spawn(*python(""), env=job.env), spawn(*python(""))
        raise KeyError
    assert (own.wait(), other.poll(), job.scratch.exists(), job.receipt["status"]) == (
        -signal.SIGTERM,
        None,
        False,
        1,
    )


def test_the_context_manager_stores_loosely_typed_arguments_so_that_they_read_back(home):
    state = str(home / ".local/state/hygiene")
    with api.job(need=1e6, keep_on_failure="1"):
        (run,), (reservation,) = RunRecords(state).read(), read_reservations(state).values()
    assert (run.keep_on_failure, reservation.need <= MB) == (True, True)


def test_the_context_manager_enforces_limits():
    with pytest.raises(api.LimitExceeded, match="timeout"), api.job(timeout=0.2) as job:
        subprocess.run(["sleep", "300"], env=job.env, check=True)
    assert job.receipt["stopped_by"] == "timeout"


def test_agents_and_suspects_are_shown_without_their_environment(root, tmp_path, spawn):
    serve = "import socket; server = socket.create_server(('127.0.0.1', 0))"
    serve += "; print(server.getsockname()[1], flush=True)"
    secret = {"API_KEY": "hunter2-secret", "CLAUDE_CODE_SESSION_ID": "session-secret"}
    agent = spawn(
        program(tmp_path, "claude", '"$@"; :'), *python(serve), cwd=root / "control", env=os.environ | secret
    )
    orphan = spawn(*python(""), env=os.environ | secret | {"CLAUDE_PID": "999999999"})
    done = hygiene("status", root, "--json")
    sessions = {session["id"]: session for session in json.loads(done.stdout)["sessions"]}
    os.killpg(agent.pid, signal.SIGKILL)
    ours = sessions[str(agent.pid)]
    assert (ours["name"], ours["path"], ours["ports"]) == (
        "Claude Code",
        str(root / "control"),
        [int(agent.said)],
    )
    assert [process["depth"] for process in ours["processes"]] == [0, 1] and ours["memory_bytes"] > MB
    assert "its agent, pid 999999999, has ended" in sessions[str(orphan.pid)]["evidence"]
    assert "secret" not in done.stdout
    hygiene("purge", root, "--yes")
    assert orphan.poll() is None


def test_ctrl_c_ends_a_loop_of_runs(runs):
    loop = 'for i in 1 2; do "$@" run -- sh -c "echo ready; exec sleep 300"; done'
    with Terminal("bash", "-c", loop, "bash", *HYGIENE) as terminal:
        terminal.until("ready")
        terminal.type("\x03")
        assert terminal.wait() == -signal.SIGINT
    assert only_task(runs)[1]["status"] == 130


def test_a_stopped_job_leaves_the_terminal_as_it_was():
    script = '"$@" run --timeout 1s -- sh -c "stty -echo; read x"; stty -a; echo done'
    with Terminal("sh", "-c", script, "sh", *HYGIENE) as terminal:
        assert " echo " in terminal.until("done").replace("\n", " ").replace("\r", " ")


def test_evidence_still_in_a_pipe_arrives(runs):
    run('echo result | (sleep 0.2; cat > "$HYGIENE_EVIDENCE/log") &')
    assert (only_task(runs)[0] / "evidence/log").read_text() == "result\n"


def test_a_short_job_cannot_outrun_its_size_limit():
    assert run('head -c 2000000 /dev/zero > "$TMPDIR/x"', "--max-size=1MB").returncode == 125


def test_a_script_needs_no_first_line(tmp_path):
    write(tmp_path / "script", "exit $1").chmod(0o755)
    assert hygiene("run", "--", tmp_path / "script", 9).returncode == 9


def test_a_job_may_remake_its_scratch_and_delete_its_worktree(runs, tmp_path):
    main = repository(tmp_path / "main")
    run(
        'git worktree add --detach "$TMPDIR/w"; mkdir "$TMPDIR.2"; rm -r "$TMPDIR"; mv "$TMPDIR.2" "$TMPDIR"',
        cwd=main,
    )
    assert (only_task(runs)[1]["residue"], list(runs.glob("*/scratch"))) == ([], [])
    assert git(main, "worktree", "list").count("\n") == 0


def test_the_context_manager_under_fork_chdir_and_sigterm(runs, spawn):
    code = """from hygiene_tui.api import job
with job() as task:
    os.chdir(task.scratch)
    os.waitpid(os.fork() or sys.exit(0), 0)
    print(task.scratch.exists(), flush=True)
    time.sleep(300)"""
    harness = spawn(*python(code))
    harness.terminate()
    assert (harness.said, harness.wait(), list(runs.glob("*/scratch"))) == ("True", 143, [])
