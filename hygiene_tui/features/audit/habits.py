"""Find the habits that cost space, such as many installs of one lockfile, and say how to change each."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from hygiene_tui.core import words
from hygiene_tui.core.config.values import Config
from hygiene_tui.core.facts.walk import MeasuredPath, UnitFacts
from hygiene_tui.core.paths import join, parent
from hygiene_tui.core.policy.decisions import Stake, stake_of
from hygiene_tui.core.policy.selection import Selection
from hygiene_tui.core.snapshot import ScanResult
from hygiene_tui.core.tools.table import ECOSYSTEMS
from hygiene_tui.core.units import MB
from hygiene_tui.system import host

_LEAST_COUNT, _LEAST_SIZE = 3, 10 * MB  # for a habit


@dataclass(frozen=True, slots=True)
class Habit:
    name: str
    count: int
    size: int
    text: str


def habits(facts: Iterable[UnitFacts], found: ScanResult, config: Config) -> list[Habit]:
    """Return the costliest first."""
    candidates = (*_copies(facts), *_checkouts(found, config))
    costly = (habit for habit in candidates if habit.count >= _LEAST_COUNT and habit.size >= _LEAST_SIZE)
    return sorted(costly, key=lambda habit: -habit.size)


def _copies(facts: Iterable[UnitFacts]) -> Iterator[Habit]:
    """Yield the installs that were made from the same lockfile, and share nothing."""
    cures = [cure for ecosystem in ECOSYSTEMS for cure in ecosystem.cures]
    alike = defaultdict[tuple[str, str, bytes], dict[str, MeasuredPath]](dict)
    unshared = (part for unit in facts for part in unit.tree.parts if 2 * part.linked < part.size)
    for part in unshared:
        for cure in (cure for cure in cures if part.rule and part.rule.label == cure.rule):
            if text := host.read_text(join(parent(part.path), cure.lockfile), 50 * MB):
                digest = hashlib.sha256(text.encode(errors="replace")).digest()
                alike[cure.copy, cure.advice, digest][part.path] = part
                break
    for (copy, advice, _), parts in alike.items():
        size = sum(part.size - part.linked for part in parts.values())
        said = f"{words.count(len(parts), copy)} of one lockfile cost {words.size(size)}; {advice}"
        yield Habit("copies", len(parts), size, f"{said} (such as {min(parts, key=len)})")


def _checkouts(found: ScanResult, config: Config) -> Iterator[Habit]:
    finished = [item for item in found.items if stake_of(item) is Stake.FINISHED]
    clones = [item for item in found.items if item.kind == "clones"]
    expire = "" if config.merged_worktree_age is not None else ", or set `merged_max_age` under [worktrees]"
    for name, items, what, cure in (
        ("finished-worktrees", finished, "finished worktree", f"remove each as its branch merges{expire}"),
        ("clones", clones, "second clone", "`git worktree add` would share their history"),
    ):
        size = Selection(found.items).freed_with(items)
        yield Habit(
            name, len(items), size, f"{words.count(len(items), what)} cost {words.size(size)}; {cure}"
        )
