"""List jobs for `hygiene runs`, from their receipts and from the records of unfinished runs."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from hygiene_tui.core.config.values import Places
from hygiene_tui.core.facts.runs import AgentSession, Run, RunState
from hygiene_tui.core.paths import join, name_of
from hygiene_tui.engine.context import Context
from hygiene_tui.harness.runs.fallback_home import fallback_places
from hygiene_tui.store.files import DAMAGE
from hygiene_tui.store.json_files import JsonFile, decode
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

    def with_root(known: list[str]) -> list[str]:
        others = [other for other in known if other != root]
        return [*others, root][-_MOST_ROOTS:]

    if root != places.runs:
        _roots_file(places.state).try_update(with_root)


def list_runs(context: Context, most: int, root: str | None = None) -> list[PastRun]:
    """Return the newest runs first, from `root` or from every root that has been used."""
    places = context.scope.places
    roots = [places.runs, *_roots_file(places.state).read_or_empty()]
    unfinished = [run for run in context.runs() if not isinstance(run, AgentSession)]
    if fallback := fallback_places(places):
        roots += [fallback.runs, *_roots_file(fallback.state).read_or_empty()]
        unfinished += RunRecords(fallback.state).read()
    records = {run.folder: run for run in unfinished if root in (None, os.path.dirname(run.folder))}
    folders = set(records)
    for searched in [root] if root else roots:
        folders.update(_task_folders(searched))
    found: list[PastRun] = []
    for folder in sorted(folders, key=name_of, reverse=True):
        # An id orders runs only to the minute, so the rest of the last minute is read too.
        if len(found) >= most and name_of(folder)[:11] != found[-1].id[:11]:
            break
        if run := _read(folder, records.get(folder)):
            found.append(run)
    return sorted(found, key=lambda run: run.started, reverse=True)[:most]


def _task_folders(root: str) -> Iterator[str]:
    with suppress(OSError):
        yield from (join(root, name) for name in os.listdir(root) if _RUN_ID.fullmatch(name))


def _read(folder: str, record: Run | None) -> PastRun | None:
    """Return the run as its receipt describes it, or else as its record does."""
    with suppress(*DAMAGE):
        receipt = json.loads(host.read_text(join(folder, "receipt.json")))
        derived = {
            "id": name_of(folder),
            "folder": folder,
            "state": RunState.KEPT.value if record and record.state is RunState.KEPT else "finished",
            "residue": len(receipt["residue"]),
        }
        return decode(receipt | derived, PastRun, required=("seconds", "peak_bytes"))
    return PastRun(record.id, folder, record.state, record.command, record.started) if record else None


def _roots_file(state: str) -> JsonFile[list[str]]:
    return JsonFile(f"{state}/run-roots.json", list[str], key="roots", empty=[])
