"""What a handoff finds in a project: new litter, older debris, and information. This only reads."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from hygiene_tui.core.paths import PathSet, join, relative, upwards, within
from hygiene_tui.core.policy.git_objections import changes
from hygiene_tui.features.handoff import debris, litter
from hygiene_tui.features.handoff.project_file import ProjectSettings
from hygiene_tui.features.handoff.project_listing import ProjectListing
from hygiene_tui.features.handoff.results import MARKER, WRITTEN_BY_US, ComparedWith, Finding, Severity
from hygiene_tui.features.sessions.records import latest_session, project_of
from hygiene_tui.store.files import DAMAGE
from hygiene_tui.system import host
from hygiene_tui.system.processes import in_use, process_table

_MARKER = re.compile(r"\b(TODO|FIXME|HACK|XXX)\b")
_MOST_MARKERS = 2000


def find_artifacts(
    listing: ProjectListing, project: ProjectSettings, state: str
) -> tuple[ComparedWith, list[Finding]]:
    """Return what the project was compared with, and the findings, worst first. Raises GitError."""
    since, new = _new_litter(listing.folder, state)
    names = [name for name in listing.files if not debris.is_ignored(name, project.ignore)]
    untracked = set(names) - listing.tracked
    found, others = debris.find_debris(listing.folder, names, untracked)
    keys, uncommitted = {finding.key for finding in new}, PathSet(untracked)
    older = [
        finding if not since.session and uncommitted.below(finding.path) else _from_before(finding)
        for finding in found
        if finding.key not in keys
    ]
    markers = (it for name in others if name != project.progress for it in _markers(listing.folder, name))
    every = [
        *new,
        *older,
        *_of_git(listing, since),
        *_alive_in(listing.folder, new),
        *islice(markers, _MOST_MARKERS),
    ]
    return since, sorted(every, key=lambda finding: list(Severity).index(finding.severity))


def _new_litter(folder: str, state: str) -> tuple[ComparedWith, list[Finding]]:
    top, baseline = project_of(folder), None
    if session := latest_session(state, folder):
        with suppress(*DAMAGE):
            baseline = litter.Baseline.from_json(session.baseline).seen_from(relative(folder, top))
    if session and baseline and litter.is_usable(folder, baseline):
        since = ComparedWith(baseline.commit, session.id, session.started)
        return since, litter.litter_since(folder, baseline, strict=True)
    commit, found = litter.litter_since_merge_base(folder)
    return ComparedWith(commit), found


def _from_before(finding: Finding) -> Finding:
    return replace(finding, severity=Severity.INFO, detail="it was there before this work")


def _markers(top: str, name: str) -> Iterator[Finding]:
    path = join(top, name)
    text = "" if os.path.islink(path) else host.read_text(path)
    if "\0" not in text and not text.startswith(WRITTEN_BY_US) and _MARKER.search(text):
        for number, line in enumerate(text.split("\n"), start=1):
            if (found := _MARKER.search(line)) and len(line) < 500:
                yield Finding(Severity.INFO, MARKER, name, line[found.start() :].strip()[:80], number)


def _of_git(listing: ProjectListing, since: ComparedWith) -> Iterator[Finding]:
    top = listing.git.path if listing.git else listing.folder
    folders = (each for each in upwards(listing.folder) if within(each, top))
    if not any(os.path.isfile(join(each, ".gitignore")) for each in folders):
        fix = "add one, so that build output stays out of git"
        harmless = since.session or (since.commit and listing.tracked.issuperset(listing.files))
        yield Finding(Severity.INFO if harmless else Severity.WARNING, "no .gitignore", ".gitignore", fix)
    if listing.git and listing.git.dirty:
        yield Finding(Severity.INFO, "uncommitted work", ".", changes(listing.git))


def _alive_in(folder: str, reported: Sequence[Finding]) -> Iterator[Finding]:
    """Yield the other processes that work in the folder, apart from those of our own pipeline."""
    servers = {finding.identity.partition("@")[0] for finding in reported}
    uses = {use.pid: use for use in in_use.read_uses(thorough=False).inside(folder) if not use.ours}
    for pid, use in uses.items():
        if str(pid) not in servers and not process_table.in_our_pipeline(pid):
            ports = "".join(f", listening on :{port}" for port in process_table.listening_ports(pid))
            where = "." if use.path == folder else relative(use.path, folder)
            yield Finding(Severity.INFO, "process", where, f"{use.name}, pid {pid}{ports}")
