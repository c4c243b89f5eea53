"""A snapshot as Prometheus metrics. No label names a task, so the number of series is bounded."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

from prometheus_client import CollectorRegistry, generate_latest, write_to_textfile
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from hygiene_tui.core import words
from hygiene_tui.core.config.values import Root
from hygiene_tui.core.errors import HygieneError, UsageError, cause
from hygiene_tui.core.facts.runs import RunState
from hygiene_tui.core.facts.sessions import SessionKind
from hygiene_tui.core.facts.space import Volume
from hygiene_tui.core.item import Item, bytes_by_verdict
from hygiene_tui.core.objection import Verdict
from hygiene_tui.core.report import Act, Outcome, Report
from hygiene_tui.core.snapshot import Snapshot
from hygiene_tui.engine.accounting import shares
from hygiene_tui.engine.context import Context

_MOST_ROOTS = 50
_Series = dict[tuple[str, ...], float]


def export(
    context: Context, snapshot: Snapshot, file: str | None, warn: Callable[[list[str]], None]
) -> bytes:
    """Write the metrics to the file; without one, return them."""
    try:
        purges = [
            report for report in context.past_purges() if report.by != "run" and report.act is Act.PURGE
        ]
    except HygieneError as error:
        warn([str(error)])
        purges = []
    registry = CollectorRegistry()
    registry.register(_Metrics(snapshot, purges[-1] if purges else None, context.last_ran().get("purge")))
    if file is None:
        return generate_latest(registry)
    try:
        if os.path.lexists(file) and not _is_ours(file):
            raise UsageError(f"{file} exists, and holds no metrics of ours; name another file")
        write_to_textfile(file, registry)
    except OSError as error:
        raise UsageError(
            f"cannot write {file}: {cause(error)}; name a file in a folder that you may write"
        ) from None
    return b""


def _is_ours(path: str) -> bool:
    if os.path.islink(path) or not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(15) in (b"", b"# HELP hygiene_")


def _gauge(name: str, help: str, labels: tuple[str, ...], series: _Series) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"hygiene_{name}", help, labels=labels)
    for values, number in series.items():
        family.add_metric([words.printable(value) for value in values], number)
    return family


class _Metrics(Collector):
    def __init__(self, snapshot: Snapshot, last: Report | None, purge_ran: float | None) -> None:
        self._snapshot, self._last, self._purge_ran = snapshot, last, purge_ran
        self._named = {
            root.path for root in [root for root in snapshot.roots if not root.preset][:_MOST_ROOTS]
        }

    def collect(self) -> Iterator[GaugeMetricFamily]:
        snapshot, last = self._snapshot, self._last
        readings: tuple[tuple[str, str, Callable[[Volume], int]], ...] = (
            ("free_bytes", "Space available, as df gives it.", lambda it: it.free),
            ("size_bytes", "Size of the filesystem.", lambda it: it.usage.total),
            ("low_threshold_bytes", "Free space under which the disk is low.", lambda it: it.low),
            ("critical_threshold_bytes", "Free space under which it is critical.", lambda it: it.critical),
            ("level", "0 ok, 1 low, 2 critical (also when out of inodes).", lambda it: it.level.severity),
        )
        for name, help, read in readings:
            yield _gauge(
                f"volume_{name}", help, ("mount",), {(it.mount,): read(it) for it in snapshot.volumes}
            )
        yield from self._roots()
        trees = Counter(tree.verdict for tree in snapshot.found.worktrees)
        yield _gauge(
            "worktrees", "Linked worktrees.", ("verdict",), {(each,): trees[each] for each in Verdict}
        )
        kinds = Counter(session.kind for session in snapshot.sessions)
        yield _gauge("sessions", "Sessions.", ("kind",), {(kind,): kinds[kind] for kind in SessionKind})
        for name, help, value in (
            (
                "worktrees_dirty",
                "Worktrees with changes.",
                sum(it.git.dirty for it in snapshot.found.worktrees),
            ),
            (
                "worktrees_stale",
                "Worktrees past their limit.",
                sum(it.stale for it in snapshot.found.worktrees),
            ),
            (
                "runs_abandoned",
                "Runs whose wrapper died.",
                sum(it.state == RunState.ABANDONED for it in snapshot.sessions),
            ),
            ("held_open_bytes", "Deleted, but still open.", sum(it.size for it in snapshot.held_open)),
            ("warnings", "What the scan could not read.", len(snapshot.warnings)),
            ("last_scan_timestamp_seconds", "When this was measured.", snapshot.now),
            (
                "last_purge_timestamp_seconds",
                "When a purge last ran; 0 if never.",
                max(self._purge_ran or 0, last.started if last else 0),
            ),
            (
                "last_purge_freed_bytes",
                "The df delta of the last purge with items.",
                last.freed if last else 0,
            ),
            (
                "last_purge_failures",
                "Items that it failed on.",
                len(last.having(Outcome.FAILED)) if last else 0,
            ),
        ):
            yield _gauge(name, help, (), {(): value})

    def _label(self, root: Root) -> str:
        return root.preset or (root.path if root.path in self._named else "other")

    def _roots(self) -> Iterator[GaugeMetricFamily]:
        sizes = Counter(dict.fromkeys(map(self._label, self._snapshot.roots), 0))
        items: dict[str, list[Item]] = defaultdict(list)
        counted_once = shares(self._snapshot.found.tasks)
        for task in self._snapshot.found.tasks:
            sizes[self._label(task.scan_unit.root)] += counted_once[task.key]
        for item in self._snapshot.found.items:
            items[self._label(item.root)].append(item)
        series: _Series = {}
        for root in dict.fromkeys([*sizes, *items]):
            sums = bytes_by_verdict(items[root])
            if size := sizes[root]:  # its items may share files with other roots
                purge = min(size, sums[Verdict.PURGE])
                review = min(size - purge, sums[Verdict.REVIEW])
                # Evidence is no candidate, and is kept all the same.
                sums = {Verdict.PURGE: purge, Verdict.REVIEW: review, Verdict.KEEP: size - purge - review}
            series |= {(root, verdict): count for verdict, count in sums.items()}
        yield _gauge("root_bytes", "Bytes in a root, by verdict.", ("root", "verdict"), series)
