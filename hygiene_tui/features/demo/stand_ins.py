"""Start the processes that stand in for the demo's agents. Each ends with us, even if we are killed."""

import json
import os
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from hygiene_tui.core.facts.processes import SESSION_MARKER
from hygiene_tui.core.facts.runs import AgentSession, ProcessId
from hygiene_tui.core.tools.agents import AGENTS
from hygiene_tui.core.units import DAY, HOUR
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.scan import scan, with_usage
from hygiene_tui.engine.scope import Scope
from hygiene_tui.features.demo.home import LEFT, RUNAWAY, SERVED, allocate, fill
from hygiene_tui.store.runs import RunRecords
from hygiene_tui.system import children
from hygiene_tui.system.git import git_files
from hygiene_tui.system.processes import process_table

_WAIT = '{ printf "$0" >/proc/$$/comm; } 2>/dev/null; read _'
# macOS hides a shell's variables, and it is by those that a server is tied to its session.
_SERVE = """
import contextlib, pathlib, sys
with contextlib.suppress(OSError):
    pathlib.Path("/proc/self/comm").write_text("vite")
sys.stdin.read()
"""
# After 150 tries it writes over its own traces, so it cannot fill a real disk.
_RETRY = (
    "while kill -0 {pid}; do n=$((n % 150 + 1)); mkdir test-results/retry-$n;"
    " dd if=/dev/urandom of=test-results/retry-$n/trace.zip bs={unit} count=100;"
    " sleep 1; done >/dev/null 2>&1"
)


@contextmanager
def stand_ins(scope: Scope, unit: int) -> Iterator[None]:
    """Run two live sessions, one with a retry loop; what an ended session left; and a suspect.

    The disk fills after a scan that is dated yesterday, so that this shows as growth.
    """
    home, state = scope.places.home, scope.places.state
    with ExitStack() as stack:

        def start(name: str, folder: str, env: Mapping[str, str], script: str = _WAIT, *more: str) -> int:
            where = f"{home}/{folder}" if os.path.isdir(f"{home}/{folder}") else home  # there may be no git
            process = children.start(["/bin/sh", "-c", script, name, *more], env, where)
            stack.callback(children.release, process)
            stack.callback(children.abandon, process)
            return process.pid

        def record(tool: str, pid: int, folder: str, prompt: str, hours: float) -> AgentSession:
            run = _session(home, tool, pid, f"{home}/{folder}", prompt, hours)
            allocate(Path(run.scratch, "probe.json"), 300 * unit)
            RunRecords(state).save(run)
            return run

        loop = _RETRY.format(pid=os.getpid(), unit=min(unit, 10_000))
        fixing = start("claude", RUNAWAY, {}, f'sh -c "$1" & {_WAIT}', loop)
        record("claude", fixing, RUNAWAY, "Fix the flaky login test", 0.4)
        writing = start("codex", "agent-output/api-docs", {})
        record("codex", writing, "agent-output/api-docs", "Document the orders API", 1.5)
        ended = record("claude", 0, "code/storefront", "Add gift cards to the checkout", 80)
        server = ('exec "$1" -IS -c "$2"', sys.executable, _SERVE)
        start("vite", LEFT, {SESSION_MARKER: ended.id}, *server)
        start("vite", SERVED, {AGENTS["codex"].session_variable: "gone"}, *server)
        with closing(Context(scope, clock=lambda: time.time() - DAY)) as yesterday:
            with_usage(yesterday, scan(yesterday), whole=True)
        fill(home, unit)
        yield


def _session(home: str, tool: str, pid: int, project: str, prompt: str, hours: float) -> AgentSession:
    """Return the record that a hook would have made. With no `pid`, the session has ended."""
    own, started = os.urandom(4).hex(), time.time() - hours * HOUR
    folder, transcript = Path(home, f"tmp/hygiene-{tool}-{own}"), Path(home, f".transcripts/{own}.jsonl")
    for needed in (folder / "scratch", transcript.parent):
        needed.mkdir(parents=True, exist_ok=True)
    records = [{"role": "user", "content": prompt}]
    if not pid:
        records.append({"cwd": f"{home}/{LEFT}"})
    transcript.write_bytes("\n".join(map(json.dumps, records)).encode())
    store = git_files.git_dirs(project)[1] if git_files.is_checkout(project) else ""
    worktrees = git_files.registered_worktrees(store) if store else {}
    us = process_table.identify(os.getpid())
    wrapper = ProcessId(os.getpid(), 0)  # no process started at time 0, so this one counts as gone
    if pid:
        wrapper = process_table.identify(pid) or ProcessId(pid, 0)
    return AgentSession(
        id=folder.name,
        folder=str(folder),
        command=(tool,),
        user="demo",
        started=started,
        boot=process_table.boot_id(),
        wrapper=wrapper,
        scratch_inode=(folder / "scratch").stat().st_ino,
        tool=tool,
        session_id=own,
        project=project,
        began=us.started if us else 0,
        transcript=str(transcript),
        repository=store,
        worktrees_before=tuple(path for path in worktrees if pid or path != f"{home}/{LEFT}"),
        ended=None if pid else time.time(),
    )
