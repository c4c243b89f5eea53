"""What becomes of the part of an item that is not proven to come back: it is saved, or a person decides."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from hygiene_tui.core import words
from hygiene_tui.core.config.values import RootKind
from hygiene_tui.core.facts.git import GitState
from hygiene_tui.core.facts.unproven import SMALL_FILE, Unproven, UnprovenFile, Valuable, together
from hygiene_tui.core.facts.walk import MeasuredPath
from hygiene_tui.core.item import Item, Shape
from hygiene_tui.core.objection import IGNORED_FILES, Objection, Verdict, review
from hygiene_tui.core.paths import inner, name_of, parent, within
from hygiene_tui.core.policy.unit import IndexedUnit
from hygiene_tui.core.rules import file_rules
from hygiene_tui.core.saving import Saving
from hygiene_tui.core.units import MB

_LEAST_LIMIT, _SHARE = 10 * MB, 20  # a shelf may take this much unasked, or a twentieth of the item
_VALUABLES = {
    Valuable.UNEXPLAINED: "holds {}, so the folder may be a person's",
    Valuable.DUMP: "a database dump may be the only copy ({})",
    Valuable.KEY: "holds key material ({})",
    Valuable.DATABASE: "holds a database or saved state ({})",
    Valuable.PRECIOUS: "may be the only copy of a model, data or results ({})",
}


@dataclass(frozen=True, slots=True)
class _Rest:
    """An item's unproven files, by what is owed to them."""

    owed: Unproven  # saved, or else a person decides
    excused: Unproven  # a declaration stands in for proof, and only the small ones are saved
    database_copies: int  # bytes that must not outlive their task


def with_proof(unit: IndexedUnit, item: Item, target: MeasuredPath, clone: GitState | None = None) -> Item:
    """Return the item with what is saved of it, and the objections to what is not proven.

    `clone` replaces the unit's state for a clone that has been compared with its twin.
    """
    own = item.shape is not Shape.WORKTREE
    checkouts = [
        clone if clone and path == clone.path else unit.git[path]
        for path in unit.repositories.below(target.path)
        if not (own and _in_a_worktree(unit, path, target))
    ]
    parts = [part for part in _parts(unit, target) if not (own and _in_a_worktree(unit, part.path, target))]
    is_checkout = target.path in unit.git and item.shape is not Shape.SCRATCH
    rest = _rest(unit, parts, checkouts, is_checkout)
    limit = max(_LEAST_LIMIT, target.size // _SHARE)
    saving = _saving(unit, target, parts, checkouts, rest, limit)
    if rest.owed.size > limit:
        lesser = _saving_some(saving, rest, limit)
        has_ignored = is_checkout or any(git.ignored for git in checkouts)
        saving = replace(saving, lesser=replace(lesser, declined=True)) if has_ignored else lesser
    # A reason says what would be lost before it says which limit applies.
    objections = chain(
        (each for each in item.objections if each.verdict is Verdict.KEEP),
        _of_valuables(unit, parts, target),
        _of_ignored(checkouts, target, rest.owed.size > limit),
        _of_size(rest.owed, limit, target, checkouts),
        item.objections,
    )
    on_its_disk = any(
        unit.world.mounts.filesystem(state).path == item.disk for state in unit.world.records.own[:1]
    )
    # Nothing else brings back a checkout's ignored files, or what was in an agent's temp folder.
    if item.shape in (Shape.WORKTREE, Shape.FOLDER) and (
        any(git.ignored for git in checkouts) if item.way_back else unit.root.proof and saving.size
    ):
        item = replace(item, way_back=words.command(("hygiene", "restore", item.path)))
    return replace(
        item,
        objections=tuple(dict.fromkeys(objections)),
        saving=replace(saving, on_its_disk=on_its_disk, only_records=_has_only_records(parts, checkouts)),
    )


def _has_only_records(parts: Sequence[MeasuredPath], checkouts: Sequence[GitState]) -> bool:
    """An archive or a database copy has no proof at all."""
    return not any(git.ignored for git in checkouts) and not any(
        part.unproven.strays or (part.rule and (part.rule.risk or not part.is_folder)) for part in parts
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


def _is_excused(unit: IndexedUnit, part: MeasuredPath) -> bool:
    rule = part.rule
    if rule and rule.risk and unit.is_in_a_checkout(part.path):
        return False  # it is that project's database
    if unit.root.kind is RootKind.TEMP and not unit.root.preset:
        return True
    return bool(rule and rule.needs_no_proof_in_tasks and unit.root.is_declared_tasks)


def _rest(
    unit: IndexedUnit, parts: Sequence[MeasuredPath], checkouts: Sequence[GitState], is_checkout: bool
) -> _Rest:
    owed, excused, copies = [git.unproven for git in checkouts], [], 0
    for part in parts:
        if part.rule and part.rule.risk and not is_checkout:
            copies += part.unproven.size
        elif not _is_excused(unit, part):
            owed.append(part.unproven)
        elif unit.root.kind is not RootKind.TEMP or unit.worktree_around(part.path):
            excused.append(part.unproven)
    return _Rest(together(owed), together(excused), copies)


def _saving(
    unit: IndexedUnit,
    target: MeasuredPath,
    parts: Sequence[MeasuredPath],
    checkouts: Sequence[GitState],
    rest: _Rest,
    limit: int,
) -> Saving:
    """Return the saving of all that is owed, and of as much that is excused as fits the limit."""
    small = _fitting((each for each in rest.excused.files if each.size < SMALL_FILE), limit)
    size = sum(each.size for each in small) if rest.excused.files else min(rest.excused.small, limit)
    of_git = {each.path for git in checkouts for each in git.unproven.files}
    files = (each.path for each in (*rest.owed.files, *small) if each.path not in of_git)
    scratch = [part.path for part in parts if part.rule or (unit.root.proof and part.path not in unit.git)]
    return Saving(
        size=rest.owed.size + size,
        lost=rest.excused.size - size + rest.database_copies,
        paths=(*(path for git in checkouts for path in git.all_ignored), *sorted(files)),
        scratch=tuple(scratch),
        twin=next((git.twin for git in checkouts if git.path == target.path), ""),
        recipes=tuple(part.recipe for part in parts if part.recipe),
    )


def _saving_some(whole: Saving, rest: _Rest, limit: int) -> Saving:
    """Return the saving of only as much as fits the limit."""
    every = together((rest.owed, rest.excused))
    files = _fitting(every.files, limit)
    size = sum(each.size for each in files) if every.files else min(every.small, limit)
    paths = tuple(sorted(each.path for each in files))
    return replace(whole, size=size, lost=whole.lost + whole.size - size, paths=paths)


def _fitting(files: Iterable[UnprovenFile], limit: int) -> list[UnprovenFile]:
    """Return the files that fit, the likeliest to be work first: by their name, their size and their time."""
    every, chosen = list(files), []
    if sum(each.size for each in every) <= limit:
        return every
    for file in sorted(
        every,
        key=lambda it: (not file_rules.valuable(name_of(it.path)), it.size >= SMALL_FILE, -it.mtime, it),
    ):
        if file.size <= limit:
            chosen.append(file)
            limit -= file.size
    return chosen


def _of_valuables(
    unit: IndexedUnit, parts: Sequence[MeasuredPath], target: MeasuredPath
) -> Iterator[Objection]:
    found: dict[Valuable, str] = {}
    for part in reversed(parts):
        examples = dict(part.unproven.valuables)
        if part.rule and part.rule.risk and part.is_folder:
            examples.pop(Valuable.DATABASE, None)
            examples |= {} if _is_excused(unit, part) else {Valuable.DATABASE: part.path}
        found |= examples
    # The last, most telling, objection to a file stands for it.
    by_file = {
        path: review(str(valuable), text.format(inner(path, target.path)), path)
        for valuable, text in _VALUABLES.items()
        if (path := found.get(valuable))
    }
    yield from by_file.values()


def _of_ignored(checkouts: Sequence[GitState], target: MeasuredPath, too_big: bool) -> Iterator[Objection]:
    for git in checkouts:
        if git.ignored and (too_big or git.unproven.valuables):
            examples = git.unproven.valuables.values()
            others = (path for path in git.ignored if not any(within(each, path) for each in examples))
            names = words.some([inner(path, target.path) for path in (*examples, *others)])
            size = f"{words.size(git.unproven.size)} of " if too_big else ""
            yield review(IGNORED_FILES, f"{size}ignored files exist nowhere else: {names}", *git.ignored)


def _of_size(
    owed: Unproven, limit: int, target: MeasuredPath, checkouts: Sequence[GitState]
) -> Iterator[Objection]:
    path = owed.largest[1]
    if owed.size > limit and not any(git.ignored and git.unproven.largest[1] == path for git in checkouts):
        size, example = words.size(owed.size), inner(path, target.path)
        yield review("unproven", f"nothing proves that {size} of it comes back, such as {example}")
