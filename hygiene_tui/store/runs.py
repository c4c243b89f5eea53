"""A record for each `hygiene run` until it is cleaned up, and its receipt afterwards."""

import os
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from hygiene_tui.core.facts.runs import ProcessId, Run, RunState
from hygiene_tui.store.files import Document


class RunRecords:
    def __init__(self, state: str) -> None:
        self._folder = f"{state}/runs"
        self.problems: list[str] = []

    def read(self) -> list[Run]:
        try:
            names = sorted(name for name in os.listdir(self._folder) if name.endswith(".json"))
        except OSError:
            return []
        documents = [self._document(name.removesuffix(".json")) for name in names]
        runs = [run for document in documents if (run := document.read_or_empty())]
        self.problems = [document.problem for document in documents if document.problem]
        return runs

    def save(self, run: Run) -> None:
        self._document(run.id).update(lambda _: run)

    def forget(self, run: Run) -> None:
        with suppress(OSError):
            os.unlink(self._document(run.id).path)

    def _document(self, run_id: str) -> Document[Run | None]:
        return Document(f"{self._folder}/{run_id}.json", _decode, lambda run: asdict(run) if run else {})


def _decode(data: dict[str, Any]) -> Run | None:
    if not data:
        return None
    if os.path.basename(data["folder"]) != data["id"] or not os.path.isabs(data["folder"]):
        raise ValueError("not a run's folder")
    return Run(
        data["id"],
        data["folder"],
        tuple(map(str, data["command"])),
        str(data["user"]),
        float(data["started"]),
        str(data["boot"]),
        _process(data["wrapper"]),
        int(data["scratch_inode"]),
        tuple(map(_process, data["processes"])),
        RunState(data["state"]),
        shortcut=str(data.get("shortcut", "")),
        around=tuple(map(str, data.get("around", ()))),
        keep_on_failure=bool(data.get("keep_on_failure")),
    )


def _process(data: dict[str, Any]) -> ProcessId:
    return ProcessId(int(data["pid"]), float(data["started"]))
