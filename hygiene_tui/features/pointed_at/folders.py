"""Judge a folder that a person points at: what goes from it, what stays, and what to warn of."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from hygiene_tui.core import words
from hygiene_tui.core.facts.processes import Process
from hygiene_tui.core.facts.walk import ScanUnit
from hygiene_tui.core.item import Item, Shape
from hygiene_tui.core.look_alikes import look_alikes
from hygiene_tui.core.objection import Code, Objection, keep, review
from hygiene_tui.core.paths import PathSet, inner, name_of, overlap, parent, within
from hygiene_tui.core.policy.proof import with_proof
from hygiene_tui.core.policy.unit import IndexedUnit
from hygiene_tui.core.roots import Origin, Root, RootKind
from hygiene_tui.core.rules import file_rules, locations
from hygiene_tui.core.steps import RemoveParts, RemoveTree, Step
from hygiene_tui.core.tools.table import CACHES
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.recheck import read_unit, with_references
from hygiene_tui.features.pointed_at import links, recognise
from hygiene_tui.features.pointed_at.contents import DATA_FOLDER, Contents, not_ignored, why_nothing_goes
from hygiene_tui.features.pointed_at.judgement import (
    Judgement,
    Part,
    first_keep,
    of_its_place,
    read_files,
    refused,
)
from hygiene_tui.system import places
from hygiene_tui.system.classifier import Classifier
from hygiene_tui.system.git.git_command import GitError
from hygiene_tui.system.processes.folder_writers import writing_to
from hygiene_tui.system.volumes import read_mounts
from hygiene_tui.system.walk.recognise import recogniser
from hygiene_tui.system.walk.tally import BLOCK

MODEL = "one model"
_MODELS = CACHES["Hugging Face cache"]


def judge(context: Context, path: str, promised: Mapping[str, Objection]) -> Judgement:
    """`promised` stays whatever it is like now, since a question said so. Raises OSError."""
    root = Root(parent(path), RootKind.TEMP, proof=_MODELS.proof if recognise.is_model(path) else None)
    scan_unit = ScanUnit(root, path)
    if objection := _of_the_whole(context, path):  # said at once, since walking it could take minutes
        return refused(path, objection)
    try:
        return _judge_contents(context, scan_unit, promised)
    except GitError as error:
        return refused(path, keep(Code.GIT_FAILED, str(error)))


def _judge_contents(context: Context, scan_unit: ScanUnit, promised: Mapping[str, Objection]) -> Judgement:
    top, since = scan_unit.path, time.time_ns()
    contents = Contents(context, top)
    for path, why in promised.items():
        contents.leave(path, why)
    dangling = [] if top in contents.stays else _settle_links(context, contents)
    if top in contents.stays:
        return refused(top, contents.stays[top])
    stays, parts = contents.outermost(), contents.parts()
    if stays and not any(part.files for part in parts):
        return replace(refused(top, why_nothing_goes(stays, top)), stays=stays)
    item = _item(context, read_unit(context, scan_unit, leaving=stays), contents, dangling)
    item = item.objected_to(*_of_odd_ones(parts, top))
    removal: Step = RemoveTree.of(item)
    if stays:
        left = sum(os.lstat(folder).st_blocks for folder in contents.around()) * BLOCK
        item = replace(item, size=max(0, item.size - left))
        trees = tuple(RemoveTree(part.path, part.identity, part.files, item.own_newest) for part in parts)
        removal = RemoveParts(trees, tuple(stays), since)
    return Judgement(item, (*map(RemoveTree.of, dangling), removal), stays, tuple(parts))


def _settle_links(context: Context, contents: Contents) -> list[Item]:
    """Return the links beside the folder that go with it. One that cannot go keeps what it needs."""
    top, needs = contents.top, links.links_into(contents.top)
    judged = [link for _, link in read_files(context, list(needs))]
    for link in judged:
        if why := first_keep(link):
            text = f"the link {name_of(link.path)} needs it ({why.text})"
            if top in needs[link.path]:  # the folder itself is enough
                contents.leave(link.path, keep(why.code, f"{why.text}, and it needs the folder"))
            for needed in needs[link.path]:
                if needed != top and os.path.lexists(needed):
                    contents.leave(needed, keep(Code.LINKED_TO, text))
    staying = PathSet(contents.stays)

    def goes(path: str) -> bool:
        return not contents.stays or (path != top and not staying.touching(path))

    return [link for link in judged if not first_keep(link) and any(map(goes, needs[link.path]))]


def _item(context: Context, unit: IndexedUnit, contents: Contents, dangling: Sequence[Item]) -> Item:
    """Return the item for all that does not stay. The unit was walked without the rest."""
    top, is_model = unit.top.path, recognise.is_model(unit.top.path)
    item = unit.item(
        kind="files",
        shape=Shape.FOLDER,
        rule=MODEL if is_model else "part of a folder" if contents.stays else "one folder",
        target=unit.top,
        task=unit.top,
        objections=(*of_its_place(context, unit, os.lstat(top)), *_of_use(context, unit, contents)),
        newest=unit.top.newest,
        limit=0,
        timing=(),
        why_it_may_go="you chose it",
        way_back=_MODELS.way_back if is_model else None,
    )
    saving = with_proof(unit, item, unit.top, is_pointed_at=True).saving
    saving = replace(saving, expires=False)  # nobody declared it temporary
    item = replace(item, saving=saving, members=tuple(link.path for link in dangling))
    item = item.objected_to(*_of_loss(context, unit, item, contents), *_of_names(contents))
    (item,), roots = with_references(context, unit, [item])
    # A link that goes with it will not miss it.
    objections = (found for found in item.objections if not found.about or {*found.about} - {*item.members})
    item = replace(item, objections=tuple(objections))
    if any(root.behaviour.holds_transcripts and overlap(root.path, top) for root in roots):
        item = item.objected_to(
            review(Code.EVIDENCE, "it holds transcripts, without which no session resumes")
        )
    held = (root for root in roots if within(root.path, top) and root.origin is not Origin.FOUND)
    return item.objected_to(
        *(keep(Code.HOLDS_ROOT, f"it is, or holds, the root {root.path}") for root in held)
    )


def _of_the_whole(context: Context, path: str) -> Objection | None:
    if why := why_never(context, path):
        return keep(Code.SHARED_FOLDER, why)
    if locations.is_in_vcs_store(path) or recognise.is_in_bare_repository(path):
        return keep(Code.VCS_STORE, "part of a repository's own store")
    if Classifier(path).data_folder:
        return DATA_FOLDER
    return next(recognise.of_shared_blobs(path), None)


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


def _of_use(context: Context, unit: IndexedUnit, contents: Contents) -> Iterator[Objection]:
    top = unit.top
    if locations.is_in_program(top.path) or locations.is_global_package(top.path) or unit.facts.tree.programs:
        yield keep(Code.INSTALLED, "it is, or holds, an installed program")
    if unit.facts.around.in_evidence:
        yield keep(Code.EVIDENCE, "it is the evidence of a run")
    yield from (keep(found.code, found.text) for found in unit.of_other_checkout_around(top))
    writing = writing_to(top.path, top.size, context.clock() - max(top.newest, contents.newest))
    if writing.is_growing:
        yield keep(Code.IN_USE, f"{_subject(writing.writers)} is still writing to it")
    elif writing.writers:
        yield review(Code.IN_USE, f"{_subject(writing.writers)} probably filled it, and still runs")
    for pid, name in contents.users.items():
        yield review(Code.IN_USE, f"{name}, pid {pid}, uses what stays, and may need what goes", str(pid))


def _subject(writers: Sequence[Process]) -> str:
    return f"{writers[0]}," if writers else "something"


def _of_loss(context: Context, unit: IndexedUnit, item: Item, contents: Contents) -> Iterator[Objection]:
    """Yield why it may exist nowhere else. That git ignores it is no sign of a copy."""
    top, own, staying = item.path, context.scope.places, PathSet(contents.stays)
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
    return bool(unit.top.recipes or (rule and not rule.plain_word and not rule.doubt))


def _of_names(contents: Contents) -> Iterator[Objection]:
    staying = PathSet(contents.stays)
    names = sorted(inner(path, contents.top) for path in contents.telling if not staying.above(path))
    if documents := [name for name in names if file_rules.is_authored(name_of(name))]:
        yield review(Code.AMONG_SOURCES, f"it holds documents or sources: {words.some(documents)}")
    valuables = {kind: name for name in names if (kind := file_rules.valuable(name_of(name)))}
    for kind, name in valuables.items():
        yield review(Code(kind), f"it holds {name}, which may be a key, a dump or data")


def _of_odd_ones(parts: Sequence[Part], top: str) -> Iterator[Objection]:
    if odd := odd_ones(parts):
        names = sorted(inner(path, top) for path in odd)
        yield review(Code.UNEXPLAINED, f"beside the look-alikes it holds {words.some(names)}")


def odd_ones(parts: Sequence[Part]) -> set[str]:
    """Return the paths of the parts beside a crowd of look-alikes; none if there is no crowd."""
    crowds = look_alikes([name_of(part.path) for part in parts])
    alike = {name for _, _, names in crowds for name in names}
    return {part.path for part in parts if name_of(part.path) not in alike} if alike else set()
