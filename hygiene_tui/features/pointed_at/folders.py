"""Judge a folder that a person points at: what goes from it, what stays, and what to warn of."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from hygiene_tui.core import words
from hygiene_tui.core.facts.processes import Process
from hygiene_tui.core.facts.walk import ScanUnit
from hygiene_tui.core.item import Item, ItemType
from hygiene_tui.core.look_alikes import look_alikes
from hygiene_tui.core.objection import Code, Objection, keep, review
from hygiene_tui.core.paths import PathSet, inner, name_of, overlap, parent, within
from hygiene_tui.core.policy.proof import with_proof
from hygiene_tui.core.policy.unit import IndexedUnit
from hygiene_tui.core.roots import Origin, Root, RootKind
from hygiene_tui.core.rules import file_rules, locations
from hygiene_tui.core.steps import RemoveParts, RemoveTree, Step
from hygiene_tui.core.tools.table import CACHES
from hygiene_tui.core.units import BLOCK
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.named_paths import read_unit, with_references
from hygiene_tui.features.pointed_at import recognise
from hygiene_tui.features.pointed_at.contents import DATA_FOLDER, FolderSplit, not_ignored, why_nothing_goes
from hygiene_tui.features.pointed_at.judgement import (
    Offer,
    Part,
    objections_to_place,
    read_files,
    refused,
)
from hygiene_tui.system import places
from hygiene_tui.system.classifier import Classifier
from hygiene_tui.system.git.git_command import GitError
from hygiene_tui.system.processes.writers import writing_to
from hygiene_tui.system.volumes import read_mounts
from hygiene_tui.system.walk.recognise import recogniser

MODEL = "one model"
_MODELS = CACHES["Hugging Face cache"]


def judge(context: Context, path: str, promised: Mapping[str, Objection]) -> Offer:
    """Return the offer. What an earlier offer `promised` would stay does stay. Raises OSError."""
    root = Root(parent(path), RootKind.TEMP, proof=_MODELS.proof if recognise.is_model(path) else None)
    scan_unit = ScanUnit(root, path)
    if objection := _refusal_by_path(context, path):  # said at once, since walking it could take minutes
        return refused(path, objection)
    try:
        return _judge_by_parts(context, scan_unit, promised)
    except GitError as error:
        return refused(path, keep(Code.GIT_FAILED, str(error)))


def _judge_by_parts(context: Context, scan_unit: ScanUnit, promised: Mapping[str, Objection]) -> Offer:
    top, since = scan_unit.path, time.time_ns()
    split = FolderSplit(context, top)
    for path, why in promised.items():
        split.leave(path, why)
    dangling = [] if top in split.stays else _links_that_go(context, split)
    if top in split.stays:
        return refused(top, split.stays[top])
    stays, parts = split.outermost(), split.parts()
    if stays and not any(part.files for part in parts):
        return replace(refused(top, why_nothing_goes(stays, top)), staying=stays)
    item = _item(context, read_unit(context, scan_unit, excluded=stays), split, dangling)
    item = item.objected_to(*_warn_of_odd_parts(parts, top))
    removal: Step = RemoveTree.of(item)
    if stays:
        left = sum(os.lstat(folder).st_blocks for folder in split.enclosing_folders()) * BLOCK
        item = replace(item, size=max(0, item.size - left))
        trees = tuple(
            RemoveTree(part.path, part.identity, part.files, item.footprint.newest) for part in parts
        )
        removal = RemoveParts(trees, tuple(stays), since)
    steps = (*map(RemoveTree.of, dangling), removal)
    return Offer(item=item, steps=steps, staying=stays, parts=tuple(parts))


def _links_that_go(context: Context, split: FolderSplit) -> list[Item]:
    """Return the links beside the folder that go with it. One that cannot go keeps what it needs."""
    top, needs = split.top, recognise.links_into(split.top)
    judged = [link for _, link in read_files(context, list(needs))]
    for link in judged:
        if why := link.first_keep:
            text = f"the link {name_of(link.path)} needs it ({why.text})"
            if top in needs[link.path]:  # the folder itself is enough
                split.leave(link.path, keep(why.code, f"{why.text}, and it needs the folder"))
            for needed in needs[link.path]:
                if needed != top and os.path.lexists(needed):
                    split.leave(needed, keep(Code.LINKED_TO, text))
    staying = PathSet(split.stays)

    def goes(path: str) -> bool:
        return not split.stays or (path != top and not staying.touching(path))

    return [link for link in judged if not link.first_keep and any(map(goes, needs[link.path]))]


def _item(context: Context, unit: IndexedUnit, split: FolderSplit, dangling: Sequence[Item]) -> Item:
    """Return the item for all that does not stay. The unit was walked without the rest."""
    top, is_model = unit.top.path, recognise.is_model(unit.top.path)
    if is_model:
        rule = MODEL
    elif split.stays:
        rule = "part of a folder"
    else:
        rule = "one folder"
    item = unit.item(
        kind="files",
        item_type=ItemType.FOLDER,
        rule=rule,
        target=unit.top,
        task=unit.top,
        objections=(
            *objections_to_place(context, unit, os.lstat(top)),
            *_objections_to_use(context, unit, split),
        ),
        newest=unit.top.newest,
        limit=0,
        age_objections=(),
        why_it_may_go="you chose it",
        way_back=_MODELS.way_back if is_model else None,
    )
    saving = with_proof(unit, item, unit.top, is_pointed_at=True).saving
    saving = replace(saving, expires=False)  # nobody declared it temporary
    item = replace(item, saving=saving, members=tuple(link.path for link in dangling))
    item = item.objected_to(*_warn_of_loss(context, unit, item, split), *_warn_of_names(split))
    (item,), roots = with_references(context, unit, [item])
    # A link that goes with it will not miss it.
    links = set(item.members)
    objections = (found for found in item.objections if not (found.about and links.issuperset(found.about)))
    item = replace(item, objections=tuple(objections))
    if any(root.behaviour.holds_transcripts and overlap(root.path, top) for root in roots):
        item = item.objected_to(
            review(Code.EVIDENCE, "it holds transcripts, without which no session resumes")
        )
    held = (root for root in roots if within(root.path, top) and root.origin is not Origin.FOUND)
    return item.objected_to(
        *(keep(Code.HOLDS_ROOT, f"it is, or holds, the root {root.path}") for root in held)
    )


def _refusal_by_path(context: Context, path: str) -> Objection | None:
    if why := why_never(context, path):
        return keep(Code.SHARED_FOLDER, why)
    if locations.is_in_vcs_store(path) or recognise.is_in_bare_repository(path):
        return keep(Code.VCS_STORE, "part of a repository's own store")
    if Classifier(path).data_folder:
        return DATA_FOLDER
    return next(recognise.objections_to_shared_blobs(path), None)


def why_never(context: Context, path: str) -> str:
    """Return why the folder is never deleted whatever it holds, or an empty string."""
    own = context.scope.places
    if within(own.home, path) or parent(path) in ("/home", "/Users"):
        return "it is, or holds, a home folder"
    if path in places.shared_folders(own) or places.is_system_folder(path, own):
        return "it is a system folder, or one that every program shares"
    is_dot_folder = parent(path) == own.home and name_of(path).startswith(".")
    if is_dot_folder or parent(own.config) in (path, parent(path)) or parent(path) == f"{own.home}/.local":
        return "it holds a program's settings; open it, and point at what is big inside"
    return "it is a mount point" if path in read_mounts().by_path else ""


def _objections_to_use(context: Context, unit: IndexedUnit, split: FolderSplit) -> Iterator[Objection]:
    top = unit.top
    if locations.is_in_program(top.path) or locations.is_global_package(top.path) or unit.facts.tree.programs:
        yield keep(Code.INSTALLED, "it is, or holds, an installed program")
    if unit.facts.around.in_evidence:
        yield keep(Code.EVIDENCE, "it is the evidence of a run")
    yield from (keep(found.code, found.text) for found in unit.other_checkout_objections(top))
    writing = writing_to(top.path, top.size, context.clock() - max(top.newest, split.newest))
    if writing.is_growing:
        yield keep(Code.IN_USE, f"{_subject(writing.writers)} is still writing to it")
    elif writing.writers:
        yield review(Code.IN_USE, f"{_subject(writing.writers)} probably filled it, and still runs")
    for pid, name in split.users.items():
        yield review(Code.IN_USE, f"{name}, pid {pid}, uses what stays, and may need what goes", str(pid))


def _subject(writers: Sequence[Process]) -> str:
    return f"{writers[0]}," if writers else "something"


def _warn_of_loss(context: Context, unit: IndexedUnit, item: Item, split: FolderSplit) -> Iterator[Objection]:
    """Yield why it may exist nowhere else. That git ignores it is no sign of a copy."""
    top, own, staying = item.path, context.scope.places, PathSet(split.stays)
    is_temporary = not unit.is_in_a_checkout(top) and (within(top, own.temp) or within(top, own.cache))
    if untracked := [inner(path, top) for path in not_ignored(top) if not staying.above(path)]:
        yield review(
            Code.UNTRACKED, f"git does not ignore {words.some(untracked)}: it may be uncommitted work"
        )
    elif item.rule == MODEL:
        yield review(Code.MAY_NOT_RETURN, _MODELS.caution)
    elif not (is_temporary or item.saving.only_records or _is_scratch(unit)):
        yield review(Code.NO_WAY_BACK, "nothing says that it is scratch, so it may be the only copy")


def _is_scratch(unit: IndexedUnit) -> bool:
    rules, names = recogniser(unit.config.extra_rules), os.listdir(unit.top.path)
    rule = rules.rule_for(unit.top.path, names, rules.markers.intersection(names))
    return bool(unit.top.recipes or (rule and not rule.has_common_name and not rule.review_reason))


def _warn_of_names(split: FolderSplit) -> Iterator[Objection]:
    staying = PathSet(split.stays)
    names = sorted(inner(path, split.top) for path in split.notable_files if not staying.above(path))
    if documents := [name for name in names if file_rules.is_authored(name_of(name))]:
        yield review(Code.AMONG_SOURCES, f"it holds documents or sources: {words.some(documents)}")
    valuables = {kind: name for name in names if (kind := file_rules.valuable(name_of(name)))}
    for kind, name in valuables.items():
        yield review(Code(kind), f"it holds {name}, which may be a key, a dump or data")


def _warn_of_odd_parts(parts: Sequence[Part], top: str) -> Iterator[Objection]:
    if odd := odd_parts(parts):
        names = sorted(inner(path, top) for path in odd)
        yield review(Code.UNEXPLAINED, f"beside the look-alikes it holds {words.some(names)}")


def odd_parts(parts: Sequence[Part]) -> set[str]:
    """Return the paths of the parts that are outside every group of look-alikes, if there is a group."""
    groups = look_alikes([name_of(part.path) for part in parts])
    alike = {name for _, _, names in groups for name in names}
    return {part.path for part in parts if name_of(part.path) not in alike} if alike else set()
