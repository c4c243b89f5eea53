"""Debris in a project. This only reads."""

import fnmatch
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache

from hygiene_tui.core.paths import join, name_of, relative, upwards, within
from hygiene_tui.core.policy.git_objections import changes
from hygiene_tui.features.handoff.project_files import Listing, scratch_rule
from hygiene_tui.features.handoff.results import WRITTEN_BY_US, Finding, Severity
from hygiene_tui.system import host
from hygiene_tui.system.processes import in_use, process_table

_DEBRIS = (
    ("swap file", re.compile(r"\..+\.sw[a-p]|.+\.sw[op]|#.+#|\.#.+")),
    ("backup file", re.compile(r".+(?:\.(?:bak|orig|rej|old|backup)|~)")),
    ("temp file", re.compile(r".+\.(?:tmp|temp)|nohup\.out|core\.\d+")),
)
_LOG = re.compile(r".+\.log(?:\.\d+)?")
_SOURCES = frozenset(("src", "lib", "app", "source", "pkg", "internal", "cmd"))
_OUTPUT = frozenset(("dist", "build", "out", "target"))
# Committed files in these are someone's test input or another project's, whatever they are called.
_SAMPLES = re.compile(
    r"(?:^|/)_*(?:tests?|spec|fixtures?|test_?data|snapshots|examples?|samples?|vendor|third_party)_*/"
)
_LOG_HOMES = re.compile(r"(?:^|/)\.?(?:logs?|evidence|reports?|results?|artifacts|docs?)/")
_MARKER = re.compile(r"\b(TODO|FIXME|HACK|XXX)\b")
_MOST_MARKERS = 2000


def find_artifacts(listing: Listing, ignore: Sequence[str], progress: str) -> list[Finding]:
    def ignored(name: str) -> bool:
        return any(fnmatch.fnmatchcase(each, glob.rstrip("/")) for glob in ignore for each in upwards(name))

    findings: dict[tuple[str, str], Finding] = {}
    markers: list[Finding] = []
    built = cache(lambda folder, tracked: _is_built(listing.folder, folder, tracked))
    for name in (name for name in listing.files if not ignored(name)):
        tracked = name in listing.tracked
        fault = None
        if not (tracked and _SAMPLES.search(name)):
            folders = reversed(list(upwards(name))[1:])
            output = next((folder for folder in folders if built(folder, tracked)), None)
            fault = _output(output, tracked) if output else _stray_file(name)
        if fault:
            earlier = findings.get((fault.path, fault.kind))
            size = _size(join(listing.folder, name)) + (earlier.size if earlier else 0)
            findings[fault.path, fault.kind] = Finding(
                fault.severity, fault.kind, fault.path, fault.detail, size=size
            )
        elif len(markers) < _MOST_MARKERS and name != progress:
            markers += _markers(listing.folder, name)
    every = [*findings.values(), *_of_git(listing), *_alive_in(listing.folder), *markers]
    return sorted(every, key=lambda finding: list(Severity).index(finding.severity))


def _is_built(top: str, folder: str, tracked: bool) -> bool:
    *above, name = folder.split("/")
    if name in ("node_modules", "__pycache__"):
        return True
    if name in _OUTPUT and _SOURCES.intersection(above) and (name == "dist" or not tracked):
        return True
    return not tracked and scratch_rule(join(top, folder)) is not None


def _output(folder: str, tracked: bool) -> Finding:
    fix = (
        "it is committed; `git rm -r --cached` it, and ignore it"
        if tracked
        else "delete it, or add it to .gitignore"
    )
    return Finding(Severity.ERROR, "build output", folder, fix)


def _stray_file(path: str) -> Finding | None:
    name = name_of(path)
    for kind, pattern in _DEBRIS:
        if pattern.fullmatch(name):
            return Finding(Severity.WARNING, kind, path, "delete it, or add it to .gitignore")
    if _LOG.fullmatch(name) and (path.split("/")[0] in _SOURCES or not _LOG_HOMES.search(path)):
        return Finding(
            Severity.WARNING, "log", path, "a log among the sources; move it to the evidence, or ignore it"
        )
    return None


def _size(path: str) -> int:
    with suppress(OSError):
        return os.lstat(path).st_size
    return 0


def _markers(top: str, name: str) -> Iterator[Finding]:
    path = join(top, name)
    text = "" if os.path.islink(path) else host.read_text(path)
    if "\0" not in text and not text.startswith(WRITTEN_BY_US) and _MARKER.search(text):
        for number, line in enumerate(text.split("\n"), start=1):
            if (found := _MARKER.search(line)) and len(line) < 500:
                yield Finding(Severity.INFO, "marker", name, line[found.start() :].strip()[:80], number)


def _of_git(listing: Listing) -> Iterator[Finding]:
    top = listing.git.path if listing.git else listing.folder
    if not any(
        os.path.isfile(join(each, ".gitignore")) for each in upwards(listing.folder) if within(each, top)
    ):
        yield Finding(
            Severity.WARNING, "no .gitignore", ".gitignore", "add one, so that build output stays out of git"
        )
    if listing.git and listing.git.dirty:
        yield Finding(Severity.INFO, "uncommitted work", ".", changes(listing.git))


def _alive_in(folder: str) -> Iterator[Finding]:
    uses = in_use.read_uses(thorough=False).inside(folder)
    # The other commands of our own pipeline are no residue.
    for use in {
        use.pid: use for use in uses if not use.ours and not process_table.in_our_pipeline(use.pid)
    }.values():
        ports = "".join(f", listening on :{port}" for port in process_table.listening_ports(use.pid))
        where = "." if use.path == folder else relative(use.path, folder)
        yield Finding(Severity.INFO, "process", where, f"{use.name}, pid {use.pid}{ports}")
