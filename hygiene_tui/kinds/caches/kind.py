"""Caches as a kind. Each is a root of its own, which is walked for its size, age, hard links and proof."""

import shlex
import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from hygiene_tui.core.config.values import Config, Places, Root, RootKind, tool_root
from hygiene_tui.core.item import Item
from hygiene_tui.core.paths import name_of
from hygiene_tui.core.policy.unit import IndexedUnit
from hygiene_tui.core.steps import RemoveTree, RunTool, Step
from hygiene_tui.core.tools.node import PNPM
from hygiene_tui.core.tools.table import CACHES
from hygiene_tui.core.units import MINUTE
from hygiene_tui.kinds.caches import policy
from hygiene_tui.kinds.caches.policy import CacheFacts
from hygiene_tui.kinds.kind import Kind, ReadRequest
from hygiene_tui.system import host

_TOOL_TIMEOUT = 15 * MINUTE


class Caches(Kind[CacheFacts]):
    name = policy.KIND

    def roots(self, places: Places, config: Config, discovers: bool) -> Iterable[Root]:
        if not discovers and config.cache_age is None:
            return []
        try:
            return host.in_time(partial(list, _roots(places)), key="caches")
        except OSError:
            return []

    def read(self, request: ReadRequest) -> CacheFacts | None:
        root, path = request.walked.scan_unit.root, request.walked.scan_unit.path
        cache = CACHES.get(root.preset) if root.kind is RootKind.CACHE else None
        if not cache:
            return None
        from hygiene_tui.kinds.caches import locate

        if not (folder := locate.read_folder(cache, root.path, request.places)):
            return None
        if cache.children and f"{name_of(path)}/" not in set(folder.names) - set(folder.strangers):
            return None
        by_tool = cache.command and not (cache is PNPM and locate.is_superseded(path, folder.names))
        program = cache.command[0] if by_tool else ""
        return CacheFacts(
            cache=cache,
            strangers=() if cache.children else folder.strangers,
            program=program,
            program_is_missing=bool(program) and not shutil.which(program),
            stays=locate.bytes_never_pruned(path) if cache is PNPM and by_tool else 0,
        )

    def judge(self, unit: IndexedUnit, own: CacheFacts | None, earlier: Sequence[Item]) -> Iterable[Item]:
        return [policy.judge_cache(unit, own)] if own and unit.top.files else []

    def steps(self, item: Item) -> Sequence[Step]:
        return [_tool_step(item) or RemoveTree.of(item)]

    def describe(self, item: Item) -> Iterable[tuple[str, str]]:
        step = _tool_step(item)
        return [("Goes by", shlex.join(step.command[:3]) if step else "removing the folder")]


def _roots(places: Places) -> Iterator[Root]:
    from hygiene_tui.kinds.caches import locate

    for folder in locate.cache_folders(places):
        cache = folder.cache
        yield replace(
            tool_root(folder.path, RootKind.CACHE, cache.name), pattern=cache.children, proof=cache.proof
        )
    doubt = "mark it to finish deleting it"
    for path in locate.folders_with_leftovers(places):
        yield replace(tool_root(path, RootKind.TEMP, "caches"), pattern=locate.TRASH_GLOB, doubt=doubt)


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
