"""For each session, its project as it was at the start, and the litter that its agent has been told of.

It can be large, so it is kept apart from the session's record, which every refresh reads.
"""

from dataclasses import dataclass
from typing import Any

from hygiene_tui.store.files import JsonFile


@dataclass(frozen=True, slots=True)
class StoredBaseline:
    baseline: dict[str, Any] | None = None
    told: frozenset[str] = frozenset()  # the keys of findings


def baseline_file(state: str, run_id: str) -> JsonFile[StoredBaseline]:
    return JsonFile(
        f"{state}/baselines/{run_id}.json",
        _decode,
        lambda it: {"baseline": it.baseline, "told": sorted(it.told)},
    )


def _decode(data: dict[str, Any]) -> StoredBaseline:
    baseline = data.get("baseline")
    told = frozenset(map(str, data.get("told", ())))
    return StoredBaseline(None if baseline is None else dict(baseline), told)
