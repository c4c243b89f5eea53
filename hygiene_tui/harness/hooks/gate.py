"""`--gate`: at the end of a turn, tell the agent what its own session has left in the project."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace

from hygiene_tui.core import words
from hygiene_tui.core.facts.runs import AgentSession
from hygiene_tui.core.paths import name_of
from hygiene_tui.core.tools.agents import AGENTS
from hygiene_tui.harness.handoff import left_behind
from hygiene_tui.harness.handoff.new_findings import findings_since
from hygiene_tui.harness.handoff.results import SWAP_FILE, Finding
from hygiene_tui.store.baselines import baseline_of
from hygiene_tui.store.runs import RunRecords
from hygiene_tui.system import host
from hygiene_tui.system.processes import session_facts

_MAX_LISTED = 25


def report_new_findings(state: str, run: AgentSession) -> str:
    """Return a message that lists what the agent has not been told of, or nothing. Raises HygieneError.

    The findings are recorded as told first, so that a full disk cannot block for ever.
    """
    file = baseline_of(state, run)
    if not (baseline := file.read()):
        return ""
    untold = [
        finding for finding in findings_since(run.project, baseline) if finding.key not in baseline.told
    ]
    if not untold or not (new := _made_by(run, RunRecords(state).sessions(), untold, baseline.time)):
        return ""
    file.update(lambda _: replace(baseline, told=baseline.told | {finding.key for finding in new}))
    lines = [f"hygiene: these appeared in {run.project} during this session."]
    for finding in left_behind.sparing_what_is_in_use(run.project, new[:_MAX_LISTED]):
        lines.append(f"- {finding.location}: {finding.kind}: {finding.detail}")
    if len(new) > _MAX_LISTED:
        lines.append(f"- and {len(new) - _MAX_LISTED:,} more; `hygiene handoff` lists them all")
    lines.append("Clean up those that you made and that are not wanted. Leave the rest, and say why.")
    return "\n".join(map(words.printable, lines))


def _made_by(
    run: AgentSession, runs: Sequence[AgentSession], findings: Sequence[Finding], since: float
) -> list[Finding]:
    """Return the session's own findings.

    A file does not say who wrote it. So where other sessions worked too, it counts only if this
    session's tool calls name it.
    """
    others = [other for other in runs if _worked_alongside(run, other, since)]
    tool_calls = _tool_calls(run) if others else ""

    def is_ours(finding: Finding) -> bool:
        if finding.pid:
            if (is_own := left_behind.is_of_session(finding.pid, run, runs)) is not None:
                return is_own
            return not others and left_behind.is_left_by_a_session(finding.pid, 0)
        if finding.kind == SWAP_FILE:  # a person's editor made it
            return False
        if any(other.project == run.project or finding.kind == left_behind.WORKTREE for other in others):
            return bool(re.search(rf"(?<![\w.-]){re.escape(name_of(finding.path))}(?![\w-])", tool_calls))
        return True

    return list(filter(is_ours, findings))


def _worked_alongside(run: AgentSession, other: AgentSession, since: float) -> bool:
    """Return whether `other` is another session in the same repository that was active since then."""
    if other.session_id == run.session_id:
        return False
    if (other.repository or other.project) != (run.repository or run.project):
        return False
    return (other.ended is None and session_facts.has_agent(other)) or session_facts.last_active(
        other
    ) > since


def _tool_calls(session: AgentSession) -> str:
    """Return the tool calls in its transcript, without their results, which name other people's files too."""
    is_tool_call = re.compile(AGENTS[session.tool].tool_call.encode()).search
    lines = host.read_bytes(session.transcript, 10**8).split(b"\n")
    return os.fsdecode(b"\n".join(filter(is_tool_call, lines)))
