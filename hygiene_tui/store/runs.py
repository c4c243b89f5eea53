"""A record for each `hygiene run` and each hooked session, until its scratch is gone.

Sessions have a folder of their own, so that a release without hooks never takes one for a run.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, fields
from functools import partial
from typing import Any, TypeVar

from hygiene_tui.core.facts.runs import AgentSession, ProcessId, Run, RunState
from hygiene_tui.store.baselines import baseline_file
from hygiene_tui.store.files import JsonFile

_RUNS, _SESSIONS = "runs", "sessions"
R = TypeVar("R", bound=Run)


class RunRecords:
    def __init__(self, state: str) -> None:
        self._state = state
        self.problems: list[str] = []

    def read(self) -> list[Run]:
        """Return the runs, then the sessions. Records that cannot be read are named in `problems`."""
        return self._read(_RUNS, _SESSIONS)

    def sessions(self) -> list[AgentSession]:
        """Return the sessions alone, oldest first."""
        found = (it for it in self._read(_SESSIONS) if isinstance(it, AgentSession))
        return sorted(found, key=lambda it: it.started)

    def save(self, run: Run) -> None:
        """Write the run's record. Raises HygieneError."""
        self._document_of(run).update(lambda _: run)

    def change(self, run: R, change: Callable[[R], R]) -> None:
        """Apply `change` to the record as it is now, under a lock. Raises HygieneError."""
        self._document_of(run).update(lambda stored: change(stored if isinstance(stored, type(run)) else run))

    def forget(self, run: Run) -> None:
        """Remove the record. A session's baseline goes with it, and its folder if that is empty."""
        with suppress(OSError):
            os.unlink(self._document_of(run).path)
        if isinstance(run, AgentSession):
            with suppress(OSError):
                os.unlink(baseline_file(self._state, run.id).path)
            with suppress(OSError):
                os.rmdir(run.folder)

    def _read(self, *folders: str) -> list[Run]:
        documents: list[JsonFile[Run | None]] = []
        for folder in folders:
            with suppress(OSError):
                names = sorted(os.listdir(f"{self._state}/{folder}"))
                documents += (self._document(folder, name) for name in names if name.endswith(".json"))
        runs = [run for document in documents if (run := document.read_or_empty())]
        self.problems = [document.problem for document in documents if document.problem]
        return runs

    def _document_of(self, run: Run) -> JsonFile[Run | None]:
        return self._document(_SESSIONS if isinstance(run, AgentSession) else _RUNS, f"{run.id}.json")

    def _document(self, folder: str, name: str) -> JsonFile[Run | None]:
        return JsonFile(f"{self._state}/{folder}/{name}", _decode, _encode)


def _encode(run: Run | None) -> dict[str, Any]:
    rest = asdict(run) if run else {}
    record = {field.name: rest.pop(field.name) for field in fields(Run) if run}
    return record | ({"session": {"id": rest.pop("session_id"), **rest}} if rest else {})


def _decode(data: dict[str, Any]) -> Run | None:
    if not data:
        return None
    if os.path.basename(data["folder"]) != data["id"] or not os.path.isabs(data["folder"]):
        raise ValueError("not a run's folder")
    make = _session(data["session"]) if "session" in data else Run
    return make(
        id=data["id"],
        folder=data["folder"],
        command=tuple(map(str, data["command"])),
        user=str(data["user"]),
        started=float(data["started"]),
        boot=str(data["boot"]),
        wrapper=_process(data["wrapper"]),
        scratch_inode=int(data["scratch_inode"]),
        processes=tuple(map(_process, data["processes"])),
        state=RunState(data["state"]),
        shortcut=str(data.get("shortcut", "")),
        around=tuple(map(str, data.get("around", ()))),
        keep_on_failure=bool(data.get("keep_on_failure")),
    )


def _session(data: dict[str, Any]) -> Callable[..., Run]:
    return partial(
        AgentSession,
        tool=str(data["tool"]),
        session_id=str(data["id"]),
        project=str(data["project"]),
        began=float(data["began"]),
        terminal=str(data["terminal"]),
        transcript=str(data["transcript"]),
        repository=str(data["repository"]),
        worktrees_before=tuple(map(str, data["worktrees_before"])),
        ended=None if data["ended"] is None else float(data["ended"]),
        stopped=tuple(map(str, data["stopped"])),
        agent_gone=None if data.get("agent_gone") is None else float(data["agent_gone"]),
    )


def _process(data: dict[str, Any]) -> ProcessId:
    return ProcessId(int(data["pid"]), float(data["started"]))
