"""Judge, preview and remove paths that are named one by one, whether or not they lie in a root.

`D`, `e` and `shelve` each make a `Preview` with the readers here. Once a person has confirmed it,
`remove_previewed` hands it to `apply`, which has the same preview made again just before it deletes.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace

from hygiene_tui.actions.lock import purge_lock
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.facts.mounts import Mounts
from hygiene_tui.core.facts.processes import Uses
from hygiene_tui.core.facts.walk import ScanUnit
from hygiene_tui.core.facts.world import World
from hygiene_tui.core.item import Item, ItemType
from hygiene_tui.core.objection import Code, Verdict, keep
from hygiene_tui.core.paths import PathSet, parent
from hygiene_tui.core.policy.dependents import with_dependents, with_failed_probes
from hygiene_tui.core.policy.unit import IndexedUnit
from hygiene_tui.core.report import Act, Approval, Authority, Estimate, Plan, Report
from hygiene_tui.core.roots import Root, RootKind
from hygiene_tui.core.steps import Step
from hygiene_tui.engine.apply import RemovalMethod, apply
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.fact_reader import FactReader
from hygiene_tui.engine.judge import judge
from hygiene_tui.engine.recheck import Recheck
from hygiene_tui.engine.scan import list_roots, read_references
from hygiene_tui.system.git import git_files
from hygiene_tui.system.processes.in_use import read_uses


@dataclass(frozen=True, slots=True, kw_only=True)
class Preview:
    """What removing a named path would do, as it was judged for a person to confirm."""

    item: Item
    steps: tuple[Step, ...] = ()
    estimate: Estimate = field(default_factory=Estimate)

    @property
    def refusal(self) -> str:
        """Why it cannot be done; empty if it can."""
        return self.item.reason if self.item.verdict is Verdict.KEEP else ""

    @property
    def frees(self) -> int:
        return self.estimate.high


def remove_previewed(
    context: Context,
    previews: Sequence[Preview],
    preview_again: Callable[[str], Preview],
    act: Act,
    by: Authority,
) -> Report:
    """Preview each path again, and take the new steps unless something has changed. Raises as `apply` does.

    One that is refused, now or at its first preview, is skipped. So is one for which `preview_again` raises
    HygieneError.
    """
    steps: dict[str, Sequence[Step]] = {}

    def recheck(item: Item) -> Item:
        try:
            fresh = preview_again(item.path)
        except HygieneError as error:
            return item.objected_to(keep(Code.PROBE_FAILED, str(error)))
        if item.verdict is Verdict.KEEP:
            return item
        steps[fresh.item.path] = fresh.steps
        return fresh.item

    estimate = sum((preview.estimate for preview in previews), Estimate())
    plan = Plan(tuple(preview.item for preview in previews), estimate)
    return apply(
        context, Approval(plan, by), method=RemovalMethod(recheck, lambda item: steps[item.path], act)
    )


def finish_removal(context: Context, trash: str, by: Authority) -> None:
    """Delete the rest of a folder whose removal was interrupted, if nothing objects.

    Raises as `apply` does.
    """
    scan_unit = unit_for(trash)
    with purge_lock(context.scope.places.state, [scan_unit.root.path]) as lock:
        recheck = Recheck(context, [scan_unit.root], [scan_unit], context.records())
        item = recheck.item_at(scan_unit, trash)
        if item and item.item_type is ItemType.UNFINISHED_REMOVAL and item.verdict is Verdict.PURGE:
            plan = Plan((item,), Estimate(item.frees, item.size))
            apply(context, Approval(plan, by), method=RemovalMethod(recheck.fresh), lock=lock)


def unit_for(path: str) -> ScanUnit:
    """Return a scan unit in which the path is judged whole, as a child of a `temp` root is."""
    return ScanUnit(Root(parent(path), RootKind.TEMP), path)


def read_unit(context: Context, scan_unit: ScanUnit, excluded: Collection[str] = ()) -> IndexedUnit:
    """Walk the unit now, with no cache, and return it ready to be judged.

    It is read as if the paths in `excluded` were not there, nor whatever uses or protects them.
    """
    records, mounts, left = context.records(), context.scope.machine.read_mounts(), PathSet(excluded)
    reader = FactReader(context, records, mounts, only=scan_unit.path, excluded=excluded)
    facts = next(reader.facts([scan_unit]))
    parts = tuple(part for part in facts.tree.parts if not left.above(part.path))
    uses = read_uses()
    world = World(
        context.clock(),
        Uses((use for use in uses.every if not left.above(use.path)), uses.error),
        Mounts({path: mount for path, mount in mounts.by_path.items() if not left.above(path)}),
        replace(records, protected=tuple(path for path in records.protected if not left.above(path))),
    )
    return IndexedUnit(replace(facts, tree=replace(facts.tree, parts=parts)), world, context.scope.config)


def read_units(context: Context, scan_units: Sequence[ScanUnit]) -> list[IndexedUnit]:
    """As `read_unit`, for single files in one folder. Git and the processes are read once for them all."""
    if not scan_units:
        return []
    records, mounts = context.records(), context.scope.machine.read_mounts()
    reader = FactReader(context, records, mounts, only=scan_units[0].path)
    found = {facts.scan_unit: facts for facts in reader.facts(scan_units)}
    world = World(context.clock(), read_uses(), mounts, records)
    return [IndexedUnit(found[scan_unit], world, context.scope.config) for scan_unit in scan_units]


def items_in(context: Context, unit: IndexedUnit) -> list[Item]:
    """Return the unit's items, each with its objections for whatever else names it."""
    items, _ = with_references(context, unit, judge(unit.facts, unit.world, unit.config).items)
    return items


def with_references(
    context: Context, unit: IndexedUnit, items: Sequence[Item]
) -> tuple[list[Item], Sequence[Root]]:
    """Return the items with their objections for whatever else names them, and the roots as they are now."""
    listing = list_roots(context)
    # No walk has seen the other worktrees of its repository.
    stores = {git.common_dir for git in unit.git.values() if not git.error}
    siblings = [path for store in stores for path in git_files.registered_worktrees(store)]
    index = read_references(context, listing, [unit.facts], siblings)
    items = with_failed_probes(items, listing.records.failed)
    return with_dependents(items, unit.facts.links, index), listing.roots
