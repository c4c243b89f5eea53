"""What to say of a cause that no key can delete: what holds it, and the command or setting that frees it."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from hygiene_tui.core import words
from hygiene_tui.core.causes import culprit
from hygiene_tui.core.facts.processes import Process
from hygiene_tui.core.facts.usage import Cause, CauseKind, DiskScan
from hygiene_tui.core.facts.world import ANY_AGE
from hygiene_tui.core.item import ready
from hygiene_tui.core.ledger import freed_by, lost_with
from hygiene_tui.core.paths import name_of, overlap, within
from hygiene_tui.core.roots import Root, RootKind
from hygiene_tui.core.snapshot import Snapshot
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.scan import scan, touching
from hygiene_tui.features.triage import git_stores
from hygiene_tui.system.processes import process_table
from hygiene_tui.system.processes.writers import pinning_readers

# A temp root deletes for good whatever matches, so it is proposed only for what says that it is temporary.
_TEMP_FOLDER = re.compile(r"\.?te?mp", re.IGNORECASE)
_TEMP_FILE = re.compile(r".*\.(?:so|dylib|node|te?mp)|core\.<n>|\.?tmp.*", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Remedy:
    lines: tuple[str, ...]
    summary: str = ""  # for a table's cell
    command: str = ""  # what to copy
    readers: tuple[Process, ...] = ()  # those that pin a write-ahead log
    is_store: bool = False  # so only git may delete from it


def remedy(context: Context, snapshot: Snapshot, disk: DiskScan, cause: Cause) -> Remedy:
    """Return what holds the cause. It only reads. With nothing to say, the remedy has no lines."""
    if cause.kind not in (CauseKind.FILE, CauseKind.FOLDER):
        return Remedy(())
    if stores := git_stores.stores_of(cause, disk):
        return _of_stores(stores, cause, snapshot, disk.free)
    if cause.kind is CauseKind.FILE:
        return _of_write_ahead_log(cause.path) if cause.path.endswith("-wal") else Remedy(())
    return Remedy(tuple(_temp_root(context, snapshot, cause)))


def of_culprits(context: Context, snapshot: Snapshot) -> dict[str, tuple[str, ...]]:
    """Return the lines of the remedy for each low disk's cause, by mount."""
    return {
        volume.mount: remedy(context, snapshot, usage.scan, cause).lines
        for volume in snapshot.volumes
        if (usage := snapshot.usage_of(volume)) and (cause := culprit(usage, volume))
    }


def _of_stores(stores: list[str], cause: Cause, snapshot: Snapshot, free: int) -> Remedy:
    if within(cause.path, f"{stores[0]}/lfs"):
        line = "Git LFS stores these. `git lfs prune --dry-run` says how much of it can go."
        return Remedy((line,), "git LFS stores it", is_store=True)
    if not overlap(cause.path, f"{stores[0]}/objects"):
        line = "It lies in a git store, but not among its objects."
        return Remedy((line,), "in git's store", is_store=True)
    if borrowers := _borrowers(stores, snapshot):
        line = f"Pruning it could break {words.some(borrowers)}, which borrows its objects."
        return Remedy((line,), "a clone needs it", is_store=True)
    answers = [git_stores.prunable_parts(store) for store in stores]
    parts = sorted((part for found in answers for part in found or ()), key=lambda part: -part.size)
    lines = []
    for part in parts:
        lines.append(f"{words.size(part.size)} is {part.what}.")
        if part.needs > free:
            lines.append(f"Git can free it once the disk has {words.size(part.needs)} free for a new pack.")
        elif part.command:
            # The loss comes first, so that a list that is cut short never shows a command without it.
            lines.append(f"Freeing it loses {part.loses}, for good.")
            lines.append(f"While no other git runs there, this frees it: {part.command}")
    if None in answers:
        lines.append("It is a git store, and git did not say in time what holds it.")
    elif not parts:
        lines.append("All of it is history that a branch, a tag or an index needs, or is stored by LFS.")
    if best := next((part for part in parts if part.command and part.needs <= free), None):
        return Remedy(tuple(lines), f"git frees {words.size(best.size)}", best.command, is_store=True)
    return Remedy(tuple(lines), "git needs it", is_store=True)


def _borrowers(stores: list[str], snapshot: Snapshot) -> list[str]:
    """Return the clones, made with `--shared` or `--reference`, whose commits no ref of a store need hold."""
    objects = {f"{store}/objects" for store in stores}
    checkouts = (git for task in snapshot.found.tasks for git in task.checkouts)
    return sorted({git.path for git in checkouts if not objects.isdisjoint(git.store.borrows_from)})


def _of_write_ahead_log(log: str) -> Remedy:
    path = log.removesuffix("-wal")
    if not (pids := pinning_readers(path)):
        return Remedy(())
    table = process_table.read_table()
    readers = tuple(table.by_pid[pid] for pid in sorted(pids) if pid in table.by_pid)
    lines = (
        f"{words.some([str(reader) for reader in readers]) or 'Another user'} keeps a read of"
        f" {name_of(path)} open, so its write-ahead log cannot be folded back in.",
        "Once that ends, the log stops growing, and it goes when the last program closes the database.",
        "Deleting the log frees nothing while it is open, and loses the latest writes.",
    )
    return Remedy(lines, readers=readers)


def _temp_root(context: Context, snapshot: Snapshot, cause: Cause) -> Iterator[str]:
    """Yield the root that would take a family of leftovers, with what a dry run of it would delete."""
    if not (alike := cause.alike) or not alike.glob.replace("[0-9]*", "").strip("*"):
        return
    places = context.scope.places
    # Agents keep a folder for each conversation in a `tmp` of their own.
    in_temp = within(cause.path, places.temp) or (
        _TEMP_FOLDER.fullmatch(name_of(cause.path)) and not alike.are_folders
    )
    is_covered = any(
        within(cause.path, item.path) or (cause.is_in_root and within(item.path, cause.path))
        for item in snapshot.found.items
    )
    if is_covered or not (in_temp or _TEMP_FILE.fullmatch(alike.pattern)):
        return
    root = Root(cause.path, RootKind.TEMP, match=(alike.glob,))
    dry_run = scan(context, only=touching([cause.path]), age_limit=ANY_AGE, extra_roots=[root])
    taken = ready(item for item in dry_run.found.items if item.root == root)
    if 2 * freed_by(taken) >= alike.size:  # small files are saved, which frees nothing
        path, glob = (json.dumps(text, ensure_ascii=False) for text in (cause.path, alike.glob))
        yield f'If they are leftovers, a root can take them: path = {path}, kind = "temp", match = [{glob}]'
        yield (
            f"Once they are 2 days old, a purge then frees {words.size(freed_by(taken))},"
            f" and {words.size(lost_with(taken))} has no way back."
        )
