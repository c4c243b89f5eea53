"""For each session, its project as it was at the start, and the litter that its agent has been told of.

It can be large, so it is kept apart from the session's record, which every refresh reads.
"""

import os
import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from hygiene_tui.core.facts.runs import AgentSession
from hygiene_tui.store.files import JsonFile

_KEPT_FOR_A_RESUME = 200


@dataclass(frozen=True, slots=True)
class Baseline:
    """A project as a session found it."""

    time: float
    commit: str = ""  # empty without git, and before the first commit
    litter: frozenset[str] = frozenset()  # the keys of the findings that were there already
    worktrees: frozenset[str] = frozenset()
    told: frozenset[str] = frozenset()  # the keys of those that the gate has listed since

    def seen_from(self, inner: str) -> "Baseline":
        """Return it for a project in the folder `inner`, relative to where it was taken."""
        keys = (key.replace(f":{inner}/", ":", 1).replace(f":{inner}:", ":.:", 1) for key in self.litter)
        return self if os.path.isabs(inner) else replace(self, litter=frozenset(keys))


def baseline_of(state: str, run: AgentSession) -> JsonFile[Baseline | None]:
    """Return the file that a session shares with each resume of it in the same project."""
    by_record = baseline_file(state, run.id)  # as earlier releases named it
    parts = (zlib.crc32(ascii(each).encode()) for each in (run.session_id, run.project))
    name = "{}-{:08x}-{:08x}".format(run.tool, *parts)
    return by_record if os.path.exists(by_record.path) else baseline_file(state, name)


def baseline_file(state: str, name: str) -> JsonFile[Baseline | None]:
    return JsonFile(f"{state}/baselines/{name}.json", _decode, _encode)


def forget_oldest(state: str, recorded: Sequence[AgentSession]) -> None:
    """Of the baselines whose session has no record any more, keep only the newest."""
    needed = {baseline_of(state, run).path for run in recorded}
    with suppress(OSError):
        spare = {entry.path for entry in os.scandir(f"{state}/baselines")} - needed
        for path in sorted(spare, key=os.path.getmtime)[:-_KEPT_FOR_A_RESUME]:
            os.unlink(path)


def _encode(it: Baseline | None) -> dict[str, Any]:
    assert it
    sets = {"litter": sorted(it.litter), "worktrees": sorted(it.worktrees)}
    return {"baseline": {"time": it.time, "commit": it.commit, **sets}, "told": sorted(it.told)}


def _decode(data: dict[str, Any]) -> Baseline | None:
    if not (start := data.get("baseline")):
        return None
    if not re.fullmatch(r"[0-9a-f]*", start["commit"]):
        raise ValueError("the baseline's commit is not a commit")
    sets = (frozenset(map(str, keys)) for keys in (start["litter"], start["worktrees"], data.get("told", ())))
    return Baseline(float(start["time"]), start["commit"], *sets)
