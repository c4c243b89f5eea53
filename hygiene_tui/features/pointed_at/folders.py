"""Describe one folder, then delete it. The caller gets a typed confirmation in between."""

import os
import stat
import threading
from collections.abc import Iterator
from dataclasses import dataclass

from hygiene_tui.core import words
from hygiene_tui.core.config.values import Origin, Root, RootKind
from hygiene_tui.core.errors import HygieneError, cause
from hygiene_tui.core.facts.unproven import Valuable
from hygiene_tui.core.facts.walk import ScanUnit
from hygiene_tui.core.item import Item, Shape
from hygiene_tui.core.objection import IN_USE, INSTALLED, Objection, Verdict, keep, review
from hygiene_tui.core.paths import inner, join, name_of, parent, within
from hygiene_tui.core.policy.unit import IndexedUnit
from hygiene_tui.core.report import Act, Estimate, Plan, Report
from hygiene_tui.core.rules import file_rules, locations
from hygiene_tui.core.rules.folders import BARE_REPOSITORY
from hygiene_tui.core.steps import RemoveTree
from hygiene_tui.engine.apply import RemovalMethod, apply_named
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.recheck import read_unit, with_references
from hygiene_tui.features.browse import FolderEntry, browse
from hygiene_tui.features.pointed_at import recognise
from hygiene_tui.features.pointed_at.files import of_its_place
from hygiene_tui.system import places
from hygiene_tui.system.git.git_command import Git
from hygiene_tui.system.path_aliases import real_path
from hygiene_tui.system.processes.folder_writers import writers_of
from hygiene_tui.system.volumes import read_mounts


@dataclass(frozen=True, slots=True)
class FolderOffer:
    item: Item
    entries: tuple[FolderEntry, ...] = ()  # what is in it, the biggest first

    @property
    def refusal(self) -> str:
        return self.item.reason if self.item.verdict is Verdict.KEEP else ""

    @property
    def warnings(self) -> list[str]:
        return [each.text for each in self.item.objections]


def describe(context: Context, path: str) -> FolderOffer:
    """Raises HygieneError unless it is a readable folder."""
    item = _judged(context, path)
    if item.verdict is Verdict.KEEP:
        return FolderOffer(item)
    entries = {it.path: it for some in browse(context, item.path, threading.Event()) for it in some}
    return FolderOffer(item, tuple(sorted(entries.values(), key=lambda it: (-(it.size or 0), it.path))))


def carry_out(context: Context, offer: FolderOffer) -> Report:
    """Judge the folder again, delete it, and return the journalled report. Raises as `apply` does."""
    method = RemovalMethod(Act.FOLDER, lambda it: _judged(context, it.path), lambda it: [RemoveTree.of(it)])
    return apply_named(context, Plan((offer.item,), Estimate(offer.item.frees, offer.item.frees)), method)


def _judged(context: Context, path: str) -> Item:
    path = os.path.abspath(path)
    try:
        path = join(real_path(parent(path)), name_of(path)) if path != "/" else path
        if not stat.S_ISDIR((info := os.lstat(path)).st_mode):
            raise HygieneError(f"{path} is not a folder")
        scan_unit = ScanUnit(Root(parent(path), RootKind.TEMP), path)
        if why := _why_never(context, path):  # said at once, since walking it could take minutes
            return Item(
                path=path,
                kind="files",
                shape=Shape.FOLDER,
                rule="one folder",
                objections=(keep("shared-folder", why),),
                why_it_may_go="",
                size=0,
                newest=0,
                expires=0,
                scan_unit=scan_unit,
                disk="",
            )
        unit = read_unit(context, scan_unit)
        item = unit.item(
            kind="files",
            shape=Shape.FOLDER,
            rule="one folder",
            target=unit.top,
            task=unit.top,
            objections=(*of_its_place(context, unit, info), *_of_contents(path), *_of_use(context, unit)),
            newest=unit.top.newest,
            limit=0,
            timing=(),
            why_it_may_go="you chose it",
        )
    except OSError as error:
        raise HygieneError(f"cannot read {path}: {cause(error)}") from None
    (item,), roots = with_references(context, unit, [item])
    held = (root for root in roots if within(root.path, path) and root.origin is not Origin.FOUND)
    return item.objected_to(*(keep("holds-root", f"it is, or holds, the root {it.path}") for it in held))


def _why_never(context: Context, path: str) -> str:
    own = context.scope.places
    if within(own.home, path) or parent(path) in ("/home", "/Users"):
        return "it is, or holds, a home folder"
    if path in places.shared_folders(own) or places.is_system_folder(path, own):
        return "it is a system folder, or one that every program shares"
    if parent(path) == own.home and name_of(path).startswith("."):
        return "it holds a program's settings; open it, and point at what is big inside"
    return "it is a mount point" if path in read_mounts().by_path else ""


def _of_contents(top: str) -> Iterator[Objection]:
    """A repository or a database refuses it. Names that suggest other work are shown to the person."""
    valuables: dict[Valuable, str] = {}
    if recognise.is_in_data_folder(top):
        yield keep("database", "it is part of a database; use the database's own tools")
    mounts = read_mounts().by_path
    for folder, folders, files in os.walk(top):
        folders[:] = [name for name in folders if join(folder, name) not in mounts]
        names = {*folders, *files}
        if names & locations.VCS_STORES or names >= BARE_REPOSITORY:
            which = "is" if folder == top else f"holds {inner(folder, top)},"
            yield keep("holds-repository", f"it {which} a repository or a worktree")
            return
        if found := recognise.database_among(folder, files):
            yield keep("database", f"it holds a database ({inner(join(folder, found), top)})")
            return
        if not locations.is_installed(folder[len(parent(top)) :] + "/"):
            valuables |= {kind: join(folder, name) for name in files if (kind := file_rules.valuable(name))}
    for kind, path in valuables.items():
        yield review(kind, f"it holds {inner(path, top)}, which may be a key, a dump or data")


def _of_use(context: Context, unit: IndexedUnit) -> Iterator[Objection]:
    top = unit.top
    if locations.is_in_program(top.path) or locations.is_global_package(top.path) or unit.facts.tree.programs:
        yield keep(INSTALLED, "it is, or holds, an installed program")
    if unit.facts.around.in_evidence:
        yield keep("evidence", "it is the evidence of a run")
    yield from (keep(it.code, it.text) for it in unit.of_other_checkout_around(top))
    for writer in writers_of(top.path, top.size, context.clock() - top.newest)[:1]:
        yield keep(IN_USE, f"{writer}, is still writing to it; stop that first")
    checkout = unit.repositories.above(parent(top.path))
    if checkout and not Git(checkout).answer("check-ignore", "--", f"./{inner(top.path, checkout)}/"):
        yield review("untracked", "git does not ignore it, so it may be uncommitted work")


def facts(it: FolderOffer, now: float) -> list[tuple[str, str]]:
    item = it.item
    measured = [
        ("Size", f"{words.size(item.size)} in {words.count(item.files, 'file')}"),
        ("Written", f"{words.span(now - item.newest)} ago"),
    ]
    return [("Folder", item.path), *(measured if item.newest else ())]
