"""Read a project's progress file, and judge whether it is up to date."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from hygiene_tui.core import words
from hygiene_tui.core.paths import PathSet, join, relative, within
from hygiene_tui.core.tools.agents import INSTRUCTION_FILES
from hygiene_tui.core.units import MINUTE
from hygiene_tui.harness.handoff.project import FILE, ProjectListing, is_ours
from hygiene_tui.harness.handoff.results import Check, CheckResult, HandoffRecord
from hygiene_tui.system import host
from hygiene_tui.system.git.git_command import Git, GitError

DONE, IN_PROGRESS, NOT_STARTED = STAGES = ("Done", "In progress", "Not started")
_STAGE_WORDS = (
    (NOT_STARTED, r"not started|to ?-?do|next|backlog|planned|remaining|pending|not done|not pass"),
    (IN_PROGRESS, r"in[ -]progress|doing|current|wip|ongoing|started|blocked|active"),
    (DONE, r"done|complete|finished|shipped|pass(?:ing|ed|es)?\b|verified"),
)
_BULLET = re.compile(r"\s*(?:[-*+]|\d+[.)])\s+(?:\[(.)\]\s*)?(\S.*)")
_TITLE_KEYS = ("title", "name", "feature", "description", "behavior", "id")
_STATUS_KEYS = ("status", "state", "passes", "passing", "done", "completed")
_SETTINGS = (FILE, ".gitignore", *INSTRUCTION_FILES)  # changing these is not work to record
_SAME_MOMENT = 1.0


def read_stages(text: str) -> dict[str, list[str]]:
    """Return the entries under each of STAGES, from a JSON list of features or a Markdown list."""
    stages: dict[str, list[str]] = {stage: [] for stage in STAGES}
    try:
        entries = list(_json_entries(_parsed(text)))
    except (ValueError, RecursionError):
        entries = list(_markdown_entries(text))
    for stage, entry in entries:
        stages[stage].append(entry)
    return stages


def check_progress(listing: ProjectListing, name: str, earlier: Sequence[HandoffRecord]) -> Check:
    if not listing.files and os.path.exists(join(listing.folder, name)):
        return Check("progress", CheckResult.UNCHECKED, "git cannot list the project's files")
    if fault := _unreadable(listing.folder, name) or _out_of_date(listing, name, earlier):
        return Check("progress", CheckResult.FAIL, fault)
    return Check("progress", CheckResult.PASS, f"{name} is no older than the work")


def _unreadable(folder: str, name: str) -> str:
    text = host.read_text(join(folder, name), 10**8)
    if not text.strip():
        return f"{name} is missing or empty; write what is done and what is next"
    try:
        _parsed(text if name.endswith(".json") else "[]")
    except (ValueError, RecursionError) as error:
        return f"{name} is not valid JSON ({error}); fix it"
    return ""


def _out_of_date(listing: ProjectListing, name: str, earlier: Sequence[HandoffRecord]) -> str:
    handoffs = [(record.started, record.time) for record in earlier]
    newest, work = _newest_work(listing, (name, *_SETTINGS), handoffs)
    behind = newest - os.stat(join(listing.folder, name)).st_mtime
    committed = _committed_since(listing, name)
    later = [path for path in committed or () if path not in _SETTINGS]
    # In a fresh clone the mtimes are only the order of the checkout, so there the commits decide.
    as_cloned = committed is not None and not later and listing.git and not listing.git.dirty
    if behind > _SAME_MOMENT and not (as_cloned and behind < MINUTE):
        return f"{name} is {words.span(behind)} older than {work}; bring it up to date"
    if later and behind > -_SAME_MOMENT:
        return f"{words.some(later, 2)} was committed after {name}; bring it up to date"
    return ""


def _parsed(text: str) -> object:
    return json.loads(text.lstrip("\ufeff"))


def _stage_named_by(text: str) -> str:
    plain = text.lower().replace("_", " ").replace("not-", "not ")
    return next((stage for stage, pattern in _STAGE_WORDS if re.search(rf"\b(?:{pattern})", plain)), "")


def _json_entries(value: object, key: str = "") -> Iterator[tuple[str, str]]:
    """Yield each object that has a status, at any depth. One without a title is known by its key."""
    if isinstance(value, list):
        for element in value:
            yield from _json_entries(element)
    elif isinstance(value, dict):
        status = next((value[name] for name in _STATUS_KEYS if isinstance(value.get(name), str | bool)), None)
        inner = [entry for name, child in value.items() for entry in _json_entries(child, name)]
        title = next((str(value[name]) for name in _TITLE_KEYS if value.get(name)), key)
        if inner or status is None or not title:
            yield from inner
        elif isinstance(status, bool):
            yield (DONE if status else NOT_STARTED), title
        else:
            yield _stage_named_by(status) or NOT_STARTED, title


def _markdown_entries(text: str) -> Iterator[tuple[str, str]]:
    """Yield each list entry by its checkbox, else by the heading above it."""
    heading = ""
    for line in text.splitlines():
        if bullet := _BULLET.match(line):
            box, entry = bullet.groups()
            unticked = IN_PROGRESS if heading == IN_PROGRESS else NOT_STARTED
            if stage := {None: heading, "x": DONE, "X": DONE, " ": unticked}.get(box, IN_PROGRESS):
                yield stage, entry.strip()
        elif line.startswith(("#", "**")) or line.rstrip().endswith(":"):
            heading = _stage_named_by(line)


def _newest_work(
    listing: ProjectListing, besides: tuple[str, ...], checks: list[tuple[float, float]]
) -> tuple[float, str]:
    """Return the newest file's time and name.

    Proven environments are passed over, and so are untracked files that were written while `checks` ran.
    """
    times = []
    environments = PathSet(path for path, _ in listing.git.folders.environments) if listing.git else PathSet()
    for name in set(listing.files) - set(besides):
        if environments.above(join(listing.folder, name)):
            continue
        with suppress(OSError):
            mtime = os.lstat(join(listing.folder, name)).st_mtime
            if name in listing.tracked or not any(start - 0.01 <= mtime <= end for start, end in checks):
                times.append((mtime, name))
    for mtime, name in sorted(times, reverse=True):
        if not is_ours(join(listing.folder, name)):
            return mtime, name
    return 0, ""


def _committed_since(listing: ProjectListing, name: str) -> list[str] | None:
    """Return the files committed after this one. None if git cannot say, or it has changed since."""
    if not listing.git or name not in listing.tracked:
        return None
    path = join(listing.folder, name)
    with suppress(GitError):
        git = Git(listing.git.path)
        if not git.run("--literal-pathspecs", "status", "--porcelain", "--", path):
            last = git.run("--literal-pathspecs", "rev-list", "-1", "HEAD", "--", path).strip()
            changed = git.run("diff-tree", "-r", "-z", "--name-only", last, "HEAD").split("\0")[:-1]
            paths = (join(listing.git.path, file) for file in changed)
            return [
                relative(path, listing.folder)
                for path in paths
                if within(path, listing.folder) and not is_ours(path)
            ]
    return None
