"""`--gate`: at the end of a turn, tell the agent of the litter that its own session made."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace

from hygiene_tui.core import words
from hygiene_tui.core.facts.runs import AgentSession
from hygiene_tui.core.paths import name_of
from hygiene_tui.core.tools.agents import AGENTS
from hygiene_tui.harness.handoff import left_behind
from hygiene_tui.harness.handoff.litter import litter_since
from hygiene_tui.harness.handoff.results import SWAP_FILE, Finding
from hygiene_tui.store.baselines import baseline_of
from hygiene_tui.store.runs import RunRecords
from hygiene_tui.system import host
from hygiene_tui.system.processes import session_ties

_MOST_LISTED = 25


def new_litter(state: str, run: AgentSession) -> str:
    """Return a message that lists what the agent has not been told of, or nothing. Raises HygieneError.

    The findings are recorded as told first, so that a full disk cannot block for ever.
    """
    file = baseline_of(state, run)
    if not (baseline := file.read()):
        return ""
    project = run.project
    untold = [it for it in litter_since(project, baseline) if it.key not in baseline.told]
    if not (new := untold and _made_by(run, RunRecords(state).sessions(), untold, baseline.time)):
        return ""
    file.update(lambda _: replace(baseline, told=baseline.told | {it.key for it in new}))
    listed, rest = left_behind.minding_uses(project, new[:_MOST_LISTED]), len(new) - _MOST_LISTED
    lines = [
        f"hygiene: these appeared in {project} during this session.",
        *(f"- {it.location}: {it.kind}: {it.detail}" for it in listed),
        *([f"- and {rest:,} more; `hygiene handoff` lists them all"] if rest > 0 else []),
        "Clean up those that you made and that are not wanted. Leave the rest, and say why.",
    ]
    return "\n".join(map(words.printable, lines))


def _made_by(
    run: AgentSession, runs: Sequence[AgentSession], findings: Sequence[Finding], since: float
) -> list[Finding]:
    """Return the session's own findings. A file has no owner, so in company only its transcript can tell."""
    company = [
        it
        for it in runs
        if it.session_id != run.session_id
        and (it.repository or it.project) == (run.repository or run.project)
        and ((it.ended is None and session_ties.has_agent(it)) or session_ties.last_active(it) > since)
    ]
    acts = _acts(run) if company else ""

    def is_ours(finding: Finding) -> bool:
        if finding.pid:
            own = left_behind.is_of_session(finding.pid, run, runs)
            return not company and left_behind.is_left_by_a_session(finding.pid, 0) if own is None else own
        rivals = [it for it in company if it.project == run.project or finding.kind == left_behind.WORKTREE]
        named = rf"(?<![\w.-]){re.escape(name_of(finding.path))}(?![\w-])"
        return finding.kind != SWAP_FILE and (not rivals or bool(re.search(named, acts)))

    return list(filter(is_ours, findings))


def _acts(session: AgentSession) -> str:
    """Return the tool calls in its transcript, without their results, which name other people's files too."""
    lines = host.read_bytes(session.transcript, 10**8).split(b"\n")
    return os.fsdecode(b"\n".join(filter(re.compile(AGENTS[session.tool].tool_call.encode()).search, lines)))
