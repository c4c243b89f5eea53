"""Find which agent sessions are alive, where and when each last worked, and what it was first asked.

The sources are the processes and the agents' transcripts.
"""

import glob
import json
import os
import re
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from heapq import nlargest

from hygiene_tui.core.config.values import Places
from hygiene_tui.core.errors import cause
from hygiene_tui.core.facts.mounts import Mounts
from hygiene_tui.core.facts.references import FailedProbe
from hygiene_tui.core.facts.world import AgentActivity, Visit, parent_session, session_id
from hygiene_tui.core.paths import PathSet, within
from hygiene_tui.core.tools.agents import AGENTS, SESSION_VARIABLES, Agent
from hygiene_tui.core.units import MB
from hygiene_tui.system import host
from hygiene_tui.system.host import read_text
from hygiene_tui.system.path_aliases import PathResolver
from hygiene_tui.system.places import private_folders
from hygiene_tui.system.processes import process_table
from hygiene_tui.system.processes.open_files import open_files

_MOST_READ = 300  # the newest transcripts of each pattern
_END_BYTES = 32_000
_CWD = re.compile(rb'"cwd": ?("/(?:[^"\\]|\\.)*")')

_LONGEST_TITLE = 120
_NOT_TYPED = ("<", "# AGENTS.md", "Caveat:")  # what a tool puts before the person's words


def read_agent_activity(places: Places, mounts: Mounts, without: Container[int] = ()) -> AgentActivity:
    """Return what the agents are doing, as if the pids `without` had gone.

    It never raises or hangs: a reading that fails says so in `failed`.
    """
    try:
        return host.call_with_timeout(partial(_read, places, mounts, without), "agents", 5 * host.PATIENCE)
    except process_table.PROCESS_ERRORS as error:
        return AgentActivity(failed=[FailedProbe(f"cannot tell whether an agent uses it: {cause(error)}")])


def _read(places: Places, mounts: Mounts, without: Container[int]) -> AgentActivity:
    live = dict(_carried_ids(without))
    written: dict[str, float] = {}
    visits: list[Visit] = []
    resolver = PathResolver(PathSet(private_folders()), mounts)
    resumable = set[str]()
    for tool in AGENTS.values():
        home = tool.home.find(places.home, places.env)
        for pattern in tool.transcripts:
            times = dict(_files(home, pattern))
            ids = {path: parent_session(path) or session_id(path) for path in times}
            resumable.update(ids[path] for path in times if not parent_session(path))
            for path, time in times.items():
                written[ids[path]] = max(time, written.get(ids[path], 0))
            for path in nlargest(_MOST_READ, times, key=times.__getitem__):
                folders = map(resolver.real, _folders_in(path, times[path]))
                visits += (Visit(folder, times[path], tool.name, ids[path]) for folder in folders)
        if tool.live_sessions:
            for session, pid in _registered_sessions(home, tool.live_sessions).items():
                live[session] = f"is running: {process_table.name_of(pid)}, pid {pid}"
    return AgentActivity(live, written, tuple(visits), resumable=resumable)


def _carried_ids(without: Container[int]) -> Iterator[tuple[str, str]]:
    """Yield each session id that a process has in its variables, with a phrase that names the process."""
    for pid in process_table.all_pids():
        if pid in without:
            continue
        for value in process_table.markers(pid, SESSION_VARIABLES).values():
            yield value, f"started {process_table.name_of(pid)}, pid {pid}, which still runs"


def _registered_sessions(home: str, pattern: str) -> dict[str, int]:
    """Return the pid of each live session, by id. The agent itself does not carry that id."""
    found = {}
    for path, _ in _files(home, pattern):
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            record = json.loads(read_text(path))
            if process_table.identify(pid := int(record["pid"])):
                found[str(record["sessionId"])] = pid
    return found


def transcript_of(places: Places, tool_name: str, pids: Sequence[int]) -> tuple[str, str]:
    """Return the session's id and its transcript, for an agent that no hook recorded. Each may be empty."""

    def find(tool: Agent) -> tuple[str, str]:
        home = tool.home.find(places.home, places.env)
        registered = _registered_sessions(home, tool.live_sessions) if tool.live_sessions else {}
        held = (file.path for file in open_files(lambda path: within(path, home), list(pids)))
        ids = [own for own, pid in registered.items() if pid in pids]
        for pid in pids[1:]:
            ids += process_table.markers(pid, [tool.session_variable]).values()
        ids += (session_id(path) for path in held if path.endswith(".jsonl"))
        files = {session_id(path): path for path, _ in _files(home, tool.transcripts[0])} if ids else {}
        return next(((own, files[own]) for own in ids if own in files), ("", ""))

    for tool in AGENTS.values():
        if tool.name == tool_name and tool.transcripts:
            with suppress(*process_table.PROCESS_ERRORS):
                return host.call_with_timeout(partial(find, tool), "titles")
    return "", ""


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


def title_in(transcript: str) -> str:
    """Return the start of the session's first prompt, if it can be read. It is shown, and never stored."""
    with suppress(OSError):
        return host.call_with_timeout(partial(_read_title, transcript), "titles")
    return ""


def _read_title(transcript: str) -> str:
    if not os.path.isfile(transcript):
        return ""
    for line in host.read_text(transcript, MB).split("\n"):
        with suppress(ValueError, AttributeError, TypeError, RecursionError):
            for text in _user_texts(line):
                typed = text.rpartition("</hook_context>")[2].strip()  # as Gemini CLI has it
                if typed and not typed.startswith(_NOT_TYPED):
                    return " ".join(typed[: 4 * _LONGEST_TITLE].split())[:_LONGEST_TITLE]
    return ""


def _user_texts(line: str) -> Iterator[str]:
    """Yield the texts in one line of a transcript, if it is a message from the user."""
    record = json.loads(line) if '"user"' in line else {}
    message = record.get("message") or record.get("payload") or record
    if "user" in (message.get("role"), message.get("type")) and not record.get("isMeta"):
        content = message.get("content", "")
        if isinstance(content, str):
            yield content
        else:
            yield from (block.get("text", "") for block in content)
