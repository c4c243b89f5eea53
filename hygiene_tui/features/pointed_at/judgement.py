"""What pointing at a path comes to, and the judging that files and folders share."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from hygiene_tui.core.facts.walk import ScanUnit
from hygiene_tui.core.item import Item, Shape
from hygiene_tui.core.objection import Code, Objection, Verdict, keep
from hygiene_tui.core.paths import name_of, parent, within
from hygiene_tui.core.policy.unit import IndexedUnit
from hygiene_tui.core.roots import Root, RootKind
from hygiene_tui.core.steps import Step
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.recheck import read_units
from hygiene_tui.features.pointed_at import recognise
from hygiene_tui.system.classifier import LogPlace, has_log_name


class Part(NamedTuple):
    """A file, or a folder with all that is in it."""

    path: str
    is_folder: bool
    size: int
    files: int
    identity: tuple[int, int]


@dataclass(frozen=True, slots=True)
class Judgement:
    """One item, however many parts it has: so it gets one shelf, and one line in the journal."""

    item: Item  # its `members` go with it: a database's side files, and the links beside it
    steps: tuple[Step, ...] = ()
    stays: Mapping[str, Objection] = field(default_factory=dict)
    parts: tuple[Part, ...] = ()  # what goes from a folder


def refused(path: str, objection: Objection) -> Judgement:
    """Return the judgement on a path that was not measured."""
    item = Item(
        path=path,
        kind="files",
        shape=Shape.FOLDER,
        rule="one folder",
        objections=(objection,),
        why_it_may_go="",
        size=0,
        newest=0,
        expires=0,
        scan_unit=ScanUnit(Root(parent(path), RootKind.TEMP), path),
        disk="",
    )
    return Judgement(item)


def read_files(context: Context, paths: Sequence[str]) -> list[tuple[IndexedUnit, Item]]:
    """Return each file or link with what stands against deleting it, whatever it holds. Raises OSError."""
    units = read_units(context, [ScanUnit(Root(parent(path), RootKind.TEMP), path) for path in paths])
    return [(unit, _file_item(context, unit)) for unit in units]


def _file_item(context: Context, unit: IndexedUnit) -> Item:
    info = os.lstat(unit.top.path)
    objections = list(of_its_place(context, unit, info))
    if not has_log_name(name_of(unit.top.path), LogPlace.LOGS_ROOT):
        objections += (keep(found.code, found.text) for found in unit.of_other_checkout_around(unit.top))
    return unit.item(
        kind="files",
        shape=Shape.LOG,
        rule="one file",
        target=unit.top,
        task=unit.top,
        objections=objections,
        newest=info.st_mtime,
        limit=0,
        timing=(),
        why_it_may_go="you chose it",
    )


def of_its_place(context: Context, unit: IndexedUnit, info: os.stat_result) -> Iterator[Objection]:
    """Yield what refuses a file and a folder alike. A folder's tracked files stay, and do not refuse it."""
    path, confined_to = unit.top.path, context.scope.confined_to
    if confined_to and not within(path, confined_to):
        yield keep(Code.PROTECTED, "it is not part of the demo")
    if info.st_uid != os.geteuid():
        yield keep(Code.OTHER_USER, "it belongs to another user")
    for objection in unit.of_checkout_around(unit.top):
        if objection.code == Code.TRACKED and not unit.top.is_folder:
            yield keep(Code.TRACKED, "git tracks it")
        elif objection.code != Code.TRACKED and objection.verdict is Verdict.KEEP:
            yield objection
    if recognise.is_in_bare_repository(path):
        yield keep(Code.VCS_STORE, "part of a repository's own store")


def first_keep(item: Item) -> Objection | None:
    return next((found for found in item.objections if found.verdict is Verdict.KEEP), None)
