"""The brake: while an agent's disk is critical, refuse the commands that would fill it."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace

from hygiene_tui.core import words
from hygiene_tui.core.config.values import Places
from hygiene_tui.core.facts import space
from hygiene_tui.core.facts.runs import AgentSession
from hygiene_tui.core.facts.space import Level
from hygiene_tui.core.policy.commands import Filling, filling_part
from hygiene_tui.core.tools.table import DEPENDENCY_FOLDERS
from hygiene_tui.harness.hooks.wiring import config_in
from hygiene_tui.harness.preflight import room_to_spare
from hygiene_tui.store import settings
from hygiene_tui.store.files import make_folder, write_atomically
from hygiene_tui.store.times import times_file
from hygiene_tui.system.git import git_files
from hygiene_tui.system.host import BackgroundCall
from hygiene_tui.system.processes import session_ties
from hygiene_tui.system.volumes import read_mounts, read_usage

_MEASURING, _MOST_LISTED, _MOST_SESSIONS = 3.0, 6, 200
_LONGEST_PATH = 4096
_REFUSED = "shell commands that install, build, clone or add a worktree are refused"


@dataclass(frozen=True, slots=True)
class Call:
    """One shell command of an agent."""

    session: str
    folder: str
    command: str
    flags: Sequence[str]


def refusal(places: Places, call: Call, run: AgentSession | None) -> str:
    """Return why the command must not run, or nothing."""
    volume = _volume(places, call)
    if volume.level is not Level.CRITICAL or not (part := filling_part(call.command)):
        return ""
    if _volume(places, replace(call, folder=_destination(call.folder, part))).level is not Level.CRITICAL:
        return ""  # working on another disk is a way out
    state = "is out of inodes" if volume.out_of_inodes else f"has {words.size(volume.free)} free"
    owned = list(_owned(call.folder, run))[:_MOST_LISTED]
    sizes: dict[str, int] = {}
    BackgroundCall(lambda: _measure([path for path, _ in owned], sizes)).ends_in(_MEASURING)
    lines = [
        f"hygiene refused `{words.command(part.words)[:80]}`: {volume.mount} {state}, which is critical.",
        f"Until it has {words.size(volume.critical)} free, {_REFUSED}.",
        "Every other command still runs, so commit your work, and delete what you no longer need.",
        "This session owns:" if owned else "This session owns nothing that we know of.",
        *(f"  {words.size(sizes[path]) if path in sizes else 'large'}: {path}; {how}" for path, how in owned),
        "`hygiene purge --dry-run` shows what else can go. Delete nothing that is not yours; tell the user.",
    ]
    return "\n".join(map(words.printable, lines))


def notice(places: Places, call: Call) -> str:
    """Return a warning of a low disk, unless this session has had one."""
    volume, told = _volume(places, call), times_file(places.state, "told")
    if volume.level is Level.OK or (key := f"{call.session} {volume.mount}") in told.read_or_empty():
        return ""
    told.try_update(lambda old: dict(list(old.items())[-_MOST_SESSIONS:]) | {key: time.time()})
    said = (
        f"hygiene: {volume.mount} is {volume.level}, with {words.size(volume.free)} free. Under"
        f" {words.size(volume.critical)}, {_REFUSED}."
        " Delete the scratch and the worktrees that you no longer need."
    )
    return "" if told.problem else words.printable(said)  # or it would be said at every command


def _destination(folder: str, part: Filling) -> str:
    """Return where the command would write: its folder, or the new one that git is given."""
    for name in part.folders:
        folder = _resolved(folder, name)
    named = (_resolved(folder, word) for word in part.words if part.words[0] == "git" and word[:1] in "/~$")
    return next((path for path in named if not os.path.exists(path)), folder)


def _resolved(folder: str, name: str) -> str:
    """Return the path that the shell makes of the name, or the folder if no system would take that path."""
    if len(folder) + len(name) > _LONGEST_PATH:
        return folder
    return os.path.join(folder, os.path.expanduser(os.path.expandvars(name)))


def _volume(places: Places, call: Call) -> space.Volume:
    file = config_in(call.flags) or places.config_file
    config = settings.load_config(file, places.env, required=False)
    usage = read_usage(read_mounts().filesystem(os.path.realpath(call.folder)))
    volume = space.with_thresholds(usage, config.low, config.critical)
    if volume.level is Level.OK:
        with suppress(OSError):
            make_folder(os.path.dirname(path := room_to_spare.note_file(call.folder)))
            flags = list(call.flags)
            write_atomically(
                path, room_to_spare.note(call.folder, file, flags, volume.low, volume.least_inodes)
            )
    return volume


def _owned(folder: str, run: AgentSession | None) -> Iterator[tuple[str, str]]:
    """Yield each folder, with how to free it."""
    checkout = git_files.checkout_around(os.path.realpath(folder)) or folder
    if run and any(os.scandir(run.scratch) if os.path.isdir(run.scratch) else ()):
        yield run.scratch, "your scratch: delete the files in it"
    for path in session_ties.worktrees_left(run) if run else ():
        if path != checkout:
            remove = words.command(("git", "worktree", "remove", path))
            yield path, f"made during this session: if it is yours, commit and `{remove}`"
    for path in (f"{checkout}/{name}" for name in (*sorted(DEPENDENCY_FOLDERS), ".venv", "target")):
        if os.path.isdir(path) and not os.path.islink(path):
            yield path, "in your checkout: you cannot install it again until there is room"


def _measure(paths: Sequence[str], sizes: dict[str, int]) -> None:
    from hygiene_tui.system.walk.tally import WalkRequest
    from hygiene_tui.system.walk.trees import walk_tree
    from hygiene_tui.system.walk.workers import Workers

    with closing(Workers(inline_seconds=_MEASURING)) as workers:
        for path in paths:
            request = WalkRequest(path, mounts=frozenset(read_mounts().paths.below(path)))
            sizes[path] = walk_tree(request, workers).top.size
