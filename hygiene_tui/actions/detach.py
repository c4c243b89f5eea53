"""Start a helper of ours that outlives us."""

import os
import sys

from hygiene_tui.system import host

# No agent's marker goes along, or the helper would itself look like something left behind.
_CARRIED = ("HOME", "PATH", "LANG", "LC_ALL", "LC_CTYPE")


def start_module(module: str, *arguments: str) -> None:
    """Run it in a session of its own, with none of our streams, so that nobody waits for it."""
    env = {name: os.environ[name] for name in _CARRIED if name in os.environ} | {host.PROBE_MARKER: "1"}
    streams = [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in range(3)]
    command = [sys.executable, "-E", "-P", "-m", module, *arguments]
    os.posix_spawn(sys.executable, command, env, file_actions=streams, setsid=True)
