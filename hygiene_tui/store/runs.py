"""The stored record of each `hygiene run` and each hooked agent session, kept until its scratch is gone.

Runs are in `runs/` and sessions in `sessions/`, one JSON file each.
"""

import dataclasses
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from hygiene_tui.core.facts.runs import AgentSession, Run
from hygiene_tui.store.json_files import JsonFile, decode, encode, require_keys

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
        sessions = [run for run in self._read(_SESSIONS) if isinstance(run, AgentSession)]
        return sorted(sessions, key=lambda session: session.started)

    def save(self, run: Run) -> None:
        """Write the run's record. Raises HygieneError."""
        self._file_of(run).update(lambda _: run)

    def change(self, run: R, change: Callable[[R], R]) -> None:
        """Apply `change` to the record as it is now, under a lock. Raises HygieneError."""
        self._file_of(run).update(lambda stored: change(stored if isinstance(stored, type(run)) else run))

    def forget(self, run: Run) -> None:
        """Remove the record, and a session's folder if that is empty.

        A session's baseline stays for a resume, until `baselines.forget_oldest` drops it.
        """
        with suppress(OSError):
            os.unlink(self._file_of(run).path)
        if isinstance(run, AgentSession):
            with suppress(OSError):
                os.rmdir(run.folder)

    def _read(self, *folders: str) -> list[Run]:
        files: list[JsonFile[Run | None]] = []
        for folder in folders:
            with suppress(OSError):
                names = sorted(os.listdir(f"{self._state}/{folder}"))
                files += (self._file(folder, name) for name in names if name.endswith(".json"))
        runs = [run for file in files if (run := file.read_or_empty())]
        self.problems = [file.problem for file in files if file.problem]
        return runs

    def _file_of(self, run: Run) -> JsonFile[Run | None]:
        return self._file(_SESSIONS if isinstance(run, AgentSession) else _RUNS, f"{run.id}.json")

    def _file(self, folder: str, name: str) -> JsonFile[Run | None]:
        return _RecordFile(f"{self._state}/{folder}/{name}", Run, empty=None)


class _RecordFile(JsonFile[Run | None]):
    """The fields that a session adds to a run are stored under `session`, with `session_id` as `id`."""

    def _decode(self, fields: dict[str, Any]) -> Run:
        require_keys(fields, ("processes", "state"))
        # Earlier releases stored whatever value the Python API was given.
        fields = fields | {"keep_on_failure": bool(fields.get("keep_on_failure"))}
        if "session" in fields:
            session = fields["session"]
            require_keys(
                session, ("terminal", "transcript", "repository", "worktrees_before", "ended", "stopped")
            )
            run: Run = decode({**session, **fields, "session_id": session["id"]}, AgentSession)
        else:
            run = decode(fields, Run)
        if os.path.basename(run.folder) != run.id or not os.path.isabs(run.folder):
            raise ValueError("not a run's folder")
        return run

    def _encode(self, value: Run | None) -> dict[str, Any]:
        rest = encode(value)
        record = {field.name: rest.pop(field.name) for field in dataclasses.fields(Run)}
        if isinstance(value, AgentSession):
            record["session"] = {"id": rest.pop("session_id"), **rest}
        return record
