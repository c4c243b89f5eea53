"""Decide what happens to the files of an item that are not proven to come back.

They are saved to a shelf if they fit its limit. If they do not, or if one looks like a key, a database or a
model, a person decides. Where the place was declared temporary, the big ones may go unsaved.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from hygiene_tui.core import words
from hygiene_tui.core.facts.git import GitState
from hygiene_tui.core.facts.unproven import (
    OUTSIDE_PACKAGES,
    SMALL_FILE,
    FileStatus,
    Unproven,
    UnprovenFile,
    Valuable,
    together,
)
from hygiene_tui.core.facts.walk import MeasuredPath
from hygiene_tui.core.item import Item, ItemType
from hygiene_tui.core.objection import Code, Objection, Verdict, review
from hygiene_tui.core.paths import inner, name_of, parent, within
from hygiene_tui.core.policy.unit import IndexedUnit
from hygiene_tui.core.rules import file_rules
from hygiene_tui.core.saving import LEAST_LIMIT, Saving
from hygiene_tui.core.tools.node import MANIFEST

_SHELF_DIVISOR = 20  # a shelf may take a twentieth of its item, where that is more than LEAST_LIMIT
# From the least telling to the most.
_VALUABLE_TEXTS = {
    Valuable.UNEXPLAINED: "holds {}, so the folder may be a person's",
    Valuable.DUMP: "a database dump may be the only copy ({})",
    Valuable.KEY: "holds key material ({})",
    Valuable.DATABASE: "holds a database or saved state ({})",
    Valuable.PRECIOUS: "may be the only copy of a model, data or results ({})",
}
_SOURCE_ENDINGS = (".whl", ".tgz", ".tar", ".tar.gz")


@dataclass(frozen=True, slots=True, kw_only=True)
class _Removal:
    """What deleting one item takes with it, and which of those files are unproven."""

    unit: IndexedUnit
    item: Item
    parts: Sequence[MeasuredPath]  # the item itself, and the scratch in it
    checkouts: Sequence[GitState]
    undeclared: Unproven  # saved, or else a person decides
    declared: Unproven  # in a place that was declared temporary: the big ones may go unsaved
    database_copies: int  # bytes that must not outlive their task, so are never saved
    saves_all_evidence: bool

    @property
    def limit(self) -> int:
        """The bytes that its shelf may take without a person's consent."""
        return max(LEAST_LIMIT, self.item.size // _SHELF_DIVISOR)

    @property
    def is_too_big(self) -> bool:
        return self.undeclared.size_of(*OUTSIDE_PACKAGES) > self.limit

    @property
    def has_ignored_files(self) -> bool:
        return any(git.ignored_files.paths for git in self.checkouts)


@dataclass(frozen=True, slots=True)
class _Files:
    """Some of an item's files. A scan knows only their size; a recheck lists them."""

    size: int = 0
    listed: Sequence[UnprovenFile] = ()

    def __add__(self, other: "_Files") -> "_Files":
        return _Files(self.size + other.size, (*self.listed, *other.listed))


def with_proof(
    unit: IndexedUnit,
    item: Item,
    target: MeasuredPath,
    clone: GitState | None = None,
    is_pointed_at: bool = False,
) -> Item:
    """Return the item with what is saved of it, and the objections to what is not proven.

    `clone` replaces the unit's state for a clone that has been compared with its duplicate. Of a folder that
    a person `is_pointed_at`, evidence is saved only up to the limit: it may be what filled the disk.
    """
    checkouts = [
        clone if clone and path == clone.path else unit.git[path]
        for path in unit.repositories.below(target.path)
        if _goes_with(unit, item, path)
    ]
    parts = [part for part in _parts(unit, target) if _goes_with(unit, item, part.path)]
    is_checkout = target.path in unit.git and item.item_type is not ItemType.SCRATCH

    undeclared = [git.ignored_files.unproven for git in checkouts]
    declared = []
    database_copies = 0
    for part in parts:
        if _is_database_copy(part) and not is_checkout:
            database_copies += part.unproven.size
        elif _may_go_unsaved(unit, item, part):
            declared.append(part.unproven)
        else:
            undeclared.append(part.unproven)
    removal = _Removal(
        unit=unit,
        item=item,
        parts=parts,
        checkouts=checkouts,
        undeclared=together(undeclared),
        declared=together(declared),
        database_copies=database_copies,
        saves_all_evidence=not is_pointed_at,
    )

    saving = _saving(removal, keeps_to_limit=False)
    if removal.is_too_big:
        partial = _saving(removal, keeps_to_limit=True)
        if is_checkout or removal.has_ignored_files:  # these are saved at any size, unless a person declines
            saving = replace(saving, reduced=replace(partial, declined=True))
        else:
            saving = partial

    # A reason says what would be lost before it says which limit applies.
    objections = chain(
        (objection for objection in item.objections if objection.verdict is Verdict.KEEP),
        _valuable_objections(removal),
        _ignored_file_objections(removal),
        _size_objections(removal),
        _unchecked_objections(removal, saving),
        item.objections,
    )
    if _comes_back_only_by_restore(removal, saving):
        item = replace(item, way_back=words.command(("hygiene", "restore", item.path)))
    return replace(item, objections=tuple(dict.fromkeys(objections)), saving=saving)


def _goes_with(unit: IndexedUnit, item: Item, path: str) -> bool:
    """Whether the item answers for the path. A worktree inside a folder is an item of its own."""
    if item.item_type in (ItemType.WORKTREE, ItemType.RUN):
        return True
    worktree = unit.worktree_around(path)
    return not (worktree and within(worktree.path, item.path))


def _parts(unit: IndexedUnit, target: MeasuredPath) -> Iterator[MeasuredPath]:
    """Yield the target and the scratch in it, less what git counts among the files of a checkout there."""
    yield unit.scratch.get(target.path, target)
    for part in unit.scratch_in(target):
        checkout = unit.repositories.above(parent(part.path))
        is_counted_by_git = (
            checkout and within(checkout, target.path) and part.path not in unit.git[checkout].folders.scratch
        )
        if part.path != target.path and not is_counted_by_git:
            yield part


def _is_database_copy(part: MeasuredPath) -> bool:
    return bool(part.rule and part.rule.risk)


def _is_temporary(unit: IndexedUnit, item: Item) -> bool:
    """Whether a person or an agent's tool declared all of the item to be temporary."""
    if item.item_type is ItemType.RUN:
        return True
    may_not_be_the_tools = unit.root.preset and unit.scan_unit.review_reason
    return unit.root.behaviour.is_declared_temporary and not may_not_be_the_tools


def _may_go_unsaved(unit: IndexedUnit, item: Item, part: MeasuredPath) -> bool:
    """Whether a declaration lets the part's big unproven files go unsaved."""
    if _is_database_copy(part) and unit.is_in_a_checkout(part.path):
        return False  # it is that project's database
    if _is_temporary(unit, item):
        return True
    return bool(part.rule and part.rule.needs_no_proof_in_tasks and unit.root.is_declared_tasks)


def _comes_back_only_by_restore(removal: _Removal, saving: Saving) -> bool:
    """Nothing else brings back a checkout's ignored files, or what was in an agent's temp folder."""
    if removal.item.item_type not in (ItemType.WORKTREE, ItemType.FOLDER):
        return False
    if removal.item.way_back:
        return removal.has_ignored_files
    return bool(removal.unit.root.proof and saving.size)


# What is saved


def _saving(removal: _Removal, *, keeps_to_limit: bool) -> Saving:
    """Return what goes to the shelf: all the undeclared files, or only as many as fit the limit."""
    unit, item, limit = removal.unit, removal.item, removal.limit
    unproven = together((removal.undeclared, removal.declared))

    undeclared = _files(removal.undeclared, *OUTSIDE_PACKAGES)
    if keeps_to_limit:
        undeclared = _fitting(removal.undeclared, undeclared.listed, limit)
    saved = undeclared + _declared_files_to_save(removal)
    lost = unproven.size_of(*OUTSIDE_PACKAGES) - saved.size + removal.database_copies

    # Half a package is of no use, so these two sorts are saved whole or not at all.
    unchecked = _files(unproven, FileStatus.UNCHECKED)
    saves_unchecked = undeclared.size + unchecked.size <= limit
    if saves_unchecked:
        saved += unchecked
    proven_locally = _files(unproven, FileStatus.LOCAL)
    if saved.size + proven_locally.size > limit:
        proven_locally = _Files()

    saved += _files(unproven, FileStatus.EDITED)  # at any size

    paths = sorted(file.path for file in saved.listed)
    if not keeps_to_limit:
        paths = _with_ignored_folders_whole(paths, removal.checkouts)
    recipes = tuple(recipe for part in removal.parts for recipe in part.recipes)
    inputs = (path for recipe in recipes for path in recipe.inputs if not within(path, item.path))
    own_folders = unit.world.records.own  # the first holds the shelves
    return Saving(
        size=saved.size + proven_locally.size,
        on_its_disk=bool(own_folders) and unit.world.mounts.filesystem(own_folders[0]).path == item.disk,
        lost=lost,
        unchecked=0 if saves_unchecked else unchecked.size,
        paths=tuple(paths),
        spare=tuple(sorted(file.path for file in proven_locally.listed)),
        sources=tuple(path for path in inputs if path.endswith(_SOURCE_ENDINGS)),
        scratch=tuple(part.path for part in removal.parts if _is_saved_in_part(removal, part)),
        recipes=recipes,
        only_records=_has_only_records(removal),
        expires=_is_temporary(unit, item) and not removal.checkouts,
    )


def _files(unproven: Unproven, *statuses: FileStatus) -> _Files:
    return _Files(unproven.size_of(*statuses), unproven.files_of(*statuses))


def _declared_files_to_save(removal: _Removal) -> _Files:
    """Return the tool's records, the evidence, and as many other small files as fit the limit."""
    declared = removal.declared
    saved = _files(declared, FileStatus.RECORD)
    if_room = [file for file in declared.files_of(FileStatus.UNKNOWN) if file.size < SMALL_FILE]
    if removal.saves_all_evidence:
        saved += _files(declared, FileStatus.EVIDENCE)
    else:
        if_room += declared.files_of(FileStatus.EVIDENCE)
    return saved + _fitting(declared, if_room, removal.limit)


def _fitting(unproven: Unproven, files: Sequence[UnprovenFile], limit: int) -> _Files:
    """Return the files that fit, the likeliest to be work first: by their name, their size and their time."""
    if not unproven.files:  # a scan has no list, and estimates
        return _Files(min(unproven.small, limit))
    if (size := sum(file.size for file in files)) <= limit:
        return _Files(size, files)

    def rank(file: UnprovenFile) -> tuple[bool, bool, float, str]:
        is_named_like_work = file.status is FileStatus.EVIDENCE or file_rules.valuable(name_of(file.path))
        return not is_named_like_work, file.size >= SMALL_FILE, -file.mtime, file.path

    chosen = []
    room = limit
    for file in sorted(files, key=rank):
        # With its manifest, a part of a package would pass for the whole.
        is_package_manifest = "/node_modules/" in file.path and name_of(file.path) == MANIFEST
        if file.size <= room and not is_package_manifest:
            chosen.append(file)
            room -= file.size
    return _Files(limit - room, chosen)


def _with_ignored_folders_whole(paths: Sequence[str], checkouts: Sequence[GitState]) -> list[str]:
    """Return the paths, with a checkout's ignored folders in place of their files. That saves empty ones."""
    ignored = [path for git in checkouts for path in git.ignored_files.paths]
    files_in_ignored = {file.path for git in checkouts for file in git.ignored_files.unproven.files}
    return ignored + [path for path in paths if path not in files_in_ignored]


def _is_saved_in_part(removal: _Removal, part: MeasuredPath) -> bool:
    """Whether the shelf takes only the listed files from the part, and not all that is in it."""
    if part.rule:
        return True
    unit = removal.unit
    return bool(unit.root.proof or _is_temporary(unit, removal.item)) and part.path not in unit.git


def _has_only_records(removal: _Removal) -> bool:
    """Whether all of it is proven, but for its tool's own records."""
    if any(git.ignored_files.unique for git in removal.checkouts):
        return False
    for part in removal.parts:
        is_archive_or_dump = part.rule and not part.is_folder
        if is_archive_or_dump or _is_database_copy(part):  # these have no proof at all
            return False
        if part.unproven.size > part.unproven.size_of(FileStatus.RECORD, FileStatus.LOCAL):
            return False
    return True


# Objections


def _valuable_objections(removal: _Removal) -> Iterable[Objection]:
    """Return an objection for the first unproven key, database, dump, model and unexplained name."""
    examples: dict[Valuable, str] = {}
    for part in reversed(removal.parts):
        examples |= _valuables_in(removal, part)
    # A file that is several of these gets only the last, most telling, objection.
    by_file = {}
    for valuable, text in _VALUABLE_TEXTS.items():
        if path := examples.get(valuable):
            by_file[path] = review(Code(valuable), text.format(inner(path, removal.item.path)), path)
    return by_file.values()


def _valuables_in(removal: _Removal, part: MeasuredPath) -> dict[Valuable, str]:
    unit, item = removal.unit, removal.item
    if not part.rule and _is_temporary(unit, item) and not unit.root.proof:
        return {}  # any file may be put there, and the small ones are saved
    examples = dict(part.unproven.valuables)
    if _is_database_copy(part) and part.is_folder:
        examples.pop(Valuable.DATABASE, None)
        if not _may_go_unsaved(unit, item, part):
            examples[Valuable.DATABASE] = part.path
    return examples


def _ignored_file_objections(removal: _Removal) -> Iterator[Objection]:
    """Yield an objection for each checkout whose ignored files are too big to save unasked, or valuable."""
    unit = removal.unit
    for git in removal.checkouts:
        if not git.ignored_files.unique or not (removal.is_too_big or git.ignored_files.unproven.valuables):
            continue
        valuables = git.ignored_files.unproven.valuables.values()
        others = (
            path for path in git.ignored_files.unique if not any(within(file, path) for file in valuables)
        )
        names = words.some([inner(path, removal.item.path) for path in (*valuables, *others)])
        text = f"ignored files exist nowhere else: {names}"
        if removal.is_too_big:
            text = f"{words.size(git.ignored_files.unproven.size)} of {text}"
        largest = unit.scratch.get(git.ignored_files.unproven.largest_path)
        if largest and largest.rule == file_rules.ARCHIVE and not unit.root.archives:
            text += "; `archives = true` on its root lets an archive go"
        yield review(Code.IGNORED_FILES, text, *git.ignored_files.unique)


def _size_objections(removal: _Removal) -> Iterator[Objection]:
    """Yield an objection if too much is unproven, unless that to the ignored files already says so."""
    largest = removal.undeclared.largest_path
    is_ignored = any(
        git.ignored_files.unique and git.ignored_files.unproven.largest_path == largest
        for git in removal.checkouts
    )
    if removal.is_too_big and not is_ignored:
        size = words.size(removal.undeclared.size_of(*OUTSIDE_PACKAGES))
        example = inner(largest, removal.item.path)
        yield review(Code.UNPROVEN, f"nothing proves that {size} of it comes back, such as {example}")


def _unchecked_objections(removal: _Removal, saving: Saving) -> Iterator[Objection]:
    """Yield an objection to packages that are neither checked for edits nor saved."""
    if removal.item.item_type is ItemType.STORE:  # in a download cache, a package's place proves it
        return
    size = removal.undeclared.size_of(FileStatus.UNCHECKED)
    if size and saving.unchecked:
        text = f"{words.size(size)} of packages not checked for edits: no cache has them"
        yield review(Code.UNCHECKED, text)
