"""The trials of each comparison, saved as they finish."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

from hygiene_tui.features.compare.results import Trial, why_broken
from hygiene_tui.store.files import JsonFile


@dataclass(frozen=True, slots=True)
class TrialRecord:
    file: str
    commit: str
    started: float
    trials: tuple[Trial, ...] = ()
    finished: bool = False

    def of(self, harness: str, task: str | None = None) -> list[Trial]:
        return [it for it in self.trials if it.harness == harness and task in (None, it.task)]


def record_file(state: str, name: str) -> JsonFile[TrialRecord | None]:
    return JsonFile(f"{state}/comparisons/{name}.json", _decode, lambda it: asdict(it) if it else {})


def last_run(state: str, file: str, harness: str) -> TrialRecord | None:
    """Return the newest finished comparison of this file with the harness, else the newest unfinished."""
    records = (
        it for it in _records(state) if it.file == file and it.of(harness) and not why_broken(it.trials)
    )
    return max(records, key=lambda it: (it.finished, it.started), default=None)


def _records(state: str) -> Iterator[TrialRecord]:
    with suppress(OSError):
        names = [name[:-5] for name in os.listdir(f"{state}/comparisons") if name.endswith(".json")]
        yield from filter(None, (record_file(state, name).read_or_empty() for name in names))


def _decode(data: dict[str, Any]) -> TrialRecord | None:
    if not data:
        return None
    trials = tuple(
        Trial(
            harness=str(it["harness"]),
            task=str(it["task"]),
            repeat=int(it["repeat"]),
            complete=bool(it["complete"]),
            retries=int(it["retries"]),
            bugs_caught=int(it["bugs_caught"]),
            bugs_escaped=int(it["bugs_escaped"]),
            seconds=float(it["seconds"]),
            peak_bytes=int(it["peak_bytes"]),
            stopped_by=it["stopped_by"] and str(it["stopped_by"]),
            folder=str(it["folder"]),
            **{key: str(it.get(key, "")) for key in ("work", "harness_error", "check_error")},
        )
        for it in data["trials"]
    )
    return TrialRecord(
        str(data["file"]), str(data["commit"]), float(data["started"]), trials, data["finished"] is True
    )
