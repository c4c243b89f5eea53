"""Which agent sessions are alive, and where and when each last worked, from processes and transcripts."""

import glob
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache, partial
from heapq import nlargest

import psutil

from hygiene_tui.core.config.values import Places
from hygiene_tui.core.errors import cause
from hygiene_tui.core.facts.mounts import Mounts
from hygiene_tui.core.facts.references import FailedProbe
from hygiene_tui.core.facts.world import AgentActivity, Visit, session_id
from hygiene_tui.core.paths import PathSet
from hygiene_tui.core.tools.agents import AGENTS, SESSION_VARIABLES
from hygiene_tui.system import host
from hygiene_tui.system.host import read_text
from hygiene_tui.system.path_aliases import Disk
from hygiene_tui.system.places import private_folders
from hygiene_tui.system.processes import process_table

_MOST_READ = 300  # the newest transcripts of each pattern
_END_BYTES = 32_000
_CWD = re.compile(rb'"cwd": ?("/(?:[^"\\]|\\.)*")')


def read_agent_activity(places: Places, mounts: Mounts) -> AgentActivity:
    """Return what the agents are doing. It never raises or hangs: a look that fails says so in `failed`."""
    try:
        return host.in_time(partial(_read, places, mounts), "agents", 5 * host.PATIENCE)
    except process_table.PROCESS_ERRORS as error:
        return AgentActivity(failed=[FailedProbe(f"cannot tell whether an agent uses it: {cause(error)}")])


def _read(places: Places, mounts: Mounts) -> AgentActivity:
    live, written, visits = dict(_carried_ids()), dict[str, float](), list[Visit]()
    disk = Disk(PathSet(private_folders()), mounts)
    for tool in AGENTS.values():
        home = tool.home.find(places.home, places.env)
        for pattern in tool.transcripts:
            times = dict(_files(home, pattern))
            for path, time in times.items():
                session = session_id(path.rpartition("/subagents/")[0] if "subagents" in pattern else path)
                written[session] = max(time, written.get(session, 0))
            for path in nlargest(_MOST_READ, times, key=times.__getitem__):
                folders = map(disk.real, _folders_in(path, times[path]))
                visits += (Visit(folder, times[path], tool.name) for folder in folders)
        if tool.live_sessions:
            live |= _registered_sessions(home, tool.live_sessions)
    return AgentActivity(live, written, tuple(visits))


def _carried_ids() -> Iterator[tuple[str, str]]:
    for pid in psutil.pids():
        for value in process_table.markers(pid, SESSION_VARIABLES).values():
            yield value, f"{process_table.name_of(pid)}, pid {pid}"


def _registered_sessions(home: str, pattern: str) -> dict[str, str]:
    """Return the process of each live session, by id. The agent itself does not carry that id."""
    found = {}
    for path, _ in _files(home, pattern):
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            record = json.loads(read_text(path))
            if process_table.identify(pid := int(record["pid"])):
                found[str(record["sessionId"])] = f"{process_table.name_of(pid)}, pid {pid}"
    return found


def _files(home: str, pattern: str) -> Iterator[tuple[str, float]]:
    for path in glob.iglob(f"{glob.escape(home)}/{pattern}", recursive=True):
        with suppress(OSError):
            yield path, os.stat(path).st_mtime


@lru_cache(maxsize=4 * _MOST_READ)
def _folders_in(transcript: str, mtime: float) -> frozenset[str]:
    """The working folders named at its start and its end. `mtime` is there to key the cache."""
    folders = set()
    with suppress(OSError), open(os.open(transcript, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        text = file.read(_END_BYTES) or b""
        file.seek(max(len(text), os.fstat(file.fileno()).st_size - _END_BYTES))
        for quoted in set(_CWD.findall(text + file.read(_END_BYTES))):
            with suppress(ValueError):
                folders.add(json.loads(quoted))
    return frozenset(folders)
