"""What a job ran on, so that its scratch can be built again."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass

from hygiene_tui.system.git import git_files
from hygiene_tui.system.git.git_command import Git, GitError

_LOCKFILES = (
    *("package-lock.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock", "bun.lockb"),
    *("uv.lock", "poetry.lock", "Pipfile.lock", "pdm.lock", "requirements.txt"),
    *("Cargo.lock", "go.sum", "Gemfile.lock", "composer.lock", "Package.resolved", "gradle.lockfile"),
)


@dataclass(frozen=True, slots=True)
class Origin:
    commit: str | None
    lockfiles: dict[str, str]  # name and SHA-256


def read_origin(folder: str) -> Origin:
    checkout, commit, hashes = git_files.checkout_around(folder), None, {}
    if checkout:
        with suppress(GitError):
            commit = Git(checkout).run("rev-parse", "--verify", "HEAD").strip()
    for path in (f"{place}/{name}" for place in (checkout or folder, folder) for name in _LOCKFILES):
        if os.path.isfile(path):
            with suppress(OSError), open(path, "rb") as file:
                hashes[os.path.relpath(path, folder)] = hashlib.file_digest(file, "sha256").hexdigest()
    return Origin(commit, hashes)
