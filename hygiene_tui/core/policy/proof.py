"""What becomes of the part of an item that is not proven to come back: it is saved, or a person decides."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from hygiene_tui.core import words
from hygiene_tui.core.facts.git import GitState
from hygiene_tui.core.facts.unproven import (
    SMALL_FILE,
    UNLISTED,
    Finding,
    Unproven,
    UnprovenFile,
    Valuable,
    together,
)
from hygiene_tui.core.facts.walk import MeasuredPath
from hygiene_tui.core.item import Item, Shape
from hygiene_tui.core.objection import Code, Objection, Verdict, review
from hygiene_tui.core.paths import inner, name_of, parent, within
from hygiene_tui.core.policy.unit import IndexedUnit
from hygiene_tui.core.roots import RootContents
from hygiene_tui.core.rules import file_rules
from hygiene_tui.core.saving import LEAST_LIMIT, Saving
from hygiene_tui.core.tools.node import MANIFEST

_SHARE = 20  # a shelf may take a twentieth of its item, where that is more than the least limit
_VALUABLES = {
    Valuable.UNEXPLAINED: "holds {}, so the folder may be a person's",
    Valuable.DUMP: "a database dump may be the only copy ({})",
    Valuable.KEY: "holds key material ({})",
    Valuable.DATABASE: "holds a database or saved state ({})",
    Valuable.PRECIOUS: "may be the only copy of a model, data or results ({})",
}
_SOURCE_ENDINGS = (".whl", ".tgz", ".tar", ".tar.gz")


@dataclass(frozen=True, slots=True)
class _Rest:
    """An item's unproven files."""

    undeclared: Unproven  # saved, or else a person decides
    declared: Unproven  # a declaration lets the bulk of them go
    database_copies: int  # bytes that must not outlive their task
    limit: int
    saves_all_evidence: bool = True

    @property
    def all(self) -> Unproven:
        return together((self.undeclared, self.declared))

    @property
    def is_too_big(self) -> bool:
        return self.undeclared.size_of(*UNLISTED) > self.limit


@dataclass(frozen=True, slots=True)
class _Files:
    """Some of an item's files. A scan knows only their size."""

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

    `clone` replaces the unit's state for a clone that has been compared with its twin. Of a folder that a
    person `is_pointed_at`, evidence is saved only up to the limit: it may be what filled the disk.
    """

    def goes_with_it(path: str) -> bool:
        return item.shape in (Shape.WORKTREE, Shape.RUN) or not _in_a_worktree(unit, path, target)

    checkouts = [
        clone if clone and path == clone.path else unit.git[path]
        for path in filter(goes_with_it, unit.repositories.below(target.path))
    ]
    parts = [part for part in _parts(unit, target) if goes_with_it(part.path)]
    is_checkout = target.path in unit.git and item.shape is not Shape.SCRATCH
    rest = replace(_rest(unit, item, parts, checkouts, is_checkout), saves_all_evidence=not is_pointed_at)
    saving = _saving(unit, item, parts, checkouts, rest, _files(rest.undeclared, *UNLISTED))
    if rest.is_too_big:
        lesser = _saving(unit, item, parts, checkouts, rest, None)
        has_ignored = is_checkout or any(git.all_ignored for git in checkouts)
        saving = replace(saving, lesser=replace(lesser, declined=True)) if has_ignored else lesser
    # A reason says what would be lost before it says which limit applies.
    objections = chain(
        (objection for objection in item.objections if objection.verdict is Verdict.KEEP),
        _of_valuables(unit, item, parts),
        _of_ignored(unit, checkouts, target, rest.is_too_big),
        _of_size(rest, target, checkouts),
        _of_unchecked(rest, saving, item),
        item.objections,
    )
    # Nothing else brings back a checkout's ignored files, or what was in an agent's temp folder.
    if item.shape in (Shape.WORKTREE, Shape.FOLDER) and (
        any(git.all_ignored for git in checkouts) if item.way_back else unit.root.proof and saving.size
    ):
        item = replace(item, way_back=words.command(("hygiene", "restore", item.path)))
    return replace(item, objections=tuple(dict.fromkeys(objections)), saving=saving)


def _has_only_records(parts: Sequence[MeasuredPath], checkouts: Sequence[GitState]) -> bool:
    """An archive or a database copy has no proof at all."""
    return not any(git.ignored for git in checkouts) and not any(
        part.unproven.size > part.unproven.size_of(Finding.RECORD, Finding.LOCAL)
        or (part.rule and (part.rule.risk or not part.is_folder))
        for part in parts
    )


def _in_a_worktree(unit: IndexedUnit, path: str, target: MeasuredPath) -> bool:
    """Whether it belongs to a worktree inside the target, which is an item of its own."""
    worktree = unit.worktree_around(path)
    return bool(worktree and within(worktree.path, target.path))


def _parts(unit: IndexedUnit, target: MeasuredPath) -> Iterator[MeasuredPath]:
    """Yield the target and the scratch in it, less what git counts among the files of a checkout there."""
    yield unit.scratch.get(target.path, target)
    for part in unit.scratch_in(target):
        around = unit.repositories.above(parent(part.path)) or ""
        if part.path != target.path and (
            not within(around, target.path) or part.path in unit.git[around].scratch
        ):
            yield part


def _is_temp(unit: IndexedUnit, item: Item) -> bool:
    """Whether a person or an agent's tool declared all of it to be temporary."""
    root = unit.root
    is_agents = root.holds is RootContents.USUAL and not unit.scan_unit.doubt
    return item.shape is Shape.RUN or (root.behaviour.goes_whole and (not root.preset or is_agents))


def _is_declared(unit: IndexedUnit, item: Item, part: MeasuredPath) -> bool:
    rule = part.rule
    if rule and rule.risk and unit.is_in_a_checkout(part.path):
        return False  # it is that project's database
    return _is_temp(unit, item) or bool(rule and rule.needs_no_proof_in_tasks and unit.root.is_declared_tasks)


def _rest(
    unit: IndexedUnit,
    item: Item,
    parts: Sequence[MeasuredPath],
    checkouts: Sequence[GitState],
    is_checkout: bool,
) -> _Rest:
    undeclared, declared, copies = [git.unproven for git in checkouts], [], 0
    for part in parts:
        if part.rule and part.rule.risk and not is_checkout:
            copies += part.unproven.size
        elif _is_declared(unit, item, part):
            declared.append(part.unproven)
        else:
            undeclared.append(part.unproven)
    return _Rest(together(undeclared), together(declared), copies, max(LEAST_LIMIT, item.size // _SHARE))


def _files(unproven: Unproven, *findings: Finding) -> _Files:
    return _Files(unproven.size_of(*findings), unproven.files_of(*findings))


def _saving(
    unit: IndexedUnit,
    item: Item,
    parts: Sequence[MeasuredPath],
    checkouts: Sequence[GitState],
    rest: _Rest,
    undeclared: _Files | None,
) -> Saving:
    """Return the saving with these undeclared files; with None, with as many of them as fit the limit."""
    every, is_whole = rest.all, undeclared is not None
    if undeclared is None:
        undeclared = _fitting(rest.undeclared, rest.undeclared.files_of(*UNLISTED), rest.limit)
    small = [file for file in rest.declared.files_of(Finding.UNKNOWN) if file.size < SMALL_FILE]
    saved = undeclared + _files(rest.declared, Finding.RECORD)
    if rest.saves_all_evidence:
        saved += _files(rest.declared, Finding.EVIDENCE)
    else:
        small += rest.declared.files_of(Finding.EVIDENCE)
    saved += _fitting(rest.declared, small, rest.limit)
    lost = every.size_of(*UNLISTED) - saved.size + rest.database_copies
    # Half a package is of no use, so these are saved whole or not at all.
    unchecked, local = _files(every, Finding.UNCHECKED), _files(every, Finding.LOCAL)
    saves_unchecked = undeclared.size + unchecked.size <= rest.limit
    saved += unchecked if saves_unchecked else _Files()
    spare = local if saved.size + local.size <= rest.limit else _Files()
    saved += _files(every, Finding.EDITED)
    recipes = tuple(recipe for part in parts for recipe in part.recipes)
    inputs = (path for recipe in recipes for path in recipe.inputs if not within(path, item.path))
    # A checkout's ignored folders are saved as they are, with the empty ones in them.
    ignored = [path for git in checkouts for path in git.all_ignored] if is_whole else []
    of_git = {file.path for git in checkouts for file in git.unproven.files} if is_whole else set()
    is_partly_saved = unit.root.proof or _is_temp(unit, item)
    scratch = [part.path for part in parts if part.rule or (is_partly_saved and part.path not in unit.git)]
    state = unit.world.records.own[:1]
    return Saving(
        size=saved.size + spare.size,
        on_its_disk=any(unit.world.mounts.filesystem(path).path == item.disk for path in state),
        lost=lost,
        unchecked=0 if saves_unchecked else unchecked.size,
        paths=(*ignored, *sorted(file.path for file in saved.listed if file.path not in of_git)),
        spare=tuple(sorted(file.path for file in spare.listed)),
        sources=tuple(path for path in inputs if path.endswith(_SOURCE_ENDINGS)),
        scratch=tuple(scratch),
        recipes=recipes,
        only_records=_has_only_records(parts, checkouts),
        expires=_is_temp(unit, item) and not checkouts,
    )


def _fitting(unproven: Unproven, files: Iterable[UnprovenFile], limit: int) -> _Files:
    """Return the files that fit, the likeliest to be work first: by their name, their size and their time."""
    if not unproven.files:
        return _Files(min(unproven.small, limit))
    every, chosen, room = list(files), [], limit
    if (size := sum(file.size for file in every)) <= limit:
        return _Files(size, every)

    def rank(file: UnprovenFile) -> tuple[bool, bool, float, str]:
        is_named_like_work = file.finding is Finding.EVIDENCE or file_rules.valuable(name_of(file.path))
        return not is_named_like_work, file.size >= SMALL_FILE, -file.mtime, file.path

    for file in sorted(every, key=rank):
        # With its manifest, a part of a package would pass for the whole.
        if file.size <= room and not ("/node_modules/" in file.path and name_of(file.path) == MANIFEST):
            chosen.append(file)
            room -= file.size
    return _Files(limit - room, chosen)


def _of_valuables(unit: IndexedUnit, item: Item, parts: Sequence[MeasuredPath]) -> Iterator[Objection]:
    found: dict[Valuable, str] = {}
    for part in reversed(parts):
        if not part.rule and _is_temp(unit, item) and not unit.root.proof:
            continue  # any file may be put there, and the small ones are saved
        examples = dict(part.unproven.valuables)
        if part.rule and part.rule.risk and part.is_folder:
            examples.pop(Valuable.DATABASE, None)
            examples |= {} if _is_declared(unit, item, part) else {Valuable.DATABASE: part.path}
        found |= examples
    # The last, most telling, objection to a file stands for it.
    by_file = {
        path: review(Code(valuable), text.format(inner(path, item.path)), path)
        for valuable, text in _VALUABLES.items()
        if (path := found.get(valuable))
    }
    yield from by_file.values()


def _of_ignored(
    unit: IndexedUnit, checkouts: Sequence[GitState], target: MeasuredPath, too_big: bool
) -> Iterator[Objection]:
    for git in checkouts:
        if git.ignored and (too_big or git.unproven.valuables):
            examples = git.unproven.valuables.values()
            others = (path for path in git.ignored if not any(within(example, path) for example in examples))
            names = words.some([inner(path, target.path) for path in (*examples, *others)])
            size = f"{words.size(git.unproven.size)} of " if too_big else ""
            text = f"{size}ignored files exist nowhere else: {names}"
            largest = unit.scratch.get(git.unproven.largest[1])
            if largest and largest.rule == file_rules.ARCHIVE and not unit.root.archives:
                text += "; `archives = true` on its root lets an archive go"
            yield review(Code.IGNORED_FILES, text, *git.ignored)


def _of_size(rest: _Rest, target: MeasuredPath, checkouts: Sequence[GitState]) -> Iterator[Objection]:
    path = rest.undeclared.largest[1]
    if rest.is_too_big and not any(git.ignored and git.unproven.largest[1] == path for git in checkouts):
        size, example = words.size(rest.undeclared.size_of(*UNLISTED)), inner(path, target.path)
        yield review(Code.UNPROVEN, f"nothing proves that {size} of it comes back, such as {example}")


def _of_unchecked(rest: _Rest, saving: Saving, item: Item) -> Iterator[Objection]:
    """In a download cache, a package's place proves it."""
    size = rest.undeclared.size_of(Finding.UNCHECKED)
    if size and saving.unchecked and item.shape is not Shape.STORE:
        yield review(
            Code.UNCHECKED, f"{words.size(size)} of packages not checked for edits: no cache has them"
        )
