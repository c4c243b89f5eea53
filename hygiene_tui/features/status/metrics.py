"""A snapshot as Prometheus metrics. No label names a task, so the number of series is bounded."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

from prometheus_client import CollectorRegistry, generate_latest, write_to_textfile
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from hygiene_tui.core import words
from hygiene_tui.core.errors import HygieneError, UsageError, cause
from hygiene_tui.core.facts.runs import RunState
from hygiene_tui.core.facts.sessions import SessionKind
from hygiene_tui.core.facts.space import Volume
from hygiene_tui.core.item import Item, bytes_by_verdict
from hygiene_tui.core.objection import Verdict
from hygiene_tui.core.report import Act, Authority, Outcome, Report
from hygiene_tui.core.roots import Origin, Root
from hygiene_tui.core.snapshot import Snapshot
from hygiene_tui.core.tools.agents import AGENTS
from hygiene_tui.core.units import DAY
from hygiene_tui.engine.accounting import shares
from hygiene_tui.engine.context import Context
from hygiene_tui.engine.projects import Project, owners
from hygiene_tui.features.schedule.health import JobHealth, JobState
from hygiene_tui.features.schedule.upcoming import read_upcoming
from hygiene_tui.store.owners import hand_over

_MOST_ROOTS, _MOST_PROJECTS = 50, 20
_Series = dict[tuple[str, ...], float]


def export(
    context: Context, snapshot: Snapshot, file: str | None, warn: Callable[[list[str]], None]
) -> bytes:
    """Write the metrics to the file; without one, return them."""
    try:
        purges = [
            report
            for report in context.past_purges()
            if report.by != Authority.RUN and report.act is Act.PURGE
        ]
    except HygieneError as error:
        warn([str(error)])
        purges = []
    registry = CollectorRegistry()
    jobs = read_upcoming(context.scope, snapshot.now).jobs
    registry.register(
        _Metrics(snapshot, purges, context.last_ran().get("purge"), context.scope.config.guard, jobs)
    )
    if file is None:
        return generate_latest(registry)
    check_file(file)
    try:
        write_to_textfile(file, registry)
        hand_over(file)
    except OSError as error:
        raise _unwritable(file, cause(error)) from None
    return b""


def check_file(file: str) -> None:
    """Raise UsageError unless the metrics may be written there."""
    folder = os.path.dirname(file) or "."
    try:
        if os.path.lexists(file) and not _is_ours(file):
            raise UsageError(f"{file} exists, and holds no metrics of ours; name another file")
        os.stat(f"{folder}/.")
    except OSError as error:
        raise _unwritable(file, cause(error)) from None
    if not os.access(folder, os.W_OK):
        raise _unwritable(file, "its folder is not writable")


def _unwritable(file: str, why: str) -> UsageError:
    return UsageError(f"cannot write {file}: {why}; name a file in a folder that you may write")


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
    def __init__(
        self,
        snapshot: Snapshot,
        purges: Sequence[Report],
        purge_ran: float | None,
        is_guarded: bool,
        jobs: Sequence[JobHealth],
    ) -> None:
        self._snapshot, self._purge_ran, self._is_guarded, self._jobs = snapshot, purge_ran, is_guarded, jobs
        # The guard's work must not hide that the weekly purge is overdue.
        self._last = next((purge for purge in reversed(purges) if purge.by != Authority.GUARD), None)
        self._guards = [purge for purge in purges if purge.by == Authority.GUARD]
        self._named = {
            root.path for root in [root for root in snapshot.roots if not root.preset][:_MOST_ROOTS]
        }

    def collect(self) -> Iterator[GaugeMetricFamily]:
        snapshot, last = self._snapshot, self._last
        readings: tuple[tuple[str, str, Callable[[Volume], int]], ...] = (
            ("free_bytes", "Space available. On macOS, purgeable space counts.", lambda it: it.free),
            ("size_bytes", "Size of the filesystem.", lambda it: it.usage.total),
            ("low_threshold_bytes", "Free space under which the disk is low.", lambda it: it.low),
            ("critical_threshold_bytes", "Free space under which it is critical.", lambda it: it.critical),
            ("level", "0 ok, 1 low, 2 critical (also when out of inodes).", lambda it: it.level.severity),
        )
        for name, help, read in readings:
            yield _gauge(
                f"volume_{name}",
                help,
                ("mount",),
                {(volume.mount,): read(volume) for volume in snapshot.volumes},
            )
        yield from (*self._roots(), *self._projects(), *self._agents(), *self._guard())
        failed: _Series = {(job.name,): job.state is JobState.FAILED for job in self._jobs}
        yield _gauge("schedule_failed", "1 if the scheduled job's last run failed.", ("name",), failed)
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
                sum(worktree.git.dirty for worktree in snapshot.found.worktrees),
            ),
            (
                "worktrees_stale",
                "Worktrees past their limit.",
                sum(worktree.stale for worktree in snapshot.found.worktrees),
            ),
            (
                "runs_abandoned",
                "Runs whose wrapper died.",
                sum(session.state == RunState.ABANDONED for session in snapshot.sessions),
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

    def _projects(self) -> Iterator[GaugeMetricFamily]:
        """Projects go by name, which is the same on every host, where their paths are not."""
        named = defaultdict[str, list[Project]](list)
        for it in owners(self._snapshot.found).projects(self._snapshot):  # the biggest first
            name = words.printable(it.name)
            named[name if name in named or len(named) < _MOST_PROJECTS else "other"].append(it)
        readings: tuple[tuple[str, str, Callable[[Project], int]], ...] = (
            ("bytes", "Size of a project, with its worktrees and agent data.", lambda it: it.size),
            ("reclaimable_bytes", "What a bulk selection could free of it.", lambda it: it.frees),
            ("memory_bytes", "Memory of the sessions in it.", lambda it: it.memory),
        )
        for name, help, read in readings:
            series: _Series = {(label,): sum(map(read, same)) for label, same in named.items()}
            yield _gauge(f"project_{name}", help, ("project",), series)

    def _agents(self) -> Iterator[GaugeMetricFamily]:
        """Only the catalogue's tools are labels."""
        keys = {tool.name: key for key, tool in AGENTS.items()}
        size, running, memory = (defaultdict[tuple[str, ...], float](float) for _ in range(3))
        counted_once = shares(self._snapshot.found.tasks, self._snapshot.found.sizes)
        for task in self._snapshot.found.tasks:
            if (root := task.scan_unit.root).origin is Origin.AGENT:
                tool = next((key for name, key in keys.items() if root.preset.startswith(name)), "other")
                size[tool,] += counted_once[task.key]
        for session in self._snapshot.sessions:
            if session.kind is SessionKind.AGENT or session.name in keys:
                label = (keys.get(session.name, "other"),)
                running[label] += session.state == "running"
                memory[label] += session.memory
        yield _gauge("agent_bytes", "Bytes in an agent tool's own folders.", ("agent",), size)
        yield _gauge("agent_sessions", "Its running sessions.", ("agent",), running)
        yield _gauge("agent_memory_bytes", "Memory of its sessions and what they left.", ("agent",), memory)

    def _guard(self) -> Iterator[GaugeMetricFamily]:
        """The journal is bounded, so these cover a day, and are no counters."""
        today = [guard for guard in self._guards if self._snapshot.now - guard.started < DAY]
        outcomes = (Outcome.DELETED, Outcome.SKIPPED, Outcome.FAILED)
        items: _Series = {(outcome,): sum(len(it.having(outcome)) for it in today) for outcome in outcomes}
        yield _gauge("guard_items", "Items that the guard took on in the last day.", ("outcome",), items)
        last = max((guard.started for guard in self._guards), default=0)
        for name, help, value in (
            ("enabled", "1 if the guard is on.", self._is_guarded),
            ("freed_bytes", "Its df deltas in the last day.", sum(it.freed for it in today)),
            ("last_action_timestamp_seconds", "When it last acted; 0 if never.", last),
        ):
            yield _gauge(f"guard_{name}", help, (), {(): value})

    def _label(self, root: Root) -> str:
        return root.preset or (root.path if root.path in self._named else "other")

    def _roots(self) -> Iterator[GaugeMetricFamily]:
        sizes = Counter(dict.fromkeys(map(self._label, self._snapshot.roots), 0))
        items: dict[str, list[Item]] = defaultdict(list)
        counted_once = shares(self._snapshot.found.tasks, self._snapshot.found.sizes)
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
