"""Caches as a kind. Each is a root of its own, which is walked for its size, age, hard links and proof."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from hygiene_tui.core.config.values import Config, Places
from hygiene_tui.core.facts.walk import Identity
from hygiene_tui.core.item import Item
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

    def roots(self, places: Places, config: Config, discovers: bool) -> Iterable[Root]:
        if not discovers and config.cache_age is None:
            return []
        try:
            return host.call_with_timeout(partial(list, _roots(places, config)), key="caches")
        except OSError:
            return []

    def read(self, request: ReadRequest) -> CacheFacts | None:
        root = request.walked.scan_unit.root
        cache = CACHES.get(root.preset) if root.behaviour.is_cache else None
        if not cache:
            return None
        from hygiene_tui.kinds.caches.reading import read_facts

        return read_facts(cache, request)

    def judge(self, unit: IndexedUnit, own: CacheFacts | None, earlier: Sequence[Item]) -> Iterable[Item]:
        is_empty = not unit.top.files or (own and own.staying and not own.going)
        return [policy.judge_cache(unit, own)] if own and not is_empty else []

    def steps(self, item: Item) -> Sequence[Step]:
        if item.members:
            return [
                RemoveTree(path, _identity(path), item.files // len(item.members), 0) for path in item.members
            ]
        return [_tool_step(item) or RemoveTree.of(item)]

    def describe(self, item: Item) -> Iterable[tuple[str, str]]:
        step = _tool_step(item)
        yield "Goes by", shlex.join(step.command[:3]) if step else "removing the folder"
        yield from ((name.capitalize(), value) for name, value in item.fields if name != policy.PROGRAM)


def _roots(places: Places, config: Config) -> Iterator[Root]:
    from hygiene_tui.kinds.caches import locate, reading

    for folder in reading.whole_or_in_parts(locate.cache_folders(places), places, config):
        root = cache_root(folder.cache, folder.path)
        yield replace(root, proof=_sparing(folder.cache.proof, folder.staying)) if folder.staying else root
    yield from map(locate.leftovers_root, locate.folders_with_leftovers(places))


def _sparing(proof: Proof, names: Sequence[str]) -> Proof:
    """Return the proof of a cache in which these names stay, and so need none."""
    pattern = "|".join(re.escape(name.rstrip("/")) for name in names)
    layout = "|".join(filter(None, (proof.layout, pattern)))
    return replace(proof, layout=layout, inner=((pattern, STAYS), *proof.inner))


def _identity(path: str) -> Identity:
    with suppress(OSError):  # then its step fails, with the cause
        info = os.lstat(path)
        return info.st_dev, info.st_ino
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
