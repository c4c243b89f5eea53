"""Gather what the audit asks about, and put its answers in words."""

import glob
import os
import threading
from collections.abc import Iterable, Iterator
from dataclasses import replace

from hygiene_tui.core import words
from hygiene_tui.core.config.values import Places
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.facts.walk import PathRole, UnitFacts
from hygiene_tui.core.paths import PathSet, overlap
from hygiene_tui.core.roots import Ownership, Root, RootKind
from hygiene_tui.core.tools.agents import AGENTS, INSTRUCTIONS
from hygiene_tui.engine import scan
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.scope import Scope, declared_roots
from hygiene_tui.features.audit import checks
from hygiene_tui.features.audit.checks import Audit, AuditCheck, RootForecast
from hygiene_tui.features.audit.habits import habits
from hygiene_tui.features.schedule import schedulers
from hygiene_tui.features.schedule.health import JobState, read_health
from hygiene_tui.reports.lines import PLAIN, STRONG, Line, plain, tone_of
from hygiene_tui.reports.rows import tilde
from hygiene_tui.system import host
from hygiene_tui.system.git import git_files

_MOST_EVIDENCE = 5


def audit(context: Context, folder: str | None, cancel: threading.Event | None = None) -> Audit:
    scope, now, watched = context.scope, context.clock(), []
    if folder and not any(overlap(folder, root.path) for root in declared_roots(scope)):
        watched.append(Root(folder, RootKind.TASKS, ownership=Ownership.WATCHED, doubt="it is in no root"))
    forecast = scan.forecast(context, checks.MONTH, watched, cancel)
    listing, today = forecast.listing, forecast.today
    of_jobs, is_often, purges = _schedule(scope, now)
    instructions = _instructions(folder or scope.places.cwd, scope.places)
    of_roots = [
        checks.no_look_alike_folders(_folders(forecast.facts)),
        checks.no_archived_scratch(today.items),
        checks.no_old_databases(today.items, now),
    ]
    unread = [*listing.warnings, *(f"{task.path}: {task.problem}" for task in today.tasks if task.problem)]
    if not listing.roots:
        unread.append("there are no roots to look in")
    return Audit(
        checks.root_forecasts(listing.roots, forecast.later, purges),
        (
            checks.defines_terms(instructions),
            checks.no_fresh_starts(instructions),
            *of_jobs.values(),
            *(_unless_unread(check, unread) for check in of_roots),
            checks.is_guarded(scope.config.guard, is_often, of_jobs["alert"]),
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
        unknown = {job: checks.is_scheduled(job, None, "the scheduler cannot be read") for job in needed}
        return unknown, None, None
    by_job = {
        job: checks.is_scheduled(job, health.get(job), runs_elsewhere.get(job, ""))
        for job in (*needed, *health)
    }
    is_often = any(entry.runs_the_guard_often for entry in active)
    is_broken = "purge" in health and health["purge"].state in (JobState.FAILED, JobState.OVERDUE)
    return by_job, is_often, None if is_broken else "purge" in health


def _unless_unread(check: AuditCheck, unread: list[str]) -> AuditCheck:
    """A check cannot pass if a part of the roots could not be read."""
    if unread and check.result == checks.PASS:
        return replace(check, result=checks.UNKNOWN, evidence=tuple(unread))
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
            checks.piles_up_by_design(scan_unit.root)
            or scan_unit.loose
            or os.path.lexists(f"{scan_unit.path}/receipt.json")
        ):
            continue
        scratch = PathSet(part.path for part in facts.tree.parts if part.role is not PathRole.CHECKOUT)
        parts = (facts.tree.top, *facts.tree.parts)
        found |= {part.path: part.size for part in parts if part.is_folder and not scratch.above(part.path)}
    return found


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
    shares = (
        (forecast.expires, f"expires; goes by {deleted_by(forecast)}"),
        (forecast.needs_person, "needs review; only a person deletes it"),
        (forecast.kept, "is evidence, work or protected; nothing deletes it"),
    )
    yield from (f"    {size(count):>9}  {what}" for count, what in shares if count)


def _details(check: AuditCheck) -> Iterator[str]:
    yield from check.evidence[:_MOST_EVIDENCE]
    if len(check.evidence) > _MOST_EVIDENCE:
        yield f"and {len(check.evidence) - _MOST_EVIDENCE:,} more"
    if check.fix:
        yield f"fix: {check.fix}"
