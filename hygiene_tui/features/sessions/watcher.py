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
from hygiene_tui.core.facts.runs import ProcessId, Run
from hygiene_tui.features.sessions import sparing
from hygiene_tui.store.runs import RunRecords
from hygiene_tui.system.processes import process_table

_POLL = 0.25


def stop_leftovers(records: RunRecords, run: Run, workplace: Mapping[str, str]) -> None:
    """Wait for the agent to go, stop what may be stopped, and put both on the record."""
    while process_table.is_alive(run.wrapper):
        time.sleep(_POLL)
    names: dict[ProcessId, str] = {}

    def find() -> list[ProcessId]:
        found = sparing.to_stop(run, [run, *records.sessions()], workplace)
        names.update({each: process_table.name_of(each.pid) for each in found if each not in names})
        return found

    gone = time.time()
    if ended := signals.stop(find)[0]:
        time.sleep(_POLL)  # a daemon needs a moment to drop the clients that were just stopped
        ended += signals.stop(find)[0]
    stopped = tuple(sorted(names[each] for each in ended))
    if any(each.id == run.id for each in records.sessions()):  # a purge may have taken the record
        records.change(
            run,
            lambda it: replace(
                it, session=it.session and replace(it.session, stopped=stopped, agent_gone=gone)
            ),
        )


def main(state: str, run_id: str, workplace: str = "{}") -> None:
    os.chdir("/")
    os.closerange(3, 4096)  # an agent may wait for a pipe that it left open in its hook
    records = RunRecords(state)
    for run in records.sessions():
        if run.id == run_id:
            stop_leftovers(records, run, json.loads(workplace))


if __name__ == "__main__":
    main(*sys.argv[1:])
