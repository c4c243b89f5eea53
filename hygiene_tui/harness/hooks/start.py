"""The start hook: record the session, give it scratch, and greet the agent."""

import json
import os
import shlex
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from hygiene_tui.core import words
from hygiene_tui.core.config.values import Config, Places
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.facts import space
from hygiene_tui.core.facts.processes import SESSION_MARKER
from hygiene_tui.core.facts.runs import AgentSession
from hygiene_tui.core.tools.agents import AGENTS, Hooks
from hygiene_tui.core.tools.programs import WORKPLACE_VARIABLES
from hygiene_tui.harness.handoff.new_findings import take_baseline
from hygiene_tui.harness.handoff.results import CheckResult, handoffs_file
from hygiene_tui.harness.hooks import lifecycle
from hygiene_tui.store import baselines, settings
from hygiene_tui.store.runs import RunRecords
from hygiene_tui.system import host
from hygiene_tui.system.places import tool_temp
from hygiene_tui.system.volumes import read_mounts, read_usage

# No agent's marker goes to the watcher, or it would itself look like something left behind.
_WATCHER_VARIABLES = ("HOME", "PATH", "LANG", "LC_ALL", "LC_CTYPE")


def start_session(
    places: Places, caller: lifecycle.CallingSession, config_file: str, stop_leftovers: bool
) -> str:
    """Return the JSON for the tool. A session that was compacted or resumed keeps its first baseline."""
    records, hooks = RunRecords(places.state), caller.tool.hooks or Hooks("")
    if run := lifecycle.find(records, caller):
        lifecycle.set_ended(records, run, None)
    else:
        can_set_tmpdir = bool(hooks.plugin or hooks.env_file_variable)
        run = lifecycle.begin(records, places, caller, short_temp=can_set_tmpdir)
        if stop_leftovers:
            _start_watcher(places.state, run)
        lifecycle.note_cost(places, run, caller.tool.name, is_final=False)
        lifecycle.renew_earlier_scratch(records, caller)
        lifecycle.forget_clean(records, time.time())
        baselines.forget_oldest(places.state, records.sessions())
    project, file = run.project, baselines.baseline_of(places.state, run)
    baseline = file.read_or_empty() or take_baseline(project)
    file.try_update(lambda _: baseline)
    variables = {SESSION_MARKER: run.id, "HYGIENE_SCRATCH": run.scratch, "TMPDIR": run.temp}
    # Else an agent that this one starts would follow our TMPDIR, and its sandbox would shut out its scratch.
    variables |= {
        agent.temp_moved_by: tool_temp(agent, places) for agent in AGENTS.values() if agent.sandbox_temp
    }
    exported = bool(hooks.plugin) or _export(hooks.env_file_variable, variables)
    where = f"{run.scratch} (your $TMPDIR)" if exported else run.scratch
    greeting = [  # it costs the agent context, so it is short
        f"hygiene: put temporary files, throwaway scripts and downloads in {where}, not in the project.",
        "That folder is deleted some time after this session, so keep nothing of value there.",
        "If your sandbox refuses it, use the sandbox's own temp folder.",
        "Before you finish, stop the servers and remove the worktrees that you no longer need.",
        *_last_handoff(places.state, project),
        *_low_disks(places, config_file, (project, run.scratch)),
    ]
    context = "\n".join(map(words.printable, greeting))
    reply = {"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": context}}
    if hooks.plugin:
        reply["env"] = variables
    return json.dumps(reply)


def _start_watcher(state: str, run: AgentSession) -> None:
    """Start it in a session of its own, with none of our streams, so that nobody waits for it."""
    workplace = {name: os.environ[name] for name in WORKPLACE_VARIABLES if name in os.environ}
    env = {name: os.environ[name] for name in _WATCHER_VARIABLES if name in os.environ}
    streams = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in range(3)]
    command = [sys.executable, "-E", "-P", "-m", "hygiene_tui.harness.hooks.watcher"]
    command += [state, run.id, json.dumps(workplace)]
    os.posix_spawn(sys.executable, command, env | {host.PROBE_MARKER: "1"}, file_actions=streams, setsid=True)


def _export(file_variable: str, variables: dict[str, str]) -> bool:
    """Return whether the tool took the variables for the session's commands.

    Each command reads the lines anew, and keeps its own TMPDIR if ours is gone or is read-only to it.
    """
    exports = {name: f"export {name}={shlex.quote(value)}" for name, value in variables.items()}
    exports["TMPDIR"] = f"if [ -w {shlex.quote(variables['TMPDIR'])} ]; then {exports['TMPDIR']}; fi"
    try:
        with open(os.environ[file_variable], "ab") as file:  # other hooks append to it at the same time
            file.write(os.fsencode("\n".join(["", *exports.values(), ""])))
    except (KeyError, OSError):
        return False
    return True


def _last_handoff(state: str, project: str) -> Iterator[str]:
    if not (records := handoffs_file(state).read_or_empty().get(project)):
        return
    last = records[-1]
    faults = [
        f"{check.name} {'failed' if check.result is CheckResult.FAIL else 'was not checked'}"
        for check in last.checks
        if check.result in (CheckResult.FAIL, CheckResult.UNCHECKED)
    ]
    result = "was clean" if last.clean else f"was not clean: {', '.join(faults)}"
    yield f"The last `hygiene handoff`, {words.span(time.time() - last.time)} ago, {result}."


def _low_disks(places: Places, config_file: str, folders: Sequence[str]) -> Iterator[str]:
    config = Config()
    with suppress(HygieneError):  # the default thresholds are better than silence
        config = settings.load_config(config_file, places.env, required=False)
    for mount in dict.fromkeys(map(read_mounts().filesystem, folders)):
        with suppress(OSError):
            usage = read_usage(mount)
            volume = space.with_thresholds(usage, config.low, config.critical)
            if usage.total and volume.level is not space.Level.OK:
                state = f"{volume.level}: {words.size(volume.free)} free on {volume.mount}"
                yield f"Disk space is {state}. Avoid large installs, builds and copies, or ask first."
