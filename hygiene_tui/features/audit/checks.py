"""The checks of `hygiene audit`, and its forecast of what would remain a month after every agent stopped."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from hygiene_tui.core import words
from hygiene_tui.core.item import Item, Shape, bytes_by_verdict
from hygiene_tui.core.objection import Code, Verdict
from hygiene_tui.core.paths import name_of, parent, relative
from hygiene_tui.core.roots import Root
from hygiene_tui.core.rules import file_rules
from hygiene_tui.core.snapshot import ScanResult
from hygiene_tui.core.units import DAY
from hygiene_tui.engine.accounting import shares
from hygiene_tui.features.audit.habits import Habit
from hygiene_tui.features.schedule.entries import JOBS
from hygiene_tui.features.schedule.health import JobHealth, JobState

MONTH = 30 * DAY
PASS, FAIL, UNKNOWN = "pass", "fail", "unknown"
_OF_JOB = {JobState.OK: PASS, JobState.FAILED: FAIL, JobState.OVERDUE: FAIL}
_PILE = 10
_FRESH_START = re.compile(
    r"re-?run\w* (?:\w+ )?from (?:a )?(?:clean|scratch)"
    r"|start\w* (?:\w+ )?(?:fresh|afresh|from (?:a )?(?:clean|scratch))",
    re.I,
)
_QUALIFIED = re.compile(
    r"same (?:checkout|worktree|folder|directory|clone)|in place|\bmeans\b"
    r"|(?:delet|remov)\w* (?:the |its |your )?(?:old|previous|last|own)",
    re.I,
)
_FORBIDDING = re.compile(r"\b(?:never|not|don't|avoid)\W+(?:\w+\W+)?$", re.I)
_SERIAL = re.compile(r"(?<=tmp)[._-]?\w{6,10}$|[0-9a-f]{6,}|\d+")
_RANDOM_TAIL = re.compile(r"(?<=[-_.])\w{6,10}$")
_ARCHIVE_FOLDER = re.compile(r"(?<![a-z])(?:archive[sd]?|backups?)(?![a-z])[^/]*/", re.I)


@dataclass(frozen=True, slots=True)
class RootForecast:
    root: Root
    size: int
    expires: int  # a purge may delete it within the month
    needs_person: int
    scheduled: bool | None

    @property
    def kept(self) -> int:
        return max(0, self.size - self.expires - self.needs_person)

    @property
    def remains(self) -> int:
        return self.size - (self.expires if self.scheduled else 0)


@dataclass(frozen=True, slots=True)
class AuditCheck:
    name: str
    title: str
    result: str
    evidence: tuple[str, ...]
    fix: str = ""


@dataclass(frozen=True, slots=True)
class Audit:
    forecasts: tuple[RootForecast, ...]
    checks: tuple[AuditCheck, ...]
    warnings: tuple[str, ...]
    habits: tuple[Habit, ...] = ()


def root_forecasts(
    roots: Sequence[Root], later: ScanResult, scheduled: bool | None
) -> tuple[RootForecast, ...]:
    found, sizes = [], shares(later.tasks, later.sizes)
    for root in roots:
        tasks = [task for task in later.tasks if task.scan_unit.root == root]
        sums = bytes_by_verdict(item for item in later.items if item.root == root)
        goes, review = sums[Verdict.PURGE], sums[Verdict.REVIEW]
        size = sum(sizes[task.key] for task in tasks) if tasks else goes + review
        # Its items may share files with other roots, which count their part themselves.
        found.append(RootForecast(root, size, min(goes, size), min(review, max(0, size - goes)), scheduled))
    return tuple(sorted(found, key=lambda forecast: -forecast.remains))


def defines_terms(instructions: Mapping[str, str]) -> AuditCheck:
    name, title = "instructions", "the agent instructions define evidence and scratch"
    fix = "`hygiene init` offers a disk-budget section"
    both = [
        path
        for path, text in instructions.items()
        if re.search(r"(?i)\bevidence\b", text) and re.search(r"(?i)(?<!from )\bscratch\b", text)
    ]
    if both:
        return AuditCheck(name, title, PASS, tuple(f"{path} speaks of both" for path in both))
    if not instructions:
        return AuditCheck(name, title, FAIL, ("there is no AGENTS.md, CLAUDE.md or the like",), fix)
    evidence = tuple(f"{path} does not" for path in instructions)
    return AuditCheck(name, title, FAIL, evidence, fix)


def no_fresh_starts(instructions: Mapping[str, str]) -> AuditCheck:
    name, title = "fresh-starts", 'none says "re-run from clean" or "start fresh" unqualified'
    if not instructions:
        return AuditCheck(name, title, UNKNOWN, ("there are no instructions to read",))
    found = []
    for path, text in instructions.items():
        # A paragraph, or one entry of a list.
        for block in re.finditer(r".+(?:\n(?!\s*(?:[-*#]|\d+\.)\s).*\S.*)*", text):
            flat = block[0].replace("\n", " ")
            for phrase in _FRESH_START.finditer(flat):
                if not _QUALIFIED.search(flat) and not _FORBIDDING.search(flat[: phrase.start()]):
                    line = text.count("\n", 0, block.start() + phrase.start()) + 1
                    found.append(f'{path}:{line} says "{phrase[0]}"')
    fix = "say that it means a clean build in the same checkout; an agent reads it as a new clone"
    return _pass_or_fail(name, title, found, f"read {words.count(len(instructions), 'file')}", fix)


def is_scheduled(job: str, health: JobHealth | None, why_unknown: str) -> AuditCheck:
    """`why_unknown` says why a job without an entry of ours may run all the same."""
    name, title = f"{job}-scheduled", f"the {JOBS[job].noun} is scheduled, and has lately run"
    if health:
        return AuditCheck(name, title, _OF_JOB.get(health.state, UNKNOWN), (f"it {health.text}",), health.fix)
    if why_unknown:
        return AuditCheck(name, title, UNKNOWN, (why_unknown,))
    evidence = ("`hygiene schedule` has no entry for it",)
    return AuditCheck(name, title, FAIL, evidence, "`hygiene schedule install`")


def is_guarded(is_on: bool, is_often: bool | None, alert: AuditCheck) -> AuditCheck:
    """The guard is opt-in, so its being off fails nothing."""
    name, title = "guard", "the guard is on, and runs every 5 minutes"
    if not is_on:
        fix = "`hygiene init` offers it: on a low disk it deletes wholly proven, idle scratch"
        return AuditCheck(name, title, UNKNOWN, ("it is off, so nothing acts between weekly purges",), fix)
    if is_often is None:
        return AuditCheck(name, title, UNKNOWN, ("the scheduler cannot be read",))
    if not is_often:
        evidence = ("it is on, but no alert is scheduled that often",)
        return AuditCheck(name, title, FAIL, evidence, "`hygiene schedule install`")
    return AuditCheck(name, title, alert.result, ("the alert runs it", *alert.evidence), alert.fix)


def no_look_alike_folders(folders: Mapping[str, int]) -> AuditCheck:
    found: dict[str, tuple[int, str]] = {}
    for stem in (_without_numbers, _without_tail):
        piles: dict[tuple[str, str], list[int]] = defaultdict(list)
        for path, size in folders.items():
            piles[parent(path), stem(name_of(path))].append(size)
        for (home, pattern), sizes in piles.items():
            if len(sizes) >= _PILE:
                found[f"{home}/{pattern}"] = (
                    sum(sizes),
                    f"{len(sizes):,} folders like {home}/{pattern}, {words.size(sum(sizes))}",
                )
    fix = "have the job that makes them delete them: `hygiene run -- CMD`"
    evidence = [line for _, line in sorted(found.values(), reverse=True)]
    return _pass_or_fail(
        "siblings",
        "no automation is piling up look-alike folders",
        evidence,
        f"compared {words.count(len(folders), 'folder')}",
        fix,
    )


def _without_numbers(name: str) -> str:
    return _SERIAL.sub("*", name)


def _without_tail(name: str) -> str:
    return _without_numbers(_RANDOM_TAIL.sub("*", name))


def no_archived_scratch(items: Iterable[Item]) -> AuditCheck:
    found = [
        f"{item.path}, {words.size(item.size)}"
        for item in _scratch(items)
        if item.rule not in (file_rules.ARCHIVE.label, file_rules.DUMP.label)
        if _ARCHIVE_FOLDER.search(relative(item.path, parent(item.root.path)))
    ]
    fix = "archive the evidence alone; moving scratch frees nothing"
    return _pass_or_fail("archives", "no scratch sits in an archive folder", found, "none in the roots", fix)


def no_old_databases(items: Iterable[Item], now: float) -> AuditCheck:
    found = [
        f"{item.path}, {words.size(item.size)}, idle {words.span(now - item.newest)}"
        for item in sorted(items, key=lambda item: -item.size)
        if item.risk and item.expires <= now and not item.has_objection(Code.TRACKED)
    ]
    fix = "delete a copy when its task is done; the dashboard's preview flags each one"
    return _pass_or_fail(
        "databases", "no database copy has outlived its task", found, "none in the roots", fix
    )


def piles_up_by_design(root: Root) -> bool:
    """Whether look-alike folders are normal there: a tool's own sessions, or our receipts."""
    return bool(root.preset) and not root.behaviour.holds_repositories


def _scratch(items: Iterable[Item]) -> list[Item]:
    scratch = (
        item for item in items if item.shape is Shape.SCRATCH and not item.has_objection(Code.INSTALLED)
    )
    return sorted(scratch, key=lambda item: -item.size)


def _pass_or_fail(name: str, title: str, faults: Sequence[str], otherwise: str, fix: str) -> AuditCheck:
    if faults:
        return AuditCheck(name, title, FAIL, tuple(faults), fix)
    return AuditCheck(name, title, PASS, (otherwise,))
