"""Describe one folder, then delete it. The caller gets a typed confirmation in between."""

import os
import stat
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from hygiene_tui.core import words
from hygiene_tui.core.config.values import Holding, Origin, Root, RootKind
from hygiene_tui.core.errors import HygieneError, cause
from hygiene_tui.core.facts.processes import Process
from hygiene_tui.core.facts.unproven import Valuable
from hygiene_tui.core.facts.walk import ScanUnit
from hygiene_tui.core.item import Item, Shape
from hygiene_tui.core.look_alikes import look_alikes
from hygiene_tui.core.objection import IN_USE, INSTALLED, Objection, Verdict, keep, review
from hygiene_tui.core.paths import inner, join, name_of, overlap, parent, within
from hygiene_tui.core.policy.proof import with_proof
from hygiene_tui.core.policy.unit import IndexedUnit
from hygiene_tui.core.report import Act, Estimate, Plan, Report
from hygiene_tui.core.rules import file_rules, locations
from hygiene_tui.core.rules.folders import BARE_REPOSITORY
from hygiene_tui.core.steps import RemoveTree
from hygiene_tui.engine.apply import RemovalMethod, apply_named
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.recheck import read_unit, with_references
from hygiene_tui.features.browse import FolderEntry, browse
from hygiene_tui.features.pointed_at.files import of_its_place
from hygiene_tui.system import places
from hygiene_tui.system.classifier import Classifier
from hygiene_tui.system.git import git_files
from hygiene_tui.system.git.git_command import Git
from hygiene_tui.system.path_aliases import real_path
from hygiene_tui.system.processes.folder_writers import writing_to
from hygiene_tui.system.volumes import read_mounts


@dataclass(frozen=True, slots=True)
class FolderOffer:
    item: Item
    entries: tuple[FolderEntry, ...] = ()  # what is in it: the odd ones, then the biggest
    odd_ones: tuple[str, ...] = ()  # the names beside a crowd of look-alikes

    @property
    def refusal(self) -> str:
        return self.item.reason if self.item.verdict is Verdict.KEEP else ""

    @property
    def warnings(self) -> list[str]:
        odd = f"beside the look-alikes it holds {words.some(self.odd_ones)}"
        return [*([odd] if self.odd_ones else ()), *(each.text for each in self.item.objections)]


def describe(context: Context, path: str) -> FolderOffer:
    """Raises HygieneError unless it is a readable folder."""
    item = _judged(context, path)
    if item.verdict is Verdict.KEEP:
        return FolderOffer(item)
    entries = {it.path: it for some in browse(context, item.path, threading.Event()) for it in some}
    names = [name_of(path) for path in entries]
    alike = {name for _, _, members in look_alikes(names) for name in members}
    listed = sorted(entries.values(), key=lambda it: (name_of(it.path) in alike, -(it.size or 0), it.path))
    return FolderOffer(item, tuple(listed), tuple(sorted(set(names) - alike)) if alike else ())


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
        if why := why_never(context, path):  # said at once, since walking it could take minutes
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
    saving = with_proof(unit, item, unit.top, is_pointed_at=True).saving
    item = replace(item, saving=replace(saving, expires=False))  # nobody declared it temporary
    (item,), roots = with_references(context, unit, [item])
    held = (root for root in roots if within(root.path, path) and root.origin is not Origin.FOUND)
    if any(root.holds is Holding.TRANSCRIPTS and overlap(root.path, path) for root in roots):
        item = item.objected_to(review("evidence", "it holds transcripts, without which no session resumes"))
    return item.objected_to(*(keep("holds-root", f"it is, or holds, the root {it.path}") for it in held))


def why_never(context: Context, path: str) -> str:
    own = context.scope.places
    if within(own.home, path) or parent(path) in ("/home", "/Users"):
        return "it is, or holds, a home folder"
    if path in places.shared_folders(own) or places.is_system_folder(path, own):
        return "it is a system folder, or one that every program shares"
    is_dot_folder = parent(path) == own.home and name_of(path).startswith(".")
    if is_dot_folder or parent(own.config) in (path, parent(path)) or parent(path) == f"{own.home}/.local":
        return "it holds a program's settings; open it, and point at what is big inside"
    return "it is a mount point" if path in read_mounts().by_path else ""


def _of_contents(top: str) -> Iterator[Objection]:
    """A repository or a database refuses it. Names that suggest other work are shown to the person."""
    valuables: dict[Valuable, str] = {}
    documents: list[str] = []
    if Classifier(top).data_folder:
        yield keep("database", "it is part of a database; use the database's own tools")
    mounts = read_mounts().by_path
    for folder, folders, files in os.walk(top):
        folders[:] = [name for name in folders if join(folder, name) not in mounts]
        names = {*folders, *files}
        if ".git" in files and not git_files.is_checkout(folder):  # uv leaves an empty one as a marker
            names.remove(".git")
        if names & locations.VCS_STORES or names >= BARE_REPOSITORY:
            which = "is" if folder == top else f"holds {inner(folder, top)},"
            yield keep("holds-repository", f"it {which} a repository or a worktree")
            return
        if found := Classifier(folder).database_among(files):
            yield keep("database", f"it holds a database ({inner(join(folder, found), top)})")
            return
        if not locations.is_installed(folder[len(parent(top)) :] + "/"):
            valuables |= {kind: join(folder, name) for name in files if (kind := file_rules.valuable(name))}
            documents += (inner(join(folder, it), top) for it in sorted(files) if file_rules.is_authored(it))
    if documents:
        yield review("among-sources", f"it holds documents or sources: {words.some(documents)}")
    for kind, path in valuables.items():
        yield review(kind, f"it holds {inner(path, top)}, which may be a key, a dump or data")


def _of_use(context: Context, unit: IndexedUnit) -> Iterator[Objection]:
    top, own = unit.top, context.scope.places
    if locations.is_in_program(top.path) or locations.is_global_package(top.path) or unit.facts.tree.programs:
        yield keep(INSTALLED, "it is, or holds, an installed program")
    if unit.facts.around.in_evidence:
        yield keep("evidence", "it is the evidence of a run")
    yield from (keep(it.code, it.text) for it in unit.of_other_checkout_around(top))
    writing = writing_to(top.path, top.size, context.clock() - top.newest)
    if writing.is_growing:
        yield keep(IN_USE, f"{_subject(writing.writers)} is still writing to it; stop that first")
    elif writing.writers:
        yield review(IN_USE, f"{_subject(writing.writers)} probably filled it, and still runs")
    checkout = unit.repositories.above(parent(top.path))
    if checkout and not Git(checkout).answer("check-ignore", "--", f"./{inner(top.path, checkout)}/"):
        yield review("untracked", "git does not ignore it, so it may be uncommitted work")
    elif not (checkout or top.recipes) and not any(within(top.path, it) for it in (own.temp, own.cache)):
        yield review("no-way-back", "nothing says that it is scratch, so it may be the only copy")


def _subject(writers: Sequence[Process]) -> str:
    return f"{writers[0]}," if writers else "something"


def consequence(it: FolderOffer) -> str:
    saving = it.item.saving
    sentences = [f"Deleting frees {words.size(it.item.frees)}."]
    if saving.size:
        sentences.append(
            f"{words.size(saving.size)} is not proven to come back, and is saved for `hygiene restore`."
        )
    if saving.unchecked:
        sentences.append(f"{words.size(saving.unchecked)} of packages is not checked for edits.")
    if saving.lost:
        sentences.append(f"{words.size(saving.lost)} has no way back.")
    return " ".join(sentences)


def facts(it: FolderOffer, now: float) -> list[tuple[str, str]]:
    item = it.item
    measured = [
        ("Size", f"{words.size(item.size)} in {words.count(item.files, 'file')}"),
        ("Written", f"{words.span(now - item.newest)} ago"),
    ]
    return [("Folder", item.path), *(measured if item.newest else ())]
