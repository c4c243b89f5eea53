"""Answer an agent tool's hook. Nothing here runs a command that a project names.

An agent waits for each call, so each event imports only what it needs.
"""

import json
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.facts.processes import ADOPTERS
from hygiene_tui.core.tools.agent import Hooks
from hygiene_tui.core.tools.agents import AGENTS
from hygiene_tui.harness.hooks import lifecycle
from hygiene_tui.harness.hooks.wiring import GATE, HookEvent
from hygiene_tui.harness.preflight import room_to_spare
from hygiene_tui.store.runs import RunRecords
from hygiene_tui.system import host
from hygiene_tui.system.places import read_places
from hygiene_tui.system.processes import process_table, session_ties

_PATIENCE = 10  # less than the tools give a hook


@dataclass(frozen=True, slots=True)
class HookReply:
    output: str = ""  # for stdout
    block: str = ""  # for stderr, with status 2


def answer(arguments: Sequence[str]) -> HookReply:
    """Handle one hook call and return the reply. Raises for any fault.

    `arguments` are TOOL EVENT [FLAG...], and stdin is the tool's JSON.
    """
    return host.call_with_timeout(lambda: _answer(arguments), seconds=_PATIENCE, at_most=_PATIENCE)


def _answer(arguments: Sequence[str]) -> HookReply:
    try:
        key, name, *flags = arguments
        event, given = HookEvent(name), _read_input()
        guests = (
            agent
            for agent in AGENTS.values()
            if agent.hook_input.signature and agent.hook_input.signature in given
        )
        tool = next(guests, AGENTS[key])
        session_id, folder = given[tool.hook_input.session], given.get(tool.hook_input.folder, ".")
        if folder == []:  # a window with no project
            return HookReply()
        folder = folder[0] if isinstance(folder, list) else folder or "."
        # A session may delete its worktree.
        has_folder = os.path.isdir(folder) or event is not HookEvent.START
        if not (session_id and isinstance(session_id, str) and has_folder):
            raise ValueError
    except (ValueError, LookupError, TypeError, RecursionError):
        raise HygieneError("this is not a hook's call; `hygiene hook install` sets those up") from None
    if not (agent := session_ties.calling_agent()):
        return HookReply()
    places = read_places()
    records = RunRecords(places.state)
    caller = lifecycle.CallingSession(
        tool, session_id, agent, folder, str(given.get("transcript_path") or "")
    )
    if event in (HookEvent.COMMAND, HookEvent.AFTER_COMMAND):
        from hygiene_tui.harness.hooks import brake

        call = brake.Call(session_id, folder, str(given.get("tool_input", {}).get("command", "")), flags)
        hooks = tool.hooks or Hooks("")
        if event is HookEvent.COMMAND:
            if refusal := brake.refusal(places, call, lifecycle.find(records, caller)):
                return HookReply(block=refusal)
            if hooks.context_event != hooks.command_event:
                return HookReply()
        said = {"hookEventName": hooks.context_event, "additionalContext": brake.notice(places, call)}
        return HookReply(json.dumps({"hookSpecificOutput": said}) if said["additionalContext"] else "")
    if event is HookEvent.START:
        from hygiene_tui.harness.hooks.start import start_session

        orphaned = process_table.name_of(agent.pid) in ADOPTERS  # the agent quit as it started
        return HookReply("" if orphaned else start_session(records, places, caller, flags))
    run = lifecycle.find(records, caller)
    if not run and event is HookEvent.END:  # not every tool waits for this hook
        run = lifecycle.find_without_agent(records, caller)
    if run:
        lifecycle.note_activity(run)
        if event is HookEvent.END:
            lifecycle.set_ended(records, run, time.time())
            lifecycle.note_cost(places, run, tool.name, is_final=True)
        elif GATE in flags and not given.get(tool.hook_input.blocked_before):
            from hygiene_tui.harness.hooks.gate import new_litter

            return HookReply(block=new_litter(places.state, run))
    return HookReply()


def _read_input() -> dict[str, Any]:
    """Return the tool's JSON from stdin. It is unbuffered, so that Python can exit while a read waits."""
    with open(0, "rb", buffering=0, closefd=False) as stream:
        return {} if stream.isatty() else dict(json.loads(room_to_spare.unread_input + stream.readall()))
