"""Containers as candidates."""

from hygiene_tui.core.item import Item
from hygiene_tui.engine.context import Context
from hygiene_tui.kinds.containers import policy
from hygiene_tui.store.history import times_file
from hygiene_tui.system.containers.container_engine import read_stored


def container_items(context: Context, images_only: bool = False) -> list[Item]:
    """Raises HygieneError, in one line, when the engine is absent or hung."""
    stored, now = read_stored(sizes=not images_only), context.clock()
    seen = times_file(context.scope.places.state, "images").try_update(
        lambda before: policy.last_seen_in_use(stored, before, now)
    )
    protected, limit = context.protected.read(), context.scope.config.container_limit()
    return [
        policy.judge_stored(each, each.last_used or seen[each.path], limit, now, each.path in protected)
        for each in stored
    ]
