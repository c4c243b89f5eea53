"""The results of a handoff, and the history of them that each project keeps."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from hygiene_tui.store.json_files import JsonFile, require_keys

CHECKS = ("build", "tests", "progress", "artifacts", "startup")
WRITTEN_BY_US = "<!-- Written by `hygiene handoff`, and replaced by the next one. -->"
# The kinds of finding that are treated apart.
MARKER, DELETION, SWAP_FILE = "marker", "unrecorded deletion", "swap file"
_MOST_PROJECTS, _MOST_RECORDS = 100, 50
_CHECK_ROW = ("name", "result", "seconds")
_LEAST_SCORES = {"A": 90, "B": 80, "C": 70, "D": 60}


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
        """An id that stays the same while the finding is there, though its line or its size may change."""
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
        for grade, least in _LEAST_SCORES.items():
            if self.score >= least:
                return grade
        return "F"


@dataclass(frozen=True, slots=True)
class HandoffRecord:
    """What is stored of a handoff, under these field names."""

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
        past = [old for record in earlier for old in record.checks if old.name == check.name]
        times = sorted(old.seconds for old in past if old.result is CheckResult.PASS)
        if not times:
            continue
        median = times[len(times) // 2]
        if check.result is CheckResult.FAIL:
            ago = [old.result for old in reversed(past)].index(CheckResult.PASS) + 1
            when = "last time" if ago == 1 else f"{ago} handoffs ago"
            yield f"{check.name} has started failing: it passed {when}"
        elif check.result is CheckResult.PASS and check.seconds > 1.5 * median + 1:
            yield f"{check.name} is slowing: {check.seconds:.1f} s, against a median of {median:.1f} s"


Records = dict[str, list[HandoffRecord]]


class _HandoffsFile(JsonFile[Records]):
    """Keeps the latest records of the latest projects. A check is stored as a row: name, result, seconds."""

    def _decode(self, fields: dict[str, Any]) -> Records:
        for records in fields["projects"].values():
            for record in records:
                require_keys(record, ("scores", "started"))
                record["checks"] = [dict(zip(_CHECK_ROW, row, strict=True)) for row in record["checks"]]
        return {folder: records for folder, records in super()._decode(fields).items() if records}

    def _encode(self, value: Records) -> dict[str, Any]:
        latest = sorted(value, key=lambda folder: value[folder][-1].time)[-_MOST_PROJECTS:]
        fields = super()._encode({folder: value[folder][-_MOST_RECORDS:] for folder in latest})
        for records in fields["projects"].values():
            for record in records:
                record["checks"] = [[check[key] for key in _CHECK_ROW] for check in record["checks"]]
        return fields


def handoffs_file(state: str) -> JsonFile[Records]:
    """Return the file of each project's handoffs, oldest first, by the project's folder."""
    return _HandoffsFile(f"{state}/handoffs.json", Records, key="projects", empty={})
