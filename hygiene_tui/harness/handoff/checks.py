"""Run a handoff's five checks (build, tests, progress, artifacts, startup), and grade the modules."""

import os
import re
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.facts.walk import ScanUnit
from hygiene_tui.core.paths import join, upwards, within
from hygiene_tui.core.policy.environments import is_environment
from hygiene_tui.core.roots import RootKind, found_root
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.named_paths import read_units
from hygiene_tui.harness.handoff import progress
from hygiene_tui.harness.handoff.artifacts import find_artifacts
from hygiene_tui.harness.handoff.check_runner import run_check
from hygiene_tui.harness.handoff.project import (
    COMMANDS,
    FILE,
    ProjectListing,
    ProjectSettings,
    handoff_setting,
    list_project,
    listed,
)
from hygiene_tui.harness.handoff.results import (
    CHECKS,
    DELETION,
    MARKER,
    Check,
    CheckResult,
    ComparedWith,
    Finding,
    Handoff,
    HandoffRecord,
    ModuleGrade,
    Severity,
    drift,
    handoffs_file,
)
from hygiene_tui.harness.handoff.stray import scratch_rule
from hygiene_tui.system import host
from hygiene_tui.system.git import git_files
from hygiene_tui.system.git.git_command import Git, GitError

RULE = (
    "From 100, a failed check costs 50, an error 15, a warning 8, and a marker 1 (20 at most)."
    " While the project's build or tests fail, a module that their output names has failed,"
    " unless its own check passes, and every other module loses 15."
)
_MODULE_PARENTS = ("src", "packages", "apps", "crates", "services", "libs", "internal", "cmd")


def project_around(folder: str) -> str:
    """Return the nearest folder of this checkout, going up, that has a project file; else the folder."""
    top = git_files.checkout_around(folder) or folder
    for above in upwards(folder):
        if within(above, top) and os.path.isfile(join(above, FILE)):
            return above
    return folder


def last_results(context: Context, candidates: Iterable[str]) -> dict[str, HandoffRecord | None]:
    """Return every project that has had a handoff and still exists, and the candidates that have not."""
    stored = handoffs_file(context.scope.places.state).read_or_empty()
    known = {folder: records[-1] for folder, records in stored.items() if os.path.isdir(folder)}
    return {**dict.fromkeys(candidates), **known}


def past_results(context: Context, folder: str) -> list[HandoffRecord]:
    """Return the project's recorded handoffs, oldest first."""
    return handoffs_file(context.scope.places.state).read_or_empty().get(folder, [])


def run_handoff(
    context: Context,
    folder: str,
    project: ProjectSettings,
    step: Callable[[str], None],
    stop: threading.Event,
    *,
    grade: bool = False,
) -> Handoff:
    """Run the checks and record the result. Raises HygieneError, recording nothing, once `stop` is set."""
    state = context.scope.places.state
    store = handoffs_file(state)
    earlier = store.read_or_empty().get(folder, [])
    # Before any command runs: a build makes files that are newer than the progress file.
    checks, started = {"progress": _progress(context, folder, project, earlier)}, context.clock()
    for name in COMMANDS:
        if name in project.commands:
            step(name)
        checks[name] = _command(state, name, project, folder, stop)
    modules = _check_modules(state, project, folder, step, stop) if grade else {}
    if stop.is_set():
        raise HygieneError("the handoff was stopped")
    step("artifacts")
    listing, since, findings = ProjectListing(folder, ()), ComparedWith(), list[Finding]()
    try:
        listing = _list_project(context, folder)
        since, findings = find_artifacts(listing, project, state)
        checks["artifacts"] = _artifacts(findings)
    except GitError as error:
        checks["artifacts"] = Check("artifacts", CheckResult.UNCHECKED, str(error))
    if deleted := [finding.path for finding in findings if finding.kind == DELETION]:
        fault = f"{project.progress} does not mention the deletion of {words.some(deleted, 2)}"
        checks["progress"] = Check("progress", CheckResult.FAIL, fault)
    results = tuple(checks[name] for name in CHECKS)
    commit = listing.git.commit if listing.git else ""
    if grade and not modules:
        modules = dict.fromkeys(_default_modules(listing.files), CheckResult.UNCHECKED)
    grades = _graded(
        modules,
        project_checks=results,
        files=listing.files,
        findings=findings,
        before=next((record.scores for record in reversed(earlier) if record.scores), {}),
    )
    scores = {module.path: module.score for module in grades}
    record = HandoffRecord(context.clock(), results, scores, started, commit)
    store.try_update(lambda old: {**old, folder: [*old.get(folder, []), record]})
    progress_text = host.read_text(join(folder, project.progress), 10**8) if project.progress else ""
    return Handoff(
        folder=folder,
        record=record,
        earlier=tuple(earlier),
        since=since,
        findings=tuple(findings),
        branch=listing.git.branch if listing.git else None,
        progress=progress.read_stages(progress_text),
        modules=grades,
        drift=tuple(drift(results, earlier)),
        warnings=(store.problem,) if store.problem else (),
    )


def _check_modules(
    state: str, project: ProjectSettings, folder: str, step: Callable[[str], None], stop: threading.Event
) -> dict[str, CheckResult]:
    """Run the check of each module that the project declares."""
    results = dict.fromkeys(project.modules, CheckResult.UNCHECKED)
    for path, command in project.modules.items():
        step(path)
        if command:
            results[path] = run_check(state, path, command, folder, project.timeout, stop).result
    return results


def _not_run(name: str, project: ProjectSettings) -> Check:
    if name in project.not_applicable:
        return Check(name, CheckResult.NOT_APPLICABLE, "does not apply to this project")
    fix = f"add {handoff_setting(name)} under [handoff] in {FILE}, or {name} = false if it does not apply"
    return Check(name, CheckResult.UNCHECKED, fix)


def _command(state: str, name: str, project: ProjectSettings, folder: str, stop: threading.Event) -> Check:
    if name not in project.commands or stop.is_set():
        return _not_run(name, project)
    command = project.commands[name]
    if name == "startup":
        return run_check(state, name, command, folder, project.startup_timeout, stop, ready=project.ready)
    return run_check(state, name, command, folder, project.timeout, stop)


def _list_project(context: Context, folder: str) -> ProjectListing:
    """Return the listing, in which a wholly proven environment is no uncommitted work. Raises GitError."""
    listing = list_project(folder)
    if not (listing.git and listing.git.work.untracked):
        return listing
    top = listing.git.path
    untracked = listed(Git(top), top, "--others", "--directory", "--exclude-standard")
    if not any(is_environment(scratch_rule(join(top, name.rstrip("/")))) for name in untracked):
        return listing
    unit = ScanUnit(found_root(top, RootKind.WORKTREE, "handoff"), top)
    (read,) = read_units(context, [unit])
    return replace(listing, git=read.facts.git.get(top, listing.git))


def _progress(
    context: Context, folder: str, project: ProjectSettings, earlier: Sequence[HandoffRecord]
) -> Check:
    if not project.progress:
        return _not_run("progress", project)
    try:
        listing = _list_project(context, folder)
    except GitError:
        listing = ProjectListing(folder, ())
    return progress.check_progress(listing, project.progress, earlier)


def _artifacts(findings: Sequence[Finding]) -> Check:
    faults = [
        finding.path
        for finding in findings
        if finding.severity is not Severity.INFO and finding.kind != DELETION
    ]
    if not faults:
        return Check("artifacts", CheckResult.PASS, "nothing stale")
    where = words.some(list(dict.fromkeys(faults)))
    return Check("artifacts", CheckResult.FAIL, f"{words.count(len(faults), 'finding')}: {where}")


def _default_modules(files: Sequence[str]) -> list[str]:
    """Return the top folders; under `src`, `packages` and the like, the next level."""
    modules = set()
    for path in files:
        if path.startswith("."):
            continue
        *folders, _ = path.split("/")
        depth = 2 if folders and folders[0] in _MODULE_PARENTS else 1
        modules.add("/".join(folders[:depth]) or ".")
    return sorted(modules)


def _graded(
    own_checks: Mapping[str, CheckResult],
    *,
    project_checks: Sequence[Check],
    files: Sequence[str],
    findings: Sequence[Finding],
    before: Mapping[str, int],
) -> tuple[ModuleGrade, ...]:
    """Return the modules, worst first, scored by RULE."""
    deepest_first = sorted(own_checks, key=len, reverse=True)
    broken = [
        check
        for check in project_checks
        if check.name in ("build", "tests") and check.result is CheckResult.FAIL
    ]

    def module_of(path: str) -> str:
        return next((module for module in deepest_first if within(path, module)), ".")

    file_counts, modules = Counter(map(module_of, files)), []
    for path, result in own_checks.items():
        if result is CheckResult.UNCHECKED and path != ".":
            names_a_file = re.compile(rf"(?<![\w.-]){re.escape(path)}/\w").search
            if any(names_a_file(check.output) for check in broken):
                result = CheckResult.FAIL
        own = [finding for finding in findings if module_of(finding.path) == path]
        errors = sum(finding.severity is Severity.ERROR for finding in own)
        warnings = sum(finding.severity is Severity.WARNING for finding in own)
        markers = sum(finding.kind == MARKER for finding in own)
        score = 100 - 15 * errors - 8 * warnings - min(markers, 20)
        if result is CheckResult.FAIL:
            score -= 50
        elif broken:
            score -= 15
        modules.append(
            ModuleGrade(
                path=path,
                files=file_counts[path],
                faults=errors + warnings,
                markers=markers,
                check=result,
                score=max(0, score),
                before=before.get(path),
            )
        )
    return tuple(sorted(modules, key=lambda module: (module.score, module.path)))
