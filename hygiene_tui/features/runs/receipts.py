"""The receipt that a job leaves beside its evidence. Its fields are a released format."""

import json
from dataclasses import asdict, dataclass

from hygiene_tui.actions.salvage import Uncommitted
from hygiene_tui.core.facts.runs import Pin
from hygiene_tui.store.files import VERSION, write_atomically


@dataclass(frozen=True, slots=True)
class Residue:
    what: str
    where: str
    whose: str
    why: str
    size_bytes: int
    remedy: str


@dataclass(frozen=True, slots=True)
class Receipt:
    id: str
    owner: str
    command: tuple[str, ...]
    cwd: str
    commit: str | None
    lockfiles: dict[str, str]
    started: float
    seconds: float
    status: int | None
    stopped_by: str | None
    peak_bytes: int
    mount: str
    df_delta_bytes: int | None
    processes_stopped: tuple[str, ...]  # their names
    scratch_kept: bool
    residue: tuple[Residue, ...]
    pinned: tuple[Pin, ...] = ()
    evidence_copied: tuple[str, ...] = ()  # links into scratch, replaced by what they pointed at
    name: str | None = None
    dirty: bool | None = None  # the checkout had uncommitted changes at the start; None if unknown
    unexplained_bytes: int = 0  # lost by the disk outside the task folder, when that is a lot
    uncommitted: tuple[Uncommitted, ...] = ()


def write_receipt(folder: str, receipt: Receipt) -> None:
    text = json.dumps({"version": VERSION, **asdict(receipt)}, indent=2)
    write_atomically(f"{folder}/receipt.json", text + "\n", follow=False)
