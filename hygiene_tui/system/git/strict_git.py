"""Run git with every setting turned off that could hide work, and cache its answers about commits."""

import os
import shlex
import sys
import threading
import time
from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from hygiene_tui.system.git import git_files, lfs_filter
from hygiene_tui.system.git.git_command import Git, Setting
from hygiene_tui.system.host import read_text

_ALWAYS = ("core.checkStat=default", "core.trustctime=true", "core.useReplaceRefs=false")

# Sharing the settings among a repository's worktrees saves one git in three.
_SHARED_FOR = 2.0  # seconds; only git knows where the system's file is, so we cannot see that one change
_MOST_SHARED = 64
_shared: dict[tuple[str, ...], tuple[float, tuple[Setting, ...]]] = {}


class StrictGit(Git):
    """Git whose `status` and `worktree remove` notice every edit, whatever the configuration says."""

    def __init__(self, folder: str, answers: dict[object, Any] | None = None) -> None:
        """`answers` is the cache from earlier scans, by the ids that each is about. It adds to it."""
        self.answers, self.began = answers, time.time()
        self._settings: list[str] = []
        self.own_dir, self.common_dir = git_files.git_dirs(folder)
        super().__init__(folder)
        # An extension changes the content on its way to the store, which we cannot repeat.
        self.compares_lfs = not any(key.startswith("lfs.extension.") for key in self.config) and (
            any(key.startswith("filter.lfs.") for key in self.config)
            or os.path.isdir(f"{self.common_dir}/lfs/objects")
        )
        self._settings += _ALWAYS
        if not os.path.lexists(f"{folder}/.GIT"):  # the disk tells upper case from lower
            self._settings.append("core.ignoreCase=false")
        if "core.filemode" in self.config and _keeps_modes(folder):
            self._settings.append("core.fileMode=true")
        if self.compares_lfs:
            known_hashes = (answers or {}).get(("lfs", folder), ())
            our_filter = shlex.join([sys.executable, "-I", "-S", lfs_filter.__file__, *known_hashes])
            self._settings.append(f"filter.lfs.process={our_filter}")

    def _read_settings(self) -> tuple[Setting, ...]:
        """Return git's settings. A repository's worktrees share one answer while its files are unchanged."""
        if self.own_dir == self.common_dir:
            return super()._read_settings()
        sources = _sources_of_settings(self.common_dir)
        until, settings = _shared.get(sources, (0, ()))
        if time.monotonic() >= until:
            settings = super()._read_settings()
            if len(_shared) >= _MOST_SHARED:
                _shared.clear()
            if _holds_for_every_worktree(settings) and sources == _sources_of_settings(self.common_dir):
                _shared[sources] = time.monotonic() + _SHARED_FOR, settings
        return settings

    def run(self, *arguments: str, **options: Any) -> str:
        settings = (word for setting in self._settings for word in ("-c", setting))
        return super().run(*settings, *arguments, **options)


def settings_files() -> tuple[str, str, str]:
    """Return where the person's two files of settings, and the system's, usually are."""
    home = os.environ.get("HOME", "")
    config_home = os.environ.get("XDG_CONFIG_HOME") or f"{home}/.config"
    return (
        os.environ.get("GIT_CONFIG_GLOBAL") or f"{home}/.gitconfig",
        f"{config_home}/git/config",
        os.environ.get("GIT_CONFIG_SYSTEM") or "/etc/gitconfig",
    )


def _sources_of_settings(common_dir: str) -> tuple[str, ...]:
    return common_dir, *(read_text(file, 10**8) for file in (f"{common_dir}/config", *settings_files()))


def _holds_for_every_worktree(settings: tuple[Setting, ...]) -> bool:
    """Whether these settings may be reused for the repository's other worktrees.

    Git leaves out the repository's own settings in a worktree whose owner it distrusts.
    """
    return any(setting.scope == "local" for setting in settings) and not any(
        setting.key.startswith(("include.", "includeif.", "extensions.worktreeconfig"))
        for setting in settings
    )


def _keeps_modes(checkout: str) -> bool:
    """Whether the disk stores file modes. One without shows every file as executable, git's own too."""
    return not any(
        os.path.isfile(path) and os.stat(path).st_mode & 0o100
        for path in (f"{checkout}/.git", f"{checkout}/.git/HEAD")
    )


Ids = ParamSpec("Ids")
Answer = TypeVar("Answer")
Question = Callable[Concatenate[StrictGit, Ids], Answer]


def cached_by_commit(most: int) -> Callable[[Question[Ids, Answer]], Question[Ids, Answer]]:
    """Cache a function's last `most` answers, by repository and commit ids. A commit never changes.

    An error is not cached. A number, or a yes or no, also goes to `git.answers`, which outlast the process.
    """

    def decorate(ask: Question[Ids, Answer]) -> Question[Ids, Answer]:
        in_memory: dict[object, Answer] = {}
        lock = threading.Lock()

        @wraps(ask)
        def cached(git: StrictGit, /, *ids: Ids.args, **named: Ids.kwargs) -> Answer:
            key = (ask.__name__, git.common_dir, _shallow_version(git), ids, *named.items())
            stored: dict[object, Answer] = {} if git.answers is None else git.answers
            with lock:
                for cache in (in_memory, stored):
                    if key in cache:
                        return cache[key]
            answer = ask(git, *ids, **named)
            if type(answer) in (int, bool):
                stored[key] = answer
            with lock:
                in_memory[key] = answer
                if len(in_memory) > most:
                    del in_memory[next(iter(in_memory))]
            return answer

        return cached

    return decorate


def _shallow_version(git: StrictGit) -> int:
    """Return a number that changes when a shallow clone is deepened, and its commits gain parents."""
    try:
        return os.stat(f"{git.common_dir}/shallow").st_ctime_ns
    except OSError:
        return 0
