"""Git with every setting turned off that could hide work from `status` or `worktree remove`."""

import os
import shlex
import sys
import time
from typing import Any

from hygiene_tui.system.git import git_files, lfs_filter
from hygiene_tui.system.git.git_command import Git, Setting
from hygiene_tui.system.host import read_text

_ALWAYS = ("core.checkStat=default", "core.trustctime=true", "core.useReplaceRefs=false")

_SHARED_FOR = 2.0  # seconds; only git knows where the system's file is, so we cannot see that one change
_MOST_SHARED = 64
_shared: dict[tuple[str, ...], tuple[float, tuple[Setting, ...]]] = {}


class StrictGit(Git):
    def __init__(self, folder: str, answers: dict[object, Any] | None = None) -> None:
        """`answers` are those of earlier looks, by the ids that they are about. It adds to them."""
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
            ours = shlex.join(
                [sys.executable, "-I", "-S", lfs_filter.__file__, *(answers or {}).get(("lfs", folder), ())]
            )
            self._settings.append(f"filter.lfs.process={ours}")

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
    return (
        os.environ.get("GIT_CONFIG_GLOBAL") or f"{home}/.gitconfig",
        f"{os.environ.get('XDG_CONFIG_HOME') or f'{home}/.config'}/git/config",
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
