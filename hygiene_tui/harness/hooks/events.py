"""Answer one call from an agent tool's hook. Nothing here runs a command that a project names.

An agent waits for each call, so each event imports only what it needs.
"""

import json
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from hygiene_tui.core.config.values import Places
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.facts.processes import ADOPTERS
from hygiene_tui.core.tools.agents import AGENTS, Agent, Hooks
from hygiene_tui.harness.hooks import fast_path, lifecycle
from hygiene_tui.harness.hooks.lifecycle import CallingSession
from hygiene_tui.store.runs import RunRecords
from hygiene_tui.system import host
from hygiene_tui.system.places import read_places
from hygiene_tui.system.processes import process_table, session_facts

# Installed hooks hold these words and those of `HookEvent`, so every later release must answer to them.
ENTRY = ("-m", "hygiene_tui", "hook", "event")
GATE, STOP_LEFTOVERS, BRAKE, CONFIG = "--gate", "--stop-leftovers", "--brake", "--config="
_TIMEOUT = 10  # seconds; less than the tools give a hook


class HookEvent(StrEnum):
    START = "start"
    TURN = "turn"  # the end of one
    END = "end"
    COMMAND = "command"  # before a shell command
    AFTER_COMMAND = "after-command"


@dataclass(frozen=True, slots=True)
class HookReply:
    output: str = ""  # for stdout
    block: str = ""  # for stderr, with status 2


def answer(arguments: Sequence[str]) -> HookReply:
    """Handle one hook call and return the reply. Raises for any fault.

    `arguments` are TOOL EVENT [FLAG...], and stdin is the tool's JSON.
    """
    return host.call_with_timeout(lambda: _answer(arguments), seconds=_TIMEOUT, at_most=_TIMEOUT)


def _answer(arguments: Sequence[str]) -> HookReply:
    try:
        tool_key, event_name, *flags = arguments
        event, payload = HookEvent(event_name), _read_payload()
        caller = _calling_session(_calling_tool(tool_key, payload), event, payload)
    except (ValueError, LookupError, TypeError, RecursionError):
        raise HygieneError("this is not a hook's call; `hygiene hook install` sets those up") from None
    if not caller:
        return HookReply()
    places = read_places()
    match event:
        case HookEvent.START:
            return _on_start(places, caller, flags)
        case HookEvent.TURN:
            blocked_before = payload.get(caller.tool.hook_input.blocked_before)
            return _on_turn(places, caller, may_block=GATE in flags and not blocked_before)
        case HookEvent.END:
            return _on_end(places, caller)
        case HookEvent.COMMAND | HookEvent.AFTER_COMMAND:
            command = str(payload.get("tool_input", {}).get("command", ""))
            return _on_command(places, caller, flags, event, command)


def _read_payload() -> dict[str, Any]:
    """Return the tool's JSON from stdin. It is unbuffered, so that Python can exit while a read waits."""
    with open(0, "rb", buffering=0, closefd=False) as stream:
        return {} if stream.isatty() else dict(json.loads(fast_path.consumed_input + stream.readall()))


def _calling_tool(key: str, payload: dict[str, Any]) -> Agent:
    """Return the tool whose hook this is, unless the payload shows that another tool is running it."""
    installed_for = AGENTS[key]
    for tool in AGENTS.values():
        if tool.hook_input.signature and tool.hook_input.signature in payload:
            return tool
    return installed_for


def _calling_session(tool: Agent, event: HookEvent, payload: dict[str, Any]) -> CallingSession | None:
    """Return None for a window with no project, or if no agent is above us. Raises for a bad payload."""
    session_id, folder = payload[tool.hook_input.session], payload.get(tool.hook_input.folder, ".")
    if folder == []:
        return None
    folder = folder[0] if isinstance(folder, list) else folder or "."
    if not session_id or not isinstance(session_id, str):
        raise ValueError("no session id")
    if not os.path.isdir(folder) and event is HookEvent.START:  # later, it may have deleted its worktree
        raise ValueError("no such folder")
    if not (agent := session_facts.calling_agent()):
        return None
    return CallingSession(tool, session_id, agent, folder, str(payload.get("transcript_path") or ""))


def _config_file(places: Places, flags: Sequence[str]) -> str:
    named = next((flag.removeprefix(CONFIG) for flag in flags if flag.startswith(CONFIG)), "")
    return named or places.config_file


def _on_start(places: Places, caller: CallingSession, flags: Sequence[str]) -> HookReply:
    from hygiene_tui.harness.hooks.start import start_session

    if process_table.name_of(caller.agent.pid) in ADOPTERS:  # the agent quit as it started
        return HookReply()
    return HookReply(start_session(places, caller, _config_file(places, flags), STOP_LEFTOVERS in flags))


def _on_turn(places: Places, caller: CallingSession, may_block: bool) -> HookReply:
    if not (run := lifecycle.find(RunRecords(places.state), caller)):
        return HookReply()
    lifecycle.note_activity(run)
    if not may_block:
        return HookReply()
    from hygiene_tui.harness.hooks.gate import report_new_findings

    return HookReply(block=report_new_findings(places.state, run))


def _on_end(places: Places, caller: CallingSession) -> HookReply:
    records = RunRecords(places.state)
    # Not every tool waits for this hook, so its agent may have gone already.
    if run := lifecycle.find(records, caller) or lifecycle.find_without_agent(records, caller):
        lifecycle.note_activity(run)
        lifecycle.set_ended(records, run, time.time())
        lifecycle.note_cost(places, run, caller.tool.name, is_final=True)
    return HookReply()


def _on_command(
    places: Places, caller: CallingSession, flags: Sequence[str], event: HookEvent, command: str
) -> HookReply:
    from hygiene_tui.harness.hooks.brake import Brake

    brake = Brake(places, caller, _config_file(places, flags), flags)
    hooks = caller.tool.hooks or Hooks("")
    if event is HookEvent.COMMAND:
        if refusal := brake.refusal(command):
            return HookReply(block=refusal)
        if hooks.context_event != hooks.command_event:  # this tool takes a warning only afterwards
            return HookReply()
    if not (warning := brake.low_disk_warning()):
        return HookReply()
    context = {"hookEventName": hooks.context_event, "additionalContext": warning}
    return HookReply(json.dumps({"hookSpecificOutput": context}))
