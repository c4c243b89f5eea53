"""The last few handoffs of each project."""

from collections.abc import Mapping
from typing import Any

from hygiene_tui.features.handoff.results import Check, CheckResult, HandoffRecord
from hygiene_tui.store.files import JsonFile

_MOST_PROJECTS, _MOST_RECORDS = 100, 50

Records = Mapping[str, list[HandoffRecord]]


def handoffs_file(state: str) -> JsonFile[Records]:
    return JsonFile(f"{state}/handoffs.json", _decode, _encode)


def _decode(data: dict[str, Any]) -> Records:
    return {
        folder: [
            HandoffRecord(
                float(each["time"]),
                tuple(
                    Check(str(name), CheckResult(result), seconds=float(seconds))
                    for name, result, seconds in each["checks"]
                ),
                {module: int(score) for module, score in each["scores"].items()},
                float(each["started"]),
                str(each.get("commit", "")),
            )
            for each in records
        ]
        for folder, records in data.get("projects", {}).items()
        if records
    }


def _encode(projects: Records) -> dict[str, Any]:
    latest = sorted(projects, key=lambda folder: projects[folder][-1].time)[-_MOST_PROJECTS:]
    return {"projects": {folder: list(map(_record, projects[folder][-_MOST_RECORDS:])) for folder in latest}}


def _record(record: HandoffRecord) -> dict[str, Any]:
    checks = [(check.name, check.result, check.seconds) for check in record.checks]
    return {
        "started": record.started,
        "time": record.time,
        "checks": checks,
        "scores": record.scores,
        "commit": record.commit,
    }
