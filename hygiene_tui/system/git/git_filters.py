"""Find content that a git filter keeps out of a commit. It is then in the LFS store, or nowhere else."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from heapq import nlargest

from hygiene_tui.core.facts.git import MOST_DIRTY_FILES, UncommittedWork
from hygiene_tui.core.paths import join, within
from hygiene_tui.core.units import MB
from hygiene_tui.system.git import git_files, lfs_filter
from hygiene_tui.system.git.git_command import GitError
from hygiene_tui.system.git.strict_git import StrictGit

_MOST_HASHES = 200
_OID = "oid sha256:([0-9a-f]{64})"


def with_filters(git: StrictGit, work: UncommittedWork, names: Sequence[str]) -> UncommittedWork:
    """Fill `filtered` and `lfs_missing`. Git calls a file unchanged though a filter left part of it out."""
    filters = {key.rpartition(".")[0][len("filter.") :] for key in git.config if key.startswith("filter.")}
    if git.compares_lfs:
        filters.add("lfs")
    if not filters or not _has_attributes(git, names):
        return work
    for filter_name in sorted(filters):
        blobs = _files_through(git, filter_name)
        oids = _lfs_oids(git) if blobs and filter_name == "lfs" and git.compares_lfs else {}
        if oids and git.answers is not None and len(work.files) < MOST_DIRTY_FILES:
            unchanged = {name: oid for name, oid in oids.items() if name not in work.files}
            git.answers["lfs", git.folder] = _known_hashes(git, unchanged)
        for name, blob in blobs.items():
            path = join(git.folder, name)
            if name in oids and _has_copy(git, path, oids[name]):
                continue  # `status` has compared it with its pointer
            if git_files.differs_from_blob(path, blob):
                return replace(work, lfs_missing=name) if name in oids else replace(work, filtered=name)
    return work


def _known_hashes(git: StrictGit, unchanged: Mapping[str, str]) -> tuple[str, ...]:
    """Return arguments that spare `lfs_filter` the biggest of these files, which match their pointers."""
    found = []
    for name, oid in unchanged.items():
        with suppress(OSError):
            info = os.lstat(path := join(git.folder, name))
            if info.st_size > MB and info.st_ctime < git.began:
                found.append((info.st_size, f"{lfs_filter.id_of(path)}:{oid}"))
    return tuple(argument for _, argument in nlargest(_MOST_HASHES, found))


def lfs_objects(git: StrictGit) -> set[str]:
    return {name for _, _, names in os.walk(_store(git)) for name in names if len(name) == 64}


def lfs_objects_added_by(git: StrictGit, commits: Collection[str]) -> set[str]:
    if not commits:
        return set()
    options = ("--no-show-signature", "--no-textconv", "--no-ext-diff", "--no-color", "--format=", "--root")
    changes = git.run("log", "--no-walk", "--ignore-missing", *options, "-p", f"-G^{_OID}", *commits, "--")
    return set(re.findall(rf"^\+{_OID}", changes, re.MULTILINE))


def _has_attributes(git: StrictGit, names: Sequence[str]) -> bool:
    settings = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    files = (
        f"{git.folder}/.gitattributes",
        f"{git.common_dir}/info/attributes",
        f"{settings}/git/attributes",
        "/etc/gitattributes",
    )
    return (
        "core.attributesfile" in git.config
        or any(map(os.path.exists, files))
        or any(name.endswith(".gitattributes") for name in names)
    )


def _files_through(git: StrictGit, name: str) -> dict[str, str]:
    """Return the blob of each tracked file that goes through that filter."""
    entries = git.run("ls-files", "-z", "--stage", "--", f":(attr:filter={name})").split("\0")[:-1]
    return {file: details.split()[1] for details, _, file in (entry.partition("\t") for entry in entries)}


def _lfs_oids(git: StrictGit) -> dict[str, str]:
    """Return the object that each staged pointer names."""
    options = ("--no-textconv", "--no-color", "--no-line-number", "--no-column", "--no-recurse-submodules")
    with suppress(GitError):  # finding none is an error to git
        found = git.run("grep", "--cached", "-zaE", *options, f"^{_OID}$", "--", ":(attr:filter=lfs)")
        return dict(re.findall(rf"([^\0]+)\0{_OID}\n", found))
    return {}


def _store(git: StrictGit) -> str:
    return os.path.realpath(os.path.join(git.common_dir, git.config.get("lfs.storage") or "lfs", "objects"))


def _has_copy(git: StrictGit, path: str, oid: str) -> bool:
    copy = os.path.realpath(f"{_store(git)}/{oid[:2]}/{oid[2:4]}/{oid}")
    if git.own_dir != git.common_dir and (within(copy, git.folder) or within(copy, git.own_dir)):
        return False  # it would go with the worktree
    with suppress(OSError):
        return os.path.getsize(copy) == os.lstat(path).st_size
    return False
