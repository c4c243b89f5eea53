"""What a job ran on, so that its scratch can be built again."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass

from hygiene_tui.core.tools.table import LOCKFILES
from hygiene_tui.system.git import git_files
from hygiene_tui.system.git.git_command import Git, GitError

_PATIENCE = 5  # seconds for which a job may wait to learn whether its tree is dirty


@dataclass(frozen=True, slots=True)
class Provenance:
    commit: str | None
    dirty: bool | None
    lockfiles: dict[str, str]  # name and SHA-256


def read_provenance(folder: str) -> Provenance:
    """Return the commit, tree state and lockfiles of the checkout around the folder; None where unknown."""
    checkout, commit, dirty, hashes = git_files.checkout_around(folder), None, None, {}
    if checkout:
        with suppress(GitError):
            git = Git(checkout)
            commit = git.answer("rev-parse", "--verify", "HEAD") or None
            dirty = bool(git.run("status", "--porcelain", "--ignore-submodules=dirty", timeout=_PATIENCE))
    for path in (f"{place}/{name}" for place in (checkout or folder, folder) for name in LOCKFILES):
        if os.path.isfile(path):
            with suppress(OSError), open(path, "rb") as file:
                hashes[os.path.relpath(path, folder)] = hashlib.file_digest(file, "sha256").hexdigest()
    return Provenance(commit, dirty, hashes)
