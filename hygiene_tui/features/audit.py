"""`hygiene audit`: what would remain a month after every agent stopped, and which habits fill the disk.

Each check passes, fails or is unknown, with its evidence and a fix.
"""

import glob
import hashlib
import os
import re
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from hygiene_tui.core import words
from hygiene_tui.core.config.values import Config, Places
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.facts.walk import MeasuredPath, PathRole, UnitFacts
from hygiene_tui.core.item import Item, ItemType
from hygiene_tui.core.ledger import ByteLedger, bytes_by_task, bytes_by_verdict
from hygiene_tui.core.loss import LossCategory
from hygiene_tui.core.objection import Code, Verdict
from hygiene_tui.core.paths import PathSet, join, name_of, overlap, parent, relative
from hygiene_tui.core.policy.decisions import loss_category
from hygiene_tui.core.roots import Ownership, Root, RootKind
from hygiene_tui.core.rules import file_rules
from hygiene_tui.core.snapshot import ScanResult
from hygiene_tui.core.tools.agents import AGENTS, INSTRUCTIONS
from hygiene_tui.core.tools.table import ECOSYSTEMS
from hygiene_tui.core.units import DAY, MB
from hygiene_tui.engine import scan
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.scope import Scope, declared_roots
from hygiene_tui.features.schedule import schedulers
from hygiene_tui.features.schedule.entries import JOBS
from hygiene_tui.features.schedule.health import JobHealth, JobState, read_health
from hygiene_tui.reports.lines import PLAIN, STRONG, Line, plain, tone_of
from hygiene_tui.reports.rows import tilde
from hygiene_tui.system import host
from hygiene_tui.system.git import git_files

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
_LEAST_COUNT, _LEAST_SIZE = 3, 10 * MB  # for a habit
_MOST_EVIDENCE = 5


@dataclass(frozen=True, slots=True)
class Habit:
    name: str
    count: int
    size: int
    text: str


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


def audit(context: Context, folder: str | None, cancel: threading.Event | None = None) -> Audit:
    scope, now, watched = context.scope, context.clock(), []
    if folder and not any(overlap(folder, root.path) for root in declared_roots(scope)):
        watched.append(
            Root(folder, RootKind.TASKS, ownership=Ownership.WATCHED, review_reason="it is in no root")
        )
    forecast = scan.forecast(context, MONTH, watched, cancel)
    listing, today = forecast.listing, forecast.today
    of_jobs, is_often, purges = _schedule(scope, now)
    instructions = _instructions(folder or scope.places.cwd, scope.places)
    of_roots = [
        no_look_alike_folders(_folders(forecast.facts)),
        no_archived_scratch(today.items),
        no_old_databases(today.items, now),
    ]
    unread = [*listing.warnings, *(f"{task.path}: {task.problem}" for task in today.tasks if task.problem)]
    if not listing.roots:
        unread.append("there are no roots to scan")
    return Audit(
        root_forecasts(listing.roots, forecast.later, purges),
        (
            defines_terms(instructions),
            no_fresh_starts(instructions),
            *of_jobs.values(),
            *(_unless_unread(check, unread) for check in of_roots),
            is_guarded(scope.config.guard, is_often, of_jobs["alert"]),
        ),
        (*listing.warnings, *context.problems),
        tuple(habits(forecast.facts, today, scope.config)),
    )


def _schedule(scope: Scope, now: float) -> tuple[dict[str, AuditCheck], bool | None, bool | None]:
    """Return each job's check, whether the alert runs often, and whether a purge will; None if unknown."""
    needed, active, runs_elsewhere = ("purge", "alert"), [], {}
    try:
        if scope.machine.has_services:
            active = [entry for entry in schedulers.installed(scope.places) if entry.active]
        health = {entry.job: read_health(entry, now) for entry in active}
        for job in needed:
            if job in health or not scope.machine.has_services:
                continue
            if where := schedulers.runs_elsewhere(job, scope.places):
                runs_elsewhere[job] = (
                    f"{where} seems to run it; only the runs of `hygiene schedule` are recorded"
                )
    except HygieneError:
        unknown = {job: is_scheduled(job, None, "the scheduler cannot be read") for job in needed}
        return unknown, None, None
    by_job = {
        job: is_scheduled(job, health.get(job), runs_elsewhere.get(job, "")) for job in (*needed, *health)
    }
    is_often = any(entry.runs_the_guard_often for entry in active)
    is_broken = "purge" in health and health["purge"].state in (JobState.FAILED, JobState.OVERDUE)
    return by_job, is_often, None if is_broken else "purge" in health


def _unless_unread(check: AuditCheck, unread: list[str]) -> AuditCheck:
    """A check cannot pass if a part of the roots could not be read."""
    if unread and check.result == PASS:
        return replace(check, result=UNKNOWN, evidence=tuple(unread))
    return check


def _instructions(folder: str, places: Places) -> dict[str, str]:
    tops = dict.fromkeys([folder, git_files.checkout_around(folder) or folder])
    patterns = [f"{glob.escape(top)}/{name}" for top in tops for name in INSTRUCTIONS]
    for tool in AGENTS.values():
        home = glob.escape(tool.home.find(places.home, places.env))
        if tool.instructions:
            patterns.append(f"{home}/{tool.instructions[0]}")
    paths = (path for pattern in patterns for path in sorted(glob.glob(pattern)) if os.path.isfile(path))
    return {path: host.read_text(path).replace("\r\n", "\n") for path in paths}


def _folders(walked: Iterable[UnitFacts]) -> dict[str, int]:
    """Return the size of each task, and of each checkout inside one, by path."""
    found: dict[str, int] = {}
    for facts in walked:
        scan_unit = facts.scan_unit
        if (
            piles_up_by_design(scan_unit.root)
            or scan_unit.top_level_only
            or os.path.lexists(f"{scan_unit.path}/receipt.json")
        ):
            continue
        scratch = PathSet(part.path for part in facts.tree.parts if part.role is not PathRole.CHECKOUT)
        parts = (facts.tree.top, *facts.tree.parts)
        found |= {part.path: part.size for part in parts if part.is_folder and not scratch.above(part.path)}
    return found


# The forecast and the checks


def root_forecasts(
    roots: Sequence[Root], later: ScanResult, scheduled: bool | None
) -> tuple[RootForecast, ...]:
    found, sizes = [], bytes_by_task(later.tasks, later.sizes)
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
        if item.display.risk and item.expires <= now and not item.has_objection(Code.TRACKED)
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
        item
        for item in items
        if item.item_type is ItemType.SCRATCH and not item.has_objection(Code.INSTALLED)
    )
    return sorted(scratch, key=lambda item: -item.size)


def _pass_or_fail(name: str, title: str, faults: Sequence[str], otherwise: str, fix: str) -> AuditCheck:
    if faults:
        return AuditCheck(name, title, FAIL, tuple(faults), fix)
    return AuditCheck(name, title, PASS, (otherwise,))


# The habits that cost space


def habits(facts: Iterable[UnitFacts], found: ScanResult, config: Config) -> list[Habit]:
    """Return the costliest first."""
    candidates = (*_copies(facts), *_checkouts(found, config))
    costly = (habit for habit in candidates if habit.count >= _LEAST_COUNT and habit.size >= _LEAST_SIZE)
    return sorted(costly, key=lambda habit: -habit.size)


def _copies(facts: Iterable[UnitFacts]) -> Iterator[Habit]:
    """Yield the installs that were made from the same lockfile, and share nothing."""
    sharing_advice = [cure for ecosystem in ECOSYSTEMS for cure in ecosystem.sharing_advice]
    alike = defaultdict[tuple[str, str, bytes], dict[str, MeasuredPath]](dict)
    unshared = (part for unit in facts for part in unit.tree.parts if 2 * part.linked < part.size)
    for part in unshared:
        for cure in (cure for cure in sharing_advice if part.rule and part.rule.label == cure.rule):
            if text := host.read_text(join(parent(part.path), cure.lockfile), 50 * MB):
                digest = hashlib.sha256(text.encode(errors="replace")).digest()
                alike[cure.copy, cure.advice, digest][part.path] = part
                break
    for (copy, advice, _), parts in alike.items():
        size = sum(part.size - part.linked for part in parts.values())
        said = f"{words.count(len(parts), copy)} of one lockfile cost {words.size(size)}; {advice}"
        yield Habit("copies", len(parts), size, f"{said} (such as {min(parts, key=len)})")


def _checkouts(found: ScanResult, config: Config) -> Iterator[Habit]:
    finished = [item for item in found.items if loss_category(item) is LossCategory.FINISHED]
    clones = [item for item in found.items if item.kind == "clones"]
    expire = "" if config.merged_worktree_age is not None else ", or set `merged_max_age` under [worktrees]"
    for name, items, what, cure in (
        ("finished-worktrees", finished, "finished worktree", f"remove each as its branch merges{expire}"),
        ("clones", clones, "second clone", "`git worktree add` would share their history"),
    ):
        size = ByteLedger(found.items).freed_with(items)
        yield Habit(
            name, len(items), size, f"{words.count(len(items), what)} cost {words.size(size)}; {cure}"
        )


# The report's text


def deleted_by(forecast: RootForecast) -> str:
    if not forecast.expires:
        return "only a person" if forecast.needs_person else "nothing"
    if forecast.scheduled is None:
        return "unknown"
    return "the weekly purge" if forecast.scheduled else "`hygiene purge`, not scheduled"


def lines(audit: Audit, home: str) -> Iterator[Line]:
    remains = words.size(sum(forecast.remains for forecast in audit.forecasts))
    today = words.size(sum(forecast.size for forecast in audit.forecasts))
    yield [(f"If every agent stopped today, {remains} of {today} would still be here in a month.", STRONG)]
    if audit.habits:
        yield plain("")
        yield plain("The habits behind it:")
        yield from (plain(f"  {habit.text}") for habit in audit.habits[:_MOST_EVIDENCE])
    for forecast in audit.forecasts:
        if forecast.size:
            yield from map(plain, _forecast_lines(forecast, home))
    yield plain("")
    for check in audit.checks:
        yield [
            ("  ", PLAIN),
            (f"{check.result:<7}", tone_of(check.result, PLAIN)),
            (f"  {check.title}", PLAIN),
        ]
        yield from (plain(f"           {line}") for line in _details(check))


def _forecast_lines(forecast: RootForecast, home: str) -> Iterator[str]:
    root, size = forecast.root, words.size
    yield ""
    yield (
        f"  {tilde(root.path, home)} ({root.preset or root.kind}): "
        f"{size(forecast.remains)} of {size(forecast.size)} remains"
    )
    bytes_by_task = (
        (forecast.expires, f"expires; goes by {deleted_by(forecast)}"),
        (forecast.needs_person, "needs review; only a person deletes it"),
        (forecast.kept, "is evidence, work or protected; nothing deletes it"),
    )
    yield from (f"    {size(count):>9}  {what}" for count, what in bytes_by_task if count)


def _details(check: AuditCheck) -> Iterator[str]:
    yield from check.evidence[:_MOST_EVIDENCE]
    if len(check.evidence) > _MOST_EVIDENCE:
        yield f"and {len(check.evidence) - _MOST_EVIDENCE:,} more"
    if check.fix:
        yield f"fix: {check.fix}"
