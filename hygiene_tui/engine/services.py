"""Read the items of a container engine. It may be slow or down, so it is asked apart from the walks."""

from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError
from hygiene_tui.core.facts.walk import ScanUnit
from hygiene_tui.core.facts.world import AS_CONFIGURED, AgeLimit, World
from hygiene_tui.core.item import Item
from hygiene_tui.core.units import DAY
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.fact_reader import FactReader
from hygiene_tui.engine.judge import judge
from hygiene_tui.engine.scope import Scope, roots_of_kinds
from hygiene_tui.store.state_files import times_file

_ASK_AGAIN_AFTER = 7 * DAY  # an engine that was empty or hung


def service_units(scope: Scope) -> list[ScanUnit]:
    return [ScanUnit(root, root.path) for root in roots_of_kinds(scope) if root.behaviour.is_service]


def service_items(context: Context, age_limit: AgeLimit = AS_CONFIGURED) -> list[Item]:
    """Return the items of every service. Raises HygieneError when one is absent or hung."""
    if not (units := service_units(context.scope)):
        return []
    records, mounts = context.records(), context.scope.machine.read_mounts()
    read = list(FactReader(context, records, mounts).facts(units))
    world = World(context.clock(), mounts=mounts, records=records, age_limit=age_limit)
    return [item for facts in read for item in judge(facts, world, context.scope.config).items]


def containers_hint(context: Context) -> str:
    """Return, only ever once, how much an engine holds that the configuration says nothing about.

    Call it only where a person will read the answer.
    """
    # Not needed for the first frame.
    from hygiene_tui.kinds.containers import held_bytes
    from hygiene_tui.system import container_engine

    scope, now = context.scope, context.clock()
    if scope.config.containers is not None or scope.has_root_arguments or not scope.machine.has_services:
        return ""
    file = times_file(scope.places.state, "containers-hint")
    times = file.read_or_empty()
    if "told" in times or now < times.get("asked", 0) + _ASK_AGAIN_AFTER:
        return ""
    if not container_engine.is_listening():
        return ""
    try:
        file.update(lambda _: {"asked": now})  # where this fails, every run would ask
        held = held_bytes(container_engine.read_contents().objects)
    except HygieneError:
        return ""
    if not held:
        return ""
    file.try_update(lambda _: {"told": now})
    return (
        f"A container engine holds {words.size(held)} of images, build cache and volumes."
        f" To list them, set `enabled = true` under `[containers]` in {scope.config_file}."
    )
