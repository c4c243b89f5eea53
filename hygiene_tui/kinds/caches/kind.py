"""Package managers' caches and old versions of programs, as a kind.

Each cache is a root of its own. `locate.py` finds them, `reading.py` reads their facts, `policy.py` judges.
"""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from hygiene_tui.core.config.values import Config, Places
from hygiene_tui.core.facts.walk import Identity, identity_of
from hygiene_tui.core.facts.world import AS_CONFIGURED, AgeLimit
from hygiene_tui.core.item import Item
from hygiene_tui.core.policy.common_objections import IdleLimits
from hygiene_tui.core.policy.unit import IndexedUnit
from hygiene_tui.core.roots import Root
from hygiene_tui.core.steps import RemoveTree, RunTool, Step
from hygiene_tui.core.tools.ecosystem import STAYS, Proof
from hygiene_tui.core.tools.table import CACHES
from hygiene_tui.core.units import MINUTE
from hygiene_tui.kinds.caches import policy
from hygiene_tui.kinds.caches.policy import CacheFacts
from hygiene_tui.kinds.kind import Kind, ReadRequest
from hygiene_tui.system import host
from hygiene_tui.system.places import cache_root

_TOOL_TIMEOUT = 15 * MINUTE


class Caches(Kind[CacheFacts]):
    name = policy.KIND

    def roots(
        self, places: Places, config: Config, discovers: bool, age_limit: AgeLimit = AS_CONFIGURED
    ) -> Iterable[Root]:
        if not discovers and config.cache_age is None:
            return []
        limit = IdleLimits(config, age_limit).for_caches()
        try:
            return host.call_with_timeout(partial(list, _roots(places, limit)), key="caches")
        except OSError:
            return []

    def read(self, request: ReadRequest) -> CacheFacts | None:
        root = request.walked.scan_unit.root
        cache = CACHES.get(root.preset) if root.behaviour.is_cache else None
        if not cache:
            return None
        from hygiene_tui.kinds.caches.reading import read_facts  # here, to keep start-up light

        return read_facts(cache, request)

    def judge(self, unit: IndexedUnit, own: CacheFacts | None, earlier: Sequence[Item]) -> Iterable[Item]:
        if not own or not unit.top.files:
            return []
        if own.staying and not own.going:  # nothing in it is the tool's
            return []
        return [policy.judge_cache(unit, own)]

    def steps(self, item: Item) -> Sequence[Step]:
        if item.members:
            files_each = item.footprint.files // len(item.members)
            return [RemoveTree(path, _identity(path), files_each, 0) for path in item.members]
        return [_tool_step(item) or RemoveTree.of(item)]

    def describe(self, item: Item) -> Iterable[tuple[str, str]]:
        step = _tool_step(item)
        yield "Goes by", shlex.join(step.command[:3]) if step else "removing the folder"
        yield from ((name.capitalize(), value) for name, value in item.fields if name != policy.PROGRAM)


def _roots(places: Places, limit: float | None) -> Iterator[Root]:
    from hygiene_tui.kinds.caches import locate, reading  # here, to keep start-up light

    for folder in reading.whole_or_in_parts(locate.cache_folders(places), places, limit):
        root = cache_root(folder.cache, folder.path)
        if folder.staying:
            root = replace(root, proof=_sparing(folder.cache.proof, folder.staying))
        yield root
    yield from map(locate.unfinished_removals_root, locate.folders_with_unfinished_removals(places))


def _sparing(proof: Proof, names: Sequence[str]) -> Proof:
    """Return the proof of a cache in which these names stay, and so need none."""
    pattern = "|".join(re.escape(name.rstrip("/")) for name in names)
    layout = f"{proof.layout}|{pattern}" if proof.layout else pattern
    return replace(proof, layout=layout, inner=((pattern, STAYS), *proof.inner))


def _identity(path: str) -> Identity:
    with suppress(OSError):  # then its step fails, with the cause
        info = os.lstat(path)
        return identity_of(info)
    return 0, 0


def _tool_step(item: Item) -> RunTool | None:
    """Return the tool's command, pinned to the item's path, or None if the folder is simply removed."""
    if policy.PROGRAM not in dict(item.fields):
        return None
    cache = CACHES[item.rule]
    return RunTool(
        command=tuple(word.format(path=item.path) for word in cache.command),
        env={name: value.format(path=item.path) for name, value in cache.env.items()},
        timeout=_TOOL_TIMEOUT,
    )
