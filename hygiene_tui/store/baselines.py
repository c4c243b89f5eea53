"""Each agent session's baseline: its project as it was at the start, so that only new findings are reported.

A baseline can be large, so it is kept apart from the session's record, which every refresh reads. It outlives
that record too: a session that is resumed later must not be forgiven what it left itself.
"""

import os
import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from hygiene_tui.core.facts.runs import AgentSession
from hygiene_tui.store.json_files import JsonFile, decode, encode

_KEPT_FOR_A_RESUME = 200


@dataclass(frozen=True, slots=True)
class Baseline:
    """A project as a session found it."""

    time: float
    commit: str = ""  # empty without git, and before the first commit
    findings: frozenset[str] = frozenset()  # the keys of the findings that were there already
    worktrees: frozenset[str] = frozenset()
    told: frozenset[str] = frozenset()  # the keys of those that the gate has listed since

    def seen_from(self, inner: str) -> "Baseline":
        """Return it for a project in the folder `inner`, relative to where it was taken."""
        if os.path.isabs(inner):
            return self
        keys = (key.replace(f":{inner}/", ":", 1).replace(f":{inner}:", ":.:", 1) for key in self.findings)
        return replace(self, findings=frozenset(keys))


class _BaselineFile(JsonFile[Baseline | None]):
    """On disk `told` lies beside an object with the other fields, in which `findings` is `litter`."""

    def _decode(self, fields: dict[str, Any]) -> Baseline | None:
        if not (start := fields.get("baseline")):
            return None
        flat = start | {"findings": start["litter"], "told": fields.get("told", ())}
        baseline = decode(flat, Baseline, required=("commit", "worktrees"))
        if not re.fullmatch(r"[0-9a-f]*", baseline.commit):  # it becomes an argument of git
            raise ValueError("the baseline's commit is not a commit")
        return baseline

    def _encode(self, value: Baseline | None) -> dict[str, Any]:
        start = encode(value)
        start["litter"] = start.pop("findings")
        told = start.pop("told")
        return {"baseline": start, "told": told}


def baseline_of(state: str, session: AgentSession) -> JsonFile[Baseline | None]:
    """Return the file that a session shares with each resume of it in the same project."""
    id_hash = zlib.crc32(ascii(session.session_id).encode())
    project_hash = zlib.crc32(ascii(session.project).encode())
    path = f"{state}/baselines/{session.tool}-{id_hash:08x}-{project_hash:08x}.json"
    if not os.path.exists(path):
        with suppress(OSError):  # migrate a baseline that an earlier release named after the session's record
            os.rename(f"{state}/baselines/{session.id}.json", path)
    return _BaselineFile(path, Baseline, empty=None)


def forget_oldest(state: str, recorded: Sequence[AgentSession]) -> None:
    """Of the baselines whose session has no record any more, keep only the newest."""
    needed = {baseline_of(state, session).path for session in recorded}
    with suppress(OSError):
        unneeded = {entry.path for entry in os.scandir(f"{state}/baselines")} - needed
        for path in sorted(unneeded, key=os.path.getmtime)[:-_KEPT_FOR_A_RESUME]:
            os.unlink(path)
