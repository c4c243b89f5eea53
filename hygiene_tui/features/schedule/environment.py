"""Make a scheduled job see what this shell sees: the container engine, the tools and the folders.

That takes environment variables, and on macOS a check that launchd's jobs may read the folders.
"""

import os
import plistlib
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace

import hygiene_tui
from hygiene_tui.actions.remove import remove_own_folder
from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.paths import PathSet, parent, within
from hygiene_tui.core.tools.agents import AGENT_FOLDER_VARIABLES
from hygiene_tui.core.tools.table import CACHE_VARIABLES, CACHES
from hygiene_tui.engine.discovery import discover
from hygiene_tui.engine.scope import Scope, every_root
from hygiene_tui.features.schedule import schedulers
from hygiene_tui.store import launcher
from hygiene_tui.store.files import write_atomically
from hygiene_tui.system import host, places
from hygiene_tui.system.container_engine import engine_address
from hygiene_tui.system.git import git_files
from hygiene_tui.system.host import read_text
from hygiene_tui.system.references import pythons
from hygiene_tui.system.references.search import Search
from hygiene_tui.system.volumes import read_mounts

_LABEL = "hygiene-access-test"
_TRY_EACH = 'for folder; do ls "$folder" >/dev/null 2>&1 && echo read || echo refused; done'
_ANSWER_TIMEOUT = 10.0
_FIX = (
    "Move it out of {private}. Or give /bin/sh Full Disk Access in System Settings, under Privacy & Security,"
    " which opens your files to every shell script that launchd starts."
)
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
    names = (name for name in (*_FOLDERS, *scope.config.variables) if name.isascii() and name.isidentifier())
    commands = (*(cache.command for cache in CACHES.values()), scope.config.alert_command)
    path = _search_path((*_OUR_PROGRAMS, *(command[0] for command in commands if command)))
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
    env = os.environ
    try:
        address = engine_address()
        context = "default"
    except HygieneError:
        address, context = None, "none-when-scheduled"  # no such context, so no engine
    # A context's socket takes no TLS.
    tls = env if env.get("DOCKER_HOST") else dict[str, str]()
    folder, certificates = env.get("DOCKER_CONFIG"), tls.get("DOCKER_CERT_PATH")
    return {
        "DOCKER_HOST": address,
        "DOCKER_CONTEXT": None if address else context,
        "DOCKER_CONFIG": os.path.abspath(folder) if folder else folder,
        "DOCKER_CERT_PATH": os.path.abspath(certificates) if certificates else certificates,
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
    needed.update(_SYSTEM_FOLDERS)
    folders = (folder for folder in map(os.path.abspath, os.get_exec_path()) if folder in needed)
    kept = list(dict.fromkeys(map(_lasting, folders)))
    if not all(found[program] for program in launcher.PROGRAMS):
        kept += _SYSTEM_FOLDERS
    return ":".join(kept)


def _lasting(folder: str) -> str:
    """Follow a link that ends with the login, as fnm's does. Others, such as Nix's, outlast their targets."""
    runtime = os.environ.get("XDG_RUNTIME_DIR")
    return os.path.realpath(folder) if runtime and within(folder, runtime) else folder


def launchd_warnings(scope: Scope) -> list[str]:
    """Return what to say of each folder that macOS keeps from a job, or may keep.

    A terminal's permission does not pass to launchd's jobs, so this starts a short test job.
    """
    if host.LINUX:
        return []
    private = PathSet(places.private_folders())
    needed: dict[str, tuple[str, str]] = {}  # the first need in each: macOS decides by the private folder
    for folder, effect in _needs(scope):
        if (around := private.above(folder)) and os.path.isdir(folder):
            needed.setdefault(around, (folder, effect))
    answers = _asked_of_launchd([folder for folder, _ in needed.values()]) if needed else {}
    lines = []
    for around, (folder, effect) in needed.items():
        if folder not in answers:
            lines.append(f"launchd gave no answer on whether a job may read {folder}. If not, {effect}.")
        elif not answers[folder]:
            lines.append(f"macOS does not let a scheduled job read {folder}, so {effect}.")
        if not answers.get(folder):
            lines.append(f"    fix: {_FIX.format(private=around)}")
    return list(map(words.printable, lines))


def _needs(scope: Scope) -> Iterator[tuple[str, str]]:
    """Yield each folder that a job reads, with what follows if it cannot. The worst come first."""
    own = (sys.prefix, sys.base_prefix, *hygiene_tui.__path__, scope.places.state)
    yield from ((os.path.realpath(folder), "no job starts") for folder in own)
    yield parent(os.path.realpath(scope.config_file)), "every job fails"
    mounts, as_scheduled = read_mounts(), replace(scope, places=replace(scope.places, cwd="/"))
    roots = every_root(as_scheduled, discover(as_scheduled, mounts).roots, ())
    yield from ((root.path, "nothing in it is measured or purged") for root in roots)
    for root in roots:
        if root.behaviour.holds_repositories or root.behaviour.holds_tasks:
            for checkout in places.find_repositories(root.path, mounts.paths):
                store = os.path.realpath(git_files.git_dirs(checkout)[1])
                yield store, f"its worktrees, such as {checkout}, are never purged"


def _asked_of_launchd(folders: Sequence[str]) -> dict[str, bool]:
    """Return whether a job that starts as ours do may list each folder. One with no answer is left out."""
    said: list[str] = []
    with suppress(HygieneError, OSError), ExitStack() as undo:
        place = os.path.realpath(tempfile.mkdtemp(prefix=_LABEL))
        undo.callback(remove_own_folder, place)
        file, output = f"{place}/{_LABEL}.plist", f"{place}/answers"
        agent = {
            "Label": _LABEL,
            "Comment": launcher.OURS,
            "ProgramArguments": ["/bin/sh", "-c", _TRY_EACH, "sh", *folders],
            "StandardOutPath": output,
            "RunAtLoad": True,
        }
        write_atomically(file, plistlib.dumps(agent).decode(), 0o644)
        undo.callback(schedulers.unload, file)
        schedulers.load(file)
        deadline = time.monotonic() + _ANSWER_TIMEOUT
        while True:
            said = host.read_text(output).split()
            if len(said) >= len(folders) or time.monotonic() >= deadline:
                break
            time.sleep(host.POLL)
    return {folder: answer == "read" for folder, answer in zip(folders, said, strict=False)}
