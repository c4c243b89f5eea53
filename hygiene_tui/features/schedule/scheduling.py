"""What to schedule on this machine, and what is scheduled."""

import os
import sys
from dataclasses import dataclass

from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.paths import within
from hygiene_tui.core.tools.agents import AGENT_FOLDER_VARIABLES
from hygiene_tui.core.tools.table import CACHE_VARIABLES
from hygiene_tui.engine.scope import Scope
from hygiene_tui.features.schedule import entries, schedulers

# A scheduler starts from a bare environment, and must find the same roots, state and git as we do.
_CARRIED = (
    *(
        "HOME",
        "XDG_CONFIG_HOME",
        "XDG_STATE_HOME",
        "XDG_DATA_HOME",
        "XDG_CACHE_HOME",
        "TMPDIR",
        "DOCKER_HOST",
    ),
    *AGENT_FOLDER_VARIABLES,
    *sorted(CACHE_VARIABLES),
)


@dataclass(frozen=True, slots=True)
class Proposal:
    backend: str
    texts: dict[str, str]
    present: dict[str, dict[str, str]]  # what each backend holds now
    active: bool
    obstacle: str  # why installing would change more than the person may expect


def present(scope: Scope, only: str | None = None) -> dict[str, dict[str, str]]:
    backends = [only] if only else entries.BACKENDS
    return {backend: found for backend in backends if (found := schedulers.installed(backend, scope.places))}


def active_jobs(scope: Scope) -> set[str]:
    return {job for backend in entries.BACKENDS for job in schedulers.active_jobs(backend, scope.places)}


def propose(scope: Scope, backend: str | None) -> Proposal:
    now = present(scope)
    backend = backend or next(iter(now), None) or schedulers.fitting_backend()
    if not backend:
        raise HygieneError(
            "found neither a systemd user session nor crontab; install cron, or pass --backend"
        )
    env = dict(scope.places.env)
    if (scratch := env.get("HYGIENE_SCRATCH")) and within(scope.places.temp, os.path.realpath(scratch)):
        env.pop("TMPDIR", None)  # a run's own, and gone in a moment
    settings = [
        f"{name}={env[name]}" for name in dict.fromkeys((*_CARRIED, *scope.config.variables)) if env.get(name)
    ]
    config = [] if scope.discovers else ["--config", scope.config_file]
    program = ["/usr/bin/env", f"PATH={schedulers.search_path(scope.config.alert_command)}", *settings]
    if "=" in sys.executable:
        program.append("nice")  # or `env` would take the interpreter for a setting
    # -P: never import from the folder that the scheduler starts us in.
    program += [os.path.abspath(sys.executable), "-P", "-m", "hygiene_tui"]
    entries.check_words([*program, *config], backend)
    commands = {job.name: [*program, *job.arguments, *config] for job in entries.SCHEDULED_JOBS}
    obstacle = ""
    if others := now.keys() - {backend}:
        obstacle = f"it is already installed with {min(others)}; run `hygiene schedule remove` first"
    elif not config and any("--config" in text for text in now.get(backend, {}).values()):
        obstacle = "it was installed with --config; pass that again, or run `hygiene schedule remove` first"
    active = len(schedulers.active_jobs(backend, scope.places)) == len(entries.SCHEDULED_JOBS)
    texts = schedulers.texts_for(backend, scope.places, commands, scope.config.guard)
    return Proposal(backend, texts, now, active, obstacle)


def install(proposal: Proposal) -> None:
    schedulers.install(proposal.backend, proposal.texts)


def remove(scope: Scope, backend: str) -> None:
    schedulers.remove(backend, scope.places)
