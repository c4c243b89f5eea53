"""The `receipt.json` that a run leaves beside its evidence. The field names here are its released keys."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass

from hygiene_tui.actions.salvage import Uncommitted
from hygiene_tui.core.facts.runs import Pin
from hygiene_tui.core.tools.table import LOCKFILES
from hygiene_tui.store.files import write_atomically
from hygiene_tui.store.json_files import encode, to_text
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
