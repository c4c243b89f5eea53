"""The `receipt.json` that a run leaves beside its evidence: writing it, listing past runs, and their text.

The field names of `Receipt` and `Residue` are released keys.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from hygiene_tui.actions.run_work import Uncommitted, uncommitted_text
from hygiene_tui.core import words
from hygiene_tui.core.config.values import Places
from hygiene_tui.core.facts.runs import AgentSession, Pin, Run, RunState
from hygiene_tui.core.paths import join, name_of, rebased, within
from hygiene_tui.core.tools.table import LOCKFILES
from hygiene_tui.engine.context import Context
from hygiene_tui.harness.runs.fallback_home import fallback_places
from hygiene_tui.reports.purge_text import when
from hygiene_tui.store.files import DAMAGE, write_atomically
from hygiene_tui.store.json_files import JsonFile, decode, encode, to_text
from hygiene_tui.store.runs import RunRecords
from hygiene_tui.system import host
from hygiene_tui.system.git import git_files
from hygiene_tui.system.git.git_command import Git, GitError

_GIT_STATUS_TIMEOUT = 5  # seconds; the job waits for this before it starts


@dataclass(frozen=True, slots=True)
class Residue:
    """One thing that a run left behind."""

    what: str
    where: str
    whose: str
    why: str
    size_bytes: int
    remedy: str


@dataclass(frozen=True, slots=True)
class Receipt:
    id: str
    owner: str
    command: tuple[str, ...]
    cwd: str
    commit: str | None
    lockfiles: dict[str, str]
    started: float
    seconds: float
    status: int | None
    stopped_by: str | None
    peak_bytes: int
    mount: str
    df_delta_bytes: int | None
    processes_stopped: tuple[str, ...]  # their names
    scratch_kept: bool
    residue: tuple[Residue, ...]
    pinned: tuple[Pin, ...] = ()
    evidence_copied: tuple[str, ...] = ()  # links into scratch, replaced by what they pointed at
    name: str | None = None
    dirty: bool | None = None  # the checkout had uncommitted changes at the start; None if unknown
    unexplained_bytes: int = 0  # lost by the disk outside the task folder, when that is a lot
    uncommitted: tuple[Uncommitted, ...] = ()
    peak_memory_bytes: int = 0
    peak_processes: int = 0


def write_receipt(folder: str, receipt: Receipt) -> None:
    text = to_text(encode(receipt), indent=2)
    write_atomically(f"{folder}/receipt.json", text + "\n", follow=False)


@dataclass(frozen=True, slots=True)
class Provenance:
    """What a job ran on, so that its scratch can be built again."""

    commit: str | None
    dirty: bool | None
    lockfiles: dict[str, str]  # name and SHA-256


def read_provenance(folder: str) -> Provenance:
    """Return the commit, tree state and lockfiles of the checkout around the folder; None where unknown."""
    checkout = git_files.checkout_around(folder)
    commit, dirty, hashes = None, None, {}
    if checkout:
        with suppress(GitError):
            git = Git(checkout)
            commit = git.answer("rev-parse", "--verify", "HEAD") or None
            dirty = bool(
                git.run("status", "--porcelain", "--ignore-submodules=dirty", timeout=_GIT_STATUS_TIMEOUT)
            )
    for path in (f"{place}/{name}" for place in (checkout or folder, folder) for name in LOCKFILES):
        if os.path.isfile(path):
            with suppress(OSError), open(path, "rb") as file:
                hashes[os.path.relpath(path, folder)] = hashlib.file_digest(file, "sha256").hexdigest()
    return Provenance(commit, dirty, hashes)


_MOST_ROOTS = 100
_RUN_ID = re.compile(r"\d{6}-\d{4}-[a-z2-7]{6}(?:-.+)?")


@dataclass(frozen=True, slots=True)
class PastRun:
    """The fields after `started` are None until the run has a receipt."""

    id: str
    folder: str
    state: str  # "finished", or a RunState
    command: tuple[str, ...]
    started: float
    name: str | None = None
    seconds: float | None = None
    status: int | None = None
    stopped_by: str | None = None
    peak_bytes: int | None = None
    commit: str | None = None
    dirty: bool | None = None
    residue: int | None = None  # how many things it left behind


def remember_root(places: Places, root: str) -> None:
    """Note a folder other than the usual one, so that its runs are listed too."""

    def with_root(known: list[str]) -> list[str]:
        others = [other for other in known if other != root]
        return [*others, root][-_MOST_ROOTS:]

    if root != places.runs:
        _roots_file(places.state).try_update(with_root)


def list_runs(context: Context, most: int, root: str | None = None) -> list[PastRun]:
    """Return the newest runs first, from `root` or from every root that has been used."""
    places = context.scope.places
    roots = [places.runs, *_roots_file(places.state).read_or_empty()]
    unfinished = [run for run in context.runs() if not isinstance(run, AgentSession)]
    if fallback := fallback_places(places):
        roots += [fallback.runs, *_roots_file(fallback.state).read_or_empty()]
        unfinished += RunRecords(fallback.state).read()
    records = {run.folder: run for run in unfinished if root in (None, os.path.dirname(run.folder))}
    folders = set(records)
    for searched in [root] if root else roots:
        folders.update(_task_folders(searched))
    found: list[PastRun] = []
    for folder in sorted(folders, key=name_of, reverse=True):
        # An id orders runs only to the minute, so the rest of the last minute is read too.
        if len(found) >= most and name_of(folder)[:11] != found[-1].id[:11]:
            break
        if run := _read(folder, records.get(folder)):
            found.append(run)
    return sorted(found, key=lambda run: run.started, reverse=True)[:most]


def _task_folders(root: str) -> Iterator[str]:
    with suppress(OSError):
        yield from (join(root, name) for name in os.listdir(root) if _RUN_ID.fullmatch(name))


def _read(folder: str, record: Run | None) -> PastRun | None:
    """Return the run as its receipt describes it, or else as its record does."""
    with suppress(*DAMAGE):
        receipt = json.loads(host.read_text(join(folder, "receipt.json")))
        derived = {
            "id": name_of(folder),
            "folder": folder,
            "state": RunState.KEPT.value if record and record.state is RunState.KEPT else "finished",
            "residue": len(receipt["residue"]),
        }
        return decode(receipt | derived, PastRun, required=("seconds", "peak_bytes"))
    return PastRun(record.id, folder, record.state, record.command, record.started) if record else None


def _roots_file(state: str) -> JsonFile[list[str]]:
    return JsonFile(f"{state}/run-roots.json", list[str], key="roots", empty=[])


def left_behind_lines(receipt: Receipt, run: Run) -> Iterator[str]:
    if receipt.scratch_kept:
        yield f"kept the scratch of the failed job, to expire in 2 d: {run.scratch}"
    for pin in receipt.pinned:
        yield f"only the worktree {pin.worktree} held a commit; it is now {pin.ref} in {pin.repository}"
    if receipt.uncommitted:
        yield uncommitted_text(receipt.uncommitted)
    for residue in receipt.residue:
        what = f"{residue.what} at {residue.where} ({words.size(residue.size_bytes)}, owner {residue.whose})"
        yield f"left behind: {what}: {residue.why}; {residue.remedy}"


def summary(receipt: Receipt, run: Run) -> str:
    parts = [f"{words.span(receipt.seconds)}, peak {words.size(receipt.peak_bytes)}"]
    if receipt.processes_stopped:
        parts.append(f"stopped {words.some(receipt.processes_stopped, 5)}")
    if copied := [name_of(path) for path in receipt.evidence_copied]:
        parts.append(f"copied {words.some(copied)} out of scratch")
    if receipt.unexplained_bytes:
        parts.append(
            f"{receipt.mount} lost {words.size(receipt.unexplained_bytes)} more than the task folder"
            " explains, so this job or another wrote outside it"
        )
    return "; ".join([*parts, f"evidence and receipt in {run.folder}"])


def listing(runs: Sequence[PastRun], home: str) -> list[str]:
    if not runs:
        return ["No runs yet. `hygiene run -- CMD` starts one."]
    rows = [
        (
            when(run.started),
            _ending(run),
            "" if run.seconds is None else words.span(run.seconds),
            "" if run.peak_bytes is None else words.size(run.peak_bytes),
            (run.commit or "")[:8] + (" dirty" if run.dirty else ""),
            _shortened(run.name or " ".join(run.command)),
            rebased(run.folder, home, "~") if within(run.folder, home) else run.folder,
        )
        for run in runs
    ]
    return words.table([("STARTED", "ENDED", "TOOK", "PEAK", "COMMIT", "JOB", "FOLDER"), *rows], "<<>><<<")


def _ending(run: PastRun) -> str:
    if run.seconds is None:
        return run.state
    how = run.stopped_by or ("ok" if run.status == 0 else f"status {run.status}")
    if run.state == RunState.KEPT:
        return f"{how}, scratch kept"
    return f"{how}, residue" if run.residue else how


def _shortened(text: str) -> str:
    return text if len(text) <= 32 else f"{text[:31]}…"
