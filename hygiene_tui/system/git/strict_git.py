"""Git with every setting turned off that could hide work from `status` or `worktree remove`."""

import os
import shlex
import sys
from typing import Any

from hygiene_tui.system.git import git_files, lfs_filter
from hygiene_tui.system.git.git_command import Git

_ALWAYS = ("core.checkStat=default", "core.trustctime=true", "core.useReplaceRefs=false")


class StrictGit(Git):
    def __init__(self, folder: str) -> None:
        self._settings: list[str] = []
        super().__init__(folder)
        self.own_dir, self.common_dir = git_files.git_dirs(folder)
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
            ours = shlex.join([sys.executable, "-I", "-S", lfs_filter.__file__])
            self._settings.append(f"filter.lfs.process={ours}")

    def run(self, *arguments: str, **options: Any) -> str:
        settings = (word for setting in self._settings for word in ("-c", setting))
        return super().run(*settings, *arguments, **options)


def _keeps_modes(checkout: str) -> bool:
    """A disk without modes shows every file as executable, git's own too."""
    return not any(
        os.path.isfile(path) and os.stat(path).st_mode & 0o100
        for path in (f"{checkout}/.git", f"{checkout}/.git/HEAD")
    )
