"""The variables that make a scheduled job see the engine, the tools and the folders that we see now."""

import os
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress

from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.paths import within
from hygiene_tui.core.tools.agents import AGENT_FOLDER_VARIABLES
from hygiene_tui.core.tools.table import CACHE_VARIABLES, CACHES
from hygiene_tui.engine.scope import Scope
from hygiene_tui.store import launcher
from hygiene_tui.system.container_engine import engine_address
from hygiene_tui.system.host import read_text
from hygiene_tui.system.references import pythons
from hygiene_tui.system.references.search import Search
from hygiene_tui.system.volumes import read_mounts

_FOLDERS = (
    *("HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME", "TMPDIR"),
    *("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"),
    *AGENT_FOLDER_VARIABLES,
    *sorted(CACHE_VARIABLES),
    *pythons.VARIABLES,
)
_OUR_PROGRAMS = ("git", "crontab", "lsof", "notify-send", "osascript", *launcher.PROGRAMS)
_SYSTEM_FOLDERS = ("/usr/local/bin", "/usr/bin", "/bin", "/usr/sbin", "/sbin")
# What a script looks up on the PATH: `#!/usr/bin/env node`, or the `exec node` of a shim.
_INTERPRETER = re.compile(r"(?:\A#!\s*\S*/env(?: +-\S+)*|\bexec) +(\w[\w.+-]*)(?!\S)")


def job_variables(scope: Scope) -> dict[str, str | None]:
    """Return each variable's value, or None for one that the scheduler's own environment must not bring."""
    env = dict(scope.places.env)
    if (scratch := env.get("HYGIENE_SCRATCH")) and within(scope.places.temp, os.path.realpath(scratch)):
        env.pop("TMPDIR", None)  # a run's own, and gone in a moment
    names = (it for it in (*_FOLDERS, *scope.config.variables) if it.isascii() and it.isidentifier())
    tools = (name for cache in CACHES.values() for name in cache.command[:1])
    path = _search_path((*_OUR_PROGRAMS, *tools, *scope.config.alert_command[:1]))
    search = Search(scope.places, read_mounts(), scope.private)
    paths = {"PATH": path, pythons.MORE_PATH: ":".join(pythons.folders_with_python(search, scope.places))}
    return {name: env.get(name) for name in names} | _engine() | paths


def engine_problem(scope: Scope) -> str:
    """Return why no engine can be named for a purge that is to clean one."""
    try:
        if scope.config.containers:
            engine_address()
    except HygieneError as error:
        return str(error)
    return ""


def _engine() -> dict[str, str | None]:
    """Name the engine by its address, so that a later `docker context use` does not move the job."""
    env, address, context = os.environ, None, "none-when-scheduled"  # no such context, so no engine
    with suppress(HygieneError):
        address = engine_address()
        context = "default"
    # A context's socket takes no TLS.
    tls = env if env.get("DOCKER_HOST") else dict[str, str]()
    folder, certificates = env.get("DOCKER_CONFIG"), tls.get("DOCKER_CERT_PATH")
    return {
        "DOCKER_HOST": address,
        "DOCKER_CONTEXT": None if address else context,
        "DOCKER_CONFIG": folder and os.path.abspath(folder),
        "DOCKER_CERT_PATH": certificates and os.path.abspath(certificates),
        "DOCKER_TLS_VERIFY": tls.get("DOCKER_TLS_VERIFY"),
    }


def _search_path(programs: Iterable[str]) -> str:
    """Return the folders of our PATH that hold these programs or their interpreters.

    They keep their order, so each name finds what it finds now. The rest, such as a project's environment,
    stay out.
    """
    found: dict[str, str | None] = {}
    left = list(programs)
    while left:
        if (name := left.pop()) not in found:
            found[name] = file = shutil.which(name)
            if file and (text := read_text(file, 1 << 15)).startswith("#!"):
                left += _INTERPRETER.findall(text)
    needed = {os.path.dirname(os.path.abspath(file)) for file in found.values() if file}
    folders = (it for it in map(os.path.abspath, os.get_exec_path()) if it in {*needed, *_SYSTEM_FOLDERS})
    kept = list(dict.fromkeys(map(_lasting, folders)))
    return ":".join(
        kept if all(found[program] for program in launcher.PROGRAMS) else [*kept, *_SYSTEM_FOLDERS]
    )


def _lasting(folder: str) -> str:
    """Follow a link that ends with the login, as fnm's does. Others, such as Nix's, outlast their targets."""
    runtime = os.environ.get("XDG_RUNTIME_DIR")
    return os.path.realpath(folder) if runtime and within(folder, runtime) else folder
