"""The items of `service` roots. A service may be slow or down, so it is asked apart from the walks."""

from hygiene_tui.core.config.values import RootKind
from hygiene_tui.core.facts.walk import ScanUnit
from hygiene_tui.core.facts.world import World
from hygiene_tui.core.item import Item
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.fact_reader import FactReader
from hygiene_tui.engine.judge import judge
from hygiene_tui.engine.scope import Scope, roots_of_kinds
from hygiene_tui.system.volumes import read_mounts


def service_units(scope: Scope) -> list[ScanUnit]:
    return [ScanUnit(root, root.path) for root in roots_of_kinds(scope) if root.kind is RootKind.SERVICE]


def service_items(context: Context) -> list[Item]:
    """Return the items of every service. Raises HygieneError when one is absent or hung."""
    if not (units := service_units(context.scope)):
        return []
    records, mounts = context.records(), read_mounts()
    every = list(FactReader(context, records, mounts).facts(units))
    world = World(context.clock(), mounts=mounts, records=records)
    return [item for facts in every for item in judge(facts, world, context.scope.config).items]
