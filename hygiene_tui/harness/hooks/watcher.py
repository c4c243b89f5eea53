"""`--stop-leftovers`: wait until a session's agent is gone, then stop what the session left running.

No hook runs after `kill -9`, so this is a process of its own, started with the session.
"""

import json
import os
import sys
import time
from collections.abc import Mapping
from dataclasses import replace

from hygiene_tui.actions import signals
from hygiene_tui.core.facts.runs import AgentSession
from hygiene_tui.core.policy.processes import SessionClaim
from hygiene_tui.core.report import Authority
from hygiene_tui.store.runs import RunRecords
from hygiene_tui.system.processes import process_table

_POLL = 0.25


def stop_leftovers(state: str, run: AgentSession, workplace: Mapping[str, str]) -> None:
    """Wait for the agent to go, stop what may be stopped, and put both on the record."""
    while process_table.is_alive(run.wrapper):
        time.sleep(_POLL)
    gone, records = time.time(), RunRecords(state)
    ending = signals.stop(state, Authority.SESSION, f"left by {run.id}", SessionClaim(run, workplace))
    stopped = tuple(sorted(process.name for process in ending.done))
    if any(session.id == run.id for session in records.sessions()):  # a purge may have taken the record
        records.change(run, lambda stored: replace(stored, stopped=stopped, agent_gone=gone))


def main(state: str, run_id: str, workplace: str = "{}") -> None:
    os.chdir("/")
    os.closerange(3, 4096)  # an agent may wait for a pipe that it left open in its hook
    for run in RunRecords(state).sessions():
        if run.id == run_id:
            stop_leftovers(state, run, json.loads(workplace))


if __name__ == "__main__":
    main(*sys.argv[1:])
