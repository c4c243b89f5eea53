"""Judge a path that a person chose to delete: the result, and the checks that files and folders share."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from hygiene_tui.core.item import Item, ItemType
from hygiene_tui.core.objection import Code, Objection, Verdict, keep
from hygiene_tui.core.paths import name_of
from hygiene_tui.core.policy.unit import IndexedUnit
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.named_paths import Preview, read_units, unit_for
from hygiene_tui.features.pointed_at import recognise
from hygiene_tui.system.classifier import LogPlace, has_log_name

_STOP_IT = "stop that process first"  # someone who points at a path will not wait for it
_SAY_THEIR_OWN_REMEDY = (Code.LINKED_TO, Code.MOUNT, Code.SHELF_NEEDS_IT)


class Part(NamedTuple):
    """A file, or a folder with all that is in it."""

    path: str
    is_folder: bool
    size: int
    files: int
    identity: tuple[int, int]


@dataclass(frozen=True, slots=True, kw_only=True)
class Offer(Preview):
    """What `D` would do to a path. However many parts go, it is one item, with one shelf and one record.

    The item's `members` go with it: a database's side files, and the links beside it.
    """

    pointed_at: str = ""
    staying: Mapping[str, Objection] = field(default_factory=dict)  # what is left in a folder, and why
    parts: tuple[Part, ...] = ()  # what goes from a folder

    @property
    def path(self) -> str:
        """What would really go: the whole model, say, or the database's main file."""
        return self.item.path

    @property
    def refusal(self) -> str:
        """The first thing in the way, and what would lift it; empty if something may go."""
        obstacle = self.item.first_keep
        if not obstacle:
            return ""
        if obstacle.code in _SAY_THEIR_OWN_REMEDY:
            return obstacle.text
        remedy = _STOP_IT if obstacle.code is Code.IN_USE else obstacle.code.remedy
        return f"{obstacle.text}; {remedy}" if remedy else obstacle.text

    @property
    def lost(self) -> int:
        """The bytes that have no way back."""
        if self.refusal:
            return 0
        return self.item.saving.lost if self.item.item_type is ItemType.FOLDER else self.item.size

    @property
    def stays(self) -> list[tuple[str, str]]:
        return [(path, objection.text) for path, objection in self.staying.items()]

    @property
    def warnings(self) -> list[str]:
        return [] if self.refusal else [objection.text for objection in self.item.objections]


def refused(path: str, objection: Objection) -> Offer:
    """Return the offer for a path that is refused before it is measured."""
    item = Item(
        path=path,
        kind="files",
        item_type=ItemType.FOLDER,
        rule="one folder",
        objections=(objection,),
        why_it_may_go="",
        size=0,
        newest=0,
        expires=0,
        scan_unit=unit_for(path),
        disk="",
    )
    return Offer(item=item, pointed_at=path)


def read_files(context: Context, paths: Sequence[str]) -> list[tuple[IndexedUnit, Item]]:
    """Return each file or link with what stands against deleting it, whatever it holds. Raises OSError."""
    units = read_units(context, [unit_for(path) for path in paths])
    return [(unit, _file_item(context, unit)) for unit in units]


def _file_item(context: Context, unit: IndexedUnit) -> Item:
    info = os.lstat(unit.top.path)
    objections = list(objections_to_place(context, unit, info))
    if not has_log_name(name_of(unit.top.path), LogPlace.LOGS_ROOT):
        objections += (keep(found.code, found.text) for found in unit.other_checkout_objections(unit.top))
    return unit.item(
        kind="files",
        item_type=ItemType.LOG,
        rule="one file",
        target=unit.top,
        task=unit.top,
        objections=objections,
        newest=info.st_mtime,
        limit=0,
        age_objections=(),
        why_it_may_go="you chose it",
    )


def objections_to_place(context: Context, unit: IndexedUnit, info: os.stat_result) -> Iterator[Objection]:
    """Yield what refuses a file and a folder alike. A folder's tracked files stay, and do not refuse it."""
    path = unit.top.path
    yield from context.scope.machine.objections_to(path)
    if info.st_uid != os.geteuid():
        yield keep(Code.OTHER_USER, "it belongs to another user")
    for objection in unit.git_checkout_objections(unit.top):
        if objection.code == Code.TRACKED and not unit.top.is_folder:
            yield keep(Code.TRACKED, "git tracks it")
        elif objection.code != Code.TRACKED and objection.verdict is Verdict.KEEP:
            yield objection
    if recognise.is_in_bare_repository(path):
        yield keep(Code.VCS_STORE, "part of a repository's own store")
