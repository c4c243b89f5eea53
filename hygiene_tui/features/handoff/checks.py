"""The five clean-state checks."""

import os
import threading
from collections.abc import Callable, Iterable
from dataclasses import replace

from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError, UsageError, cause
from hygiene_tui.core.paths import join, upwards, within
from hygiene_tui.core.units import MINUTE
from hygiene_tui.engine.context import Context
from hygiene_tui.features.handoff import project_file as projects
from hygiene_tui.features.handoff import project_files as files
from hygiene_tui.features.handoff import results as model
from hygiene_tui.features.handoff.artifacts import find_artifacts
from hygiene_tui.features.handoff.check_runner import run_check
from hygiene_tui.features.handoff.history import handoffs_file
from hygiene_tui.features.handoff.project_file import Project
from hygiene_tui.features.handoff.results import Check, CheckResult, Finding, Handoff, HandoffRecord, Severity
from hygiene_tui.features.init.templates import handoff_setting
from hygiene_tui.store.files import write_atomically
from hygiene_tui.system import host
from hygiene_tui.system.git import git_files
from hygiene_tui.system.git.git_command import GitError

_SAME_MOMENT = 1.0


def project_around(folder: str) -> str:
    """A stop hook may be run from any folder of the project."""
    top = git_files.checkout_around(folder) or folder
    inside = (each for each in upwards(folder) if within(each, top))
    return next((each for each in inside if os.path.isfile(join(each, projects.FILE))), folder)


read_project = projects.load_project


def last_results(context: Context, candidates: Iterable[str]) -> dict[str, HandoffRecord | None]:
    """Every project that has had a handoff and still exists, and the candidates that have not."""
    stored = handoffs_file(context.scope.places.state).read_or_empty()
    known = {folder: records[-1] for folder, records in stored.items() if os.path.isdir(folder)}
    return {**dict.fromkeys(candidates), **known}


def run_handoff(
    context: Context,
    folder: str,
    project: Project,
    step: Callable[[str], None],
    stop: threading.Event,
    grade: bool = False,
) -> Handoff:
    store = handoffs_file(context.scope.places.state)
    earlier = store.read_or_empty().get(folder, [])
    # Before any command runs: a build makes files that are newer than the progress file.
    checks, started = {"progress": _progress(_listing(folder)[0], project, earlier)}, context.clock()
    for name in projects.COMMANDS:
        step(name)
        checks[name] = _command(name, project, folder, stop)
    modules = {}
    for path, command in project.modules.items() if grade else ():
        step(path)
        modules[path] = (
            run_check(path, command, folder, project.timeout, stop).result
            if command
            else CheckResult.UNCHECKED
        )
    if stop.is_set():
        raise HygieneError("the handoff was stopped")
    step("artifacts")
    listing, problem = _listing(folder)
    findings = [] if problem else find_artifacts(listing, project.ignore, project.progress)
    checks["artifacts"] = (
        Check("artifacts", CheckResult.UNCHECKED, problem) if problem else _artifacts(findings)
    )
    before = next((record.scores for record in reversed(earlier) if record.scores), {})
    modules = modules or dict.fromkeys(
        model.modules_of(listing.files) if grade else (), CheckResult.UNCHECKED
    )
    graded = model.graded(modules, listing.files, findings, before)
    record = HandoffRecord(
        context.clock(),
        tuple(checks[name] for name in model.CHECKS),
        {it.path: it.score for it in graded},
        started,
    )
    store.try_update(lambda old: {**old, folder: [*old.get(folder, []), record]})
    return Handoff(
        folder,
        record,
        tuple(findings),
        listing.git.branch if listing.git else None,
        listing.git.commit if listing.git else "",
        model.read_progress(host.read_text(join(folder, project.progress)) if project.progress else ""),
        graded,
        tuple(model.drift(record.checks, earlier)),
        tuple(filter(None, [store.problem])),
    )


def check_writable(path: str) -> None:
    """Before the checks, which take minutes."""
    if not os.path.isdir(os.path.dirname(os.path.abspath(path))):
        raise UsageError(f"the folder of {path} does not exist; create it, or name another file")
    if os.path.lexists(path) and not (
        os.path.isfile(path) and (files.is_ours(path) or not os.path.getsize(path))
    ):
        raise UsageError(f"{path} exists, and hygiene did not write it; name another file, or remove it")


def write_page(path: str, text: str) -> None:
    check_writable(path)
    try:
        write_atomically(os.path.abspath(path), f"{model.WRITTEN_BY_US}\n{text}", 0o666)
    except OSError as error:
        raise HygieneError(f"cannot write {path}: {cause(error)}") from None


def _listing(folder: str) -> tuple[files.Listing, str]:
    try:
        return files.list_project(folder), ""
    except GitError as error:
        return files.Listing(folder, ()), str(error)


def _not_configured(name: str) -> Check:
    return Check(
        name, CheckResult.UNCHECKED, f"add {handoff_setting(name)} under [handoff] in {projects.FILE}"
    )


def _command(name: str, project: Project, folder: str, stop: threading.Event) -> Check:
    if name not in project.commands or stop.is_set():
        return _not_configured(name)
    if name == "startup":
        return run_check(name, project.commands[name], folder, project.startup_timeout, stop, project.ready)
    return run_check(name, project.commands[name], folder, project.timeout, stop)


def _progress(listing: files.Listing, project: Project, earlier: list[HandoffRecord]) -> Check:
    name = project.progress
    if not name:
        return _not_configured("progress")
    path, failed = join(listing.folder, name), Check("progress", CheckResult.FAIL)
    if not host.read_text(path).strip():
        return replace(failed, detail=f"{name} is missing or empty; write what is done and what is next")
    if not listing.files:
        return Check("progress", CheckResult.UNCHECKED, "git cannot list the project's files")
    newest, work = files.newest_work(
        listing, (name, projects.FILE), [(it.started, it.time) for it in earlier]
    )
    behind = newest - os.stat(path).st_mtime
    later = files.committed_since(listing, name)
    # In a fresh clone the mtimes are only the order of the checkout, so there the commits decide.
    as_cloned = later == [] and listing.git and not listing.git.dirty and behind < MINUTE
    if behind > _SAME_MOMENT and not as_cloned:
        return replace(
            failed, detail=f"{name} is {words.span(behind)} older than {work}; bring it up to date"
        )
    if (later := [each for each in later or () if each != projects.FILE]) and behind > -_SAME_MOMENT:
        return replace(
            failed, detail=f"{words.some(later, 2)} was committed after {name}; bring it up to date"
        )
    return Check("progress", CheckResult.PASS, f"{name} is no older than the work")


def _artifacts(findings: list[Finding]) -> Check:
    faults = [finding.path for finding in findings if finding.severity is not Severity.INFO]
    if faults:
        return Check(
            "artifacts", CheckResult.FAIL, f"{words.count(len(faults), 'finding')}: {words.some(faults)}"
        )
    return Check("artifacts", CheckResult.PASS, "nothing stale")
