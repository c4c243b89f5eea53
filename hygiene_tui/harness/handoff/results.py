"""The results of a handoff, and the history of them that each project keeps."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from hygiene_tui.store.files import JsonFile

CHECKS = ("build", "tests", "progress", "artifacts", "startup")
WRITTEN_BY_US = "<!-- Written by `hygiene handoff`, and replaced by the next one. -->"
# The kinds of finding that are treated apart.
MARKER, DELETION, SWAP_FILE = "marker", "unrecorded deletion", "swap file"
_MOST_PROJECTS, _MOST_RECORDS = 100, 50


class CheckResult(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    UNCHECKED = "unchecked"
    NOT_APPLICABLE = "n/a"


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    INFO = "info"


@dataclass(frozen=True, slots=True)
class Check:
    name: str
    result: CheckResult
    detail: str = ""
    seconds: float = 0
    output: str = ""  # its last lines


@dataclass(frozen=True, slots=True)
class Finding:
    """One thing in a project that a handoff reports, such as a conflict marker or a stray file."""

    severity: Severity
    kind: str
    path: str  # inside the project
    detail: str
    line: int | None = None
    size: int = 0
    identity: str = ""  # tells apart findings of one kind at one path
    pid: int = 0  # of a server

    @property
    def key(self) -> str:
        """An id that stays the same while this litter is there, though its line or its size may change."""
        return f"{self.kind}:{self.path}:{self.identity}"

    @property
    def location(self) -> str:
        return f"{self.path}:{self.line}" if self.line else self.path


@dataclass(frozen=True, slots=True)
class ModuleGrade:
    path: str
    files: int
    faults: int
    markers: int
    check: CheckResult
    score: int
    before: int | None

    @property
    def grade(self) -> str:
        return "FDCBA"[sum(self.score >= least for least in (60, 70, 80, 90))]


@dataclass(frozen=True, slots=True)
class HandoffRecord:
    """What is kept of a handoff."""

    time: float
    checks: tuple[Check, ...]
    scores: Mapping[str, int] = field(default_factory=dict)
    started: float = float("inf")
    commit: str = ""

    @property
    def clean(self) -> bool:
        return all(check.result in (CheckResult.PASS, CheckResult.NOT_APPLICABLE) for check in self.checks)


@dataclass(frozen=True, slots=True)
class ComparedWith:
    """What the work was compared with: a recorded session's baseline, else the merge base."""

    commit: str = ""
    session: str = ""
    started: float | None = None


@dataclass(frozen=True, slots=True)
class Handoff:
    folder: str
    record: HandoffRecord
    earlier: tuple[HandoffRecord, ...]  # oldest first
    since: ComparedWith
    findings: tuple[Finding, ...]
    branch: str | None
    progress: Mapping[str, Sequence[str]]
    modules: tuple[ModuleGrade, ...]
    drift: tuple[str, ...]
    warnings: tuple[str, ...] = ()


def drift(checks: Sequence[Check], earlier: Sequence[HandoffRecord]) -> Iterator[str]:
    """Yield a line for each check that fails after passing, or is much slower than it was."""
    for check in checks:
        past = [each for record in earlier for each in record.checks if each.name == check.name]
        times = sorted(each.seconds for each in past if each.result is CheckResult.PASS)
        usual = times[len(times) // 2] if times else 0
        if times and check.result is CheckResult.FAIL:
            ago = [each.result for each in reversed(past)].index(CheckResult.PASS) + 1
            when = "last time" if ago == 1 else f"{ago} handoffs ago"
            yield f"{check.name} has started failing: it passed {when}"
        elif times and check.result is CheckResult.PASS and check.seconds > 1.5 * usual + 1:
            yield f"{check.name} is slowing: {check.seconds:.1f} s, against a median of {usual:.1f} s"


Records = Mapping[str, list[HandoffRecord]]


def handoffs_file(state: str) -> JsonFile[Records]:
    return JsonFile(f"{state}/handoffs.json", _decode, _encode)


def _decode(data: dict[str, Any]) -> Records:
    return {
        folder: [
            HandoffRecord(
                float(record["time"]),
                tuple(
                    Check(str(name), CheckResult(result), seconds=float(seconds))
                    for name, result, seconds in record["checks"]
                ),
                {module: int(score) for module, score in record["scores"].items()},
                float(record["started"]),
                str(record.get("commit", "")),
            )
            for record in records
        ]
        for folder, records in data.get("projects", {}).items()
        if records
    }


def _encode(projects: Records) -> dict[str, Any]:
    latest = sorted(projects, key=lambda folder: projects[folder][-1].time)[-_MOST_PROJECTS:]
    return {"projects": {folder: list(map(_record, projects[folder][-_MOST_RECORDS:])) for folder in latest}}


def _record(record: HandoffRecord) -> dict[str, Any]:
    checks = [(check.name, check.result, check.seconds) for check in record.checks]
    times = {"started": record.started, "time": record.time}
    return {**times, "checks": checks, "scores": record.scores, "commit": record.commit}
