"""Ask git a read-only question within a hook's time limit, with no separate check of its version."""

import os
import shutil

from hygiene_tui.system.git.git_command import NOT_INSTALLED, TIMEOUT, TOO_OLD, Git, GitError


class QuickGit(Git):
    """Like `Git`, it writes nothing and runs no hook, filter or monitor of the repository."""

    def __init__(self, folder: str, timeout: float = TIMEOUT) -> None:
        self._timeout = timeout
        super().__init__(folder)
        if self.config.get("protocol.allow") != "never":  # so our overrides were not taken
            raise GitError(TOO_OLD)

    def run(self, *arguments: str, timeout: float = 0, changes: bool = False) -> str:
        return super().run(*arguments, timeout=timeout or self._timeout, changes=changes)

    def _program(self) -> str:
        program = shutil.which("git")
        if not program or not os.path.isabs(program):
            raise GitError(NOT_INSTALLED)
        return program

    def answer(self, *arguments: str) -> str:
        """Return git's output without the space around it, or nothing if git fails."""
        try:
            return self.run(*arguments).strip()
        except GitError:
            return ""
