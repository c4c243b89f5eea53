"""Set a machine up: what is still open, what a person answered, and the steps that follow from that."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from hygiene_tui.core.config.values import Places, RootKind
from hygiene_tui.core.errors import UsageError
from hygiene_tui.engine.scope import Scope, bare_scope, existing_folder, read_scope
from hygiene_tui.features.init import offers
from hygiene_tui.features.schedule import scheduling
from hygiene_tui.features.schedule.scheduling import Proposal
from hygiene_tui.features.schedule.upcoming import read_upcoming
from hygiene_tui.features.settings import as_configured
from hygiene_tui.harness.hooks.install import HookChange
from hygiene_tui.store import settings
from hygiene_tui.system.git import git_files
from hygiene_tui.system.places import find_repositories, shared_folders
from hygiene_tui.system.volumes import read_mounts

_SHELL_OPERATOR = re.compile(r"(?:\|\|?|&&?|;)$|\d?>|<$")


@dataclass(frozen=True, slots=True)
class Machine:
    """What is set up already."""

    scope: Scope
    jobs: frozenset[str]  # the scheduled ones
    guard_is_decided: bool  # the configuration says so, one way or the other
    alerts_are_decided: bool


@dataclass(frozen=True, slots=True)
class Answers:
    """What was agreed just now. The defaults change nothing."""

    roots: Mapping[str, RootKind] = field(default_factory=dict)  # by path, as the configuration spells it
    unattended: bool = False
    hooks: tuple[HookChange, ...] = ()
    alert_settings: Mapping[str, object] = field(default_factory=dict)  # for the [alert] table
    alerts: bool = False  # they are to go somewhere, and so to be scheduled


def read_machine(config_file: str | None) -> Machine:
    """Raises UsageError for a configuration that cannot be read. A named one need not exist yet."""
    if config_file is None or os.path.lexists(offers.config_path(config_file)):
        scope = read_scope((), config_file)
    else:
        scope = replace(bare_scope(), config_file=offers.config_path(config_file))
    return Machine(
        scope,
        jobs=frozenset(job.name for job in read_upcoming(scope, 0).jobs),
        guard_is_decided="reclaim" in settings.written_in(scope.config_file, "guard"),
        alerts_are_decided=bool(settings.written_in(scope.config_file, "alert")),
    )


def typed_roots(line: str, places: Places) -> dict[str, RootKind]:
    """Return the folders that a person typed, each with its kind. Raises UsageError."""
    roots = {}
    for name in [line] if os.path.isdir(os.path.expanduser(line)) else _words(line):
        path = existing_folder(name.removesuffix(","))
        if path in shared_folders(places):
            raise UsageError(f"{name} holds everyone's things; name a narrower folder")
        if not path.isprintable():
            raise UsageError(f"the name of {name} cannot be saved as text; name another folder")
        roots[as_configured(path, places.home)] = _kind_of(path)
    proposed = offers.proposed_roots(places)
    return {path: proposed.get(path, kind) for path, kind in roots.items()}


def _kind_of(path: str) -> RootKind:
    """A folder with repositories gets the kind that lets the least go."""
    holds_code = git_files.is_checkout(path) or find_repositories(path, read_mounts().paths)
    return RootKind.REPOS if holds_code else RootKind.TASKS


def typed_command(line: str, places: Places) -> list[str]:
    """Return the words of an alert command that a person typed. Raises UsageError."""
    program, *arguments = _words(line)
    if any(map(_SHELL_OPERATOR.match, arguments)):
        raise UsageError("the command runs without a shell; for a pipe or a redirection, type sh -c '...'")
    if not (found := shutil.which(os.path.expanduser(program))):
        raise UsageError(f"found no program named {program}; type a command, such as: mail -s disk ops")
    return [as_configured(os.path.abspath(found), places.home) if "/" in program else program, *arguments]


def _words(line: str) -> list[str]:
    try:
        return shlex.split(line)
    except ValueError:
        raise UsageError("a quote is left open; type it again") from None


def write_configuration(machine: Machine, answers: Answers) -> None:
    """Add the answers to the file, and change nothing that is in it. Raises HygieneError."""
    path, env = machine.scope.config_file, machine.scope.places.env
    if os.path.lexists(path):
        for root, kind in answers.roots.items():
            settings.add_root(path, root, kind, env)
    else:
        offers.accept(offers.SetupOffer(path, offers.configuration(answers.roots)))
    if answers.unattended and not machine.guard_is_decided:
        settings.add_settings(path, "guard", {"reclaim": True}, env)
    if answers.alert_settings:
        settings.add_settings(path, "alert", answers.alert_settings, env)


def with_guard(machine: Machine) -> Machine:
    """Return the machine as it will be once unattended cleaning is agreed."""
    if machine.guard_is_decided:
        return machine
    return replace(machine, scope=replace(machine.scope, config=replace(machine.scope.config, guard=True)))


def schedule_for(machine: Machine, answers: Answers) -> Proposal:
    """Propose only the jobs that are missing or must change, since a person may have edited the others."""
    wanted = {"alert", "purge"} if answers.unattended else {"alert"}
    jobs = wanted - machine.jobs
    if answers.unattended and machine.scope.config.guard:  # the alert must now run more often
        jobs.add("alert")
    return scheduling.propose(machine.scope, None, only=jobs)
