"""Cache keys for git's answers about a checkout.

A fingerprint is a number made from the `stat` of some files, so it changes when one of them does. The walk
makes that of the checkout's own files. This module covers the rest: the repository, settings and git itself.
"""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress

from hygiene_tui.system.git import git_files
from hygiene_tui.system.git.strict_git import StrictGit, settings_files

_NAMES_A_FILE = ("core.excludesfile", "core.attributesfile")
# The refs say which objects matter. Each index counts only for its own checkout: any `git status` writes it.
_LEFT_OUT = ("objects", "hooks", "index", "index.lock")


class GitFingerprints:
    """Makes fingerprints. It reads each path once, so make a new one for each scan."""

    def __init__(self) -> None:
        self._by_path: dict[str, int] = {}
        self._user_settings: int | None = None

    def of_checkout(self, checkout: str) -> int:
        """Return the fingerprint of its repository, its index, git itself and the user's settings."""
        own, common = git_files.git_dirs(checkout)
        return self.of_paths((common, f"{own}/index", f"{own}/index.lock")) + self._of_user_settings()

    def of_paths(self, paths: Iterable[str]) -> int:
        """Return the fingerprint of these files or git folders, which may be absent."""
        total = 0
        for path in paths:
            if path not in self._by_path:
                self._by_path[path] = _of_store(path) if os.path.isdir(path) else _of_file(path)
            total += self._by_path[path]
        return total

    def _of_user_settings(self) -> int:
        if self._user_settings is None:
            in_home, in_xdg, of_system = settings_files()
            beside = (in_xdg.removesuffix("config") + name for name in ("ignore", "attributes"))
            program = shutil.which("git") or "/dev/null"
            self._user_settings = self.of_paths((in_home, in_xdg, of_system, *beside, program))
        return self._user_settings


def sources_of(git: StrictGit) -> tuple[str, ...]:
    """Return the further paths that its settings bring in: other files, and remotes on this machine."""
    found = list[str]()
    bases = [git.folder, git.own_dir, git.common_dir, *map(os.path.dirname, settings_files())]
    for _, key, value in git.settings:
        if key in _NAMES_A_FILE or (key.startswith("include") and key.endswith(".path")):
            files = list(dict.fromkeys(os.path.join(base, os.path.expanduser(value)) for base in bases))
            found += files
            bases += map(os.path.dirname, filter(os.path.isfile, files))  # it may include others in turn
        elif key.startswith("remote.") and key.endswith(".url"):
            if not (remote := git_files.local_path(value, git.common_dir.removesuffix("/.git"))):
                continue
            # One that is absent, as on an unmounted disk, may come back in any of these forms.
            found += (git_files.remote_git_dir(remote), f"{remote}/HEAD", f"{remote}/.git/HEAD")
    return tuple(path for path in dict.fromkeys(found) if not os.path.isdir(path) or _is_store(path))


def _is_store(folder: str) -> bool:
    return os.path.lexists(f"{folder}/HEAD")


def _of_store(top: str) -> int:
    total, waiting = _of_file(f"{top}/objects/info/alternates"), [top]
    while waiting:
        with suppress(OSError), os.scandir(waiting.pop()) as listing:
            entries = list(listing)
            is_git_dir = any(entry.name == "HEAD" for entry in entries) and "/refs/" not in entries[0].path
            for entry in entries:
                if is_git_dir and entry.name in _LEFT_OUT:
                    continue
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(entry.path)
                else:
                    total += _of_file(entry.path)
    return total


def _of_file(path: str) -> int:
    try:
        info = os.stat(path)
    except (OSError, ValueError):
        return 0
    return info.st_ctime_ns + info.st_ino + info.st_size
