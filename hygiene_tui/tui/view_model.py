"""A snapshot arranged for the screen, and what the person has marked on it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from hygiene_tui.core import words
from hygiene_tui.core.facts.walk import Identity
from hygiene_tui.core.item import Item, Shape, bytes_by_verdict, total
from hygiene_tui.core.objection import Verdict
from hygiene_tui.core.report import Estimate
from hygiene_tui.core.snapshot import Growth, Snapshot, Task, Worktree
from hygiene_tui.features.status import disk_text, rows
from hygiene_tui.features.status.rows import ItemRow


@dataclass(frozen=True, slots=True)
class ActivityRow:
    """A row of the activity pane: something that no table of folders shows."""

    kind: str
    size: int | None
    path: str
    detail: str
    advice: str = ""


@dataclass(frozen=True, slots=True)
class ViewModel:
    snapshot: Snapshot
    headline: Sequence[str] = ("READING", "the disks")
    activity: Sequence[ActivityRow] = ()
    growth: Mapping[str, Growth] = field(default_factory=dict)
    tasks: Sequence[Task] = ()
    worktrees: Sequence[Worktree] = ()
    groups: Sequence[ItemRow] = ()
    by_path: Mapping[str, Item] = field(default_factory=dict)
    by_unit: Mapping[str, Sequence[ItemRow]] = field(default_factory=dict)
    sums: Mapping[Verdict, int] = field(default_factory=lambda: dict.fromkeys(Verdict, 0))

    @property
    def stamp(self) -> object:
        """What the cells of an unchanged row depend on."""
        growth = {path: each.change for path, each in self.growth.items()}
        return self.snapshot.now // 5, growth, self.snapshot.roots, self.snapshot.progress is None

    def next(self, snapshot: Snapshot) -> "ViewModel":
        """The sorting happens here, on the monitor's thread, and only when the findings have changed."""
        model = replace(
            self,
            snapshot=snapshot,
            headline=disk_text.headline(snapshot),
            activity=_activity(snapshot),
            growth=dict(snapshot.growth),
        )
        found = snapshot.found
        if found is self.snapshot.found:
            return model
        groups = rows.grouped(found.items)
        by_unit: dict[str, list[ItemRow]] = {}
        for group in groups:
            by_unit.setdefault(
                _root(group) if group.first.shape is Shape.LOG else group.first.task, []
            ).append(group)
        return replace(
            model,
            tasks=sorted(found.tasks, key=lambda task: (-task.size, task.path)),
            worktrees=sorted(
                found.worktrees, key=lambda tree: (tree.verdict.strictness, -tree.size, tree.path)
            ),
            groups=groups,
            by_path={item.path: item for item in found.items},
            by_unit=by_unit,
            sums=bytes_by_verdict(found.items),
        )


def _root(group: ItemRow) -> str:
    return group.first.scan_unit.path


def _activity(snapshot: Snapshot) -> list[ActivityRow]:
    activity = [
        ActivityRow(
            "growing",
            it.size,
            it.path,
            f"{words.rate(it.rate)} by {disk_text.writer(it)}",
            "No age rule reaches a file that is being written. Stop its writer first.",
        )
        for it in snapshot.writers
    ]
    activity += (ActivityRow("warning", None, "", warning) for warning in snapshot.warnings)
    activity += (
        ActivityRow(
            "deleted",
            it.size,
            it.path,
            f"still open in {disk_text.holder(it)}",
            "Its space comes back when that process closes it, or ends.",
        )
        for it in snapshot.held_open[:50]
    )
    return activity + [
        ActivityRow(
            "outside",
            it.outside_roots,
            it.mount,
            "in no root; Enter looks inside",
            disk_text.outside(it) + ".",
        )
        for it in snapshot.volumes
        if it.outside_roots is not None
    ]


class Marks:
    """`purge` items start marked. A mark belongs to a path and to the very folder that was there."""

    def __init__(self) -> None:
        self._cleared: set[str] = set()
        self._by_hand: dict[str, Identity] = {}

    def has(self, item: Item) -> bool:
        if item.verdict is Verdict.PURGE:
            return item.path not in self._cleared
        return item.verdict is Verdict.REVIEW and self._by_hand.get(item.path) == item.identity

    def set(self, items: Iterable[Item], marked: bool) -> None:
        for item in items:
            if marked:
                self._cleared.discard(item.path)
            else:
                self._cleared.add(item.path)
            if marked and item.verdict is Verdict.REVIEW:
                self._by_hand[item.path] = item.identity
            else:
                self._by_hand.pop(item.path, None)

    def forget(self) -> None:
        """A mark by hand serves for one purge. What was unmarked stays so."""
        self._by_hand.clear()

    def lapse(self, items: Mapping[str, Item]) -> None:
        """What has been in use since it was marked must be marked again."""
        kept = [path for path in self._by_hand if path in items and items[path].verdict is Verdict.KEEP]
        for path in kept:
            del self._by_hand[path]


class ViewState:
    """What the panes draw from."""

    def __init__(self, home: str) -> None:
        self.home = home
        self.model = ViewModel(Snapshot(0, progress=(0, 0)))
        self.marks = Marks()
        self.opened: set[str] = set()
        self.chosen: list[Item] = []
        self.chosen_size = 0
        self.estimate: Estimate | None = None

    @property
    def snapshot(self) -> Snapshot:
        return self.model.snapshot

    @property
    def now(self) -> float:
        return self.model.snapshot.now

    def short(self, path: str) -> str:
        return rows.tilde(path, self.home)

    def recount(self) -> bool:
        """Whether the selection has changed."""
        self.marks.lapse(self.model.by_path)
        chosen = list(filter(self.marks.has, self.snapshot.found.items))
        same = [(it.path, it.size) for it in chosen] == [(it.path, it.size) for it in self.chosen]
        self.chosen = chosen
        if not same:
            self.chosen_size, self.estimate = total(chosen), None
        return not same
