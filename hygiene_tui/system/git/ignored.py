"""Which of the files that git ignores in a checkout exist nowhere else."""

import filecmp
import os
import stat
from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import replace

from hygiene_tui.core.errors import cause
from hygiene_tui.core.facts.git import GitState
from hygiene_tui.core.facts.unproven import ENTRY_BYTES, Unproven, UnprovenFile, Valuable
from hygiene_tui.core.paths import join, name_of, rebased, relative
from hygiene_tui.core.rules import file_rules
from hygiene_tui.system.git import git_files


def with_ignored_measured(git: GitState, twin: str, mounts: Container[str], listed: bool) -> GitState:
    """Return the state with the sum of its ignored files. One that `twin` has too is no valuable."""
    files, unique, valuables = [], [], dict[Valuable, str]()
    try:
        for entry in git.all_ignored:
            for path, info in _files_in(entry, {*git.scratch}, mounts):
                is_own = stat.S_ISREG(info.st_mode) and not _has_twin(path, git.path, twin)
                files.append(UnprovenFile(ENTRY_BYTES + info.st_size, path, info.st_mtime))
                if is_own and not git_files.is_litter(path):
                    unique.append(entry)
                    is_work = file_rules.looks_like_work(relative(entry, git.path), name_of(path))
                    if found := file_rules.valuable(name_of(path)) or (
                        Valuable.PRECIOUS if is_work else None
                    ):
                        valuables[found] = min(path, valuables.get(found, path))
    except OSError as error:
        return replace(git, error=git.error or f"its ignored files cannot be read: {cause(error)}")
    unproven = Unproven.of(files, valuables, listed)
    return replace(git, ignored=tuple(dict.fromkeys(unique)), unproven=unproven)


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


def _has_twin(path: str, checkout: str, twin: str) -> bool:
    other = rebased(path, checkout, twin)
    with suppress(OSError):
        # One that is reached through a link may lead back here, or into something that goes too.
        return bool(twin) and os.path.realpath(other) == other and filecmp.cmp(path, other, shallow=False)
    return False
