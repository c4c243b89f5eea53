"""Past runs, as their receipts and our records tell of them."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from hygiene_tui.core.config.values import Places
from hygiene_tui.core.facts.runs import AgentSession, Run, RunState
from hygiene_tui.core.paths import join, name_of
from hygiene_tui.engine.context import Context
from hygiene_tui.harness.runs.fallback_home import fallback_places
from hygiene_tui.store.files import DAMAGE, JsonFile
from hygiene_tui.store.runs import RunRecords
from hygiene_tui.system import host

_MOST_ROOTS = 100
_RUN_ID = re.compile(r"\d{6}-\d{4}-[a-z2-7]{6}(?:-.+)?")


@dataclass(frozen=True, slots=True)
class PastRun:
    """The fields after `started` are None until the run has a receipt."""

    id: str
    folder: str
    state: str  # "finished", or a RunState
    command: tuple[str, ...]
    started: float
    name: str | None = None
    seconds: float | None = None
    status: int | None = None
    stopped_by: str | None = None
    peak_bytes: int | None = None
    commit: str | None = None
    dirty: bool | None = None
    residue: int | None = None  # how many things it left behind


def remember_root(places: Places, root: str) -> None:
    """Note a folder other than the usual one, so that its runs are listed too."""
    if root != places.runs:
        _roots_file(places.state).try_update(lambda old: [*(it for it in old if it != root), root])


def list_runs(context: Context, most: int, root: str | None = None) -> list[PastRun]:
    """Return the newest runs first, from `root` or from every root that has been used."""
    places = context.scope.places
    roots, unfinished = (
        [places.runs, *_roots_file(places.state).read_or_empty()],
        [run for run in context.runs() if not isinstance(run, AgentSession)],
    )
    if fallback := fallback_places(places):
        roots += [fallback.runs, *_roots_file(fallback.state).read_or_empty()]
        unfinished += RunRecords(fallback.state).read()
    records = {run.folder: run for run in unfinished if root in (None, os.path.dirname(run.folder))}
    folders = {*records, *(it for each in ([root] if root else roots) for it in _task_folders(each))}
    found: list[PastRun] = []
    for folder in sorted(folders, key=name_of, reverse=True):
        # An id orders runs only to the minute, so the rest of the last minute is read too.
        if len(found) >= most and name_of(folder)[:11] != found[-1].id[:11]:
            break
        found += filter(None, [_read(folder, records.get(folder))])
    return sorted(found, key=lambda run: run.started, reverse=True)[:most]


def _task_folders(root: str) -> Iterator[str]:
    with suppress(OSError):
        yield from (join(root, name) for name in os.listdir(root) if _RUN_ID.fullmatch(name))


def _read(folder: str, record: Run | None) -> PastRun | None:
    with suppress(*DAMAGE):
        data = json.loads(host.read_text(join(folder, "receipt.json")))

        def optional(key: str, kind: type) -> Any:
            return None if data.get(key) is None else kind(data[key])

        return PastRun(
            id=name_of(folder),
            folder=folder,
            state=RunState.KEPT if record and record.state is RunState.KEPT else "finished",
            command=tuple(map(str, data["command"])),
            started=float(data["started"]),
            name=optional("name", str),
            seconds=float(data["seconds"]),
            status=optional("status", int),
            stopped_by=optional("stopped_by", str),
            peak_bytes=int(data["peak_bytes"]),
            commit=optional("commit", str),
            dirty=optional("dirty", bool),
            residue=len(data["residue"]),
        )
    return PastRun(record.id, folder, record.state, record.command, record.started) if record else None


def _roots_file(state: str) -> JsonFile[list[str]]:
    return JsonFile(
        f"{state}/run-roots.json",
        lambda data: [str(root) for root in data.get("roots", ())],
        lambda roots: {"roots": roots[-_MOST_ROOTS:]},
    )
