"""Find out whether launchd's jobs may read what they need. A terminal's permission does not pass to them."""

import os
import plistlib
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace

import hygiene_tui
from hygiene_tui.actions.remove import remove_own_folder
from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.paths import PathSet, parent
from hygiene_tui.engine.discovery import discover
from hygiene_tui.engine.scope import Scope, every_root
from hygiene_tui.features.schedule import schedulers
from hygiene_tui.store import launcher
from hygiene_tui.store.files import write_atomically
from hygiene_tui.system import host, places
from hygiene_tui.system.git import git_files
from hygiene_tui.system.volumes import read_mounts

_LABEL = "hygiene-access-test"
_TRY_EACH = 'for folder; do ls "$folder" >/dev/null 2>&1 && echo read || echo refused; done'
_PATIENCE = 10.0
_CURE = (
    "Move it out of {private}. Or give /bin/sh Full Disk Access in System Settings, under Privacy & Security,"
    " which opens your files to every shell script that launchd starts."
)


def warnings(scope: Scope) -> list[str]:
    """Return what to say of each folder that macOS keeps from a job, or may keep. Starts a short test job."""
    private = PathSet(places.private_folders())
    needed: dict[str, tuple[str, str]] = {}  # the first need in each: macOS decides by the private folder
    for folder, effect in _needs(scope) if not host.LINUX else ():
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
            lines.append(f"    fix: {_CURE.format(private=around)}")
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
        deadline = time.monotonic() + _PATIENCE
        while len(said := host.read_text(output).split()) < len(folders) and time.monotonic() < deadline:
            time.sleep(host.POLL)
    return {folder: answer == "read" for folder, answer in zip(folders, said, strict=False)}
