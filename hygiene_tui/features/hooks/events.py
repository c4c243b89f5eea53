"""Answer an agent tool's hook. Nothing here runs a command that a project names."""

import json
import os
import shlex
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from hygiene_tui.actions import detach
from hygiene_tui.core.config.values import Places
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.facts.runs import Run
from hygiene_tui.core.tools.agents import HOOKS
from hygiene_tui.features.hooks.wiring import CONFIG, GATE, STOP_LEFTOVERS, HookEvent
from hygiene_tui.features.sessions import lifecycle
from hygiene_tui.features.sessions.lifecycle import CallingSession
from hygiene_tui.store.baselines import StoredBaseline, baseline_file
from hygiene_tui.store.runs import RunRecords
from hygiene_tui.system import host
from hygiene_tui.system.places import read_places
from hygiene_tui.system.processes import process_table, session_ties

_WATCHER = "hygiene_tui.features.sessions.watcher"
_ADOPTERS = (*process_table.ADOPTERS, "docker-init")
_PATIENCE = 10  # less than the tools give a hook


@dataclass(frozen=True, slots=True)
class HookReply:
    output: str = ""  # for stdout
    block: str = ""  # for stderr, with status 2


def answer(arguments: Sequence[str]) -> HookReply:
    """Handle one hook call and return the reply. Raises for any fault.

    `arguments` are TOOL EVENT [FLAG...], and stdin is the tool's JSON.
    """
    return host.in_time(lambda: _answer(arguments), seconds=_PATIENCE)


def _answer(arguments: Sequence[str]) -> HookReply:
    try:
        tool, name, *flags = arguments
        event, given = HookEvent(name), _read_input()
        session_id, folder = given["session_id"], given.get("cwd") or os.getcwd()
        # A session may delete its worktree.
        has_folder = os.path.isdir(folder) or event is not HookEvent.START
        if not (tool in HOOKS and session_id and isinstance(session_id, str) and has_folder):
            raise ValueError
    except (ValueError, LookupError, TypeError, AttributeError):
        raise HygieneError("this is not a hook's call; `hygiene hook install` sets those up") from None
    if not (agent := session_ties.calling_agent()):
        return HookReply()
    places = read_places()
    records = RunRecords(places.state)
    caller = CallingSession(tool, session_id, agent, folder, str(given.get("transcript_path") or ""))
    if event is HookEvent.START:
        orphaned = process_table.name_of(agent.pid) in _ADOPTERS  # the agent quit as it started
        return HookReply() if orphaned else _start(records, places, caller, flags)
    run = lifecycle.find(records, caller)
    if not run and event is HookEvent.END:  # not every tool waits for this hook
        run = lifecycle.find_without_agent(records, caller)
    if run:
        lifecycle.note_activity(run)
        if event is HookEvent.END:
            lifecycle.set_ended(records, run, time.time())
        elif GATE in flags and not given.get("stop_hook_active"):
            return _gate(places.state, run)
    return HookReply()


def _read_input() -> dict[str, str]:
    """Return the tool's JSON from stdin. It is unbuffered, so that Python can exit while a read waits."""
    with open(0, "rb", buffering=0, closefd=False) as stream:
        return {} if stream.isatty() else dict(json.loads(stream.readall()))


def _start(records: RunRecords, places: Places, caller: CallingSession, flags: Sequence[str]) -> HookReply:
    from hygiene_tui.features.handoff.litter import take_baseline
    from hygiene_tui.features.hooks import agent_text

    hooks = HOOKS[caller.tool]
    if run := lifecycle.find(records, caller):  # compacted or taken up again: the first baseline holds
        lifecycle.set_ended(records, run, None)
    else:
        run = lifecycle.begin(
            records, places, caller, short_temp=bool(hooks.plugin or hooks.env_file_variable)
        )
        if STOP_LEFTOVERS in flags:
            _start_watcher(places.state, run)
        baseline = take_baseline(_project(run)).to_json()
        baseline_file(places.state, run.id).try_update(lambda _: StoredBaseline(baseline))
        lifecycle.renew_earlier_scratch(records, caller)
        lifecycle.forget_clean(records, time.time())
    variables = {session_ties.SESSION_MARKER: run.id, "HYGIENE_SCRATCH": run.scratch, "TMPDIR": run.temp}
    exported = bool(hooks.plugin) or _export(hooks.env_file_variable, variables)
    config = next(
        (flag.removeprefix(CONFIG) for flag in flags if flag.startswith(CONFIG)), places.config_file
    )
    context = agent_text.greeting(places, config, run.scratch, _project(run), exported)
    output = {"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": context}}
    return HookReply(json.dumps(output | ({"env": variables} if hooks.plugin else {})))


def _start_watcher(state: str, run: Run) -> None:
    from hygiene_tui.features.sessions.sparing import WORKPLACE_VARIABLES

    workplace = {name: os.environ[name] for name in WORKPLACE_VARIABLES if name in os.environ}
    detach.start_module(_WATCHER, state, run.id, json.dumps(workplace))


def _export(file_variable: str, variables: dict[str, str]) -> bool:
    """Return whether the tool took the variables for the session's commands."""
    lines = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())
    try:
        with open(os.environ[file_variable], "ab") as file:
            file.write(os.fsencode(f"\n{lines}"))
    except (KeyError, OSError):
        return False
    return True


def _gate(state: str, run: Run) -> HookReply:
    """Return a reply that blocks the turn if there is litter that the agent has not been told of.

    The findings are recorded as told first, so that a full disk cannot block for ever.
    """
    from hygiene_tui.features.handoff.litter import Baseline, litter_since
    from hygiene_tui.features.hooks import agent_text

    file = baseline_file(state, run.id)
    stored = file.read()
    if stored.baseline is None:
        return HookReply()
    found = litter_since(_project(run), Baseline.from_json(stored.baseline))
    if not (new := [finding for finding in found if finding.key not in stored.told]):
        return HookReply()
    file.update(lambda it: replace(it, told=it.told | {finding.key for finding in new}))
    return HookReply(block=agent_text.litter_list(new, _project(run)))


def _project(run: Run) -> str:
    assert run.session
    return run.session.project
