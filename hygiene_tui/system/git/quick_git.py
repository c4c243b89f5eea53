"""Ask git a read-only question within a hook's time limit, with no separate check of its version."""

import os
import shutil
import subprocess

from hygiene_tui.core.errors import cause
from hygiene_tui.core.paths import parent
from hygiene_tui.system.git.git_command import _HARMLESS, TIMEOUT, Git, GitError, _output
from hygiene_tui.system.host import PROBE_MARKER


class QuickGit(Git):
    """Like `Git`, it writes nothing and runs no hook, filter or monitor of the repository."""

    def __init__(self, folder: str, timeout: float = TIMEOUT) -> None:
        self._timeout = timeout
        super().__init__(folder)
        if self.config.get("protocol.allow") != "never":  # so our overrides were not taken
            raise GitError("git is older than 2.31, so its state is unknown; upgrade git")

    def run(self, *arguments: str, timeout: float = 0, changes: bool = False) -> str:
        program = shutil.which("git")
        if not program or not os.path.isabs(program):
            raise GitError("git is not installed, so its state is unknown")
        env = {name: it for name, it in os.environ.items() if name in _HARMLESS or name[:4] != "GIT_"}
        env |= {
            PROBE_MARKER: "1",
            "GIT_ALLOW_PROTOCOL": "none",
            "GIT_CEILING_DIRECTORIES": parent(self.folder),
            "GIT_CONFIG_COUNT": str(len(self._overrides)),
            "GIT_OPTIONAL_LOCKS": "0",
            "GIT_TERMINAL_PROMPT": "0",
        }
        for number, (key, value) in enumerate(self._overrides.items()):
            env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        try:
            process = subprocess.Popen(
                [program, "-C", self.folder, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd="/",
                env=env,
                start_new_session=True,
            )
        except OSError as error:
            raise GitError(f"git could not start: {cause(error)}") from None
        return _output(process, timeout or self._timeout, changes)

    def answer(self, *arguments: str) -> str:
        """Return git's output without the space around it, or nothing if git fails."""
        try:
            return self.run(*arguments).strip()
        except GitError:
            return ""
