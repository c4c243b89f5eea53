"""Measure the files that git ignores in a checkout, and find those that exist nowhere else."""

import filecmp
import os
import stat
from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import replace

from hygiene_tui.core.errors import cause
from hygiene_tui.core.facts.git import GitState, IgnoredFiles
from hygiene_tui.core.facts.unproven import ENTRY_BYTES, Unproven, UnprovenFile, Valuable
from hygiene_tui.core.paths import join, name_of, rebased, relative
from hygiene_tui.core.rules import file_rules
from hygiene_tui.system.git import git_files


def with_ignored_measured(git: GitState, other: str, mounts: Container[str], listed: bool) -> GitState:
    """Return the state with the sum of its ignored files, and with `listed` each of them.

    A file is not unique if the `other` checkout has the same bytes in the same place.
    """
    files, unique, valuables = [], [], dict[Valuable, str]()
    scratch = set(git.folders.scratch)
    try:
        for entry in git.ignored_files.paths:
            for path, info in _files_in(entry, scratch, mounts):
                files.append(UnprovenFile(ENTRY_BYTES + info.st_size, path, info.st_mtime))
                is_only_copy = stat.S_ISREG(info.st_mode) and not _has_duplicate(path, git.path, other)
                if not is_only_copy or git_files.is_litter(path):
                    continue
                unique.append(entry)
                valuable = file_rules.valuable(name_of(path))
                if not valuable and file_rules.looks_like_work(relative(entry, git.path), name_of(path)):
                    valuable = Valuable.PRECIOUS
                if valuable:
                    valuables[valuable] = min(path, valuables.get(valuable, path))
    except OSError as error:
        return replace(git, error=git.error or f"its ignored files cannot be read: {cause(error)}")
    unproven = Unproven.of(files, valuables, listed)
    ignored_files = IgnoredFiles(git.ignored_files.paths, tuple(dict.fromkeys(unique)), unproven)
    return replace(git, ignored_files=ignored_files)


def _files_in(
    top: str, scratch: Container[str], mounts: Container[str]
) -> Iterator[tuple[str, os.stat_result]]:
    """Yield its files and links. Scratch, mounts and other checkouts are judged apart."""
    waiting = [top]
    while waiting:
        with suppress(FileNotFoundError):
            if (path := waiting.pop()) in scratch or path in mounts:
                continue
            info = os.lstat(path)
            if not stat.S_ISDIR(info.st_mode):
                yield path, info
            elif ".git" not in (names := os.listdir(path)) or not git_files.is_checkout(path):
                waiting += (join(path, name) for name in names)


def _has_duplicate(path: str, checkout: str, other_checkout: str) -> bool:
    if not other_checkout:
        return False
    copy = rebased(path, checkout, other_checkout)
    with suppress(OSError):
        # One that is reached through a link may lead back here, or into something that goes too.
        return os.path.realpath(copy) == copy and filecmp.cmp(path, copy, shallow=False)
    return False
