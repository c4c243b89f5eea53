"""Propose the scheduled jobs for this machine, install them, and remove them."""

import os
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from hygiene_tui.actions.remove import remove_own_file
from hygiene_tui.core.errors import HygieneError, UsageError, cause
from hygiene_tui.engine.scope import Scope
from hygiene_tui.features.schedule import entries, environment, schedulers
from hygiene_tui.features.schedule.entries import JOBS, JobDefinition, ScheduleEntry
from hygiene_tui.store import launcher
from hygiene_tui.system.host import read_text


@dataclass(frozen=True, slots=True)
class ScheduleProposal:
    """What `install` would write, beside what is there."""

    backend: str
    jobs: tuple[JobDefinition, ...]
    texts: dict[str, str]  # the entries and their launcher, by the file that each goes in
    present: dict[str, str]  # the same, as that backend holds them now
    active: bool
    obstacle: str  # why installing would change more, or less, than the person may expect
    metrics_file: str | None


def propose(
    scope: Scope, backend: str | None, metrics_file: str | None = None, only: Collection[str] = JOBS
) -> ScheduleProposal:
    """Without a `metrics_file`, the one that is scheduled stays so. Jobs not in `only` stay as they are."""
    installed = schedulers.installed(scope.places)
    backend = backend or (installed[0].backend if installed else schedulers.fitting_backend())
    if not backend:
        raise HygieneError("found neither a systemd user session nor crontab; install cron, and try again")
    in_backend = [entry for entry in installed if entry.backend == backend]
    metrics_file = metrics_file or next(
        (entry.option("--output") for entry in in_backend if entry.job == "metrics"), None
    )
    config = [] if scope.discovers else ["--config", scope.config_file]
    script = launcher.path_in(scope.places.state)
    # The entry itself names the interpreter, so that no purge takes its environment for unused.
    # -P: never import from the working folder.
    program = [os.path.abspath(sys.executable), "-P", "-m", "hygiene_tui"]
    jobs = tuple(job for job in entries.jobs(scope.config.guard, metrics_file) if job.name in only)
    texts = _joined(
        schedulers.texts_for(
            backend, scope.places, job, ["/bin/sh", script, job.name, *program, *job.arguments, *config]
        )
        for job in jobs
    )
    texts[script] = launcher.script(environment.job_variables(scope))
    if others := {entry.backend for entry in installed} - {backend}:
        obstacle = f"it is already installed with {min(others)}; run `hygiene schedule remove` first"
    elif not config and any("--config" in entry.text for entry in in_backend):
        obstacle = "it was installed with --config; pass that again, or run `hygiene schedule remove` first"
    else:
        obstacle = environment.engine_problem(scope)
    replaced = [entry for entry in in_backend if entry.job in only]
    active = all(entry.active for entry in replaced)
    return ScheduleProposal(backend, jobs, texts, _texts_of(replaced), active, obstacle, metrics_file)


def present(scope: Scope, only: str | None = None) -> dict[str, dict[str, str]]:
    """Return what each backend holds, by file."""
    installed = schedulers.installed(scope.places, only)
    by_backend: dict[str, list[ScheduleEntry]] = {}
    for entry in installed:
        by_backend.setdefault(entry.backend, []).append(entry)
    return {backend: _texts_of(found) for backend, found in by_backend.items()}


def install(proposal: ScheduleProposal) -> None:
    if proposal.obstacle:
        raise UsageError(proposal.obstacle)
    texts = dict(proposal.texts)
    script = next(filter(launcher.is_launcher, texts))
    text = texts.pop(script)
    try:
        if proposal.texts != proposal.present:  # or the record of its runs would begin again
            launcher.write(script, text)
    except OSError as error:
        raise HygieneError(f"cannot write {script}: {cause(error)}") from None
    if proposal.jobs:
        schedulers.install(proposal.backend, [job.name for job in proposal.jobs], texts)


def access_warnings(scope: Scope, proposal: ScheduleProposal) -> list[str]:
    """Return the lines to say after an install, about folders that its jobs may not read."""
    return environment.launchd_warnings(scope) if proposal.backend == "launchd" else []


def remove(scope: Scope, backend: str) -> None:
    """The jobs' output stays."""
    scripts = list(filter(launcher.is_launcher, present(scope, backend).get(backend, {})))
    schedulers.remove(backend, scope.places)
    for script in scripts:
        remove_own_file(script)


def _texts_of(found: Sequence[ScheduleEntry]) -> dict[str, str]:
    scripts = {
        entry.launcher: text for entry in found if launcher.OURS in (text := read_text(entry.launcher))
    }
    return _joined(entry.texts for entry in found) | scripts


def _joined(parts: Iterable[Mapping[str, str]]) -> dict[str, str]:
    """Cron has all jobs in one file."""
    texts: dict[str, str] = {}
    for part in parts:
        for where, text in part.items():
            texts[where] = texts.get(where, "") + text
    return texts
