"""Fresh facts about one path that a person names, in a root or not."""

from hygiene_tui.core.facts.walk import ScanUnit
from hygiene_tui.core.facts.world import World
from hygiene_tui.core.item import Item
from hygiene_tui.core.policy.dependents import with_dependents, with_failed_probes
from hygiene_tui.core.policy.unit import IndexedUnit
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.fact_reader import FactReader
from hygiene_tui.engine.inventory import Inventory
from hygiene_tui.engine.judge import judge
from hygiene_tui.system.git import git_files
from hygiene_tui.system.processes.in_use import read_uses
from hygiene_tui.system.volumes import read_mounts


def read_unit(context: Context, scan_unit: ScanUnit) -> IndexedUnit:
    """Walk the unit now, and return it ready for the shared guards. Nothing is cached."""
    records, mounts = context.records(), read_mounts()
    facts = next(FactReader(context, records, mounts, only=scan_unit.path).facts([scan_unit]))
    return IndexedUnit(facts, World(context.clock(), read_uses(), mounts, records), context.scope.config)


def items_in(context: Context, unit: IndexedUnit) -> list[Item]:
    """Return the unit's items, each with its objections for whatever else names it."""
    inventory = Inventory(context)
    inventory.relist(unit.world.mounts)
    # No walk has seen the other worktrees of its repository.
    stores = {git.common_dir for git in unit.git.values() if not git.error}
    siblings = [path for store in stores for path in git_files.registered_worktrees(store)]
    items = with_failed_probes(judge(unit.facts, unit.world, unit.config).items, inventory.records.failed)
    return with_dependents(items, unit.facts.links, inventory.references([unit.facts], siblings))
