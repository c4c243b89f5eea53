"""Gather the findings for the `artifacts` check: what the work left, what was there before, and TODOs.

This only reads.
"""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from hygiene_tui.core.facts.processes import carried_by
from hygiene_tui.core.paths import PathSet, join, relative, upwards, within
from hygiene_tui.core.policy.git_objections import changes
from hygiene_tui.harness.handoff import left_behind, new_findings
from hygiene_tui.harness.handoff.project import ProjectListing, ProjectSettings
from hygiene_tui.harness.handoff.results import MARKER, WRITTEN_BY_US, ComparedWith, Finding, Severity
from hygiene_tui.harness.handoff.stray import is_ignored, split_stray_files, stray_lines
from hygiene_tui.store.baselines import baseline_of
from hygiene_tui.store.runs import RunRecords
from hygiene_tui.system import host
from hygiene_tui.system.git import git_files
from hygiene_tui.system.git.git_command import Git
from hygiene_tui.system.processes import in_use, process_table, session_facts

_MARKER = re.compile(r"\b(TODO|FIXME|HACK|XXX)\b")
_MAX_MARKERS, _MAX_BYTES = 2000, 10**8


def find_artifacts(
    listing: ProjectListing, project: ProjectSettings, state: str
) -> tuple[ComparedWith, list[Finding]]:
    """Return what the project was compared with, and the findings, worst first. Raises GitError."""
    since, new = _new_findings(listing.folder, state)
    names = [name for name in listing.files if not is_ignored(name, project.ignore)]
    untracked = set(names) - listing.tracked
    found, others = split_stray_files(listing.folder, names, untracked)
    new_keys, uncommitted = {finding.key for finding in new}, PathSet(untracked)
    older = [
        # Without a session nothing dates an untracked file, so it counts as new.
        finding if not since.session and uncommitted.below(finding.path) else _from_before(finding)
        for finding in found
        if finding.key not in new_keys
    ]
    conflicts: list[Finding] = []
    markers: list[Finding] = []
    for name in others:
        text = _text(join(listing.folder, name))
        # Whoever left a conflict, and whenever, the project is not fit to hand over.
        in_file = stray_lines(name, text, only_conflicts=True)
        conflicts += (conflict for conflict in in_file if conflict.key not in new_keys)
        if name != project.progress:
            markers += islice(_markers(name, text), _MAX_MARKERS - len(markers))
    with_errors = {finding.path for finding in (*new, *conflicts) if finding.severity is Severity.ERROR}
    findings = [
        *_unfinished(listing, with_errors),
        *conflicts,
        *left_behind.sparing_what_is_in_use(listing.folder, [*new, *older]),
        *_of_git(listing, since),
        *_alive_in(listing.folder, new),
        *markers,
    ]
    return since, sorted(findings, key=lambda finding: list(Severity).index(finding.severity))


def _new_findings(folder: str, state: str) -> tuple[ComparedWith, list[Finding]]:
    """Judge since the start of the session that we run in, else of the newest, else since the merge base."""
    top, runs = git_files.checkout_around(folder) or folder, RunRecords(state).sessions()
    for run in sorted(runs, key=lambda session: (carried_by(os.environ, session), session.started))[::-1]:
        if run.project == top and (start := baseline_of(state, run).read_or_empty()):
            if not new_findings.is_usable(folder, start):
                break
            found = new_findings.findings_since(folder, start.seen_from(relative(folder, top)), strict=True)
            for other in filter(session_facts.has_agent, runs):  # whose servers are still in use
                if other.session_id != run.session_id:
                    found = [
                        finding
                        for finding in found
                        if not (finding.pid and left_behind.is_of_session(finding.pid, other, runs))
                    ]
            return ComparedWith(start.commit, run.session_id, start.time), found
    commit, found = new_findings.findings_since_merge_base(folder)
    return ComparedWith(commit), found


def _unfinished(listing: ProjectListing, reported: set[str]) -> Iterator[Finding]:
    """Yield the merge or the like that is under way, and each file that git holds as unmerged."""
    if not listing.git:
        return
    operation = git_files.operation(git_files.git_dirs(listing.git.path)[0])
    if operation not in ("", "git command"):  # an editor's `git status` takes the lock too
        yield Finding(
            Severity.ERROR, f"{operation} under way", ".", "finish or abort it; `git status` says how"
        )
    entries = Git(listing.git.path).run("ls-files", "-z", "--unmerged").split("\0")[:-1]
    for path in sorted({join(listing.git.path, entry.partition("\t")[2]) for entry in entries}):
        if (name := relative(path, listing.folder)) not in reported:
            yield Finding(Severity.ERROR, "unmerged file", name, "resolve it, then `git add` it")


def _from_before(finding: Finding) -> Finding:
    return replace(finding, severity=Severity.INFO, detail="it was there before this work")


def _text(path: str) -> str:
    """Return the file's text, or nothing for a link or a binary. A lockfile's conflict can lie far in."""
    if os.path.islink(path) or b"\0" in host.read_bytes(path, 8000):
        return ""
    return host.read_text(path, _MAX_BYTES)


def _markers(name: str, text: str) -> Iterator[Finding]:
    text = text[: 10**6]
    if not text.startswith(WRITTEN_BY_US) and _MARKER.search(text):
        for number, line in enumerate(text.split("\n"), start=1):
            if (found := _MARKER.search(line)) and len(line) < 500:
                yield Finding(Severity.INFO, MARKER, name, line[found.start() :].strip()[:80], number)


def _of_git(listing: ProjectListing, since: ComparedWith) -> Iterator[Finding]:
    top = listing.git.path if listing.git else listing.folder
    folders = (folder for folder in upwards(listing.folder) if within(folder, top))
    if not any(os.path.isfile(join(folder, ".gitignore")) for folder in folders):
        fix = "add one, so that build output stays out of git"
        harmless = since.session or (since.commit and listing.tracked.issuperset(listing.files))
        yield Finding(Severity.INFO if harmless else Severity.WARNING, "no .gitignore", ".gitignore", fix)
    if listing.git and listing.git.dirty:
        yield Finding(Severity.INFO, "uncommitted work", ".", changes(listing.git))


def _alive_in(folder: str, reported: Sequence[Finding]) -> Iterator[Finding]:
    """Yield the other processes that work in the folder, apart from those of our own pipeline."""
    servers = {finding.pid for finding in reported}
    uses = {use.pid: use for use in in_use.read_uses(thorough=False).inside(folder) if not use.ours}
    for pid, use in uses.items():
        if pid not in servers and not process_table.in_our_pipeline(pid):
            ports = "".join(f", listening on :{port}" for port in process_table.listening_ports(pid))
            where = "." if use.path == folder else relative(use.path, folder)
            yield Finding(Severity.INFO, "process", where, f"{use.name}, pid {pid}{ports}")
